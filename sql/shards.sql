CREATE FUNCTION shardid.create_shard(shard bigint) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_shard_wrapper';
COMMENT ON FUNCTION shardid.create_shard(bigint)
    IS 'Creates one shard in this database, or the parts that it has lost';

CREATE FUNCTION shardid.create_shards_step(count bigint, servers text[]) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_shards_step_wrapper';
COMMENT ON FUNCTION shardid.create_shards_step(bigint, text[])
    IS 'Internal: one batch of create_shards; true while more remain';

CREATE FUNCTION shardid.in_transaction_block() RETURNS boolean
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'in_transaction_block_wrapper';
COMMENT ON FUNCTION shardid.in_transaction_block()
    IS 'Internal: whether a procedure would be unable to commit';

-- A procedure that commits cannot pin its search_path, so it qualifies every name.
CREATE PROCEDURE shardid.commit_step() LANGUAGE plpgsql AS $$
BEGIN
    IF NOT shardid.in_transaction_block() THEN
        COMMIT;
        -- A step must see what other connections have just done for it.
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
END
$$;
COMMENT ON PROCEDURE shardid.commit_step() IS 'Internal: commits between two steps, where that is possible';

CREATE PROCEDURE shardid.create_shards(count bigint, servers text[] DEFAULT '{local}') LANGUAGE plpgsql AS $$
BEGIN
    WHILE shardid.create_shards_step(count, servers) LOOP
        CALL shardid.commit_step();
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.create_shards(bigint, text[])
    IS 'Fixes the shard count and spreads shards 0 to count - 1 over the servers; run it again to resume';

CREATE FUNCTION shardid.fix_shard_count(count bigint) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'fix_shard_count_wrapper';
COMMENT ON FUNCTION shardid.fix_shard_count(bigint) IS 'For setup_script: fixes the shard count, and creates no shard';

CREATE FUNCTION shardid.setup_script() RETURNS text
    STABLE PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'setup_script_wrapper';
COMMENT ON FUNCTION shardid.setup_script() IS 'Repeatable SQL that gives another database this one''s epoch, local shards and layouts';

CREATE FUNCTION shardid.shard_for(key bigint) RETURNS integer
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'shard_for_wrapper';
COMMENT ON FUNCTION shardid.shard_for(bigint)
    IS 'The shard of a key: the key, read as unsigned, modulo the shard count';

CREATE FUNCTION shardid.key_of(value text) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'key_of_text_wrapper';
COMMENT ON FUNCTION shardid.key_of(text) IS 'A key for shard_for and next_id_for: the first 8 bytes of the SHA-256 of the UTF-8';

CREATE FUNCTION shardid.key_of(value uuid) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'key_of_uuid_wrapper';
COMMENT ON FUNCTION shardid.key_of(uuid) IS 'A key for shard_for and next_id_for: the first 8 bytes of the SHA-256 of the 16 bytes';

CREATE FUNCTION shardid.locate(
    id bigint,
    OUT shard integer, OUT schema_name text, OUT server text, OUT host text, OUT port integer, OUT dbname text
)
    STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'locate_wrapper';
COMMENT ON FUNCTION shardid.locate(bigint) IS 'Where the shard of an ID lives';

CREATE FUNCTION shardid.local_shards()
    RETURNS TABLE (shard integer, schema_name text, last_id bigint, lead interval)
    VOLATILE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'local_shards_wrapper';
COMMENT ON FUNCTION shardid.local_shards() IS 'Internal: the rows of shardid.status';

CREATE VIEW shardid.status AS SELECT * FROM shardid.local_shards();
COMMENT ON VIEW shardid.status IS 'Each shard of this database, its last ID, and how far it is ahead of the clock';
GRANT SELECT ON shardid.status TO PUBLIC;

CREATE FUNCTION shardid.ask_shard_stats()
    RETURNS TABLE (shard integer, server text, bytes bigint, rows bigint, reads bigint, writes bigint)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'ask_shard_stats_wrapper';
COMMENT ON FUNCTION shardid.ask_shard_stats() IS 'Internal: the rows of shardid.shard_stats';

CREATE VIEW shardid.shard_stats AS SELECT * FROM shardid.ask_shard_stats();
COMMENT ON VIEW shardid.shard_stats IS 'The size of every shard, and how many rows it has, and has had read and written';
