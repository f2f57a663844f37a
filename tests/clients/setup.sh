# shellcheck shell=bash
# Installs the libraries that the recipes in docs/clients.md are tested with.

install_client_libraries() {
    local python=(Django==5.2.20 SQLAlchemy==2.1.10 psycopg==3.3.11) node=(pg@8.23.1)
    # A directory for each set of versions, so that changing one starts afresh.
    SHARDID_CLIENTS=$CACHE/clients/$(cksum <<<"${python[*]} ${node[*]}" | cut -d' ' -f1)
    export SHARDID_CLIENTS

    need_packages libpq5
    have python3 || need_packages python3
    have node || need_packages nodejs
    [ ! -f "$SHARDID_CLIENTS/ready" ] || return 0

    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    have npm || need_packages npm
    say "Installing ${python[*]} ${node[*]} into $SHARDID_CLIENTS"
    python3 -m venv --clear "$SHARDID_CLIENTS/python"
    "$SHARDID_CLIENTS/python/bin/pip" install --quiet --disable-pip-version-check "${python[@]}"
    npm install --silent --ignore-scripts --no-audit --no-fund --no-package-lock \
        --prefix "$SHARDID_CLIENTS" "${node[@]}"
    touch "$SHARDID_CLIENTS/ready"
}

install_client_libraries
