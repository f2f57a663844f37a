-- Updates shardid from 0.1.0 to 0.2.0.

CREATE FUNCTION next_id_beside(id bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_beside_wrapper';
COMMENT ON FUNCTION next_id_beside(bigint) IS 'A new ID on the shard of another ID, wherever it lives';

CREATE FUNCTION next_id_anywhere() RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_anywhere_wrapper';
COMMENT ON FUNCTION next_id_anywhere() IS 'A new ID on a shard chosen evenly, wherever it lives';

-- This runs as a superuser, whoever asked for it. From here on, nothing that another role has put in
-- the extension's schema can stand in for a built-in function or operator, and every name is qualified.
SET LOCAL search_path = pg_catalog, pg_temp;
-- Unlike the path, these two would outlast the script, so its last step puts them back.
SELECT set_config('shardid_script.' || name, current_setting(name), true), set_config(name, value, true)
FROM (VALUES ('default_tablespace', ''), ('default_table_access_method', 'heap')) AS pinned (name, value);

-- A role that installed 0.1.0, and is no longer a superuser, owns functions that this script runs.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles, pg_namespace
                   WHERE rolsuper AND nspname = 'shardid' AND (pg_roles.oid = nspowner OR rolname = session_user)) THEN
        RAISE insufficient_privilege USING MESSAGE = 'only a superuser can update this installation of shardid',
            DETAIL = 'The role that owns schema shardid is no longer a superuser.';
    END IF;
END
$$;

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

-- lastval() asks for a privilege on the sequence that it answers for.
CREATE SEQUENCE shardid.lastval_seq MINVALUE -9223372036854775808 START 0 CYCLE;
COMMENT ON SEQUENCE shardid.lastval_seq IS 'Internal: carries a new ID to lastval(). Its value means nothing';
GRANT SELECT ON SEQUENCE shardid.lastval_seq TO PUBLIC;

CREATE FUNCTION shardid.lock_tables(VARIADIC tables regclass[]) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'lock_tables_wrapper';
COMMENT ON FUNCTION shardid.lock_tables(regclass[])
    IS 'Takes ACCESS EXCLUSIVE locks on busy tables without making another transaction deadlock';

CREATE FUNCTION shardid.key_of(value text) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'key_of_text_wrapper';
COMMENT ON FUNCTION shardid.key_of(text) IS 'A key for shard_for and next_id_for: the first 8 bytes of the SHA-256 of the UTF-8';

CREATE FUNCTION shardid.key_of(value uuid) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'key_of_uuid_wrapper';
COMMENT ON FUNCTION shardid.key_of(uuid) IS 'A key for shard_for and next_id_for: the first 8 bytes of the SHA-256 of the 16 bytes';

CREATE FUNCTION shardid.key_hash(text, seed bigint) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'text_key_hash_wrapper';
COMMENT ON FUNCTION shardid.key_hash(text, bigint) IS 'Internal: routes by key';
CREATE OPERATOR CLASS shardid.text_key_ops FOR TYPE text USING hash AS
    OPERATOR 1 pg_catalog.=, FUNCTION 1 pg_catalog.hashtext(text), FUNCTION 2 shardid.key_hash(text, bigint);

CREATE FUNCTION shardid.key_hash(uuid, seed bigint) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_key_hash_wrapper';
COMMENT ON FUNCTION shardid.key_hash(uuid, bigint) IS 'Internal: routes by key';
CREATE OPERATOR CLASS shardid.uuid_key_ops FOR TYPE uuid USING hash AS
    OPERATOR 1 pg_catalog.=, FUNCTION 1 pg_catalog.uuid_hash(uuid), FUNCTION 2 shardid.key_hash(uuid, bigint);

CREATE FUNCTION shardid.omitted_id_support(internal) RETURNS internal
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'omitted_id_support_wrapper';
COMMENT ON FUNCTION shardid.omitted_id_support(internal) IS 'Internal: keeps omitted_id out of an UPDATE';

CREATE FUNCTION shardid.omitted_id() RETURNS bigint
    VOLATILE PARALLEL UNSAFE SUPPORT shardid.omitted_id_support
    LANGUAGE c AS 'MODULE_PATHNAME', 'omitted_id_wrapper';
COMMENT ON FUNCTION shardid.omitted_id() IS 'Internal: the default of a router''s column that mint_omitted_ids fills';

