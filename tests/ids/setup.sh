# shellcheck shell=bash
# Offers each frozen release to the update test, under a version name that no release has.

stage_once
extensions=$("$SHARDID_BINDIR/pg_config" --sharedir)/extension
for frozen in sql/releases/*.sql; do
    [ -f "$frozen" ] || continue
    release=$(basename "$frozen" .sql)
    install -m 644 "$frozen" "$extensions/$release-frozen.sql"
    : >"$extensions/$release-frozen--${release#*--}.sql"
done
