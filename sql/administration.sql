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