CREATE FUNCTION shardid.mint_omitted_ids() RETURNS trigger
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'mint_omitted_ids_wrapper';
COMMENT ON FUNCTION shardid.mint_omitted_ids() IS 'Internal: mints the IDs that an insert through a router left out';

CREATE FUNCTION shardid.fix_shard_count(count bigint) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'fix_shard_count_wrapper';
COMMENT ON FUNCTION shardid.fix_shard_count(bigint) IS 'For setup_script: fixes the shard count, and creates no shard';

CREATE FUNCTION shardid.setup_script() RETURNS text
    STABLE PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'setup_script_wrapper';
COMMENT ON FUNCTION shardid.setup_script() IS 'Repeatable SQL that gives another database this one''s epoch, local shards and layouts';

CREATE FUNCTION shardid.ask_shard_stats()
    RETURNS TABLE (shard integer, server text, bytes bigint, rows bigint, reads bigint, writes bigint)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'ask_shard_stats_wrapper';
COMMENT ON FUNCTION shardid.ask_shard_stats() IS 'Internal: the rows of shardid.shard_stats';

CREATE VIEW shardid.shard_stats AS SELECT * FROM shardid.ask_shard_stats();
COMMENT ON VIEW shardid.shard_stats IS 'The size of every shard, and how many rows it has, and has had read and written';

ALTER TABLE shardid.migrations ADD COLUMN settings text;
COMMENT ON COLUMN shardid.migrations.settings IS 'Those of the call that submitted the script, a line of name=value each';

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

CREATE OR REPLACE PROCEDURE shardid.migrate(name text, script text DEFAULT NULL) LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE PROCEDURE shardid.move_shard(shard bigint, server text) LANGUAGE plpgsql AS $$
DECLARE
    move integer;
BEGIN
    CALL shardid.take_turn(true);
    move := shardid.move_begin(shard, server);
    CALL shardid.drive_move(move, false);
END
$$;

CREATE OR REPLACE PROCEDURE shardid.drive_plan(drained text) LANGUAGE plpgsql AS $$
DECLARE
    move integer;
BEGIN
    CALL shardid.take_turn(true);
    LOOP
        move := shardid.rebalance_begin(drained);
        EXIT WHEN move IS NULL;
        CALL shardid.drive_move(move, false);
    END LOOP;
END
$$;

