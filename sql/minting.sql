-- None is STRICT: a null shard must be an error, not a null key.

CREATE FUNCTION next_id() RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_wrapper';
COMMENT ON FUNCTION next_id() IS 'A new ID for shard shardid.default_shard';

CREATE FUNCTION next_id(shard bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_on_wrapper';
COMMENT ON FUNCTION next_id(bigint) IS 'A new ID for a shard that lives in this database';

CREATE FUNCTION next_id_for(key bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_for_wrapper';
COMMENT ON FUNCTION next_id_for(bigint) IS 'A new ID for shard shardid.shard_for(key)';

CREATE FUNCTION next_id_beside(id bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_beside_wrapper';
COMMENT ON FUNCTION next_id_beside(bigint) IS 'A new ID on the shard of another ID, wherever it lives';

CREATE FUNCTION next_id_anywhere() RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_anywhere_wrapper';
COMMENT ON FUNCTION next_id_anywhere() IS 'A new ID on a shard chosen evenly, wherever it lives';

CREATE FUNCTION next_ids(count bigint) RETURNS SETOF bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_ids_wrapper';
COMMENT ON FUNCTION next_ids(bigint) IS 'Increasing new IDs for shard shardid.default_shard';

CREATE FUNCTION next_ids(count bigint, shard bigint) RETURNS SETOF bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_ids_on_wrapper';
COMMENT ON FUNCTION next_ids(bigint, bigint) IS 'Increasing new IDs for a shard';

CREATE FUNCTION next_id_after(id bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_after_wrapper';
COMMENT ON FUNCTION next_id_after(bigint)
    IS 'A new ID for shard shardid.default_shard, above an ID from any shard';

CREATE FUNCTION next_id_after(id bigint, shard bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_after_on_wrapper';
COMMENT ON FUNCTION next_id_after(bigint, bigint) IS 'A new ID for a shard, above an ID from any shard';

CREATE FUNCTION last_id() RETURNS bigint
    VOLATILE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'last_id_wrapper';
COMMENT ON FUNCTION last_id() IS 'The last ID that this connection minted';
