-- For each table of this server's shards: its rows, those of them on shards that are a multiple
-- of $1, and how many such shards have any. It reads statistics, so opens and locks no table.
SELECT quote_ident(relname), sum(rows)::bigint,
       coalesce(sum(rows) FILTER (WHERE shard % $1 = 0), 0)::bigint, count(*) FILTER (WHERE shard % $1 = 0)
FROM pg_class c,
LATERAL (SELECT substring(relnamespace::regnamespace::text FROM '^shard_([0-9]{4})$')::integer AS shard,
                greatest(reltuples::bigint,
                         pg_stat_get_live_tuples(c.oid) + pg_stat_get_xact_tuples_inserted(c.oid)) AS rows) AS estimate
-- Unlike a join, this is a hash whatever the statistics say.
WHERE relkind = 'r' AND rows > 0 AND (shard IN (SELECT shard FROM shardid.shard_map WHERE server = 'local')) IS TRUE
GROUP BY relname
