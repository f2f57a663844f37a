# shellcheck shell=bash
# Finding a PostgreSQL, building against it, and running throwaway servers of it.

# The major version that the distribution ships.
distribution_major() {
    need_packages postgresql
    dpkg-query -W -f '${Version}' postgresql 2>/dev/null | grep -o '^[0-9]*' ||
        die "name a major version, as in: make test PG=17"
}

in_distribution() {
    apt-cache policy "postgresql-server-dev-$1" 2>/dev/null | grep 'Candidate: [0-9]' >/dev/null
}

# copy_postgres PG_CONFIG DIRECTORY: PostgreSQL finds its files relative to its
# binaries, so a copy that keeps their relative places is an installation of its own.
copy_postgres() {
    local part source
    rm -rf "$2.partial"
    for part in bindir pkglibdir sharedir includedir-server; do
        source=$("$1" "--$part")
        mkdir -p "$2.partial$source"
        cp -rLT "$source" "$2.partial$source"
    done
    ln -s ".$("$1" --bindir)" "$2.partial/bin"
    mv "$2.partial" "$2"
}

# private_pg_config MAJOR: prints the pg_config of an installation that is ours to write to.
private_pg_config() {
    local home=$CACHE/pg$1 debian=/usr/lib/postgresql/$1/bin/pg_config
    [[ $1 =~ ^1[4-8]$ ]] || die "PostgreSQL $1 is not supported: choose 14 to 18"
    if [ ! -d "$home" ]; then
        ! have apt-get || [ -n "$(apt-cache search --names-only '^postgresql-server-dev-all$')" ] ||
            as_root apt-get update -qq >&2
        if in_distribution "$1"; then
            need_packages "postgresql-$1" "postgresql-server-dev-$1"
            say "Copying PostgreSQL $1 to $home, to leave the system's own untouched"
            copy_postgres "$debian" "$home"
        else
            need_conda "$home" "postgresql=$1"
        fi
    fi
    realpath "$home/bin/pg_config"
}

# stock_bindir MAJOR: prints the bindir of an installation that has none of our files.
stock_bindir() {
    local home=$CACHE/stock/pg$1
    if [ ! -d "$home" ]; then
        mkdir -p "$CACHE/stock"
        if in_distribution "$1"; then
            need_packages "postgresql-$1" "postgresql-server-dev-$1"
            copy_postgres "/usr/lib/postgresql/$1/bin/pg_config" "$home.copy"
            find "$home.copy" -name 'shardid*' -prune -exec rm -r {} +
            mv "$home.copy" "$home"
        else
            # conda-forge's builds cannot be moved, but a second prefix shares their files.
            need_conda "$home" "postgresql=$1"
        fi
    fi
    realpath "$home/bin"
}

