-- What schema $schema holds, but for the sentinel table of the move.
WITH objects AS (
    SELECT classid, objid FROM pg_depend
    WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, $schema::regnamespace) AND deptype = 'n'
), relations AS (
    SELECT pg_class.*, oid::regclass::text AS name FROM pg_class
    WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_class'::regclass)) AND relname <> $move
), routines AS (
    SELECT * FROM pg_proc WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_proc'::regclass))
), types AS (
    SELECT * FROM pg_type WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_type'::regclass))
)
