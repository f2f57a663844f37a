# shellcheck shell=bash
# Installs the libraries that the recipes for Python and JavaScript are tested with.

install_client_libraries() {
    local python=(Django==5.2.20 SQLAlchemy==2.1.10 psycopg==3.3.11 psycopg-pool==3.3.4)
    local node=(pg@8.23.1 tsx@4.23.16 drizzle-orm@0.45.4 drizzle-kit@0.31.11
        prisma@6.19.3 @prisma/client@6.19.3 @prisma/adapter-pg@6.19.3)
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
    # Prisma's install script would download engines from its own site.
    npm install --silent --ignore-scripts --no-audit --no-fund --no-update-notifier --no-package-lock \
        --prefix "$SHARDID_CLIENTS" "${node[@]}"
    touch "$SHARDID_CLIENTS/ready"
}

install_client_libraries
