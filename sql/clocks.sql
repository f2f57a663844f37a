CREATE TABLE shardid.spent_ranges (
    shard    integer NOT NULL CHECK (shard BETWEEN 0 AND 8191),
    first_id bigint NOT NULL,
    last_id  bigint NOT NULL,
    PRIMARY KEY (shard, first_id, last_id),
    CHECK (first_id BETWEEN 0 AND last_id)
);
COMMENT ON TABLE shardid.spent_ranges IS 'The IDs that each rewound shard must skip. Read it through shardid.spent';

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.spent_ranges
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
ALTER TABLE shardid.spent_ranges ENABLE ALWAYS TRIGGER announce_change;

CREATE FUNCTION shardid.committed_spent_ranges()
    RETURNS TABLE (shard integer, first_id bigint, last_id bigint, first_at timestamptz, last_at timestamptz)
    VOLATILE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'committed_spent_ranges_wrapper';
COMMENT ON FUNCTION shardid.committed_spent_ranges() IS 'Internal: the rows of shardid.spent';

CREATE VIEW shardid.spent AS SELECT * FROM shardid.committed_spent_ranges();
COMMENT ON VIEW shardid.spent IS 'The IDs that each rewound shard must skip, as last committed';
GRANT SELECT ON shardid.spent_ranges, shardid.spent TO PUBLIC;

-- pg_dump reads sequences outside its snapshot, so it could keep a rewind and miss its range.
-- It therefore calls the function, which has no snapshot either, and which holds off later rewinds.
SELECT pg_catalog.pg_extension_config_dump('shardid.spent_ranges',
    'WHERE false UNION ALL SELECT shard, first_id, last_id FROM shardid.committed_spent_ranges()');

CREATE FUNCTION shardid.rewind(shard bigint, first_future_id bigint DEFAULT NULL) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'rewind_wrapper';
COMMENT ON FUNCTION shardid.rewind(bigint, bigint)
    IS 'Returns a shard that ran ahead to the clock, and records the IDs from first_future_id on as spent';

CREATE FUNCTION shardid.accept_clock() RETURNS void
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'accept_clock_wrapper';
COMMENT ON FUNCTION shardid.accept_clock() IS 'Takes the clock as right, so that shardid.max_jump counts from now';
