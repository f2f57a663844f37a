-- What logical replication would lose or break, each with its remedy.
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
SELECT format('%s depends on %s', pg_describe_object(classid, objid, 0), name),
       'It would go on using the old copy. Drop it, or point it at a router.'
FROM relations r JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, r.oid)
WHERE coalesce(
    (SELECT relnamespace FROM pg_rewrite w JOIN pg_class c ON c.oid = ev_class WHERE (classid, objid) = (w.tableoid, w.oid)),
    (SELECT connamespace FROM pg_constraint c WHERE (classid, objid) = (c.tableoid, c.oid)),
    (SELECT pronamespace FROM pg_proc p WHERE (classid, objid) = (p.tableoid, p.oid)),
    (SELECT relnamespace FROM pg_attrdef d JOIN pg_class c ON c.oid = adrelid WHERE (classid, objid) = (d.tableoid, d.oid))
) <> r.relnamespace
UNION ALL
SELECT format('table %s is a partition or child of %s', inhrelid::regclass, inhparent::regclass),
       'Only one of them is in the shard. Detach it.'
FROM pg_inherits WHERE (inhrelid IN (SELECT oid FROM relations)) <> (inhparent IN (SELECT oid FROM relations))
