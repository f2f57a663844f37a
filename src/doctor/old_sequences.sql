-- Each column whose default mints, with the sequences that it may have left: one that it owns,
-- one that has the customary name, or one whose comment names it. None that the default uses.
WITH minting AS MATERIALIZED (
    SELECT d.oid AS default_oid, attrelid, attnum, attname, relname, relnamespace,
           format('%s.%I', attrelid::regclass, attname) AS subject
    FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) JOIN pg_class t ON t.oid = attrelid
    WHERE attinhcount = 0 AND atttypid = 'bigint'::regtype AND relkind IN ('r', 'p') AND relpersistence <> 't'
      AND d.oid IN (SELECT objid FROM pg_depend JOIN pg_proc p ON (refclassid, refobjid) = ('pg_proc'::regclass, p.oid)
                    WHERE classid = 'pg_attrdef'::regclass AND starts_with(proname, 'next_id')
                      AND (pronamespace = (SELECT extnamespace FROM pg_extension WHERE extname = 'shardid')
                           OR pronamespace::regnamespace::text ~ '^shard(id|_[0-9]{4})$'))),
candidates (default_oid, sequence) AS (
    SELECT default_oid, objid FROM minting JOIN pg_depend
        ON (classid, refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, 'pg_class'::regclass, attrelid, attnum)
    UNION
    SELECT default_oid, s.oid FROM minting m JOIN pg_class s
        ON s.relnamespace = m.relnamespace AND s.relname = (m.relname || '_' || attname || '_seq')::name
    UNION
    SELECT default_oid, objoid
    FROM pg_description, regexp_matches(description, 'shardid: (.+?) left this sequence at ', 'gn') AS marked, minting
    WHERE classoid = 'pg_class'::regclass AND subject = marked[1])
SELECT attrelid, attnum, attrelid::regclass::text AS "table", quote_ident(attname) AS "column", subject,
       sequence, sequence::regclass::text AS name,
       has_table_privilege(attrelid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
           AND NOT row_security_active(attrelid) AND indexed IS NOT NULL AS can_search,
       -- A restore or a rewrite writes every row anew, and then builds the index.
       least(age(d.xmin), indexed) AS default_age
FROM candidates JOIN minting USING (default_oid) JOIN pg_sequence ON seqrelid = sequence JOIN pg_attrdef d ON d.oid = default_oid,
     LATERAL (SELECT max(age(i.xmin)) AS indexed FROM pg_index JOIN pg_class i ON i.oid = indexrelid
              WHERE indrelid = attrelid AND indkey[0] = attnum AND indisvalid AND indpred IS NULL) AS indexes
WHERE NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refclassid, refobjid)
                                              = ('pg_attrdef'::regclass, default_oid, 'pg_class'::regclass, sequence))
ORDER BY subject, name
