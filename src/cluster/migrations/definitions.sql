-- A line for each thing that all shards should have alike, for shards $1, without the schema's name.
-- It leaves out what shardid itself puts in a shard, whose names start with $2 (a move) or $3 (a router).
-- Its `key` ignores the parentheses and casts that change when an expression is dumped and restored.
SELECT shard, line, replace(replace(translate(line, '()', ''), '::text[]', ''), '::text', '') COLLATE "C" AS key
FROM unnest($1::bigint[]) AS shard, concat('shard_', lpad(shard::text, 4, '0')) AS schema, LATERAL (
    WITH objects AS MATERIALIZED (
        SELECT classid, objid FROM pg_depend
        WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, to_regnamespace(schema)) AND deptype = 'n'
    ), relations AS MATERIALIZED (
        SELECT oid, oid::regclass::text AS name, relkind, relpersistence, relpartbound, reloptions, relrowsecurity, relforcerowsecurity
        FROM pg_class WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_class'::regclass))
          AND relname <> 'id_seq' AND NOT starts_with(relname, $2)
    )
    SELECT 'schema' AS item FROM (TABLE objects LIMIT 1) AS any_object
    UNION ALL
    SELECT concat_ws(' ', type, identity) FROM objects, pg_identify_object(classid, objid, 0)
    WHERE classid NOT IN ('pg_class'::regclass, 'pg_proc'::regclass)
    UNION ALL
    SELECT part FROM relations r, LATERAL (
        SELECT concat_ws(' ', CASE relpersistence WHEN 'u' THEN 'unlogged' END,
                   CASE relkind WHEN 'S' THEN 'sequence' WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' ELSE 'table' END, name,
                   CASE relkind WHEN 'p' THEN pg_get_partkeydef(r.oid) END, pg_get_expr(relpartbound, r.oid),
                   (SELECT 'under ' || string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = r.oid),
                   -- One shard's tables may well be tuned, but a view's options decide who sees what.
                   CASE relkind WHEN 'v' THEN (SELECT 'with ' || string_agg(option, ', ' ORDER BY option) FROM unnest(reloptions) AS option) END,
                   CASE WHEN relrowsecurity THEN 'with row security' END, CASE WHEN relforcerowsecurity THEN 'forced' END,
                   (SELECT format('of %s by %s', seqtypid::regtype, seqincrement) FROM pg_sequence WHERE seqrelid = r.oid))
        UNION ALL
        SELECT concat_ws(' ', format('column %s.%I', name, attname), format_type(atttypid, atttypmod),
                   nullif(nullif(attcollation, 0), 100)::regcollation, CASE WHEN attnotnull THEN 'not null' END,
                   CASE WHEN attidentity <> '' THEN 'identity' END, CASE WHEN attgenerated <> '' THEN 'generated' END,
                   CASE WHEN atthasdef THEN
                       (SELECT 'default ' || pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)) END)
        FROM pg_attribute WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped AND relkind <> 'S'
        UNION ALL
        SELECT format('constraint %I on %s %s', conname, name, pg_get_constraintdef(oid)) FROM pg_constraint
        WHERE conrelid = r.oid AND contype <> 'n' AND conparentid::bigint = 0 AND NOT (contype = 'c' AND starts_with(conname, $3))
        UNION ALL
        SELECT substr(pg_get_indexdef(indexrelid), 8) FROM pg_index WHERE indrelid = r.oid
        UNION ALL
        SELECT substr(pg_get_triggerdef(oid), 8) || CASE tgenabled WHEN 'D' THEN ', disabled' ELSE '' END
        FROM pg_trigger WHERE tgrelid = r.oid AND tgfoid <> 'shardid.gate'::regproc
          -- PostgreSQL 14 alone calls a partition's copy of a trigger internal.
          AND (NOT tgisinternal OR tgparentid <> 0 AND tgconstrindid = 0)
        UNION ALL
        SELECT concat_ws(' ', format('policy %I on %s', polname, name), polcmd, polpermissive, polroles::regrole[],
                         pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
        FROM pg_policy WHERE polrelid = r.oid
        UNION ALL
        -- Each major version prints a view's query in its own way, so it is known by what it uses.
        SELECT concat(format('rule %I on %s', rulename, name), ' using ' || (
                   SELECT string_agg(DISTINCT (pg_identify_object(refclassid, refobjid, refobjsubid)).identity, ', ') FROM pg_depend
                   WHERE (classid, objid) = (w.tableoid, w.oid) AND refobjid <> r.oid))
        FROM pg_rewrite w WHERE ev_class = r.oid
        OFFSET 0) AS parts (part)
    UNION ALL
    SELECT format('function %s with a definition of md5 %s', oid::regprocedure, md5(replace(
               concat(prosrc, translate(pg_get_function_sqlbody(oid), '()', ''), prorettype::regtype, prosecdef, provolatile, proconfig),
               schema, 'shard')))
    FROM pg_proc WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_proc'::regclass)) AND proname <> 'next_id'
    UNION ALL
    SELECT concat_ws(' ', 'values of', t.oid::regtype, nullif(typbasetype, 0)::regtype,
               (SELECT array_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
               (SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
                FROM pg_attribute WHERE attrelid = typrelid AND NOT attisdropped),
               (SELECT string_agg(pg_get_constraintdef(oid), ', ' ORDER BY conname) FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'))
    FROM pg_type t WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_type'::regclass))
) AS items, replace(replace(item, schema || '.', ''), schema, 'shard') AS line
