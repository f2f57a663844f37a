-- The tables in the schemas of shards $1 that Citus does not know. A coordinator that holds rows itself has their tables there too.
SELECT relnamespace::regnamespace::text, quote_ident(relname)
FROM unnest($1) AS shard
JOIN pg_depend ON (refclassid, refobjid, classid)
                = ('pg_namespace'::regclass, to_regnamespace('shard_' || lpad(shard::text, 4, '0')), 'pg_class'::regclass)
JOIN pg_class ON pg_class.oid = objid
WHERE relkind IN ('r', 'p') AND NOT relation_is_a_known_shard(pg_class.oid)
  AND NOT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = pg_class.oid)
ORDER BY 1, 2
