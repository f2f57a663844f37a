# shellcheck shell=bash
# PgBouncer, and another major version to run pg_upgrade with: from 14, or from there to 18.

need_packages pgbouncer
other=14
[ "$MAJOR" != 14 ] || other=18
if have micromamba || [ -d "$CACHE/pg$other" ] || in_distribution "$other"; then
    # A shell of its own, since a build sets the environment for one version.
    # shellcheck disable=SC2016
    SHARDID_OTHER_BINDIR=$(PG=$other bash -c '. scripts/lib.sh; build_against_private_postgres; stage debug; echo "$SHARDID_BINDIR"')
    export SHARDID_OTHER_BINDIR
else
    say "Skipping the pg_upgrade test: it needs a second major version, which micromamba would install"
    runner_options+=(--skip pg_upgrade)
fi
