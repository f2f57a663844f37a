CREATE TABLE shardid.servers (
    name    text PRIMARY KEY,
    drained boolean NOT NULL DEFAULT false,
    managed boolean NOT NULL
);
COMMENT ON TABLE shardid.servers IS 'The data servers. Each name is also that of a postgres_fdw server';
COMMENT ON COLUMN shardid.servers.drained IS 'Rebalancing gives it no shards';
COMMENT ON COLUMN shardid.servers.managed IS 'add_server made the foreign server, so remove_server drops it';

CREATE TABLE shardid.membership (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    cluster   text NOT NULL,
    server    text NOT NULL
);
COMMENT ON TABLE shardid.membership IS 'The cluster that this database is in, if any, and its name there';

GRANT SELECT ON shardid.servers, shardid.membership TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('shardid.servers', '');
SELECT pg_catalog.pg_extension_config_dump('shardid.membership', '');

CREATE FUNCTION shardid.add_server(name text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'add_existing_server_wrapper';
COMMENT ON FUNCTION shardid.add_server(text)
    IS 'Registers an existing postgres_fdw server';

CREATE FUNCTION shardid.add_server(
    name text, host text, port bigint, dbname text DEFAULT NULL, username text DEFAULT NULL, password text DEFAULT NULL
) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'add_server_wrapper';
COMMENT ON FUNCTION shardid.add_server(text, text, bigint, text, text, text)
    IS 'Registers a server, or corrects its address or login';

CREATE FUNCTION shardid.remove_server(name text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'remove_server_wrapper';
COMMENT ON FUNCTION shardid.remove_server(text)
    IS 'Forgets a server that owns no shard';

CREATE FUNCTION shardid.set_local_address(
    host text, port bigint, username text DEFAULT NULL, password text DEFAULT NULL
) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'set_local_address_wrapper';
COMMENT ON FUNCTION shardid.set_local_address(text, bigint, text, text)
    IS 'How other servers, and its own routers, reach this database';

CREATE FUNCTION shardid.grant_access(role regrole, password text, username text DEFAULT NULL) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'grant_access_wrapper';
COMMENT ON FUNCTION shardid.grant_access(regrole, text, text)
    IS 'Lets a role use the routers, logging in to every server with this password';

CREATE FUNCTION shardid.revoke_access(role regrole) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'revoke_access_wrapper';
COMMENT ON FUNCTION shardid.revoke_access(regrole)
    IS 'Takes back what grant_access gave';

CREATE FUNCTION shardid.repoint_loopback() RETURNS trigger
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'repoint_loopback_wrapper';
COMMENT ON FUNCTION shardid.repoint_loopback()
    IS 'Internal: points the routers of a restored database at its own shards';

CREATE TRIGGER repoint_loopback AFTER INSERT ON shardid.config
    FOR EACH ROW EXECUTE FUNCTION shardid.repoint_loopback();

-- The coordinator calls the node_* functions on each server. All are safe to repeat.

CREATE FUNCTION shardid.node_identity() RETURNS text
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_identity_wrapper';
COMMENT ON FUNCTION shardid.node_identity()
    IS 'Internal: tells this running database from every other';

CREATE FUNCTION shardid.node_greet(expected text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_greet_wrapper';
COMMENT ON FUNCTION shardid.node_greet(text)
    IS 'Internal: fails unless this is the database that the caller meant to reach';

CREATE FUNCTION shardid.node_mint(shard bigint, expected text) RETURNS bigint
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_mint_wrapper';
COMMENT ON FUNCTION shardid.node_mint(bigint, text)
    IS 'Internal: mints for next_id_for on the coordinator';

CREATE FUNCTION shardid.node_join(
    cluster text, server text, taken text[], epoch_ms bigint, shard_count bigint
) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_join_wrapper';
COMMENT ON FUNCTION shardid.node_join(text, text, text[], bigint, bigint)
    IS 'Internal: makes this database a data server';

CREATE FUNCTION shardid.node_follow(
    epoch_ms bigint, shard_count bigint, shards integer[], owners text[]
) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_follow_wrapper';
COMMENT ON FUNCTION shardid.node_follow(bigint, bigint, integer[], text[])
    IS 'Internal: notes the cluster''s settings, and who owns the other shards';

CREATE FUNCTION shardid.node_create(
    shards integer[], tick_of_zero bigint, names text[], scripts text[]
) RETURNS bigint
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_create_wrapper';
COMMENT ON FUNCTION shardid.node_create(integer[], bigint, text[], text[])
    IS 'Internal: creates a batch of the first shards, and says how many';
