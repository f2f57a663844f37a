CREATE TABLE shardid.public_id_key (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    key       text NOT NULL CHECK (key ~ '^[0-9a-f]{32}$')
);
COMMENT ON TABLE shardid.public_id_key IS 'The secret behind public_id. At most one row, which never changes';
SELECT pg_catalog.pg_extension_config_dump('shardid.public_id_key', '');

-- So that a role that is no superuser can dump its own database.
GRANT SELECT ON shardid.public_id_key TO pg_database_owner;

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.public_id_key
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
CREATE TRIGGER refuse_change BEFORE UPDATE OR DELETE OR TRUNCATE ON shardid.public_id_key
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.refuse_change(
        'Every code given out would decode to another ID.',
        'If you mean that, first run: ALTER TABLE shardid.public_id_key DISABLE TRIGGER refuse_change;');
ALTER TABLE shardid.public_id_key ENABLE ALWAYS TRIGGER announce_change, ENABLE ALWAYS TRIGGER refuse_change;

CREATE FUNCTION shardid.create_public_id_key() RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_public_id_key_wrapper';
COMMENT ON FUNCTION shardid.create_public_id_key() IS 'Makes the secret behind public_id, once';

CREATE FUNCTION shardid.create_public_id_key(key text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'copy_public_id_key_wrapper';
COMMENT ON FUNCTION shardid.create_public_id_key(text) IS 'Takes the secret of another database, so that codes agree';

CREATE FUNCTION shardid.public_id(id bigint) RETURNS text
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'public_id_wrapper';
COMMENT ON FUNCTION shardid.public_id(bigint) IS 'An 11-character code that hides an ID''s time and shard. It is no access token';

CREATE FUNCTION shardid.from_public_id(code text) RETURNS bigint
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'from_public_id_wrapper';
COMMENT ON FUNCTION shardid.from_public_id(text) IS 'The ID behind a public code';

CREATE FUNCTION shardid.to_shortcode(id bigint) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'to_shortcode_wrapper';
COMMENT ON FUNCTION shardid.to_shortcode(bigint) IS 'An ID as Instagram writes it in URLs';

CREATE FUNCTION shardid.from_shortcode(code text) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'from_shortcode_wrapper';
COMMENT ON FUNCTION shardid.from_shortcode(text) IS 'The ID behind a shortcode';

CREATE FUNCTION shardid.scatter(id bigint) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'scatter_wrapper';
COMMENT ON FUNCTION shardid.scatter(bigint) IS 'An ID as a key in one of 16 ranges, in time order within each';

CREATE FUNCTION shardid.gather(key bigint) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'gather_wrapper';
COMMENT ON FUNCTION shardid.gather(bigint) IS 'The ID behind a scattered key';
