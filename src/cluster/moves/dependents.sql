-- What lies outside the schema, and would be dropped with it.
-- $1 is the schema, and $2 the name of the move's sentinel table, which is left out.
WITH objects AS (
    SELECT classid, objid FROM pg_depend
    WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, $1::regnamespace) AND deptype = 'n'
), relations AS (
    SELECT pg_class.*, oid::regclass::text AS name FROM pg_class
    WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_class'::regclass)) AND relname <> $2
), types AS (
    SELECT * FROM pg_type WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_type'::regclass))
), inside (classid, objid) AS (
    TABLE objects
    UNION ALL
    SELECT 'pg_type'::regclass, unnest(ARRAY[oid, typarray]) FROM pg_type
    WHERE oid IN (SELECT reltype FROM relations UNION ALL SELECT oid FROM types)
)
SELECT format('%s depends on %s', pg_describe_object(d.classid, d.objid, d.objsubid),
              pg_describe_object(refclassid, refobjid, 0)) AS item
FROM inside JOIN pg_depend d ON (refclassid, refobjid) = (inside.classid, inside.objid)
WHERE deptype = 'n' AND refobjid <> 0 AND $1 <> coalesce(
    (pg_identify_object(d.classid, d.objid, 0)).schema,
    (pg_identify_object_as_address(d.classid, d.objid, 0)).object_names[1])
