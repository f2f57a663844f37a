-- The columns of table $1, as a router can declare them. What is defined in a shard's schema does
-- not exist for the coordinator, and neither does the state of a server's sequences and generators.
WITH RECURSIVE shard AS (
    SELECT n.oid, nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = $1::regclass AND nspname ~ '^shard_[0-9]{4}$'),
columns AS (
    SELECT * FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped),
-- Each column's type, and the bases of the shard's own domains.
types AS (
    SELECT attnum, atttypid AS oid, atttypmod AS typmod, 0 AS depth FROM columns
    UNION ALL
    SELECT attnum, typbasetype, typtypmod, depth + 1 FROM types JOIN pg_type USING (oid)
    WHERE typtype = 'd' AND typnamespace IN (SELECT oid FROM shard)),
bases AS (
    SELECT DISTINCT ON (attnum) attnum, oid, typmod, typcategory, typcollation,
           typnamespace IN (SELECT oid FROM shard) AS is_the_shards
    FROM types JOIN pg_type USING (oid) ORDER BY attnum, depth DESC),
-- The shard's own collations, as CREATE COLLATION takes them. Each release names the locale differently.
collations AS (
    SELECT oid, concat_ws(', ',
        CASE collprovider WHEN 'c' THEN format('lc_collate = %L, lc_ctype = %L', collcollate, collctype)
            ELSE format('provider = %s, locale = %L', CASE collprovider WHEN 'i' THEN 'icu' ELSE 'builtin' END,
                        coalesce(fields ->> 'colllocale', fields ->> 'colliculocale', fields ->> 'collcollate')) END,
        'deterministic = ' || collisdeterministic::text, 'rules = ' || quote_literal(fields ->> 'collicurules')) AS options
    FROM pg_collation c, to_jsonb(c) AS fields
    WHERE oid IN (SELECT attcollation FROM columns) AND collnamespace IN (SELECT oid FROM shard)),
-- A column's own default, or else its domain's.
defaults AS (
    SELECT attnum, coalesce(d.tableoid, t.tableoid) AS classid, coalesce(d.oid, t.oid) AS objid,
           coalesce(adbin, typdefaultbin)::text AS tree,
           coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0)) AS expression
    FROM columns JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attgenerated = '' AND coalesce(adbin, typdefaultbin) IS NOT NULL),
uses AS (
    SELECT attnum,
           bool_or(used.identity = 'shardid.omitted_id()' OR expression = (SELECT nspname || '.next_id()' FROM shard)) AS mints,
           bool_or(refclassid = 'pg_class'::regclass OR proname = 'shard_default' OR starts_with(proname, 'next_id')
                   AND (used.schema = 'shardid' OR pronamespace = (SELECT extnamespace FROM pg_extension WHERE extname = 'shardid')))
               AS has_state,
           -- The cast to the column's own type is not part of the printed expression.
           bool_or(used.schema = (SELECT nspname FROM shard)
                   AND (refclassid = 'pg_proc'::regclass OR refclassid = 'pg_operator'::regclass
                        OR strpos(expression, used.identity) > 0)) AS names_the_shard
    FROM defaults JOIN pg_depend USING (classid, objid)
    LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (refclassid, refobjid),
    pg_identify_object(refclassid, refobjid, 0) AS used
    WHERE deptype = 'n' GROUP BY attnum),
constants AS (
    SELECT attnum FROM defaults
    WHERE tree !~ '[{](SQLVALUEFUNCTION|COERCEVIAIO) ' AND NOT EXISTS (
        SELECT FROM regexp_matches(tree, ':(?:op)?funcid ([0-9]+)', 'g') AS found JOIN pg_proc ON pg_proc.oid = found[1]::oid
        WHERE provolatile <> 'i'))
SELECT attname::text AS name,
       CASE WHEN NOT is_the_shards THEN format_type(bases.oid, typmod)
            WHEN typcategory = 'A' THEN 'shardid.shard_text[]'
            ELSE 'shardid.shard_text' END AS type,
       CASE WHEN is_the_shards THEN format_type(atttypid, atttypmod) END AS stands_in_for,
       CASE WHEN options IS NOT NULL
            THEN 'sharded_parts.collation_' || left(encode(sha256(convert_to(options, 'UTF8')), 'hex'), 16)
            WHEN attcollation <> CASE WHEN is_the_shards THEN '"default"'::regcollation::oid ELSE typcollation END
            THEN nullif(attcollation, 0)::regcollation::text END AS collation,
       options AS collation_options,
       CASE WHEN attgenerated <> '' OR attidentity = 'a' THEN 'generated'
            WHEN mints AND bases.oid = 'bigint'::regtype THEN 'minted'
            WHEN attidentity = 'd' OR has_state THEN 'shard'
            WHEN constants.attnum IS NOT NULL
            THEN CASE WHEN names_the_shard OR is_the_shards THEN 'shard constant' ELSE 'constant' END
            WHEN names_the_shard THEN 'shard'
            ELSE 'expression' END AS default_kind,
       expression
FROM columns JOIN bases USING (attnum)
LEFT JOIN defaults USING (attnum) LEFT JOIN uses USING (attnum) LEFT JOIN constants USING (attnum)
LEFT JOIN collations ON collations.oid = attcollation
ORDER BY attnum
