\set SHOW_CONTEXT never
SELECT last_id();

-- Shard 0 works at once.
CREATE TABLE photos (id bigint PRIMARY KEY DEFAULT next_id(), caption text);
SELECT clock_timestamp() AS before \gset
INSERT INTO photos (caption) VALUES ('first');
SELECT id = last_id() AS is_last, shard, created_at BETWEEN date_trunc('milliseconds', :'before'::timestamptz) AND clock_timestamp() AS is_now
FROM photos, decode_id(id);
SELECT shard, schema_name, server FROM shardid.locate(last_id());
SELECT shard, schema_name, last_id = last_id() AS is_last FROM shardid.status;

-- Other shards must be created.
SELECT next_id(5);
\echo :LAST_ERROR_SQLSTATE
SELECT next_id_for(1);
\echo :LAST_ERROR_SQLSTATE
SELECT shardid.create_shard(5), shardid.create_shard(5);
SELECT id_shard(next_id(5::smallint)), id_shard(next_id(5::bigint)), id_shard(shard_0005.next_id());
SET shardid.default_shard = 5;
SELECT id_shard(next_id()), id_shard(next_ids(1)), id_shard(next_id_after(0));
RESET shardid.default_shard;
SELECT count(DISTINCT id), bool_and(id_shard(id) = 5) FROM next_ids(3000, 5) AS id;
SELECT count(*) FROM next_ids(0);

-- Bad arguments.
SELECT next_id(8192);
SELECT next_id(-1);
SELECT next_ids(-1);
SELECT next_ids(10000001);
\echo :LAST_ERROR_SQLSTATE
SELECT next_id(NULL);
SELECT next_id_for(NULL);
SELECT next_ids(NULL);
SELECT next_ids(1, NULL);
SELECT next_id_after(NULL);
\echo :LAST_ERROR_SQLSTATE
SELECT * FROM shardid.locate(7 << 10);
\echo :LAST_ERROR_SQLSTATE
BEGIN READ ONLY;
SELECT next_id();
\echo :LAST_ERROR_SQLSTATE
ROLLBACK;

-- The shard count is fixed once.
CALL shardid.create_shards(0);
CALL shardid.create_shards(8193);
CALL shardid.create_shards(5);
SET client_min_messages = warning;
CALL shardid.create_shards(10);
CALL shardid.create_shards(10);
CALL shardid.create_shards(11);
\echo :LAST_ERROR_SQLSTATE
SELECT shardid.create_shard(10);
SELECT next_id(10);
SELECT count(*), min(server), min(state) FROM shardid.shard_map;
SELECT key, shardid.shard_for(key), id_shard(next_id_for(key)) FROM unnest('{0,31341,-1}'::bigint[]) AS key;
SELECT shard, schema_name, server, host, port = current_setting('port')::integer AS own_port, dbname FROM shardid.locate(next_id(7));

-- A shard's own function is inlined.
EXPLAIN (VERBOSE, COSTS OFF) SELECT shard_0005.next_id();
