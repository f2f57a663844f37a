# shellcheck shell=bash
# Shared by every script: where things are kept, and how missing tools are installed.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$ROOT"

PGRX_VERSION=$(sed -n 's/^pgrx = "=\(.*\)"$/\1/p' Cargo.toml)
# shellcheck disable=SC2034
VERSION=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)

is_root() { [ "$(id -u)" = 0 ]; }

# Root runs its servers as another user, who cannot read root's home.
if is_root; then
    CACHE=${SHARDID_CACHE:-/var/cache/shardid}
else
    CACHE=${SHARDID_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/shardid}
fi
umask 022
mkdir -p "$CACHE"
PATH=$CACHE/tools/bin:$PATH

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

as_root() {
    if is_root; then
        "$@"
    else
        have sudo || die "this needs root, and sudo is missing: $*"
        sudo "$@"
    fi
}

# need_packages PACKAGE...: installs those Debian packages that are missing.
need_packages() {
    have dpkg-query || return 0
    local package missing=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "Installing ${missing[*]}"
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# need_conda DIRECTORY SPEC: installs a conda-forge package under the cache.
need_conda() {
    [ ! -d "$1/bin" ] || return 0
    have micromamba || die "$2 comes from conda-forge: install micromamba and try again"
    say "Installing $2 from conda-forge into $1"
    micromamba create -y -q -p "$1" -c conda-forge "$2" >&2
}

need_build_tools() {
    have cargo || die "Rust is missing: see https://rustup.rs"
    need_packages build-essential clang libclang-dev libssl-dev pkg-config
    [ "$(cargo pgrx --version 2>/dev/null)" != "cargo-pgrx $PGRX_VERSION" ] || return 0
    say "Installing cargo-pgrx $PGRX_VERSION into $CACHE/tools (a few minutes, once)"
    # Unoptimised, it builds in less than half the time and does the same work.
    CARGO_PROFILE_DEV_DEBUG=0 cargo install cargo-pgrx --version "$PGRX_VERSION" \
        --locked --debug --quiet --force --root "$CACHE/tools"
}

# shellcheck source=scripts/postgres.sh
. scripts/postgres.sh
