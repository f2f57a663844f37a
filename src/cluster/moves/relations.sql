-- The relations of the schemas in $1, as objects.rs describes them. Those whose names start with $2 are left out.
-- pg_class has no index by schema, and pg_depend has.
SELECT oid::bigint, oid::regclass::text,
       CASE WHEN (relkind, relname) = ('S', 'id_seq') THEN 'generator' WHEN relispopulated THEN relkind::text ELSE '' END,
       gates.present, gates.always_enabled
FROM pg_class, LATERAL (
    SELECT count(*) AS present, count(*) FILTER (WHERE tgenabled = 'A') AS always_enabled
    FROM pg_trigger WHERE tgrelid = pg_class.oid AND tgfoid = 'shardid.gate'::regproc
) AS gates
WHERE NOT starts_with(relname, $2) AND oid = ANY (ARRAY(
    SELECT objid FROM pg_depend
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid = ANY ($1::oid[]) AND classid = 'pg_class'::regclass))
ORDER BY 1
