-- The statement that gives each owner or privilege, and for a privilege, the one that takes it away.
-- $1 is the schema, and $2 the name of the move's sentinel table, which is left out.
-- $3 says whether both servers know the privilege MAINTAIN, which came with PostgreSQL 17.
WITH objects AS (
    SELECT classid, objid FROM pg_depend
    WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, $1::regnamespace) AND deptype = 'n'
), relations AS (
    SELECT pg_class.*, oid::regclass::text AS name FROM pg_class
    WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_class'::regclass)) AND relname <> $2
), routines AS (
    SELECT * FROM pg_proc WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_proc'::regclass))
), types AS (
    SELECT * FROM pg_type WHERE oid = ANY (ARRAY(SELECT objid FROM objects WHERE classid = 'pg_type'::regclass))
), secured (kind, granted_as, name, owner, acl, default_acl, has_own_owner) AS (
    SELECT 'SCHEMA', 'SCHEMA', nspname::text, nspowner, nspacl, 'n', true FROM pg_namespace WHERE nspname = $1
    UNION ALL
    SELECT 'TABLE', CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, name, relowner, relacl,
           CASE relkind WHEN 'S' THEN 's' ELSE 'r' END,
           relkind <> 'S' OR NOT EXISTS (
               SELECT FROM pg_depend WHERE (classid, objid) = ('pg_class'::regclass, oid) AND deptype IN ('a', 'i'))
    FROM relations
    UNION ALL
    SELECT 'ROUTINE', 'ROUTINE', oid::regprocedure::text, proowner, proacl, 'f', true FROM routines
    UNION ALL
    SELECT 'TYPE', 'TYPE', oid::regtype::text, typowner, typacl, 'T', true FROM types
), privileges (prefix, acl, columns, object) AS (
    SELECT '', acl, '', granted_as || ' ' || name FROM secured
    UNION ALL
    SELECT '', acldefault(default_acl::"char", owner), '', granted_as || ' ' || name FROM secured WHERE acl IS NULL
    UNION ALL
    SELECT '', attacl, format(' (%I)', attname), 'TABLE ' || name
    FROM relations JOIN pg_attribute ON attrelid = oid WHERE NOT attisdropped
    UNION ALL
    SELECT format('ALTER DEFAULT PRIVILEGES FOR ROLE %s IN SCHEMA %s ', defaclrole::regrole, $1), defaclacl, '',
           CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'ROUTINES' ELSE 'TYPES' END
    FROM pg_default_acl WHERE defaclnamespace = $1::regnamespace
)
SELECT format('ALTER %s %s OWNER TO %s', kind, name, owner::regrole) AS give, NULL AS take FROM secured WHERE has_own_owner
UNION ALL
SELECT format('%sGRANT %s%s ON %s TO %s%s', prefix, privilege_type, columns, object, role,
              CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END),
       format('%sREVOKE %s%s ON %s FROM %s CASCADE', prefix, privilege_type, columns, object, role)
FROM privileges, aclexplode(acl), coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS role
WHERE privilege_type <> 'MAINTAIN' OR $3
