-- What lies outside the schema, and would be dropped with it.
, inside (classid, objid) AS (
    TABLE objects
    UNION ALL
    SELECT 'pg_type'::regclass, unnest(ARRAY[oid, typarray]) FROM pg_type
    WHERE oid IN (SELECT reltype FROM relations UNION ALL SELECT oid FROM types)
)
SELECT format('%s depends on %s', pg_describe_object(d.classid, d.objid, d.objsubid),
              pg_describe_object(refclassid, refobjid, 0)) AS item
FROM inside JOIN pg_depend d ON (refclassid, refobjid) = (inside.classid, inside.objid)
WHERE deptype = 'n' AND refobjid <> 0 AND $schema <> coalesce(
    (pg_identify_object(d.classid, d.objid, 0)).schema,
    (pg_identify_object_as_address(d.classid, d.objid, 0)).object_names[1])
