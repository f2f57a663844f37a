-- A line for each shard's schema here: its name, bytes, rows, reads and writes. They come as one value,
-- which is all that Citus passes on. The caller defines `shells`, the tables that do not count.
SELECT coalesce(string_agg(line, chr(10)), '')
FROM (SELECT concat_ws(' ', relnamespace::regnamespace,
                 coalesce(sum(pg_total_relation_size(oid)) FILTER (WHERE relkind <> 'i'), 0),
                 -- After a crash, the count starts from nothing until the table is next analyzed.
                 coalesce(sum(CASE WHEN pg_stat_get_analyze_count(oid) + pg_stat_get_autoanalyze_count(oid) > 0
                                   THEN pg_stat_get_live_tuples(oid)
                                   ELSE greatest(pg_stat_get_live_tuples(oid), reltuples::bigint) END)
                          FILTER (WHERE relkind <> 'i'), 0),
                 sum(pg_stat_get_tuples_returned(oid)),
                 sum(pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid))) AS line
      FROM pg_catalog.pg_class
      WHERE relkind IN ('r', 'm', 'i') AND relnamespace::regnamespace::text ~ '^shard_[0-9]{4}$'
        AND NOT EXISTS (SELECT FROM shells WHERE shell = oid)
      GROUP BY relnamespace) AS shards
