-- Sums the transactions that wrote the catalog rows of the schemas in $1 and the relations in $2.
-- An index, constraint, trigger, policy, rule or default has a row in pg_depend for its table.
WITH members AS (
    SELECT classid, objid, xmin FROM pg_depend
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid = ANY ($1::oid[]) AND classid <> 'pg_class'::regclass
)
SELECT sum(xmin::text::bigint)::bigint FROM (
    SELECT xmin FROM members
    UNION ALL SELECT xmin FROM pg_namespace WHERE oid = ANY ($1::oid[])
    UNION ALL SELECT xmin FROM pg_class WHERE oid = ANY ($2::oid[]) AND relkind NOT IN ('S', 'm')
    UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = ANY ($2::oid[])
    UNION ALL SELECT xmin FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY ($2::oid[])
    UNION ALL SELECT xmin FROM pg_proc WHERE oid = ANY (ARRAY(SELECT objid FROM members WHERE classid = 'pg_proc'::regclass))
    UNION ALL SELECT xmin FROM pg_enum WHERE enumtypid = ANY (ARRAY(SELECT objid FROM members WHERE classid = 'pg_type'::regclass))
) AS catalog_rows
