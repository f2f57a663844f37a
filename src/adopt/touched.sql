-- The relations that adopting locks. $1 is the key's table, $2 and $3 are the tables and
-- numbers of the columns to widen, and $4 the old sequences.
WITH RECURSIVE changed (relation) AS (
    SELECT $1
    UNION
    SELECT unnest($2)
    UNION
    -- Widening a column rebuilds each foreign key that it is part of, however wide the other end.
    SELECT unnest(ARRAY[conrelid, confrelid])
    FROM unnest($2, $3) AS narrow (relation, attnum)
    JOIN pg_constraint ON contype = 'f' AND (conrelid = relation AND attnum = ANY (conkey)
                                             OR confrelid = relation AND attnum = ANY (confkey))
    UNION
    -- An old sequence is replaced, in the other defaults that use it too.
    SELECT oid FROM pg_class
    WHERE pg_has_role(relowner, 'USAGE') AND oid IN (
        SELECT unnest($4)
        UNION ALL
        SELECT adrelid FROM pg_depend JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, pg_attrdef.oid)
        WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY ($4))),
tree (relation) AS (
    TABLE changed UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = relation)
SELECT relation FROM tree JOIN pg_class ON oid = relation ORDER BY relkind = 'S', relation <> $1, relation
