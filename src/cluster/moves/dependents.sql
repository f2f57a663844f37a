-- What lies outside schema $1, and would be dropped with it.
WITH objects AS (
    SELECT classid, objid FROM pg_depend
    WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, $1::regnamespace) AND deptype = 'n'
), inside (classid, objid) AS (
    TABLE objects
    UNION ALL
    SELECT 'pg_type'::regclass, unnest(ARRAY[oid, typarray]) FROM pg_type
    WHERE oid = ANY (ARRAY(
        SELECT objid FROM objects WHERE classid = 'pg_type'::regclass
        UNION ALL SELECT (SELECT reltype FROM pg_class WHERE oid = objid) FROM objects WHERE classid = 'pg_class'::regclass))
)
SELECT format('%s depends on %s', pg_describe_object(d.classid, d.objid, d.objsubid),
              pg_describe_object(refclassid, refobjid, 0)) AS item
FROM inside JOIN pg_depend d ON (refclassid, refobjid) = (inside.classid, inside.objid)
WHERE deptype = 'n' AND refobjid <> 0 AND $1 <> coalesce(
    (pg_identify_object(d.classid, d.objid, 0)).schema,
    (pg_identify_object_as_address(d.classid, d.objid, 0)).object_names[1])
