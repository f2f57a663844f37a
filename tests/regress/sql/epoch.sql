SET datestyle = ISO;
SET timezone = UTC;

SELECT shardid.epoch();
SELECT shardid.set_epoch(NULL);
SELECT shardid.set_epoch('-infinity');

-- It is kept to the millisecond, and a rollback undoes it.
BEGIN;
SELECT shardid.set_epoch('2020-06-01 02:00:00.123456+02');
SELECT shardid.epoch(), id_time(0);
ROLLBACK;
SELECT shardid.epoch(), id_time(0);

-- A clock outside the range mints nothing, and so fixes nothing.
\set VERBOSITY sqlstate
SELECT shardid.set_epoch('2200-01-01');
SELECT next_id();
SELECT shardid.set_epoch('1970-01-01');
SELECT next_id();
\set VERBOSITY default

SELECT shardid.set_epoch('2025-01-01');
SELECT shardid.create_shard(3);
SELECT id_time(next_id(3), '2025-01-01') BETWEEN now() - interval '1 s' AND clock_timestamp() AS counts_from_it;
SELECT shardid.set_epoch('2025-01-01');
SELECT shardid.set_epoch('2024-01-01');
\echo :LAST_ERROR_SQLSTATE
