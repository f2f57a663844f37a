WITH extensions AS (SELECT * FROM pg_extension WHERE extname LIKE 'shardid%'),
members AS (SELECT classid, objid FROM pg_depend WHERE deptype = 'e' AND refobjid IN (SELECT oid FROM extensions))
SELECT concat_ws(' ', pg_describe_object(classid, objid, 0),
    (SELECT description FROM pg_description WHERE (classoid, objoid, objsubid) = (members.classid, objid, 0)),
    (SELECT concat(pg_get_functiondef(oid), proacl) FROM pg_proc WHERE (tableoid, oid) = (classid, objid)),
    (SELECT nspacl FROM pg_namespace WHERE (tableoid, oid) = (classid, objid)),
    (SELECT concat_ws(' ', relpersistence, relacl, reloptions, pg_get_viewdef(c.oid),
        (SELECT extcondition[array_position(extconfig, c.oid)] || 'dumped' FROM extensions WHERE c.oid = ANY (extconfig)),
        (SELECT (seqincrement, seqmin, seqmax, seqcycle) FROM pg_sequence WHERE seqrelid = c.oid),
        ARRAY(SELECT (attname, format_type(atttypid, atttypmod), attnotnull, attacl, pg_get_expr(adbin, adrelid))
              FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
              WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
        ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1),
        ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1),
        ARRAY(SELECT concat(pg_get_triggerdef(oid), tgenabled) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal ORDER BY 1))
     FROM pg_class c WHERE (c.tableoid, c.oid) = (classid, objid)))
FROM members
