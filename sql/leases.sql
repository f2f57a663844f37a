CREATE TABLE shardid.node_pools (
    name       text PRIMARY KEY,
    size       integer NOT NULL CHECK (size > 0),
    quarantine interval NOT NULL CHECK (quarantine >= '0'),
    layout     text,
    first_node integer NOT NULL DEFAULT 0 CHECK (first_node >= 0)
);
COMMENT ON TABLE shardid.node_pools IS 'Pools of node numbers, for generators outside the database';
COMMENT ON COLUMN shardid.node_pools.layout IS 'The layout in which its numbers are reserved, if any';

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.node_pools
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
ALTER TABLE shardid.node_pools ENABLE ALWAYS TRIGGER announce_change;

-- Only a hash of each token is kept, so reading the table gives no power over a lease.
CREATE TABLE shardid.pool_nodes (
    pool        text,
    node        integer,
    holder      text,
    token_hash  bytea UNIQUE,
    renewed_at  timestamptz,
    ends_at     timestamptz,
    rests_until timestamptz,
    PRIMARY KEY (pool, node),
    CHECK (num_nulls(renewed_at, ends_at, rests_until) IN (0, 3))
);
CREATE INDEX pool_nodes_by_rest ON shardid.pool_nodes (pool, rests_until NULLS FIRST, node);
COMMENT ON TABLE shardid.pool_nodes IS 'Each number of each pool, with its latest lease. A role with UPDATE on it may take leases';

CREATE VIEW shardid.node_leases AS
    SELECT pool, node, CASE WHEN token_hash IS NOT NULL AND ends_at > now THEN 'held' ELSE 'resting' END AS state,
           holder, renewed_at, ends_at AS expires_at, rests_until
    FROM shardid.pool_nodes, pg_catalog.clock_timestamp() AS now
    WHERE rests_until > now;
COMMENT ON VIEW shardid.node_leases IS 'The node numbers that are held or resting; all others are free';

GRANT SELECT ON shardid.node_pools, shardid.pool_nodes, shardid.node_leases TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('shardid.node_pools', '');
SELECT pg_catalog.pg_extension_config_dump('shardid.pool_nodes', '');

CREATE FUNCTION shardid.create_node_pool(
    name text, size bigint, quarantine interval DEFAULT '24 hours', layout text DEFAULT NULL, first_node bigint DEFAULT 0
) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_node_pool_in_wrapper';
COMMENT ON FUNCTION shardid.create_node_pool(text, bigint, interval, text, bigint)
    IS 'Creates node numbers to be leased, and reserves them in a layout';

CREATE FUNCTION shardid.lease_node(
    pool text, holder text, ttl interval,
    OUT node integer, OUT token uuid, OUT expires_at timestamptz, OUT not_before timestamptz
)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'lease_node_wrapper';
COMMENT ON FUNCTION shardid.lease_node(text, text, interval) IS 'Leases a free node number. Commit before using it';

CREATE FUNCTION shardid.renew_lease(token uuid, ttl interval) RETURNS timestamptz
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'renew_lease_wrapper';
COMMENT ON FUNCTION shardid.renew_lease(uuid, interval) IS 'Extends a lease that has not expired, and returns its expiry';

CREATE FUNCTION shardid.release_lease(token uuid, last_used timestamptz DEFAULT NULL) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'release_lease_wrapper';
COMMENT ON FUNCTION shardid.release_lease(uuid, timestamptz) IS 'Ends a lease; last_used is the latest time that its holder stamped';
