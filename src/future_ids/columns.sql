-- The columns that take IDs of shard $1, or of any if it is null, in tables that hold rows themselves.
WITH RECURSIVE minters AS (
    SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE proname ~ '^next_id' AND proname <> 'next_id_in'
      AND (n.oid = (SELECT extnamespace FROM pg_extension WHERE extname = 'shardid')
           OR nspname ~ '^shard_[0-9]{4}$' AND nspname = coalesce($1, nspname))),
callers AS (
    SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid IN (TABLE minters)),
declared AS (
    SELECT attrelid, attname
    FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE pg_attrdef.oid IN (SELECT objid FROM callers WHERE classid = 'pg_attrdef'::regclass)
    UNION
    -- A domain's default.
    SELECT attrelid, attname FROM pg_attribute
    WHERE atttypid IN (SELECT objid FROM callers WHERE classid = 'pg_type'::regclass)
    UNION
    -- A key in the shard's own schema that the application fills. Any bigint could be there, so
    -- only those that name a given shard are evidence.
    SELECT attrelid, attname
    FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND conkey = ARRAY[attnum]
    WHERE contype = 'p' AND connamespace = to_regnamespace($1) AND NOT atthasdef AND attidentity = ''),
inherited AS (
    TABLE declared
    UNION
    SELECT inhrelid, attname FROM inherited JOIN pg_inherits ON inhparent = attrelid)
SELECT c.oid::regclass::text AS "table", quote_ident(attname) AS "column", c.oid, relowner AS owner,
       has_schema_privilege(relnamespace, 'USAGE') AND has_column_privilege(c.oid, attnum, 'SELECT')
           AND NOT row_security_active(c.oid)
           -- The search may run as the owner.
           AND has_schema_privilege(relowner, relnamespace, 'USAGE') AND has_column_privilege(relowner, c.oid, attnum, 'SELECT')
           AND (NOT (relrowsecurity AND relforcerowsecurity)
                OR (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE oid = relowner)) AS is_readable,
       relpages < 1000 AS is_small,
       EXISTS (
           SELECT FROM pg_index WHERE indrelid = c.oid AND indkey[0] = attnum AND indisvalid AND indpred IS NULL) AS is_indexed
FROM inherited
JOIN pg_attribute USING (attrelid, attname)
JOIN pg_class c ON c.oid = attrelid
JOIN pg_type t ON t.oid = atttypid
WHERE relkind = 'r' AND relpersistence <> 't'
  AND coalesce(nullif(typbasetype, 0), atttypid)::regtype = ANY ('{int8,numeric}'::regtype[])
ORDER BY 1, 2
