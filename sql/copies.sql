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
