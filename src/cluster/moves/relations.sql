-- The relations of a shard, as objects.rs describes them. pg_class has no index by schema, and pg_depend has.
-- $1 is the schema, and $2 the name of the move's sentinel table, which is left out.
SELECT oid::regclass::text, relkind::text, relispopulated, relforcerowsecurity, gates.present, gates.always_enabled
FROM pg_class, LATERAL (
    SELECT count(*) AS present, count(*) FILTER (WHERE tgenabled = 'A') AS always_enabled
    FROM pg_trigger WHERE tgrelid = pg_class.oid AND tgfoid = 'shardid.gate'::regproc
) AS gates
WHERE relname <> $2 AND oid = ANY (ARRAY(
    SELECT objid FROM pg_depend
    WHERE (refclassid, refobjid, classid) = ('pg_namespace'::regclass, $1::regnamespace, 'pg_class'::regclass) AND deptype = 'n'))
ORDER BY oid
