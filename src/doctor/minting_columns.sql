-- Columns whose default calls one of our minting functions or a shard's `next_id()`.
-- With the path pinned, such a call is printed with its schema.
WITH home AS (SELECT extnamespace AS oid FROM pg_extension WHERE extname = 'shardid'),
minters AS (
    SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE p.proname IN ('next_id', 'next_id_for', 'next_id_beside', 'next_id_anywhere', 'next_id_after', 'next_id_in')
      AND (n.oid = (TABLE home) OR n.nspname = 'shardid' OR n.nspname ~ '^shard_[0-9]{4}$')),
minting AS (
    SELECT adrelid AS relation, adnum AS attnum, pg_get_expr(adbin, adrelid) AS expression
    FROM pg_attrdef
    WHERE oid IN (SELECT objid FROM pg_depend
                  WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_proc'::regclass
                    AND refobjid IN (TABLE minters))
      -- The call is the whole default, not the argument of another.
      AND pg_get_expr(adbin, adrelid) ~ $$^\(?("([^"]|"")+"|\w+)\.next_id\w*\($$),
holding AS (
    TABLE minting
    UNION
    SELECT conrelid, conkey[array_position(confkey, attnum)], NULL
    FROM pg_constraint JOIN minting ON confrelid = relation AND attnum = ANY (confkey)
    WHERE contype = 'f')
SELECT c.oid::regclass::text AS "table", quote_ident(attname) AS "column", c.relnamespace::regnamespace::text AS schema,
       expression, (SELECT oid::regnamespace::text FROM home) AS home, format_type(atttypid, atttypmod) AS type,
       coalesce(nullif(t.typbasetype, 0), atttypid) = ANY ('{int2,int4,float4,float8}'::regtype[])
           OR atttypid = 'numeric'::regtype AND atttypmod >= 4
              AND ((atttypmod - 4) >> 16) - ((atttypmod - 4) & 1023) < 19 AS is_narrow
FROM holding
JOIN pg_class c ON c.oid = relation
JOIN pg_attribute a ON (a.attrelid, a.attnum) = (relation, holding.attnum)
JOIN pg_type t ON t.oid = atttypid
ORDER BY 1, 2
