CREATE FUNCTION shardid.key_of(value text) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'key_of_text_wrapper';
COMMENT ON FUNCTION shardid.key_of(text) IS 'A key for shard_for and next_id_for: the first 8 bytes of the SHA-256 of the UTF-8';

CREATE FUNCTION shardid.key_of(value uuid) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'key_of_uuid_wrapper';
COMMENT ON FUNCTION shardid.key_of(uuid) IS 'A key for shard_for and next_id_for: the first 8 bytes of the SHA-256 of the 16 bytes';

CREATE FUNCTION shardid.fix_shard_count(count bigint) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'fix_shard_count_wrapper';
COMMENT ON FUNCTION shardid.fix_shard_count(bigint) IS 'For setup_script: fixes the shard count, and creates no shard';

CREATE FUNCTION shardid.setup_script() RETURNS text
    STABLE PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'setup_script_wrapper';
COMMENT ON FUNCTION shardid.setup_script() IS 'Repeatable SQL that gives another database this one''s epoch, local shards and layouts';

ALTER TABLE shardid.node_pools
    ADD COLUMN layout text,
    ADD COLUMN first_node integer NOT NULL DEFAULT 0 CHECK (first_node >= 0);
COMMENT ON COLUMN shardid.node_pools.layout IS 'The layout in which its numbers are reserved, if any';

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.node_pools
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
ALTER TABLE shardid.node_pools ENABLE ALWAYS TRIGGER announce_change;

DROP FUNCTION shardid.create_node_pool(text, bigint, interval);
CREATE FUNCTION shardid.create_node_pool(
    name text, size bigint, quarantine interval DEFAULT '24 hours', layout text DEFAULT NULL, first_node bigint DEFAULT 0
) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_node_pool_in_wrapper';
COMMENT ON FUNCTION shardid.create_node_pool(text, bigint, interval, text, bigint)
    IS 'Creates node numbers to be leased, and reserves them in a layout';
