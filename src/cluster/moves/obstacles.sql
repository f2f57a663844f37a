-- What logical replication would lose or break, each with its remedy.
-- $1 is the schema, and $2 the name of the move's sentinel table, which is left out.
WITH objects AS (
    SELECT classid, objid FROM pg_depend
    WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, $1::regnamespace) AND deptype = 'n'
), relations AS (
    SELECT pg_class.*, oid::regclass::text AS name FROM pg_class
    WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_class'::regclass)) AND relname <> $2
)
SELECT format('table %s is unlogged', name) AS problem, format('Run in a migration: ALTER TABLE %I SET LOGGED;', relname) AS remedy
FROM relations WHERE relkind = 'r' AND relpersistence <> 'p'
UNION ALL
SELECT format('table %s has no replica identity', name),
       format('In a migration, give it a primary key or run: ALTER TABLE %I REPLICA IDENTITY FULL;', relname)
FROM relations WHERE relkind = 'r' AND relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL
UNION ALL
SELECT format('trigger %I on %s fires on replicas too', tgname, name),
       format('Run in a migration: ALTER TABLE %I ENABLE TRIGGER %I;', relname, tgname)
FROM relations r JOIN pg_trigger ON tgrelid = r.oid WHERE tgenabled IN ('A', 'R') AND tgfoid <> 'shardid.gate'::regproc
UNION ALL
SELECT format('generated column %I is part of the replica identity of table %s', attname, name),
       'In a migration, give the table a primary key of other columns, and REPLICA IDENTITY DEFAULT.'
FROM relations JOIN pg_attribute ON attrelid = oid
WHERE relkind = 'r' AND attgenerated <> '' AND NOT attisdropped AND (relreplident = 'f' OR EXISTS (
    SELECT FROM pg_index WHERE indexrelid = pg_get_replica_identity_index(attrelid) AND attnum = ANY (indkey)))
UNION ALL
SELECT format('extension %I is in its schema', extname), format('Run: ALTER EXTENSION %I SET SCHEMA public;', extname)
FROM pg_extension WHERE extnamespace = $1::regnamespace
UNION ALL
SELECT format('table %s is a partition or child of %s', inhrelid::regclass, inhparent::regclass),
       'Only one of them is in the shard. Detach it.'
FROM pg_inherits WHERE (inhrelid IN (SELECT oid FROM relations)) <> (inhparent IN (SELECT oid FROM relations))
UNION ALL
SELECT format('the default of %s.%I mints for it', adrelid::regclass, attname),
       'It would fail once the shard has left. Make it mint for a shard that stays, or use next_id_for(key).'
FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum), pg_get_expr(adbin, adrelid) AS expression
WHERE pg_attrdef.oid IN (
        SELECT objid FROM pg_depend JOIN pg_proc ON (pg_proc.tableoid, pg_proc.oid) = (refclassid, refobjid)
        WHERE classid = 'pg_attrdef'::regclass AND proname = 'next_id' AND probin ~ 'shardid')
  AND adrelid::regclass::text !~ '^shard_[0-9]{4}'
  AND CASE WHEN expression ~ $$\mnext_id\(\)$$ THEN current_setting('shardid.default_shard')
           ELSE substring(expression FROM $$\mnext_id\(\(?'?(\d+)\M$$) END::integer = substr($1, 7)::integer
