-- The routed table in shards $4, as a row for each shape that it has there. It is table $2 with
-- column $3, or else the only one with check $1, which follows a rename. LIKE copies a check.
WITH candidates AS (
    SELECT conrelid AS attrelid, conkey[1] AS attnum, true AS has_check
    FROM pg_constraint WHERE conname = $1::name AND conislocal
    UNION ALL
    SELECT attrelid, attnum, false FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relname = $2::name AND attname = $3::name),
found AS (
    SELECT DISTINCT ON (relnamespace) relnamespace, t.oid, relname, relkind, attnum, has_check,
           count(*) OVER (PARTITION BY relnamespace) AS rivals
    FROM candidates JOIN pg_class t ON t.oid = attrelid
    WHERE relkind IN ('r', 'p')
      AND relnamespace IN (SELECT to_regnamespace('shard_' || lpad(shard::text, 4, '0'))::oid FROM unnest($4) AS shard)
    ORDER BY relnamespace, relname = $2::name DESC, has_check DESC),
tables AS (
    SELECT right(relnamespace::regnamespace::text, 4)::bigint AS shard, relname::text, has_check,
           (SELECT attname::text FROM pg_attribute a WHERE (attrelid, a.attnum) = (found.oid, found.attnum)) AS routed,
           relkind = 'p' OR (SELECT true FROM pg_inherits WHERE inhparent = found.oid LIMIT 1) IS TRUE AS has_children,
           ARRAY(SELECT attname FROM pg_attribute a WHERE attrelid = found.oid AND a.attnum > 0 AND NOT attisdropped
                 ORDER BY a.attnum) AS columns
    FROM found WHERE relname = $2::name OR rivals = 1)
SELECT array_agg(shard ORDER BY shard), relname, routed, has_check, has_children
FROM tables GROUP BY relname, routed, has_check, has_children, columns
