# shellcheck shell=bash
# Skips the suite unless the PostgreSQL under test has Citus. SHARDID_REQUIRE_CITUS makes that an error.

stage_once
if [ -f "$("$SHARDID_BINDIR/pg_config" --sharedir)/extension/citus.control" ]; then
    # shellcheck source=tests/ids/setup.sh
    . tests/ids/setup.sh
else
    [ -z "${SHARDID_REQUIRE_CITUS:-}" ] || die "PostgreSQL $MAJOR does not have Citus"
    say "Skipped suite citus: this PostgreSQL does not have Citus"
    runner_options+=(--skip ::)
fi
