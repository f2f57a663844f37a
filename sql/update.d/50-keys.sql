-- lastval() asks for a privilege on the sequence that it answers for.
CREATE SEQUENCE shardid.lastval_seq MINVALUE -9223372036854775808 START 0 CYCLE;
COMMENT ON SEQUENCE shardid.lastval_seq IS 'Internal: carries a new ID to lastval(). Its value means nothing';
GRANT SELECT ON SEQUENCE shardid.lastval_seq TO PUBLIC;
