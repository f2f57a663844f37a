-- Takes back whatever ALTER DEFAULT PRIVILEGES has given away of the schema.
DO $$
DECLARE
    revocation text;
BEGIN
    FOR revocation IN
        SELECT format('REVOKE %s ON SCHEMA shardid FROM %s', privilege_type,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM pg_namespace, aclexplode(nspacl)
        WHERE nspname = 'shardid' AND grantee <> nspowner AND (grantee, privilege_type) <> (0, 'USAGE')
    LOOP
        EXECUTE revocation;
    END LOOP;
END
$$;

CREATE FUNCTION shardid.extend_rights() RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'extend_rights_wrapper';
COMMENT ON FUNCTION shardid.extend_rights() IS 'Internal: opens the relations that a script has just made to those who administer';
REVOKE ALL ON FUNCTION shardid.extend_rights() FROM PUBLIC;

-- The last steps of this script, and of every update script.
SELECT shardid.extend_rights();
SELECT set_config(name, current_setting('shardid_script.' || name), true)
FROM unnest('{default_tablespace, default_table_access_method}'::text[]) AS name;
