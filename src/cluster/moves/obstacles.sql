-- What logical replication would lose or break in the schemas in $1 and the relations in $2, each with its remedy.
-- $3 says whether the two servers write money differently.
WITH RECURSIVE relations AS (
    SELECT pg_class.*, oid::regclass::text AS name FROM pg_class WHERE oid = ANY ($2::oid[])
), columns AS (
    SELECT name, relreplident, pg_attribute.* FROM relations JOIN pg_attribute ON attrelid = oid
    WHERE relkind = 'r' AND attnum > 0 AND NOT attisdropped
), layers (attrelid, attnum, type, modifier) AS (
    -- Each column's type, then a domain's base type or an array's element type, and so on down.
    SELECT attrelid, attnum, atttypid, atttypmod FROM columns
    UNION ALL
    SELECT attrelid, attnum, coalesce(nullif(typbasetype, 0), typelem), greatest(modifier, typtypmod)
    FROM layers JOIN pg_type ON oid = type WHERE typtype = 'd' OR typcategory = 'A'
), typed_columns AS (
    SELECT columns.*, type, modifier, typtype FROM columns JOIN layers USING (attrelid, attnum) JOIN pg_type ON oid = type
    WHERE typtype <> 'd' AND typcategory <> 'A'
), exact_types (type) AS (
    -- A B-tree's fourth support function promises that equal values are identical.
    SELECT opcintype FROM pg_opclass JOIN pg_amproc ON (amprocfamily, amproclefttype) = (opcfamily, opcintype)
    WHERE opcdefault AND amprocnum = 4 AND opcmethod = (SELECT oid FROM pg_am WHERE amname = 'btree')
      AND opcintype NOT IN ('bpchar'::regtype, 'interval'::regtype)
    UNION ALL
    VALUES ('varchar'::regtype::oid), ('cidr'::regtype::oid)
)
SELECT format('table %s is unlogged', name) AS problem, format('Run in a migration: ALTER TABLE %I SET LOGGED;', relname) AS remedy
FROM relations WHERE relkind = 'r' AND relpersistence <> 'p'
UNION ALL
SELECT format('table %s has no replica identity', name),
       'In a migration, give it a primary key that is not deferrable. If it has only simple types, REPLICA IDENTITY FULL will do.'
FROM relations WHERE relkind = 'r' AND relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL
UNION ALL
SELECT format('table %s has no primary key, and its column %I of type %s cannot tell its rows apart',
              name, attname, format_type(atttypid, atttypmod)),
       'That type has no equality, or one that holds for different values. In a migration, give the table a primary key.'
FROM typed_columns
WHERE relreplident = 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND indimmediate)
  AND (NOT (typtype = 'e' OR type IN (TABLE exact_types) OR type IN ('numeric'::regtype, 'bpchar'::regtype) AND modifier >= 0)
       OR EXISTS (SELECT FROM pg_collation WHERE oid = attcollation AND NOT collisdeterministic))
UNION ALL
SELECT format('generated column %I is part of the replica identity of table %s', attname, name),
       'In a migration, give the table a primary key of other columns, and REPLICA IDENTITY DEFAULT.'
FROM columns WHERE attgenerated <> '' AND (relreplident = 'f' OR EXISTS (
    SELECT FROM pg_index WHERE indexrelid = pg_get_replica_identity_index(attrelid) AND attnum = ANY (indkey)))
UNION ALL
SELECT format('column %I of table %s may refer to large objects, which replication does not carry', attname, name),
       'Keep their bytes in a bytea column, or give this one the type bigint if it holds other numbers.'
FROM typed_columns WHERE type = 'oid'::regtype AND EXISTS (SELECT FROM pg_largeobject_metadata)
UNION ALL
SELECT format('column %I of table %s holds money, and the servers differ in lc_monetary', attname, name),
       'Give the target the setting of the source.'
FROM typed_columns WHERE type = 'money'::regtype AND $3
UNION ALL
SELECT format('trigger %I on %s fires on replicas too', tgname, name),
       format('Run in a migration: ALTER TABLE %I ENABLE TRIGGER %I;', relname, tgname)
FROM relations r JOIN pg_trigger ON tgrelid = r.oid WHERE tgenabled IN ('A', 'R') AND tgfoid <> 'shardid.gate'::regproc
UNION ALL
SELECT format('index %s on %s is not valid', indexrelid::regclass, name), 'pg_dump would leave it out. Rebuild it or drop it.'
FROM relations JOIN pg_index ON indrelid = oid WHERE relkind <> 'p' AND NOT indisvalid
UNION ALL
SELECT format('extension %I is in its schema', extname), format('Run: ALTER EXTENSION %I SET SCHEMA public;', extname)
FROM pg_extension WHERE extnamespace = ANY ($1::oid[])
UNION ALL
SELECT format('table %s is a partition or child of %s', inhrelid::regclass, inhparent::regclass),
       'Only one of them is in the shard. Detach it.'
FROM pg_inherits WHERE (inhrelid = ANY ($2::oid[])) <> (inhparent = ANY ($2::oid[]))
UNION ALL
SELECT format('%s takes values from sequence %s, which is outside the shard', pg_describe_object(classid, objid, 0), refobjid::regclass),
       'The target has another sequence of that name, which would repeat them. Give each shard its own, or use next_id().'
FROM (SELECT tableoid, oid FROM pg_attrdef WHERE adrelid = ANY ($2::oid[])
      UNION SELECT 'pg_type'::regclass, type FROM layers
      UNION SELECT classid, objid FROM pg_depend
            WHERE (refclassid, classid) = ('pg_namespace'::regclass, 'pg_proc'::regclass) AND refobjid = ANY ($1::oid[])
     ) AS users (classid, objid)
     JOIN pg_depend USING (classid, objid) JOIN pg_sequence ON (refclassid, refobjid) = ('pg_class'::regclass, seqrelid)
WHERE refobjid <> ALL ($2::oid[])
UNION ALL
SELECT format('the default of %s.%I mints for it', adrelid::regclass, attname),
       'It would fail once the shard has left. Make it mint for a shard that stays, or use next_id_for(key).'
FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum), pg_get_expr(adbin, adrelid) AS expression
WHERE pg_attrdef.oid IN (
        SELECT objid FROM pg_depend JOIN pg_proc ON (pg_proc.tableoid, pg_proc.oid) = (refclassid, refobjid)
        WHERE classid = 'pg_attrdef'::regclass AND proname = 'next_id' AND probin ~ 'shardid')
  AND adrelid::regclass::text !~ '^shard_[0-9]{4}'
  AND CASE WHEN expression ~ $$\mnext_id\(\)$$ THEN current_setting('shardid.default_shard')
           ELSE substring(expression FROM $$\mnext_id\(\(?'?(\d+)\M$$) END::integer
      IN (SELECT substr(nspname, 7)::integer FROM pg_namespace WHERE oid = ANY ($1::oid[]))
