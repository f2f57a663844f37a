-- The statements that replace sequence $1 with one that differs only in its OID.
WITH old AS (
    SELECT c.*, s.*, oid::regclass::text AS name, 'shardid_replaced_' || oid AS aside
    FROM pg_class c JOIN pg_sequence s ON seqrelid = oid WHERE oid = $1)
SELECT statement FROM old, LATERAL (
    VALUES (1, format('ALTER SEQUENCE %s RENAME TO %I', name, aside)),
           (2, format('CREATE %s SEQUENCE %s.%I AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s CYCLE',
                      CASE relpersistence WHEN 'u' THEN 'UNLOGGED' END, relnamespace::regnamespace, relname, seqtypid::regtype,
                      seqincrement, seqmin, seqmax, seqstart, seqcache, CASE WHEN NOT seqcycle THEN 'NO' END)),
           (3, format('SELECT setval(%L, last_value, is_called) FROM %s.%I', name, relnamespace::regnamespace, aside)),
           (4, format('ALTER SEQUENCE %s OWNER TO %s', name, relowner::regrole)),
           (5, format('COMMENT ON SEQUENCE %s IS %L', name, obj_description($1, 'pg_class'))),
           (7, format('DROP SEQUENCE %s.%I', relnamespace::regnamespace, aside))
    UNION ALL
    SELECT 5, format('SECURITY LABEL FOR %I ON SEQUENCE %s IS %L', provider, name, label)
    FROM pg_seclabel WHERE (classoid, objoid) = ('pg_class'::regclass, $1)
    UNION ALL
    SELECT 5, format('ALTER SEQUENCE %s OWNED BY %s.%I', name, attrelid::regclass, attname)
    FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
    WHERE (classid, objid, refclassid, deptype) = ('pg_class'::regclass, $1, 'pg_class'::regclass, 'a')
    UNION ALL
    -- A default is printed with the sequence's name, which by then is the twin's.
    SELECT 6, format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT %s', adrelid::regclass, attname, pg_get_expr(adbin, adrelid))
    FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE pg_attrdef.oid IN (SELECT objid FROM pg_depend
                             WHERE (classid, refclassid, refobjid) = ('pg_attrdef'::regclass, 'pg_class'::regclass, $1))
) AS steps (step, statement)
ORDER BY step
