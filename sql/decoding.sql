-- Forms that read the database's epoch are STABLE; given the epoch, they are IMMUTABLE.

CREATE FUNCTION id_time(id bigint) RETURNS timestamptz
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_time_wrapper';
COMMENT ON FUNCTION id_time(bigint) IS 'When an ID was minted';

CREATE FUNCTION id_time(id bigint, epoch timestamptz) RETURNS timestamptz
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_time_since_wrapper';
COMMENT ON FUNCTION id_time(bigint, timestamptz) IS 'When an ID of the given epoch was minted';

CREATE FUNCTION id_shard(id bigint) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_shard_wrapper';
COMMENT ON FUNCTION id_shard(bigint) IS 'The shard of an ID';

CREATE FUNCTION id_sequence(id bigint) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_sequence_wrapper';
COMMENT ON FUNCTION id_sequence(bigint) IS 'The counter of an ID within its millisecond';

CREATE FUNCTION decode_id(id bigint, OUT created_at timestamptz, OUT shard integer, OUT sequence integer)
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'decode_id_wrapper';
COMMENT ON FUNCTION decode_id(bigint) IS 'The three parts of an ID';

CREATE FUNCTION decode_id(id bigint, layout text, OUT created_at timestamptz, OUT shard integer, OUT sequence integer)
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'decode_id_in_wrapper';
COMMENT ON FUNCTION decode_id(bigint, text) IS 'The three parts of an ID in a layout; its node is the shard';

CREATE FUNCTION make_id(at timestamptz, shard bigint, sequence bigint) RETURNS bigint
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'make_id_wrapper';
COMMENT ON FUNCTION make_id(timestamptz, bigint, bigint) IS 'The ID with these parts';

CREATE FUNCTION make_id(at timestamptz, shard bigint, sequence bigint, epoch timestamptz) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'make_id_since_wrapper';
COMMENT ON FUNCTION make_id(timestamptz, bigint, bigint, timestamptz)
    IS 'The ID with these parts on the given epoch';

CREATE FUNCTION id_floor(at timestamptz) RETURNS bigint
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_floor_wrapper';
COMMENT ON FUNCTION id_floor(timestamptz) IS 'The lowest ID of a millisecond';

CREATE FUNCTION id_floor(at timestamptz, epoch timestamptz) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_floor_since_wrapper';
COMMENT ON FUNCTION id_floor(timestamptz, timestamptz) IS 'The lowest ID of a millisecond on the given epoch';

CREATE FUNCTION id_ceil(at timestamptz) RETURNS bigint
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_ceil_wrapper';
COMMENT ON FUNCTION id_ceil(timestamptz) IS 'The highest ID of a millisecond';

CREATE FUNCTION id_ceil(at timestamptz, epoch timestamptz) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_ceil_since_wrapper';
COMMENT ON FUNCTION id_ceil(timestamptz, timestamptz) IS 'The highest ID of a millisecond on the given epoch';