# build_against PG_CONFIG: points cargo and pgrx at that PostgreSQL, and sets MAJOR and FEATURES.
build_against() {
    PGRX_PG_CONFIG_PATH=$(command -v "$1") || die "$1 is not a pg_config: pass PG_CONFIG=/path/to/pg_config"
    MAJOR=$("$1" --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
    [[ $MAJOR =~ ^1[4-8]$ ]] || die "PostgreSQL $MAJOR is not supported: choose 14 to 18"
    [[ $PGRX_PG_CONFIG_PATH != /usr/* || -f $("$1" --includedir-server)/postgres.h ]] ||
        need_packages "postgresql-server-dev-$MAJOR"
    need_build_tools
    FEATURES=(--no-default-features --features "pg$MAJOR")

    # conda-forge's headers include xlocale.h, which glibc dropped.
    local shims=$CACHE/include includes=
    mkdir -p "$shims"
    [ -f "$shims/xlocale.h" ] || echo '#include <locale.h>' >"$shims/xlocale.h"
    [ "$(uname)" != Linux ] || includes="-idirafter $shims"

    export PGRX_PG_CONFIG_PATH PGRX_HOME=$CACHE/pgrx
    # Added only once, since cargo rebuilds when these change.
    [[ ${CFLAGS:-} == *"$includes"* ]] ||
        export BINDGEN_EXTRA_CLANG_ARGS="$includes ${BINDGEN_EXTRA_CLANG_ARGS:-}" CFLAGS="$includes ${CFLAGS:-}"
    # A directory for each version, or switching would regenerate the bindings.
    export CARGO_TARGET_DIR=${SHARDID_TARGET:-$ROOT/target}/pg$MAJOR
    # pgrx watches this file, and generates its bindings on every build while it is missing.
    mkdir -p "$PGRX_HOME"
    [ -f "$PGRX_HOME/config.toml" ] || echo '[configs]' >"$PGRX_HOME/config.toml"
}

# Builds against PostgreSQL $PG, by default the distribution's.
build_against_private_postgres() {
    local major pg_config
    major=${PG:-$(distribution_major)}
    pg_config=$(private_pg_config "$major")
    build_against "$pg_config"
}

# build_extensions debug|release: sets BUILT to a directory that holds lib/ and extension/.
build_extensions() {
    local control tree=$CARGO_TARGET_DIR/tree-$1 log=$CARGO_TARGET_DIR/build.log profile=()
    [ "$1" = release ] || profile=(--debug)
    BUILT=$CARGO_TARGET_DIR/built-$1
    rm -rf "$tree" "$BUILT"
    mkdir -p "$BUILT/lib" "$BUILT/extension"
    for control in shardid.control crates/*/*.control; do
        [ -f "$control" ] || continue
        say "Building $(basename "$control" .control) for PostgreSQL $MAJOR ($1)"
        cargo pgrx package "${profile[@]}" "${FEATURES[@]}" --pg-config "$PGRX_PG_CONFIG_PATH" \
            --manifest-path "$(dirname "$control")/Cargo.toml" --out-dir "$tree" >"$log" 2>&1 ||
            { cat "$log" >&2; die "the build failed"; }
    done
    find "$tree" -type f \( -name '*.so' -o -name '*.dylib' \) -exec mv {} "$BUILT/lib" \;
    find "$tree" -type f -exec mv {} "$BUILT/extension" \;
    cp sql/*.control "$BUILT/extension"
}

# install_built PG_CONFIG: copies BUILT into that PostgreSQL, under DESTDIR if set.
install_built() {
    local lib extension run=()
    lib=${DESTDIR:-}$("$1" --pkglibdir)
    extension=${DESTDIR:-}$("$1" --sharedir)/extension
    mkdir -p "$lib" "$extension" 2>/dev/null && [ -w "$lib" ] && [ -w "$extension" ] || run=(as_root)
    # install replaces a file rather than writing into it, which would crash servers that have it loaded.
    "${run[@]}" install -m 755 "$BUILT"/lib/* "$lib"
    "${run[@]}" install -m 644 "$BUILT"/extension/* "$extension"
    "${run[@]}" install -d -m 755 "${extension%/*}/shardid/plain"
    "${run[@]}" install -m 644 "$ROOT"/sql/plain/*.sql "${extension%/*}/shardid/plain"
}

# stage debug|release: builds, installs, and exports SHARDID_BINDIR for the tests. Each checkout and
# profile gets an installation of its own, except that conda-forge's builds keep their one prefix.
stage() {
    local home=$CACHE/pg$MAJOR place
    place=$CACHE/stage/$(cksum <<<"$ROOT" | cut -d' ' -f1)-pg$MAJOR-$1
    build_extensions "$1"
    if [ ! -d "$place" ]; then
        mkdir -p "$CACHE/stage"
        cp -al "$home" "$place"
    fi
    SHARDID_BINDIR=$(realpath "$place/bin")
    export SHARDID_BINDIR
    install_built "$SHARDID_BINDIR/pg_config"
}

# PostgreSQL refuses to run as root.
as_server_user() {
    if is_root; then (cd / && runuser -u nobody -- "$@"); else "$@"; fi
}

# start_server BINDIR [OPTION...]: starts a server that listens only on a private Unix socket, points
# psql at it, and removes it when the script ends.
start_server() {
    SERVER_BINDIR=$1
    SERVER_HOME=$(mktemp -d /tmp/shardid.XXXXXX)
    trap stop_server EXIT
    ! is_root || chown nobody "$SERVER_HOME"
    # With RUST_BACKTRACE set, pgrx would put a backtrace in every error.
    unset "${!PG@}" RUST_BACKTRACE
    export PGHOST=$SERVER_HOME PGUSER=postgres PGDATABASE=postgres
    as_server_user "$1/initdb" -D "$SERVER_HOME/data" -U postgres -A trust -E UTF8 --no-locale --no-sync >/dev/null
    as_server_user "$1/pg_ctl" start -s -w -D "$SERVER_HOME/data" -l "$SERVER_HOME/log" \
        -o "-c listen_addresses= -c unix_socket_directories=$SERVER_HOME -c timezone=UTC ${*:2}"
}

stop_server() {
    as_server_user "$SERVER_BINDIR/pg_ctl" stop -s -m immediate -D "$SERVER_HOME/data" || true
    rm -rf "$SERVER_HOME"
}
