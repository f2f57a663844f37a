-- Every function runs with its caller's rights, so the privileges on the shards' tables decide who may use it.

SET LOCAL search_path = pg_catalog, pg_temp;

-- The workers that start at boot read tables by name as a superuser, and shardid's owner can drop them and make others.
DO $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_extension JOIN pg_roles ON pg_roles.oid = extowner WHERE extname = 'shardid') THEN
        RAISE insufficient_privilege USING MESSAGE = 'shardid_feed needs a shardid that belongs to a superuser',
            HINT = 'Use a database where a superuser ran CREATE EXTENSION shardid.';
    END IF;
END
$$;

CREATE SCHEMA feed;
COMMENT ON SCHEMA feed IS 'A news feed on the shards';

CREATE TABLE feed.config (
    singleton   boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    user_kind   text NOT NULL CHECK (user_kind IN ('key', 'id')),
    shard_count bigint CHECK (shard_count > 0), -- null if users' IDs name their shards
    set_up_by   name NOT NULL DEFAULT current_user
);
COMMENT ON TABLE feed.config IS 'One row, written by feed.setup. The worker that starts at boot runs as set_up_by';
SELECT pg_catalog.pg_extension_config_dump('feed.config', '');

CREATE FUNCTION feed.require_administrator() RETURNS trigger
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'require_administrator_wrapper';
COMMENT ON FUNCTION feed.require_administrator() IS 'Internal: refuses a role that does not administer shardid';

-- Any administrator of shardid may write the row, and none may put another role's name in it.
CREATE TRIGGER require_administrator BEFORE INSERT ON feed.config
    FOR EACH STATEMENT EXECUTE FUNCTION feed.require_administrator();

-- Takes back whatever ALTER DEFAULT PRIVILEGES has given away.
DO $$
DECLARE
    role text;
BEGIN
    FOR role IN
        SELECT CASE grantee WHEN 0::oid THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_catalog.pg_default_acl, pg_catalog.aclexplode(defaclacl) WHERE grantee <> defaclrole
    LOOP
        EXECUTE 'REVOKE ALL ON feed.config FROM ' || role;
        EXECUTE 'REVOKE ALL ON SCHEMA feed FROM ' || role;
    END LOOP;
END
$$;
GRANT USAGE ON SCHEMA feed TO PUBLIC;
GRANT SELECT, INSERT (user_kind, shard_count) ON feed.config TO PUBLIC;

CREATE FUNCTION feed.prepare_setup(user_kind text) RETURNS text
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'prepare_setup_wrapper';
COMMENT ON FUNCTION feed.prepare_setup(text) IS 'Internal: fixes the kind of user ID, and returns the script for a shard';

CREATE PROCEDURE feed.setup(user_kind text DEFAULT 'key') LANGUAGE plpgsql AS $$
DECLARE
    script pg_catalog.text := feed.prepare_setup(user_kind);
BEGIN
    CALL shardid.migrate('shardid_feed 1', script);
END
$$;
COMMENT ON PROCEDURE feed.setup(text) IS 'Adds the feed''s tables to every shard; run it again to resume';
