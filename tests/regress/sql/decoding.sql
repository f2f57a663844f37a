SET datestyle = ISO;
SET timezone = UTC;

-- Published IDs. Where the source gives no time or sequence, the parts must still compose to the ID.
CREATE TABLE published (epoch timestamptz, id bigint);
INSERT INTO published VALUES
    ('2024-01-01 00:00:00Z', 727049253087651846),
    ('2024-01-01 00:00:00Z', 727049441421511513),
    ('2011-08-24 21:07:01.721Z', 11637205501278089),
    ('2011-08-24 21:07:01.721Z', 1787135824035452364),
    ('2011-08-24 21:07:01.721Z', 2592252466151482347);
SELECT id, id_time(id, epoch), id_shard(id), id_sequence(id),
       make_id(id_time(id, epoch), id_shard(id), id_sequence(id), epoch) = id AS composes
FROM published;
SELECT * FROM decode_id(727049253087651846);
SELECT make_id('2026-09-30 12:17:04.929+09', 42::smallint, 6);

-- Every bigint decodes, as unsigned.
SELECT id, d.* FROM unnest('{0,-1,9223372036854775807,-9223372036854775808,NULL}'::bigint[]) AS id, decode_id(id) AS d;
SELECT id_time(1, 'infinity');

-- The edges of the format.
SELECT shardid.epoch() + (2 ^ 40 - 1)::bigint * interval '1 ms' AS last \gset
SELECT make_id(:'last', 8191, 1023);
SELECT make_id(:'last'::timestamptz + '1 ms', 0, 0);
SELECT make_id(shardid.epoch() - '1 us'::interval, 0, 0);
SELECT make_id('infinity', 0, 0);
\echo :LAST_ERROR_SQLSTATE
SELECT make_id(:'last', 8192, 0);
SELECT make_id(:'last', -1, 0);
SELECT make_id(:'last', 0, 1024);
\echo :LAST_ERROR_SQLSTATE

-- Bounds, inside the range and outside it.
SELECT at, id_floor(at), id_ceil(at)
FROM unnest('{-infinity,2000-01-01,2024-01-01,2024-01-01 00:00:00.0019,2100-01-01,infinity}'::timestamptz[]) AS at;
SELECT id_floor('2020-01-01 00:00:01', '2020-01-01'), id_ceil('2020-01-01 00:00:01', '2020-01-01');

-- A range of time is a range of the primary key.
CREATE TABLE events (id bigint PRIMARY KEY);
INSERT INTO events SELECT make_id(now() - n * interval '1 hour' + '30 min', 0, 0) FROM generate_series(1, 10000) AS n;
ANALYZE events;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT * FROM events WHERE id >= id_floor(now() - interval '1 day');
SELECT count(*) FROM events WHERE id >= id_floor(now() - interval '1 day');
