-- The extension's own state. No row is inserted here, so none can clash with a restored one.

-- This runs as a superuser, whoever asked for it. From here on, nothing that another role has put in
-- the extension's schema can stand in for a built-in function or operator. The files before this one
-- create in that schema, so they declare C functions and evaluate nothing.
SET LOCAL search_path = pg_catalog, pg_temp;
-- Unlike the path, these two would outlast the script, so its last step puts them back.
SELECT set_config('shardid_script.' || name, current_setting(name), true), set_config(name, value, true)
FROM (VALUES ('default_tablespace', ''), ('default_table_access_method', 'heap')) AS pinned (name, value);

CREATE SCHEMA shardid;
COMMENT ON SCHEMA shardid IS 'The shard map and the administration of shardid';
GRANT USAGE ON SCHEMA shardid TO PUBLIC;

CREATE TABLE shardid.config (
    singleton   boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    epoch       timestamptz CHECK (isfinite(epoch)),
    shard_count integer CHECK (shard_count BETWEEN 1 AND 8192),
    local_host  text,
    local_port  integer CHECK (local_port BETWEEN 1 AND 65535)
);
COMMENT ON TABLE shardid.config IS 'At most one row; a null or a missing row means the default. Change it through the functions';

CREATE TABLE shardid.shard_map (
    shard  integer PRIMARY KEY CHECK (shard BETWEEN 0 AND 8191),
    server text NOT NULL DEFAULT 'local',
    state  text NOT NULL DEFAULT 'active'
);
COMMENT ON TABLE shardid.shard_map IS 'Which server owns each shard. This database mints only for rows that are local and active';

CREATE SEQUENCE shardid.id_seq MINVALUE 0 MAXVALUE 1125899906842623;
COMMENT ON SEQUENCE shardid.id_seq IS 'The generator of shard 0 until that shard is in the map';

GRANT SELECT ON shardid.config, shardid.shard_map TO PUBLIC;
-- So that a role that is no superuser can dump its own database.
GRANT SELECT ON SEQUENCE shardid.id_seq TO PUBLIC;

SELECT pg_catalog.pg_extension_config_dump('shardid.config', '');
SELECT pg_catalog.pg_extension_config_dump('shardid.shard_map', '');
SELECT pg_catalog.pg_extension_config_dump('shardid.id_seq', '');

CREATE FUNCTION shardid.announce_change() RETURNS trigger
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'announce_change_wrapper';
COMMENT ON FUNCTION shardid.announce_change() IS 'Internal: tells every connection to drop what it has cached of a table';

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.config
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.shard_map
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
ALTER TABLE shardid.config ENABLE ALWAYS TRIGGER announce_change;
ALTER TABLE shardid.shard_map ENABLE ALWAYS TRIGGER announce_change;
