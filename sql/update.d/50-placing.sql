CREATE FUNCTION next_id_beside(id bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_beside_wrapper';
COMMENT ON FUNCTION next_id_beside(bigint) IS 'A new ID on the shard of another ID, wherever it lives';

CREATE FUNCTION next_id_anywhere() RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_anywhere_wrapper';
COMMENT ON FUNCTION next_id_anywhere() IS 'A new ID on a shard chosen evenly, wherever it lives';

CREATE FUNCTION shardid.key_of(value text) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'key_of_text_wrapper';
COMMENT ON FUNCTION shardid.key_of(text) IS 'A key for shard_for and next_id_for: the first 8 bytes of the SHA-256 of the UTF-8';

CREATE FUNCTION shardid.key_of(value uuid) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'key_of_uuid_wrapper';
COMMENT ON FUNCTION shardid.key_of(uuid) IS 'A key for shard_for and next_id_for: the first 8 bytes of the SHA-256 of the 16 bytes';

