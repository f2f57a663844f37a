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

CREATE FUNCTION shardid.extend_rights() RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'extend_rights_wrapper';
COMMENT ON FUNCTION shardid.extend_rights() IS 'Internal: opens the relations that a script has just made to those who administer';
REVOKE ALL ON FUNCTION shardid.extend_rights() FROM PUBLIC;

SELECT shardid.extend_rights();
