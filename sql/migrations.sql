CREATE TABLE shardid.migrations (
    version   integer PRIMARY KEY,
    name      text NOT NULL UNIQUE,
    script    text NOT NULL,
    finished  boolean NOT NULL DEFAULT false,
    rewrites  boolean NOT NULL DEFAULT false,
    stored_at timestamptz NOT NULL DEFAULT now(),
    settings  text
);
COMMENT ON TABLE shardid.migrations IS 'The scripts that make up every shard, in order';
COMMENT ON COLUMN shardid.migrations.settings IS 'Those of the call that submitted the script, a line of name=value each';

CREATE TABLE shardid.shard_versions (
    shard    integer PRIMARY KEY,
    version  integer NOT NULL,
    parts    integer NOT NULL DEFAULT 0,
    in_doubt boolean NOT NULL DEFAULT false
);
COMMENT ON TABLE shardid.shard_versions IS 'The last migration of each shard of this database';
COMMENT ON COLUMN shardid.shard_versions.parts IS 'How much is done of a next script that needs several transactions';
COMMENT ON COLUMN shardid.shard_versions.in_doubt IS 'The part after those was started, and its outcome is not recorded';

GRANT SELECT ON shardid.migrations, shardid.shard_versions TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('shardid.migrations', '');
SELECT pg_catalog.pg_extension_config_dump('shardid.shard_versions', '');

CREATE VIEW shardid.local_versions AS
    SELECT shard, coalesce(version, 0) AS version, parts, in_doubt
    FROM shardid.shard_map LEFT JOIN shardid.shard_versions USING (shard)
    WHERE server = 'local' AND state <> 'creating';
COMMENT ON VIEW shardid.local_versions IS 'Internal: the version of each shard that this database owns';

CREATE FUNCTION shardid.ask_versions() RETURNS TABLE (shard integer, server text, version integer)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'ask_versions_wrapper';
COMMENT ON FUNCTION shardid.ask_versions()
    IS 'Internal: the rows of shardid.versions';

CREATE VIEW shardid.versions AS
    SELECT shard, server, version, name AS migration
    FROM shardid.ask_versions() LEFT JOIN shardid.migrations USING (version);
COMMENT ON VIEW shardid.versions IS 'The last migration of every shard, as its server tells it';

CREATE FUNCTION shardid.migrate_begin(name text, script text) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'migrate_begin_wrapper';
COMMENT ON FUNCTION shardid.migrate_begin(text, text)
    IS 'Internal: stores a script; true if there is work to do';

CREATE FUNCTION shardid.migrate_step(name text) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'migrate_step_wrapper';
COMMENT ON FUNCTION shardid.migrate_step(text)
    IS 'Internal: one batch of migrate; true while more remain';

CREATE FUNCTION shardid.ask_for_turn(shared boolean) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'ask_for_turn_wrapper';
COMMENT ON FUNCTION shardid.ask_for_turn(boolean)
    IS 'Internal: true once this call has its turn';

CREATE PROCEDURE shardid.take_turn(shared boolean) LANGUAGE plpgsql AS $$
BEGIN
    WHILE NOT shardid.ask_for_turn(shared) LOOP
        CALL shardid.commit_step();
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.take_turn(boolean)
    IS 'Internal: waits for other long calls, and keeps them waiting until this one ends; those that share do not wait for each other';

CREATE PROCEDURE shardid.migrate(name text, script text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM shardid.migrations AS m
                   WHERE m.name OPERATOR(pg_catalog.=) pg_catalog.btrim(pg_catalog.left(migrate.name, 1000)) AND m.finished) THEN
        CALL shardid.take_turn(false);
    END IF;
    IF shardid.migrate_begin(name, script) THEN
        LOOP
            CALL shardid.commit_step();
            EXIT WHEN NOT shardid.migrate_step(name);
        END LOOP;
    END IF;
END
$$;
COMMENT ON PROCEDURE shardid.migrate(text, text)
    IS 'Runs a script once in every shard; run it again, or with its name alone, to resume';

CREATE FUNCTION shardid.amend_migration(name text, script text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'amend_migration_wrapper';
COMMENT ON FUNCTION shardid.amend_migration(text, text)
    IS 'Replaces a stored script, for the shards that have yet to run it';

CREATE FUNCTION shardid.node_migrate(version integer, name text, script text, may_yield boolean, may_rewrite boolean)
    RETURNS bigint
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_migrate_wrapper';
COMMENT ON FUNCTION shardid.node_migrate(integer, text, text, boolean, boolean)
    IS 'Internal: applies a script to a batch of shards, and says to how many';

CREATE FUNCTION shardid.node_run(shard bigint, name text, script text, may_rewrite boolean) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_run_wrapper';
COMMENT ON FUNCTION shardid.node_run(bigint, text, text, boolean)
    IS 'Internal: runs part of a script in one shard';

CREATE FUNCTION shardid.node_settle() RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_settle_wrapper';
COMMENT ON FUNCTION shardid.node_settle()
    IS 'Internal: waits for any batch that is running';

CREATE TABLE shardid.server_migrations (
    version   integer PRIMARY KEY,
    name      text NOT NULL UNIQUE,
    script    text NOT NULL,
    finished  boolean NOT NULL DEFAULT false,
    stored_at timestamptz NOT NULL DEFAULT now(),
    settings  text
);
COMMENT ON TABLE shardid.server_migrations IS 'The scripts that make what the shards of every server share, in order';

CREATE TABLE shardid.applied_server_migrations (
    name       text PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);
COMMENT ON TABLE shardid.applied_server_migrations IS 'The scripts of migrate_servers that this database has run';

GRANT SELECT ON shardid.server_migrations, shardid.applied_server_migrations TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('shardid.server_migrations', '');
SELECT pg_catalog.pg_extension_config_dump('shardid.applied_server_migrations', '');

CREATE FUNCTION shardid.migrate_servers_begin(name text, script text) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'migrate_servers_begin_wrapper';
COMMENT ON FUNCTION shardid.migrate_servers_begin(text, text)
    IS 'Internal: stores a script, and runs it in this database; true if there may be more to do';

CREATE FUNCTION shardid.migrate_servers_finish(name text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'migrate_servers_finish_wrapper';
COMMENT ON FUNCTION shardid.migrate_servers_finish(text)
    IS 'Internal: runs a stored script on each data server that lacks it';

CREATE PROCEDURE shardid.migrate_servers(name text, script text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM shardid.server_migrations AS m
                   WHERE m.name OPERATOR(pg_catalog.=) pg_catalog.btrim(pg_catalog.left(migrate_servers.name, 1000)) AND m.finished) THEN
        CALL shardid.take_turn(false);
    END IF;
    IF shardid.migrate_servers_begin(name, script) THEN
        CALL shardid.commit_step();
        PERFORM shardid.migrate_servers_finish(name);
    END IF;
END
$$;
COMMENT ON PROCEDURE shardid.migrate_servers(text, text)
    IS 'Runs a script once on every server, and on each that is added later; run it again, or with its name alone, to resume';

CREATE FUNCTION shardid.amend_server_migration(name text, script text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'amend_server_migration_wrapper';
COMMENT ON FUNCTION shardid.amend_server_migration(text, text)
    IS 'Replaces a stored script, for the servers that have yet to run it';

CREATE FUNCTION shardid.node_migrate_server(name text, script text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_migrate_server_wrapper';
COMMENT ON FUNCTION shardid.node_migrate_server(text, text)
    IS 'Internal: runs a script of migrate_servers, unless it has run here';
