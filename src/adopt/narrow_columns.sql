-- The columns that hold the values of column $2 of table $1, and are too narrow for an ID.
-- Values flow along foreign keys, through any number of tables, and a column has one type
-- throughout a tree of partitions or children.
WITH RECURSIVE holders (relation, name) AS (
    SELECT attrelid, attname FROM pg_attribute WHERE attrelid = $1 AND attname = $2
    UNION
    SELECT linked.*
    FROM holders JOIN pg_attribute own ON (attrelid, attname) = (relation, name), LATERAL (
        SELECT conrelid, referring.attname
        FROM pg_constraint, unnest(conkey, confkey) AS pair (referring_number, referred_number), pg_attribute referring
        WHERE contype = 'f' AND confrelid = relation AND referred_number = own.attnum
          AND (referring.attrelid, referring.attnum) = (conrelid, referring_number)
        UNION ALL
        SELECT inhrelid, name FROM pg_inherits WHERE inhparent = relation
        UNION ALL
        SELECT inhparent, name FROM pg_inherits WHERE inhrelid = relation AND own.attinhcount > 0
    ) AS linked)
SELECT relation, attnum, relation::regclass::text AS table, quote_ident(name) AS column, format_type(atttypid, atttypmod) AS type,
       attinhcount > 0 AS is_inherited,
       (SELECT string_agg(DISTINCT obstacle, ', ') FROM (
            SELECT CASE WHEN rulename = '_RETURN' THEN pg_describe_object('pg_class'::regclass, ev_class, 0)
                        WHEN deptype = 'i' THEN 'the partition key'
                        ELSE pg_describe_object(classid, objid, objsubid) END
            FROM pg_depend
            LEFT JOIN pg_rewrite ON (classid, objid) = ('pg_rewrite'::regclass, pg_rewrite.oid)
            LEFT JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, pg_attrdef.oid)
            WHERE (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, relation, attnum)
                  AND (classid::regclass = ANY ('{pg_rewrite,pg_policy,pg_trigger,pg_proc,pg_publication_rel}'::regclass[])
                       -- A generated column: its expression, or in PostgreSQL 14 the column itself.
                       OR adnum <> attnum OR classid = 'pg_class'::regclass AND objsubid > 0)
               OR (classid, objid, objsubid, deptype) = ('pg_class'::regclass, relation, attnum, 'i')
            UNION ALL
            SELECT 'domain ' || atttypid::regtype FROM pg_type WHERE oid = atttypid AND typtype = 'd'
            UNION ALL
            -- A foreign key straight to a partition, whose index PostgreSQL could not rebuild.
            SELECT pg_describe_object('pg_constraint'::regclass, oid, 0) FROM pg_constraint
            WHERE confrelid = relation AND attnum = ANY (confkey) AND conparentid = 0
              AND conindid IN (SELECT inhrelid FROM pg_inherits)
            UNION ALL
            SELECT 'its foreign server' FROM pg_foreign_table WHERE ftrelid = relation
        ) AS found (obstacle)) AS obstacles
FROM holders JOIN pg_attribute ON (attrelid, attname) = (relation, name)
WHERE attlen IN (2, 4)
ORDER BY relation <> $1, "table", attnum
