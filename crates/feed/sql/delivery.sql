-- A procedure that commits cannot have a SET clause, so this one pins its search_path in each transaction.
CREATE PROCEDURE feed.fan_out() LANGUAGE c AS 'MODULE_PATHNAME', 'fan_out_wrapper';
COMMENT ON PROCEDURE feed.fan_out() IS 'Delivers everything that is queued, then returns';

CREATE FUNCTION feed.start_worker() RETURNS integer
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'start_worker_wrapper';
COMMENT ON FUNCTION feed.start_worker()
    IS 'Starts one more background worker in this database, and returns its process ID';

CREATE FUNCTION feed.stop_worker() RETURNS integer
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'stop_worker_wrapper';
COMMENT ON FUNCTION feed.stop_worker()
    IS 'Stops the background workers of this database, and returns their number';

CREATE FUNCTION feed.backlog_by_server()
    RETURNS TABLE (server text, events bigint, age interval)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'backlog_by_server_wrapper';
COMMENT ON FUNCTION feed.backlog_by_server() IS 'Internal: the rows of feed.backlog';

CREATE VIEW feed.backlog AS SELECT * FROM feed.backlog_by_server();
COMMENT ON VIEW feed.backlog IS 'How many events wait on each server, and the age of the oldest; nulls if it cannot be read';
GRANT SELECT ON feed.backlog TO PUBLIC;