CREATE OR REPLACE PROCEDURE shardid.create_router(table_name text, column_name text, kind text, router_name text DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    CALL shardid.take_turn(false);
    router_name := shardid.create_router_begin(table_name, column_name, kind, router_name);
    LOOP
        CALL shardid.commit_step();
        EXIT WHEN NOT shardid.create_router_step(router_name);
    END LOOP;
END
$$;

CREATE OR REPLACE PROCEDURE shardid.drop_router(router_name text) LANGUAGE plpgsql AS $$
BEGIN
    CALL shardid.take_turn(false);
    WHILE shardid.drop_router_step(router_name) LOOP
        CALL shardid.commit_step();
    END LOOP;
END
$$;

ALTER TABLE shardid.node_pools
    ADD COLUMN layout text,
    ADD COLUMN first_node integer NOT NULL DEFAULT 0 CHECK (first_node >= 0);
COMMENT ON COLUMN shardid.node_pools.layout IS 'The layout in which its numbers are reserved, if any';

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.node_pools
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
ALTER TABLE shardid.node_pools ENABLE ALWAYS TRIGGER announce_change;

DROP FUNCTION shardid.create_node_pool(text, bigint, interval);
CREATE FUNCTION shardid.create_node_pool(
    name text, size bigint, quarantine interval DEFAULT '24 hours', layout text DEFAULT NULL, first_node bigint DEFAULT 0
) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_node_pool_in_wrapper';
COMMENT ON FUNCTION shardid.create_node_pool(text, bigint, interval, text, bigint)
    IS 'Creates node numbers to be leased, and reserves them in a layout';

CREATE FUNCTION shardid.rebalance_plan(balance text) RETURNS TABLE (shard integer, source text, target text)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'balance_plan_wrapper';
COMMENT ON FUNCTION shardid.rebalance_plan(text)
    IS 'The moves that even out the servers'' shards or bytes';

CREATE FUNCTION shardid.balance_begin(balance text) RETURNS integer
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'balance_begin_wrapper';
COMMENT ON FUNCTION shardid.balance_begin(text)
    IS 'Internal: begins the next group of moves of rebalance, if there is one';

CREATE PROCEDURE shardid.rebalance(balance text) LANGUAGE plpgsql AS $$
DECLARE
    move integer;
BEGIN
    CALL shardid.take_turn(true);
    LOOP
        move := shardid.balance_begin(balance);
        EXIT WHEN move IS NULL;
        CALL shardid.drive_move(move, false);
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.rebalance(text) IS 'Evens out the servers'' shards or bytes; run it again to resume';

CREATE FUNCTION shardid.node_dump(connection text, password text, shards integer[], key_entries text[], gate_entries text[])
    RETURNS TABLE (tables text, keys text, rest text)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_dump_wrapper';
COMMENT ON FUNCTION shardid.node_dump(text, text, integer[], text[], text[])
    IS 'Internal: the script of this server''s pg_dump for the schemas of moving shards';

COMMENT ON FUNCTION shardid.node_receive(bigint, text[], text[])
    IS 'Internal: tells a coordinator of release 0.1.0 to update';

CREATE SEQUENCE shardid.worker_seq MINVALUE 0 MAXVALUE 1125899906842623;
COMMENT ON SEQUENCE shardid.worker_seq IS 'The generator of a Citus worker';
GRANT SELECT ON SEQUENCE shardid.worker_seq TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('shardid.worker_seq', '');

CREATE FUNCTION shardid.sync_workers() RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'sync_workers_wrapper';
COMMENT ON FUNCTION shardid.sync_workers()
    IS 'Sends the epoch, the layouts and the key for public codes to the Citus workers again';

CREATE FUNCTION shardid.publish_change() RETURNS trigger
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'publish_change_wrapper';
COMMENT ON FUNCTION shardid.publish_change() IS 'Internal: on a Citus coordinator, sends changed settings to the workers';
REVOKE ALL ON FUNCTION shardid.publish_change() FROM PUBLIC;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{config, shard_map, membership, defined_layouts, public_id_key, node_pools}'::text[] LOOP
        EXECUTE format('CREATE TRIGGER publish_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.%I
                            FOR EACH STATEMENT EXECUTE FUNCTION shardid.publish_change();
                        ALTER TABLE shardid.%1$I ENABLE ALWAYS TRIGGER publish_change', name);
    END LOOP;
END
$$;

-- Whichever of the two extensions comes last, this publishes the first settings.
CREATE FUNCTION shardid.publish_after_extension_change() RETURNS event_trigger
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'publish_after_extension_change_wrapper';
COMMENT ON FUNCTION shardid.publish_after_extension_change() IS 'Internal: on a Citus coordinator, sends the settings to the workers';
REVOKE ALL ON FUNCTION shardid.publish_after_extension_change() FROM PUBLIC;

CREATE EVENT TRIGGER shardid_publish ON ddl_command_end WHEN TAG IN ('CREATE EXTENSION', 'ALTER EXTENSION')
    EXECUTE FUNCTION shardid.publish_after_extension_change();
ALTER EVENT TRIGGER shardid_publish ENABLE ALWAYS;

CREATE FUNCTION shardid.distribute_shards_step() RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'distribute_shards_step_wrapper';
COMMENT ON FUNCTION shardid.distribute_shards_step() IS 'Internal: one batch of distribute_shards; true while more remain';

CREATE PROCEDURE shardid.distribute_shards() LANGUAGE plpgsql AS $$
BEGIN
    CALL shardid.take_turn(false);
    WHILE shardid.distribute_shards_step() LOOP
        CALL shardid.commit_step();
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.distribute_shards() IS 'Hands every shard''s schema, with its rows, to Citus; run it again to resume';

CREATE OR REPLACE FUNCTION shardid.forget_dropped_sequences() RETURNS event_trigger
    VOLATILE PARALLEL UNSAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    dropped oid[] := ARRAY(SELECT objid FROM pg_event_trigger_dropped_objects() WHERE object_type = 'sequence');
BEGIN
    IF cardinality(dropped) = 0 OR to_regclass('shardid.sequence_layouts') IS NULL THEN
        RETURN;
    END IF;
    -- While we wait for this lock, the extension's owner can drop it and make a look-alike with triggers.
    LOCK TABLE ONLY shardid.sequence_layouts IN ROW EXCLUSIVE MODE;
    IF EXISTS (SELECT FROM pg_extension WHERE extname = 'shardid' AND to_regclass('shardid.sequence_layouts') = ANY (extconfig)) THEN
        UPDATE shardid.sequence_layouts SET sequence = '-' WHERE sequence::oid = ANY (dropped) AND layout = 'default';
        DELETE FROM shardid.sequence_layouts WHERE sequence::oid = ANY (dropped);
    END IF;
END
$$;

-- Left out of dumps on purpose: a database that lacks a row is a copy.
CREATE TABLE shardid.sites (
    subject       text PRIMARY KEY,
    system        bigint NOT NULL,
    database      bigint NOT NULL,
    database_name text NOT NULL,
    timeline      bigint,
    backup        bigint,
    host          bigint NOT NULL,
    directory     bigint NOT NULL,
    port          bigint NOT NULL
);
COMMENT ON TABLE shardid.sites IS 'Internal: where this database was running when it was given each address';
GRANT SELECT ON shardid.sites TO PUBLIC;

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.sites
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
ALTER TABLE shardid.sites ENABLE ALWAYS TRIGGER announce_change;

CREATE FUNCTION shardid.take_over_step() RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'take_over_step_wrapper';
COMMENT ON FUNCTION shardid.take_over_step() IS 'Internal: the one step of take_over';

CREATE PROCEDURE shardid.take_over() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM shardid.take_over_step();
    CALL shardid.commit_step();
END
$$;
COMMENT ON PROCEDURE shardid.take_over() IS 'Makes a restored or copied coordinator its cluster''s one coordinator';

CREATE FUNCTION shardid.require_own_server(name text) RETURNS void
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'require_own_server_wrapper';
COMMENT ON FUNCTION shardid.require_own_server(text) IS 'Internal: fails if the address of a server came with a copy';

CREATE FUNCTION shardid.node_is_original() RETURNS boolean
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'node_is_original_wrapper';
COMMENT ON FUNCTION shardid.node_is_original() IS 'Internal: whether this database is where it was when it joined its cluster';

CREATE FUNCTION shardid.fdw_handler() RETURNS fdw_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'fdw_handler_wrapper';
COMMENT ON FUNCTION shardid.fdw_handler() IS 'Internal: the callbacks of postgres_fdw, each behind a check';

CREATE FUNCTION shardid.fdw_validator(options text[], catalog oid) RETURNS void
    STRICT SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT %s($1, $2)', (SELECT fdwvalidator::regproc FROM pg_foreign_data_wrapper WHERE fdwname = 'postgres_fdw'))
        USING options, catalog;
END
$$;
COMMENT ON FUNCTION shardid.fdw_validator(text[], oid) IS 'Internal: accepts the options that postgres_fdw does';

CREATE FOREIGN DATA WRAPPER shardid HANDLER shardid.fdw_handler VALIDATOR shardid.fdw_validator;
COMMENT ON FOREIGN DATA WRAPPER shardid IS 'postgres_fdw, except that a copy of this database cannot reach the original''s servers';

CREATE FUNCTION shardid.wrap_new_partitions() RETURNS event_trigger
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'wrap_new_partitions_wrapper';
COMMENT ON FUNCTION shardid.wrap_new_partitions() IS 'Internal: hands the server of a router''s partition to wrapper shardid';
REVOKE ALL ON FUNCTION shardid.wrap_new_partitions() FROM PUBLIC;

CREATE EVENT TRIGGER shardid_wrap ON ddl_command_end WHEN TAG IN ('CREATE FOREIGN TABLE')
    EXECUTE FUNCTION shardid.wrap_new_partitions();
ALTER EVENT TRIGGER shardid_wrap ENABLE ALWAYS;

CREATE FUNCTION shardid.record_as_original() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'record_as_original_wrapper';
SELECT shardid.record_as_original();
DROP FUNCTION shardid.record_as_original();

CREATE FUNCTION shardid.extend_rights() RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'extend_rights_wrapper';
COMMENT ON FUNCTION shardid.extend_rights() IS 'Internal: opens the relations that a script has just made to those who administer';
REVOKE ALL ON FUNCTION shardid.extend_rights() FROM PUBLIC;

SELECT shardid.extend_rights();
SELECT set_config(name, current_setting('shardid_script.' || name), true)
FROM unnest('{default_tablespace, default_table_access_method}'::text[]) AS name;
