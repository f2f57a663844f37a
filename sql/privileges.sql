-- The last step: takes back whatever ALTER DEFAULT PRIVILEGES has given away. Everyone may read
-- the extension's relations, except that the key for public codes is for the database's owner.
DO $$
DECLARE
    revocation text;
BEGIN
    FOR revocation IN
        WITH granted AS (
            SELECT 'TABLE ' || oid::regclass::text AS object, relowner AS owner, relacl AS acl, 'SELECT' AS intended,
                   CASE relname WHEN 'public_id_key' THEN 'pg_database_owner'::regrole::oid ELSE 0::oid END AS reader
            FROM pg_catalog.pg_class WHERE relnamespace = 'shardid'::regnamespace::oid
            UNION ALL
            SELECT 'SCHEMA shardid', nspowner, nspacl, 'USAGE', 0::oid
            FROM pg_catalog.pg_namespace WHERE nspname = 'shardid')
        SELECT 'REVOKE ' || privilege_type || ' ON ' || object
               || ' FROM ' || CASE grantee WHEN 0::oid THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM granted, pg_catalog.aclexplode(acl)
        WHERE grantee <> owner AND (grantee, privilege_type) <> (reader, intended)
    LOOP
        EXECUTE revocation;
    END LOOP;
END
$$;
