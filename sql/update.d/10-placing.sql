CREATE FUNCTION next_id_beside(id bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_beside_wrapper';
COMMENT ON FUNCTION next_id_beside(bigint) IS 'A new ID on the shard of another ID, wherever it lives';

CREATE FUNCTION next_id_anywhere() RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_anywhere_wrapper';
COMMENT ON FUNCTION next_id_anywhere() IS 'A new ID on a shard chosen evenly, wherever it lives';
