-- This runs as a superuser, whoever asked for it. From here on, nothing that another role has put in
-- the extension's schema can stand in for a built-in function or operator, and every name is qualified.
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL default_tablespace = '';
SET LOCAL default_table_access_method = heap;
