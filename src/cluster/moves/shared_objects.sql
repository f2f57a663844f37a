-- The functions, types and collations outside the schemas in $1 that something inside uses, and what defines each.
-- $3 says whether both servers print expressions alike. An extension's own objects are left out.
-- OFFSET 0 keeps the planner from reading all of pg_depend.
WITH RECURSIVE inside (classid, objid) AS (
    SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = ANY ($1::oid[])
    UNION
    SELECT part.* FROM inside, LATERAL (
        SELECT classid, objid FROM pg_depend
        WHERE (refclassid, refobjid) = (inside.classid, inside.objid) AND deptype IN ('a', 'i') OFFSET 0) AS part
), used (classid, objid) AS (
    TABLE inside
    UNION
    SELECT need.* FROM used, LATERAL (
        SELECT refclassid, refobjid FROM pg_depend
        WHERE (classid, objid) = (used.classid, used.objid) AND deptype IN ('n', 'i')
          AND refclassid IN ('pg_proc'::regclass, 'pg_type'::regclass, 'pg_collation'::regclass) OFFSET 0) AS need
)
SELECT pg_describe_object(classid, objid, 0), concat(
    (SELECT (prosrc, prosecdef, provolatile, proisstrict, proconfig,
             CASE WHEN $3 THEN (pg_get_function_sqlbody(oid), pg_get_function_arguments(oid)) END)
     FROM pg_proc WHERE (tableoid, oid) = (classid, objid)),
    (SELECT (typtype, format_type(typbasetype, typtypmod), typnotnull, typcollation::regcollation, CASE WHEN $3 THEN pg_get_expr(typdefaultbin, 0) END,
             ARRAY(SELECT CASE WHEN $3 THEN pg_get_constraintdef(oid) END FROM pg_constraint
                   WHERE contypid = objid AND contype = 'c' ORDER BY 1),
             ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = objid ORDER BY enumsortorder),
             ARRAY(SELECT format_type(atttypid, atttypmod) FROM pg_attribute
                   WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum))
     FROM pg_type WHERE (tableoid, oid) = (classid, objid)),
    -- Each major version has its own name for a locale's column.
    (SELECT (collprovider, collisdeterministic, coalesce(to_jsonb(c) ->> 'colllocale', to_jsonb(c) ->> 'colliculocale', collcollate))
     FROM pg_collation c WHERE (tableoid, oid) = (classid, objid)))
FROM (TABLE used EXCEPT TABLE inside) AS outside
WHERE NOT EXISTS (SELECT FROM pg_depend d WHERE (d.classid, d.objid, deptype) = (outside.classid, outside.objid, 'e'))
