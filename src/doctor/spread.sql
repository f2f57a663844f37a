-- For each table of this server's shards: its rows, those of them on shards that are a multiple
-- of $1, and how many such shards have any. It reads statistics, so opens and locks no table.
SELECT quote_ident(relname), sum(rows)::bigint,
       coalesce(sum(rows) FILTER (WHERE shard % $1 = 0), 0)::bigint, count(*) FILTER (WHERE shard % $1 = 0)
FROM shardid.shard_map
JOIN pg_namespace n ON nspname = 'shard_' || lpad(shard::text, 4, '0')
JOIN pg_class c ON relnamespace = n.oid AND relkind = 'r',
LATERAL (SELECT greatest(reltuples::bigint,
                         pg_stat_get_live_tuples(c.oid) + pg_stat_get_xact_tuples_inserted(c.oid)) AS rows) AS estimate
WHERE server = 'local' AND rows > 0
GROUP BY relname
