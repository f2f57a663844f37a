-- The columns of table $1, as a router can declare them. A shard's own types and
-- functions do not exist on the coordinator.
SELECT attname::text AS name,
       CASE WHEN type.typnamespace <> relnamespace THEN declared
            WHEN base.typnamespace <> relnamespace THEN format_type(base.oid, type.typtypmod)
            WHEN type.typcategory = 'A' THEN 'shardid.shard_text[]'
            ELSE 'shardid.shard_text' END AS type,
       (SELECT oid::regcollation::text FROM pg_collation
        WHERE oid = attcollation AND oid <> type.typcollation AND collnamespace <> relnamespace) AS collation,
       attgenerated <> '' AS is_generated,
       CASE WHEN attidentity <> '' THEN 'nextval'
            WHEN attgenerated <> '' THEN NULL
            WHEN type.typnamespace = relnamespace THEN replace(expression, '::' || declared, '')
            ELSE expression END AS default
FROM pg_attribute
JOIN pg_class ON pg_class.oid = attrelid
JOIN pg_type type ON type.oid = atttypid
LEFT JOIN pg_type base ON base.oid = type.typbasetype
LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum),
LATERAL (SELECT format_type(atttypid, atttypmod) AS declared, pg_get_expr(adbin, adrelid) AS expression) AS spelled
WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
ORDER BY attnum
