
CREATE FUNCTION next_id() RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_wrapper';
COMMENT ON FUNCTION next_id() IS 'A new ID for shard shardid.default_shard';

CREATE FUNCTION next_id(shard bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_on_wrapper';
COMMENT ON FUNCTION next_id(bigint) IS 'A new ID for a shard that lives in this database';

CREATE FUNCTION next_id_for(key bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_for_wrapper';
COMMENT ON FUNCTION next_id_for(bigint) IS 'A new ID for shard shardid.shard_for(key)';

CREATE FUNCTION next_id_beside(id bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_beside_wrapper';
COMMENT ON FUNCTION next_id_beside(bigint) IS 'A new ID on the shard of another ID, wherever it lives';

CREATE FUNCTION next_id_anywhere() RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_anywhere_wrapper';
COMMENT ON FUNCTION next_id_anywhere() IS 'A new ID on a shard chosen evenly, wherever it lives';

CREATE FUNCTION next_ids(count bigint) RETURNS SETOF bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_ids_wrapper';
COMMENT ON FUNCTION next_ids(bigint) IS 'Increasing new IDs for shard shardid.default_shard';

CREATE FUNCTION next_ids(count bigint, shard bigint) RETURNS SETOF bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_ids_on_wrapper';
COMMENT ON FUNCTION next_ids(bigint, bigint) IS 'Increasing new IDs for a shard';

CREATE FUNCTION next_id_after(id bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_after_wrapper';
COMMENT ON FUNCTION next_id_after(bigint)
    IS 'A new ID for shard shardid.default_shard, above an ID from any shard';

CREATE FUNCTION next_id_after(id bigint, shard bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_after_on_wrapper';
COMMENT ON FUNCTION next_id_after(bigint, bigint) IS 'A new ID for a shard, above an ID from any shard';

CREATE FUNCTION last_id() RETURNS bigint
    VOLATILE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'last_id_wrapper';
COMMENT ON FUNCTION last_id() IS 'The last ID that this connection minted';

CREATE FUNCTION id_time(id bigint) RETURNS timestamptz
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_time_wrapper';
COMMENT ON FUNCTION id_time(bigint) IS 'When an ID was minted';

CREATE FUNCTION id_time(id bigint, epoch timestamptz) RETURNS timestamptz
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_time_since_wrapper';
COMMENT ON FUNCTION id_time(bigint, timestamptz) IS 'When an ID of the given epoch was minted';

CREATE FUNCTION id_shard(id bigint) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_shard_wrapper';
COMMENT ON FUNCTION id_shard(bigint) IS 'The shard of an ID';

CREATE FUNCTION id_sequence(id bigint) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_sequence_wrapper';
COMMENT ON FUNCTION id_sequence(bigint) IS 'The counter of an ID within its millisecond';

CREATE FUNCTION decode_id(id bigint, OUT created_at timestamptz, OUT shard integer, OUT sequence integer)
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'decode_id_wrapper';
COMMENT ON FUNCTION decode_id(bigint) IS 'The three parts of an ID';

CREATE FUNCTION decode_id(id bigint, layout text, OUT created_at timestamptz, OUT shard integer, OUT sequence integer)
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'decode_id_in_wrapper';
COMMENT ON FUNCTION decode_id(bigint, text) IS 'The three parts of an ID in a layout; its node is the shard';

CREATE FUNCTION make_id(at timestamptz, shard bigint, sequence bigint) RETURNS bigint
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'make_id_wrapper';
COMMENT ON FUNCTION make_id(timestamptz, bigint, bigint) IS 'The ID with these parts';

CREATE FUNCTION make_id(at timestamptz, shard bigint, sequence bigint, epoch timestamptz) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'make_id_since_wrapper';
COMMENT ON FUNCTION make_id(timestamptz, bigint, bigint, timestamptz)
    IS 'The ID with these parts on the given epoch';

CREATE FUNCTION id_floor(at timestamptz) RETURNS bigint
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_floor_wrapper';
COMMENT ON FUNCTION id_floor(timestamptz) IS 'The lowest ID of a millisecond';

CREATE FUNCTION id_floor(at timestamptz, epoch timestamptz) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_floor_since_wrapper';
COMMENT ON FUNCTION id_floor(timestamptz, timestamptz) IS 'The lowest ID of a millisecond on the given epoch';

CREATE FUNCTION id_ceil(at timestamptz) RETURNS bigint
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_ceil_wrapper';
COMMENT ON FUNCTION id_ceil(timestamptz) IS 'The highest ID of a millisecond';

CREATE FUNCTION id_ceil(at timestamptz, epoch timestamptz) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'id_ceil_since_wrapper';
COMMENT ON FUNCTION id_ceil(timestamptz, timestamptz) IS 'The highest ID of a millisecond on the given epoch';

SET LOCAL search_path = pg_catalog, pg_temp;
SELECT set_config('shardid_script.' || name, current_setting(name), true), set_config(name, value, true)
FROM (VALUES ('default_tablespace', ''), ('default_table_access_method', 'heap')) AS pinned (name, value);

CREATE SCHEMA shardid;
COMMENT ON SCHEMA shardid IS 'The shard map and the administration of shardid';
GRANT USAGE ON SCHEMA shardid TO PUBLIC;

CREATE TABLE shardid.config (
    singleton   boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    epoch       timestamptz CHECK (isfinite(epoch)),
    shard_count integer CHECK (shard_count BETWEEN 1 AND 8192),
    local_host  text,
    local_port  integer CHECK (local_port BETWEEN 1 AND 65535)
);
COMMENT ON TABLE shardid.config IS 'At most one row; a null or a missing row means the default. Change it through the functions';

CREATE TABLE shardid.shard_map (
    shard  integer PRIMARY KEY CHECK (shard BETWEEN 0 AND 8191),
    server text NOT NULL DEFAULT 'local',
    state  text NOT NULL DEFAULT 'active'
);
COMMENT ON TABLE shardid.shard_map IS 'Which server owns each shard. This database mints only for rows that are local and active';

CREATE SEQUENCE shardid.id_seq MINVALUE 0 MAXVALUE 1125899906842623;
COMMENT ON SEQUENCE shardid.id_seq IS 'The generator of shard 0 until that shard is in the map';

GRANT SELECT ON shardid.config, shardid.shard_map TO PUBLIC;
GRANT SELECT ON SEQUENCE shardid.id_seq TO PUBLIC;

SELECT pg_catalog.pg_extension_config_dump('shardid.config', '');
SELECT pg_catalog.pg_extension_config_dump('shardid.shard_map', '');
SELECT pg_catalog.pg_extension_config_dump('shardid.id_seq', '');

CREATE FUNCTION shardid.announce_change() RETURNS trigger
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'announce_change_wrapper';
COMMENT ON FUNCTION shardid.announce_change() IS 'Internal: tells every connection to drop what it has cached of a table';

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.config
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.shard_map
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
ALTER TABLE shardid.config ENABLE ALWAYS TRIGGER announce_change;
ALTER TABLE shardid.shard_map ENABLE ALWAYS TRIGGER announce_change;

CREATE SEQUENCE shardid.lastval_seq MINVALUE -9223372036854775808 START 0 CYCLE;
COMMENT ON SEQUENCE shardid.lastval_seq IS 'Internal: carries a new ID to lastval(). Its value means nothing';
GRANT SELECT ON SEQUENCE shardid.lastval_seq TO PUBLIC;

CREATE FUNCTION shardid.create_shard(shard bigint) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_shard_wrapper';
COMMENT ON FUNCTION shardid.create_shard(bigint)
    IS 'Creates one shard in this database, or the parts that it has lost';

CREATE FUNCTION shardid.create_shards_step(count bigint, servers text[]) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_shards_step_wrapper';
COMMENT ON FUNCTION shardid.create_shards_step(bigint, text[])
    IS 'Internal: one batch of create_shards; true while more remain';

CREATE FUNCTION shardid.in_transaction_block() RETURNS boolean
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'in_transaction_block_wrapper';
COMMENT ON FUNCTION shardid.in_transaction_block()
    IS 'Internal: whether a procedure would be unable to commit';

CREATE PROCEDURE shardid.commit_step() LANGUAGE plpgsql AS $$
BEGIN
    IF NOT shardid.in_transaction_block() THEN
        COMMIT;
        -- A step must see what other connections have just done for it.
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
END
$$;
COMMENT ON PROCEDURE shardid.commit_step() IS 'Internal: commits between two steps, where that is possible';

CREATE PROCEDURE shardid.create_shards(count bigint, servers text[] DEFAULT '{local}') LANGUAGE plpgsql AS $$
BEGIN
    WHILE shardid.create_shards_step(count, servers) LOOP
        CALL shardid.commit_step();
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.create_shards(bigint, text[])
    IS 'Fixes the shard count and spreads shards 0 to count - 1 over the servers; run it again to resume';

CREATE FUNCTION shardid.fix_shard_count(count bigint) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'fix_shard_count_wrapper';
COMMENT ON FUNCTION shardid.fix_shard_count(bigint) IS 'For setup_script: fixes the shard count, and creates no shard';

CREATE FUNCTION shardid.setup_script() RETURNS text
    STABLE PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'setup_script_wrapper';
COMMENT ON FUNCTION shardid.setup_script() IS 'Repeatable SQL that gives another database this one''s epoch, local shards and layouts';

CREATE FUNCTION shardid.shard_for(key bigint) RETURNS integer
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'shard_for_wrapper';
COMMENT ON FUNCTION shardid.shard_for(bigint)
    IS 'The shard of a key: the key, read as unsigned, modulo the shard count';

CREATE FUNCTION shardid.key_of(value text) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'key_of_text_wrapper';
COMMENT ON FUNCTION shardid.key_of(text) IS 'A key for shard_for and next_id_for: the first 8 bytes of the SHA-256 of the UTF-8';

CREATE FUNCTION shardid.key_of(value uuid) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'key_of_uuid_wrapper';
COMMENT ON FUNCTION shardid.key_of(uuid) IS 'A key for shard_for and next_id_for: the first 8 bytes of the SHA-256 of the 16 bytes';

CREATE FUNCTION shardid.locate(
    id bigint,
    OUT shard integer, OUT schema_name text, OUT server text, OUT host text, OUT port integer, OUT dbname text
)
    STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'locate_wrapper';
COMMENT ON FUNCTION shardid.locate(bigint) IS 'Where the shard of an ID lives';

CREATE FUNCTION shardid.local_shards()
    RETURNS TABLE (shard integer, schema_name text, last_id bigint, lead interval)
    VOLATILE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'local_shards_wrapper';
COMMENT ON FUNCTION shardid.local_shards() IS 'Internal: the rows of shardid.status';

CREATE VIEW shardid.status AS SELECT * FROM shardid.local_shards();
COMMENT ON VIEW shardid.status IS 'Each shard of this database, its last ID, and how far it is ahead of the clock';
GRANT SELECT ON shardid.status TO PUBLIC;

CREATE FUNCTION shardid.ask_shard_stats()
    RETURNS TABLE (shard integer, server text, bytes bigint, rows bigint, reads bigint, writes bigint)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'ask_shard_stats_wrapper';
COMMENT ON FUNCTION shardid.ask_shard_stats() IS 'Internal: the rows of shardid.shard_stats';

CREATE VIEW shardid.shard_stats AS SELECT * FROM shardid.ask_shard_stats();
COMMENT ON VIEW shardid.shard_stats IS 'The size of every shard, and how many rows it has, and has had read and written';

CREATE FUNCTION shardid.epoch() RETURNS timestamptz
    STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'epoch_wrapper';
COMMENT ON FUNCTION shardid.epoch() IS 'The time from which this database counts';

CREATE FUNCTION shardid.set_epoch(epoch timestamptz) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'set_epoch_wrapper';
COMMENT ON FUNCTION shardid.set_epoch(timestamptz) IS 'Changes the epoch, until the first ID is minted';

CREATE FUNCTION shardid.grant_admin(role regrole) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'grant_admin_wrapper';
COMMENT ON FUNCTION shardid.grant_admin(regrole) IS 'Lets a role administer shardid';

CREATE FUNCTION shardid.revoke_admin(role regrole) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'revoke_admin_wrapper';
COMMENT ON FUNCTION shardid.revoke_admin(regrole) IS 'Takes back what grant_admin gave';

CREATE FUNCTION shardid.doctor() RETURNS TABLE (severity text, subject text, problem text, remedy text)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'doctor_wrapper';
COMMENT ON FUNCTION shardid.doctor() IS 'What is wrong, each with its remedy; no rows when all is well';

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

CREATE FUNCTION shardid.refuse_change() RETURNS trigger
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('rows of %I.%I cannot be changed or removed', TG_TABLE_SCHEMA, TG_TABLE_NAME),
        DETAIL = TG_ARGV[0], HINT = TG_ARGV[1];
END
$$;
COMMENT ON FUNCTION shardid.refuse_change() IS 'Internal: keeps the rows of a table as they were inserted';

CREATE TABLE shardid.defined_layouts (
    name          text PRIMARY KEY,
    time_bits     integer NOT NULL,
    node_bits     integer NOT NULL,
    sequence_bits integer NOT NULL,
    field_order   text NOT NULL,
    unit_ms       bigint NOT NULL,
    epoch         timestamptz NOT NULL
);
COMMENT ON TABLE shardid.defined_layouts IS 'Internal: what define_layout was given. Read shardid.layouts';
GRANT SELECT ON shardid.defined_layouts TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('shardid.defined_layouts', '');

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.defined_layouts
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
CREATE TRIGGER refuse_change BEFORE UPDATE OR DELETE OR TRUNCATE ON shardid.defined_layouts
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.refuse_change(
        'Existing IDs would decode differently.', 'Define a layout of another name.');
ALTER TABLE shardid.defined_layouts ENABLE ALWAYS TRIGGER announce_change, ENABLE ALWAYS TRIGGER refuse_change;

CREATE FUNCTION shardid.all_layouts()
    RETURNS TABLE (name text, time_bits integer, node_bits integer, sequence_bits integer, field_order text,
                   time_unit interval, epoch timestamptz, ends_at timestamptz, built_in boolean)
    STABLE PARALLEL SAFE ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'all_layouts_wrapper';
COMMENT ON FUNCTION shardid.all_layouts() IS 'Internal: the rows of shardid.layouts';

CREATE VIEW shardid.layouts AS SELECT * FROM shardid.all_layouts();
COMMENT ON VIEW shardid.layouts IS 'Every bit layout, built in or defined here';
GRANT SELECT ON shardid.layouts TO PUBLIC;

CREATE FUNCTION shardid.define_layout(
    name text, time_bits bigint, node_bits bigint, sequence_bits bigint, epoch timestamptz,
    time_unit interval DEFAULT '1 millisecond', field_order text DEFAULT 'time, node, sequence'
) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'define_layout_wrapper';
COMMENT ON FUNCTION shardid.define_layout(text, bigint, bigint, bigint, timestamptz, interval, text)
    IS 'Names a bit layout, for good';

CREATE FUNCTION shardid.make_id_in(layout text, at timestamptz, node bigint, sequence bigint) RETURNS bigint
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'make_id_in_wrapper';
COMMENT ON FUNCTION shardid.make_id_in(text, timestamptz, bigint, bigint) IS 'The ID with these parts in a layout';

CREATE FUNCTION shardid.next_id_in(sequence regclass, layout text, node bigint) RETURNS bigint
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'next_id_in_wrapper';
COMMENT ON FUNCTION shardid.next_id_in(regclass, text, bigint) IS 'A new ID in a layout, from a sequence of your own';

CREATE TYPE shardid.sequence_ref;
CREATE FUNCTION shardid.sequence_ref_in(cstring) RETURNS shardid.sequence_ref
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'sequence_ref_in_wrapper';
CREATE FUNCTION shardid.sequence_ref_out(shardid.sequence_ref) RETURNS cstring
    STABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'regclassout';
CREATE FUNCTION shardid.sequence_ref_send(shardid.sequence_ref) RETURNS bytea
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'regclasssend';
CREATE TYPE shardid.sequence_ref (
    LIKE = oid, INPUT = shardid.sequence_ref_in, OUTPUT = shardid.sequence_ref_out, SEND = shardid.sequence_ref_send);
CREATE CAST (shardid.sequence_ref AS oid) WITHOUT FUNCTION AS IMPLICIT;
COMMENT ON TYPE shardid.sequence_ref IS 'Internal: a sequence that may be gone';
COMMENT ON FUNCTION shardid.sequence_ref_in(cstring) IS 'Internal: I/O';
COMMENT ON FUNCTION shardid.sequence_ref_out(shardid.sequence_ref) IS 'Internal: I/O';
COMMENT ON FUNCTION shardid.sequence_ref_send(shardid.sequence_ref) IS 'Internal: I/O';

CREATE TABLE shardid.sequence_layouts (
    sequence   shardid.sequence_ref NOT NULL,
    layout     text NOT NULL,
    definition text NOT NULL
) USING heap;
ALTER TABLE shardid.sequence_layouts REPLICA IDENTITY FULL;
COMMENT ON TABLE shardid.sequence_layouts IS 'The layout in which next_id_in has used each sequence';
GRANT SELECT ON shardid.sequence_layouts TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('shardid.sequence_layouts',
    $$WHERE sequence::oid = 0 AND layout = 'default' OR sequence::oid IN (SELECT oid FROM pg_catalog.pg_class WHERE relkind = 'S')$$);

CREATE FUNCTION shardid.forget_dropped_sequences() RETURNS event_trigger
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
COMMENT ON FUNCTION shardid.forget_dropped_sequences() IS 'Internal: removes dropped sequences from shardid.sequence_layouts';
REVOKE ALL ON FUNCTION shardid.forget_dropped_sequences() FROM PUBLIC;

CREATE EVENT TRIGGER shardid_forget_dropped_sequences ON sql_drop
    EXECUTE FUNCTION shardid.forget_dropped_sequences();
ALTER EVENT TRIGGER shardid_forget_dropped_sequences ENABLE ALWAYS;

CREATE TABLE shardid.public_id_key (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    key       text NOT NULL CHECK (key ~ '^[0-9a-f]{32}$')
);
COMMENT ON TABLE shardid.public_id_key IS 'The secret behind public_id. At most one row, which never changes';
SELECT pg_catalog.pg_extension_config_dump('shardid.public_id_key', '');

GRANT SELECT ON shardid.public_id_key TO pg_database_owner;

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardid.public_id_key
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.announce_change();
CREATE TRIGGER refuse_change BEFORE UPDATE OR DELETE OR TRUNCATE ON shardid.public_id_key
    FOR EACH STATEMENT EXECUTE FUNCTION shardid.refuse_change(
        'Every code given out would decode to another ID.',
        'If you mean that, first run: ALTER TABLE shardid.public_id_key DISABLE TRIGGER refuse_change;');
ALTER TABLE shardid.public_id_key ENABLE ALWAYS TRIGGER announce_change, ENABLE ALWAYS TRIGGER refuse_change;

CREATE FUNCTION shardid.create_public_id_key() RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_public_id_key_wrapper';
COMMENT ON FUNCTION shardid.create_public_id_key() IS 'Makes the secret behind public_id, once';

CREATE FUNCTION shardid.create_public_id_key(key text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'copy_public_id_key_wrapper';
COMMENT ON FUNCTION shardid.create_public_id_key(text) IS 'Takes the secret of another database, so that codes agree';

CREATE FUNCTION shardid.public_id(id bigint) RETURNS text
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'public_id_wrapper';
COMMENT ON FUNCTION shardid.public_id(bigint) IS 'An 11-character code that hides an ID''s time and shard. It is no access token';

CREATE FUNCTION shardid.from_public_id(code text) RETURNS bigint
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'from_public_id_wrapper';
COMMENT ON FUNCTION shardid.from_public_id(text) IS 'The ID behind a public code';

CREATE FUNCTION shardid.to_shortcode(id bigint) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'to_shortcode_wrapper';
COMMENT ON FUNCTION shardid.to_shortcode(bigint) IS 'An ID as Instagram writes it in URLs';

CREATE FUNCTION shardid.from_shortcode(code text) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'from_shortcode_wrapper';
COMMENT ON FUNCTION shardid.from_shortcode(text) IS 'The ID behind a shortcode';

CREATE FUNCTION shardid.scatter(id bigint) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'scatter_wrapper';
COMMENT ON FUNCTION shardid.scatter(bigint) IS 'An ID as a key in one of 16 ranges, in time order within each';

CREATE FUNCTION shardid.gather(key bigint) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'gather_wrapper';
COMMENT ON FUNCTION shardid.gather(bigint) IS 'The ID behind a scattered key';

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

CREATE FUNCTION shardid.adopt(table_name regclass, column_name text DEFAULT 'id', shard bigint DEFAULT NULL) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET row_security = off
    LANGUAGE c AS 'MODULE_PATHNAME', 'adopt_wrapper';
COMMENT ON FUNCTION shardid.adopt(regclass, text, bigint)
    IS 'Switches a key column to next_id, widening it and every foreign key to it';

CREATE FUNCTION shardid.adoption_plan(table_name regclass, column_name text DEFAULT 'id')
    RETURNS TABLE (rewritten_table text, widened_column text, current_type text, bytes bigint, obstacles text)
    STABLE PARALLEL RESTRICTED ROWS 10 SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'adoption_plan_wrapper';
COMMENT ON FUNCTION shardid.adoption_plan(regclass, text) IS 'What adopt would rewrite, and what stands in its way';

CREATE FUNCTION shardid.lock_tables(VARIADIC tables regclass[]) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'lock_tables_wrapper';
COMMENT ON FUNCTION shardid.lock_tables(regclass[])
    IS 'Takes ACCESS EXCLUSIVE locks on busy tables without making another transaction deadlock';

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

CREATE TABLE shardid.routers (
    name        text PRIMARY KEY,
    table_name  text NOT NULL,
    column_name text NOT NULL,
    kind        text NOT NULL CHECK (kind IN ('id', 'key')),
    ready       boolean NOT NULL DEFAULT false
);
COMMENT ON TABLE shardid.routers IS 'The tables of schema sharded, and what each routes by';
GRANT SELECT ON shardid.routers TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('shardid.routers', '');

CREATE DOMAIN shardid.shard_text AS text;
COMMENT ON DOMAIN shardid.shard_text IS 'In a router, a value of a type that only the shards have';

DO $$
DECLARE
    kind text;
    type text;
    other text;
    types constant text[] := '{smallint, integer, bigint}';
BEGIN
    FOREACH kind IN ARRAY '{id, key}'::text[] LOOP
        EXECUTE format('CREATE OPERATOR FAMILY shardid.%s_ops USING hash', kind);
        FOREACH type IN ARRAY types LOOP
            EXECUTE format($sql$
                CREATE FUNCTION shardid.%1$s_hash(%2$s, seed bigint) RETURNS bigint
                    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', '%2$s_%1$s_hash_wrapper';
                COMMENT ON FUNCTION shardid.%1$s_hash(%2$s, bigint) IS 'Internal: routes by %1$s';
                CREATE OPERATOR CLASS shardid.%2$s_%1$s_ops FOR TYPE %2$s USING hash FAMILY shardid.%1$s_ops AS
                    OPERATOR 1 pg_catalog.=, FUNCTION 1 pg_catalog.hashint%3$s(%2$s),
                    FUNCTION 2 shardid.%1$s_hash(%2$s, bigint)
            $sql$, kind, type, 1 << array_position(types, type));
            FOREACH other IN ARRAY array_remove(types, type) LOOP
                EXECUTE format('ALTER OPERATOR FAMILY shardid.%s_ops USING hash ADD OPERATOR 1 pg_catalog.= (%s, %s)',
                               kind, type, other);
            END LOOP;
        END LOOP;
    END LOOP;
END
$$;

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

CREATE FUNCTION shardid.shard_default(column_name text) RETURNS text
    VOLATILE PARALLEL UNSAFE
    LANGUAGE c AS 'MODULE_PATHNAME', 'shard_default_wrapper';
COMMENT ON FUNCTION shardid.shard_default(text)
    IS 'Internal: the default of a router''s column that only a shard can fill';

CREATE FUNCTION shardid.create_router_begin(table_name text, column_name text, kind text, router_name text)
    RETURNS text
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_router_begin_wrapper';
COMMENT ON FUNCTION shardid.create_router_begin(text, text, text, text)
    IS 'Internal: checks and records a router, and returns its name';

CREATE FUNCTION shardid.create_router_step(router_name text) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_router_step_wrapper';
COMMENT ON FUNCTION shardid.create_router_step(text)
    IS 'Internal: one batch of create_router; true while more remain';

CREATE PROCEDURE shardid.create_router(table_name text, column_name text, kind text, router_name text DEFAULT NULL)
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
COMMENT ON PROCEDURE shardid.create_router(text, text, text, text)
    IS 'Creates a table in schema sharded that spans all shards; run it again to resume';

CREATE FUNCTION shardid.drop_router_step(router_name text) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'drop_router_step_wrapper';
COMMENT ON FUNCTION shardid.drop_router_step(text)
    IS 'Internal: one step of drop_router; true while more remain';

CREATE PROCEDURE shardid.drop_router(router_name text) LANGUAGE plpgsql AS $$
BEGIN
    CALL shardid.take_turn(false);
    WHILE shardid.drop_router_step(router_name) LOOP
        CALL shardid.commit_step();
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.drop_router(text) IS 'Drops a router and its checks, and no row';

CREATE FUNCTION shardid.latest(router regclass, count bigint, before bigint DEFAULT NULL) RETURNS SETOF bigint
    STABLE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'latest_wrapper';
COMMENT ON FUNCTION shardid.latest(regclass, bigint, bigint)
    IS 'The newest IDs of all shards, newest first';

CREATE TABLE shardid.move_journal (
    id          integer PRIMARY KEY,
    shard       integer NOT NULL,
    source      text NOT NULL,
    target      text NOT NULL,
    step        text NOT NULL,
    progress    text,
    started_at  timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    old_copy    text,
    name        text NOT NULL,
    sync_slots  text
);
CREATE UNIQUE INDEX one_move_at_a_time ON shardid.move_journal (shard) WHERE finished_at IS NULL;
COMMENT ON TABLE shardid.move_journal IS 'Internal: every move, and the step that it is to take next';
COMMENT ON COLUMN shardid.move_journal.name IS 'Of its publication, subscription, slot and sentinel table';
COMMENT ON COLUMN shardid.move_journal.sync_slots IS 'A LIKE pattern for the slots with which the target copies tables';
GRANT SELECT ON shardid.move_journal TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('shardid.move_journal', '');

CREATE VIEW shardid.moves AS
    SELECT id, shard, source, target, step, progress, started_at, finished_at, old_copy FROM shardid.move_journal;
COMMENT ON VIEW shardid.moves IS 'Every move of a shard, and how far it has come';
COMMENT ON COLUMN shardid.moves.old_copy IS 'The schema on the source that holds the old copy, until it is dropped';
GRANT SELECT ON shardid.moves TO PUBLIC;

CREATE FUNCTION shardid.move_begin(shard bigint, server text) RETURNS integer
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'move_begin_wrapper';
COMMENT ON FUNCTION shardid.move_begin(bigint, text)
    IS 'Internal: checks and records a move, or finds the one to resume';

CREATE FUNCTION shardid.abort_begin(shard bigint) RETURNS integer
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'abort_begin_wrapper';
COMMENT ON FUNCTION shardid.abort_begin(bigint)
    IS 'Internal: turns a move back';

CREATE FUNCTION shardid.rebalance_begin(drained text) RETURNS integer
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'rebalance_begin_wrapper';
COMMENT ON FUNCTION shardid.rebalance_begin(text)
    IS 'Internal: begins the next move of rebalance or drain, if there is one';

CREATE FUNCTION shardid.move_step(move integer, aborting boolean) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'move_step_wrapper';
COMMENT ON FUNCTION shardid.move_step(integer, boolean)
    IS 'Internal: one step of a move; true while more remain';

CREATE PROCEDURE shardid.drive_move(move integer, aborting boolean) LANGUAGE plpgsql AS $$
BEGIN
    WHILE move IS NOT NULL LOOP
        CALL shardid.commit_step();
        EXIT WHEN NOT shardid.move_step(move, aborting);
    END LOOP;
    CALL shardid.commit_step();
END
$$;
COMMENT ON PROCEDURE shardid.drive_move(integer, boolean) IS 'Internal: takes a move to its end';

CREATE PROCEDURE shardid.move_shard(shard bigint, server text) LANGUAGE plpgsql AS $$
DECLARE
    move integer;
BEGIN
    CALL shardid.take_turn(true);
    move := shardid.move_begin(shard, server);
    CALL shardid.drive_move(move, false);
END
$$;
COMMENT ON PROCEDURE shardid.move_shard(bigint, text) IS 'Moves a shard under load; run it again to resume';

CREATE PROCEDURE shardid.abort_move(shard bigint) LANGUAGE plpgsql AS $$
DECLARE
    move integer := shardid.abort_begin(shard);
BEGIN
    CALL shardid.drive_move(move, true);
END
$$;
COMMENT ON PROCEDURE shardid.abort_move(bigint) IS 'Undoes a move that has not switched owners yet';

CREATE PROCEDURE shardid.drive_plan(drained text) LANGUAGE plpgsql AS $$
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
COMMENT ON PROCEDURE shardid.drive_plan(text) IS 'Internal: moves shards until the plan is empty';

CREATE FUNCTION shardid.rebalance_plan() RETURNS TABLE (shard integer, source text, target text)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'rebalance_plan_wrapper';
COMMENT ON FUNCTION shardid.rebalance_plan()
    IS 'The fewest moves that even out the servers';

CREATE PROCEDURE shardid.rebalance() LANGUAGE plpgsql AS $$
BEGIN
    CALL shardid.drive_plan(NULL);
END
$$;
COMMENT ON PROCEDURE shardid.rebalance() IS 'Carries out rebalance_plan; run it again to resume';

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

CREATE FUNCTION shardid.drain_begin(server text) RETURNS text
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'drain_begin_wrapper';
COMMENT ON FUNCTION shardid.drain_begin(text)
    IS 'Internal: keeps new shards from a server, and returns its name';

CREATE PROCEDURE shardid.drain(server text) LANGUAGE plpgsql AS $$
BEGIN
    server := shardid.drain_begin(server);
    CALL shardid.commit_step();
    CALL shardid.drive_plan(server);
END
$$;
COMMENT ON PROCEDURE shardid.drain(text) IS 'Moves every shard off a server; run it again to resume';

CREATE FUNCTION shardid.drop_old_copy(shard bigint) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'drop_old_copy_wrapper';
COMMENT ON FUNCTION shardid.drop_old_copy(bigint)
    IS 'Internal: drops one old copy; true if there was one';

CREATE PROCEDURE shardid.drop_old_copies(shard bigint DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    WHILE shardid.drop_old_copy(shard) LOOP
        CALL shardid.commit_step();
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.drop_old_copies(bigint) IS 'Drops what the moves of one shard, or of all, left on their sources';

CREATE FUNCTION shardid.gate() RETURNS trigger
    VOLATILE PARALLEL UNSAFE
    LANGUAGE c AS 'MODULE_PATHNAME', 'gate_wrapper';
COMMENT ON FUNCTION shardid.gate()
    IS 'Internal: lets a write to a moving shard pass only on its owner';

CREATE FUNCTION shardid.node_hold(shard bigint) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_hold_wrapper';
COMMENT ON FUNCTION shardid.node_hold(bigint)
    IS 'Internal: waits for the writers of a moving shard, and holds back others until commit';

CREATE FUNCTION shardid.node_place(shard bigint, server text, state text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_place_wrapper';
COMMENT ON FUNCTION shardid.node_place(bigint, text, text)
    IS 'Internal: holds the writers of a moving shard, and writes its row of the map';

CREATE FUNCTION shardid.node_receive(shard bigint, names text[], scripts text[]) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_receive_wrapper';
COMMENT ON FUNCTION shardid.node_receive(bigint, text[], text[])
    IS 'Internal: tells a coordinator of release 0.1.0 to update';

CREATE FUNCTION shardid.node_dump(connection text, password text, shards integer[], key_entries text[], gate_entries text[])
    RETURNS TABLE (tables text, keys text, rest text)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_dump_wrapper';
COMMENT ON FUNCTION shardid.node_dump(text, text, integer[], text[], text[])
    IS 'Internal: the script of this server''s pg_dump for the schemas of moving shards';

CREATE FUNCTION shardid.node_probe(connection text) RETURNS text
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_probe_wrapper';
COMMENT ON FUNCTION shardid.node_probe(text)
    IS 'Internal: the identity of the database that a connection string leads to from here';

CREATE FUNCTION shardid.node_subscribe(name text, connection text, as_owner boolean) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_subscribe_wrapper';
COMMENT ON FUNCTION shardid.node_subscribe(text, text, boolean)
    IS 'Internal: subscribes, keeping the password out of the log';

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

DO $$
DECLARE
    revocation text;
BEGIN
    FOR revocation IN
        SELECT format('REVOKE %s ON SCHEMA shardid FROM %s', privilege_type,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM pg_namespace, aclexplode(nspacl)
        WHERE nspname = 'shardid' AND grantee <> nspowner AND (grantee, privilege_type) <> (0, 'USAGE')
    LOOP
        EXECUTE revocation;
    END LOOP;
END
$$;

CREATE FUNCTION shardid.extend_rights() RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'extend_rights_wrapper';
COMMENT ON FUNCTION shardid.extend_rights() IS 'Internal: opens the relations that a script has just made to those who administer';
REVOKE ALL ON FUNCTION shardid.extend_rights() FROM PUBLIC;

SELECT shardid.extend_rights();
SELECT set_config(name, current_setting('shardid_script.' || name), true)
FROM unnest('{default_tablespace, default_table_access_method}'::text[]) AS name;

