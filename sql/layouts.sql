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

-- Like a regclass, it follows a rename and is dumped by name. But the name of a sequence that
-- the dump left out is read as zero, printed "-", where a regclass would fail the restore.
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

-- next_id_in writes straight to this table's heap, so it must have no index.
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

-- A later sequence could be given the same OID. A row of the default layout stays, without
-- its sequence, because its IDs still fix the epoch.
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
