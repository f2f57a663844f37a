SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT shardid.set_epoch('2025-01-01 00:00Z');
CREATE TABLE source AS SELECT generate_series(1, 50000) AS n;
ANALYZE source;

-- Minting keeps a plan serial.
EXPLAIN (COSTS OFF) CREATE TABLE minted AS SELECT next_id() AS id FROM source;
CREATE TABLE minted AS SELECT next_id() AS id FROM source;
ANALYZE minted;
SELECT count(DISTINCT id) FROM minted;

-- Decoding does not, and workers know the epoch.
EXPLAIN (COSTS OFF) SELECT id FROM minted WHERE id_shard(id) = 0;
SET parallel_leader_participation = off;
SELECT count(*) FROM minted WHERE id_shard(id) = 0 AND id_time(id) = id_time(id, '2025-01-01 00:00Z');
CREATE INDEX ON minted (id_shard(id));

-- A wrapper that lies about itself is refused, as with nextval.
CREATE FUNCTION lying() RETURNS bigint PARALLEL SAFE LANGUAGE plpgsql AS 'BEGIN RETURN next_id(); END';
\set VERBOSITY sqlstate
SELECT count(lying()) FROM source;
