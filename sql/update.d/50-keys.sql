-- lastval() asks for a privilege on the sequence that it answers for.
CREATE SEQUENCE shardid.lastval_seq MINVALUE -9223372036854775808 START 0 CYCLE;
COMMENT ON SEQUENCE shardid.lastval_seq IS 'Internal: carries a new ID to lastval(). Its value means nothing';
GRANT SELECT ON SEQUENCE shardid.lastval_seq TO PUBLIC;

CREATE FUNCTION shardid.lock_tables(VARIADIC tables regclass[]) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'lock_tables_wrapper';
COMMENT ON FUNCTION shardid.lock_tables(regclass[])
    IS 'Takes ACCESS EXCLUSIVE locks on busy tables without making another transaction deadlock';
