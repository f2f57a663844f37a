-- With row_security off, a policy that would hide the highest ID raises an error instead.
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
