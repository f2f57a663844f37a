# The official postgres image with shardid and its command installed:
#   docker build --build-arg PG=17 --tag shardid .
ARG PG=18

FROM rust:1.95-bookworm AS rust

FROM postgres:${PG}-bookworm AS build
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates make
COPY . /src
RUN make -C /src install DESTDIR=/out PG_CONFIG="/usr/lib/postgresql/$PG_MAJOR/bin/pg_config"

FROM postgres:${PG}-bookworm
COPY --from=build /out/ /
