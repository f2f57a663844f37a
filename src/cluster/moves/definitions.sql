-- A line for each thing that a copy of the shard must have too.
-- $1 is the schema, and $2 the name of the move's sentinel table, which is left out.
WITH objects AS (
    SELECT classid, objid FROM pg_depend
    WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, $1::regnamespace) AND deptype = 'n'
), relations AS (
    SELECT pg_class.*, oid::regclass::text AS name FROM pg_class
    WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_class'::regclass)) AND relname <> $2
), routines AS (
    SELECT * FROM pg_proc WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_proc'::regclass))
), types AS (
    SELECT * FROM pg_type WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_type'::regclass))
)
SELECT concat_ws(' ', type, identity) AS item
FROM objects, pg_identify_object(classid, objid, 0) WHERE name IS DISTINCT FROM $2
UNION ALL
SELECT concat_ws(' ', 'relation', name, pg_get_partkeydef(oid), pg_get_expr(relpartbound, oid),
                 (SELECT 'under ' || string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = oid),
                 'with ' || reloptions::text, 'replica identity ' || nullif(nullif(relreplident::text, 'd'), 'n'),
                 CASE WHEN relrowsecurity THEN 'row security' END, CASE WHEN relforcerowsecurity THEN 'forced' END,
                 (SELECT (seqtypid::regtype, seqincrement, seqmin, seqmax, seqcycle)::text FROM pg_sequence WHERE seqrelid = oid))
FROM relations
UNION ALL
SELECT concat_ws(' ', format('column %s.%I', name, attname), format_type(atttypid, atttypmod),
                 nullif(nullif(attcollation, 0), 100)::regcollation, CASE WHEN attnotnull THEN 'not null' END,
                 'identity ' || nullif(attidentity::text, ''), CASE WHEN attgenerated <> '' THEN 'generated' END,
                 (SELECT 'default ' || pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)))
FROM relations JOIN pg_attribute ON attrelid = oid WHERE attnum > 0 AND NOT attisdropped AND relkind <> 'S'
UNION ALL
SELECT format('constraint %I on %s %s', conname, name, pg_get_constraintdef(c.oid))
FROM relations r JOIN pg_constraint c ON conrelid = r.oid WHERE contype <> 'n' AND conparentid = 0
UNION ALL
SELECT pg_get_indexdef(indexrelid) FROM relations JOIN pg_index ON indrelid = oid
UNION ALL
SELECT pg_get_triggerdef(t.oid) || CASE WHEN tgenabled = 'D' THEN ', disabled' ELSE '' END
FROM relations r JOIN pg_trigger t ON tgrelid = r.oid WHERE NOT tgisinternal AND tgfoid <> 'shardid.gate'::regproc
UNION ALL
SELECT concat_ws(' ', format('policy %I on %s', polname, name), polcmd, polpermissive, polroles::regrole[],
                 pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
FROM relations r JOIN pg_policy ON polrelid = r.oid
UNION ALL
SELECT pg_get_ruledef(w.oid) FROM relations r JOIN pg_rewrite w ON ev_class = r.oid
UNION ALL
SELECT format('body of %s with md5 %s', oid::regprocedure,
              md5(concat(prosrc, pg_get_function_sqlbody(oid), prosecdef, provolatile, proconfig)))
FROM routines
UNION ALL
SELECT concat_ws(' ', 'values of', t.oid::regtype, nullif(typbasetype, 0)::regtype,
                 (SELECT array_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
                 (SELECT array_agg(pg_get_constraintdef(oid) ORDER BY conname) FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'))
FROM types t
