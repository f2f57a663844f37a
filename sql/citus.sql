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
