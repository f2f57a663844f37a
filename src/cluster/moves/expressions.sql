-- The expressions that the target will work out for the rows of the tables in $2, with no search_path.
-- For each: what it is, and a query that fails, or returns true, where the target would fail. A check whose name starts with $3 is ours.
WITH tables AS (SELECT oid, oid::regclass::text AS name FROM pg_class WHERE oid = ANY ($2::oid[]) AND relkind = 'r')
SELECT format('check constraint %I of table %s', conname, name),
       format('SELECT true FROM ONLY %s WHERE NOT (%s) LIMIT 1', name, pg_get_expr(conbin, conrelid))
FROM tables t JOIN pg_constraint ON conrelid = t.oid WHERE contype = 'c' AND convalidated AND NOT starts_with(conname, $3)
UNION ALL
SELECT format('generated column %I of table %s', attname, name),
       format('SELECT true FROM (SELECT * FROM ONLY %s LIMIT 1) AS sample WHERE num_nulls(%s) < 0', name, pg_get_expr(adbin, adrelid))
FROM tables t JOIN pg_attrdef ON adrelid = t.oid JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE attgenerated <> ''
UNION ALL
SELECT format('index %s of table %s', indexrelid::regclass, name),
       format('SELECT num_nulls(%s) < 0 FROM ONLY %s WHERE %s LIMIT 1',
              coalesce(pg_get_expr(indexprs, indrelid), '0'), name, coalesce(pg_get_expr(indpred, indrelid), 'true'))
FROM tables t JOIN pg_index ON indrelid = t.oid WHERE indexprs IS NOT NULL OR indpred IS NOT NULL
