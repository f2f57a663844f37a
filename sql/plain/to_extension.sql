-- Converts a database from shardid's plain edition to the extension, in one transaction.
--
--     psql -v ON_ERROR_STOP=1 -f to_extension.sql      as a superuser, once the extension's files are installed
--
-- Defaults, views and indexes know a function or a table by its OID. So each of the plain edition's
-- keeps its OID, takes the definition of its twin in the extension, and takes that twin's place.
--
-- The plain edition's owner can have changed any of it. So nothing of theirs is called, and no table
-- is read before it is locked and found to have nothing in it that could run.

DO $convert$
DECLARE
    callers_path CONSTANT pg_catalog.text := pg_catalog.current_setting('search_path');
    callers_role CONSTANT pg_catalog.text := pg_catalog.current_setting('role');
    plain_owner pg_catalog.regrole;
    home pg_catalog.regnamespace;
    plain_epoch timestamp with time zone;
    plain_count integer;
    definitions pg_catalog.text[];
    command pg_catalog.text;
    it record;
    last bigint;
BEGIN
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL DateStyle = ISO;
IF NOT current_setting('is_superuser')::boolean THEN
    RAISE insufficient_privilege USING MESSAGE = 'only a superuser can convert to the extension';
END IF;
-- If a transaction that mints for several shards deadlocks with this one, let it be the one to fail.
SET LOCAL deadlock_timeout = '10 s';

SELECT nspowner INTO plain_owner FROM pg_namespace WHERE nspname = 'shardid_plain';
IF NOT FOUND THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'this database does not have the plain edition of shardid';
ELSIF pg_get_function_sqlbody(to_regprocedure('shardid_plain.revision()')) IS DISTINCT FROM 'RETURN 1' THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'the plain edition here is of another release than this file',
        HINT = 'Run the shardid.sql and then the to_extension.sql of the later one.';
ELSIF NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'shardid') THEN
    RAISE feature_not_supported USING MESSAGE = 'the extension''s files are not installed on this server';
ELSIF current_setting('transaction_isolation') <> 'read committed' THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'the conversion must see what commits while it waits',
        HINT = 'First run: SET default_transaction_isolation = ''read committed'';';
END IF;

----------------------------------------------------------------------- Stop the plain edition, and read it

ALTER SCHEMA shardid_plain OWNER TO CURRENT_USER;
ALTER SCHEMA shardid OWNER TO CURRENT_USER;
LOCK ONLY shardid.shard_map, ONLY shardid.migrations, ONLY shardid.shard_versions, ONLY shardid.addresses,
    ONLY shardid.status, ONLY shardid.versions;
DROP TRIGGER IF EXISTS follow_map ON shardid.shard_map;

CREATE TEMPORARY TABLE generators AS
    SELECT format('shardid_plain.%I', relname) AS name, relname ~ '^g' AS mints, shard,
           'shard_' || lpad(shard::text, 4, '0') AS schema, NULL::bigint AS tick
    FROM pg_class, CAST(substring(relname FROM '^(?:generator|retired)_(\d{1,4})$') AS integer) AS shard
    WHERE relnamespace = 'shardid_plain'::regnamespace AND shard IS NOT NULL;
ALTER TABLE pg_temp.generators ADD PRIMARY KEY (name);
FOR it IN SELECT * FROM pg_temp.generators ORDER BY shard LOOP
    -- This waits for every transaction that has minted from it. Later ones wait, and then find it gone.
    EXECUTE format('ALTER SEQUENCE %s OWNER TO CURRENT_USER', it.name);
    EXECUTE format('SELECT last_value - (%s << 10) FROM %s WHERE last_value >= 0', it.shard, it.name) INTO last;
    UPDATE pg_temp.generators SET tick = (last >> 23 << 10) + least(last & 8388607, 1023) WHERE name = it.name;
END LOOP;

plain_epoch := substring(pg_get_function_sqlbody('shardid.epoch()'::regprocedure) FROM '^RETURN ''(.*)''::timestamp with time zone$');
command := pg_get_function_sqlbody('shardid_plain.shard_count()'::regprocedure);
plain_count := substring(command FROM '^RETURN (\d+)$');
IF plain_epoch IS NULL OR plain_count IS NULL AND command IS DISTINCT FROM 'RETURN NULL::integer' THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'shardid.epoch() or shardid_plain.shard_count() has been altered';
END IF;

-- What users can depend on: the everyday functions, and all of schema shardid.
CREATE TEMPORARY TABLE kept AS
    SELECT catalog, oid AS old, NULL::oid AS twin, namespace::regnamespace::text AS schema, kind,
           (pg_identify_object(catalog, oid, 0)).identity AS name
    FROM (SELECT tableoid, oid, pronamespace, 'ROUTINE' FROM pg_proc
          WHERE pronamespace = 'shardid'::regnamespace OR proowner = plain_owner AND (tableoid, oid) IN (
              SELECT refclassid, refobjid FROM pg_depend
              WHERE (classid, objid) = ('pg_proc'::regclass, 'shardid_plain.everyday()'::regprocedure))
          UNION ALL
          SELECT tableoid, oid, relnamespace, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END FROM pg_class
          WHERE relnamespace = 'shardid'::regnamespace
            AND relname IN ('shard_map', 'migrations', 'shard_versions', 'status', 'versions')
    ) AS object (catalog, oid, namespace, kind);
SELECT schema INTO STRICT home FROM pg_temp.kept WHERE name ~ '\.next_id\(bigint\)$' AND schema <> 'shardid';

------------------------------------------------------------------------------ Create the extension beside it

ALTER SCHEMA shardid RENAME TO shardid_old;
FOR it IN SELECT * FROM pg_temp.kept WHERE schema <> 'shardid' LOOP
    EXECUTE format('ALTER ROUTINE %s SET SCHEMA shardid_old', it.name);
END LOOP;
-- The plain edition's owner goes on administering: as the extension's owner, if they could create it.
PERFORM set_config('role', pg_get_userbyid(plain_owner), true) WHERE has_database_privilege(plain_owner, current_database(), 'CREATE');
EXECUTE format('CREATE EXTENSION shardid SCHEMA %s', home);
PERFORM set_config('role', callers_role, true);
PERFORM shardid.grant_admin(plain_owner) FROM pg_extension WHERE extname = 'shardid' AND extowner <> plain_owner;

CREATE TEMPORARY TABLE members AS
    SELECT classid AS catalog, objid AS oid, (pg_identify_object(classid, objid, 0)).identity AS name FROM pg_depend
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'shardid');
UPDATE pg_temp.kept SET twin = m.oid FROM pg_temp.members AS m WHERE (m.catalog, m.name) = (kept.catalog, kept.name);
FOR it IN SELECT name FROM pg_temp.kept WHERE twin IS NULL LOOP
    RAISE object_not_in_prerequisite_state USING MESSAGE = format('the extension has no %s', it.name),
        HINT = 'If it is yours, move it to another schema. Otherwise install the extension of the plain edition''s release.';
END LOOP;

-- A table or view is kept only if it has nothing that its twin lacks.
CREATE SCHEMA shardid_twins;
CREATE TABLE shardid_twins.addresses (server text PRIMARY KEY, host text, port integer, dbname text);
FOR it IN
    WITH pairs (name, old, twin) AS (
        SELECT name, old, twin FROM pg_temp.kept WHERE kind <> 'ROUTINE'
        UNION ALL SELECT 'shardid.addresses', 'shardid_old.addresses'::regclass, 'shardid_twins.addresses'::regclass)
    SELECT name FROM pairs JOIN pg_class AS c ON c.oid IN (old, twin) GROUP BY name
    HAVING count(DISTINCT (relkind, relpersistence, relam, reloftype, relrowsecurity,
        ARRAY(SELECT (attname, atttypid, attcollation, attnotnull, attidentity, attgenerated, pg_get_expr(adbin, adrelid))
              FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
              WHERE attrelid = c.oid AND attnum > 0 AND (relkind <> 'v' OR atthasdef) ORDER BY attnum),
        ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1),
        (SELECT count(*) FROM pg_index WHERE indrelid = c.oid),
        (SELECT count(*) FROM pg_trigger WHERE tgrelid = c.oid AND c.oid = old AND NOT tgisinternal),
        (SELECT count(*) FROM pg_rewrite WHERE ev_class = c.oid),
        (SELECT count(*) FROM pg_policy WHERE polrelid = c.oid),
        (SELECT count(*) FROM pg_statistic_ext WHERE stxrelid = c.oid),
        (SELECT count(*) FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent)))::text) > 1
LOOP
    RAISE object_not_in_prerequisite_state USING MESSAGE = format('%s is not as shardid made it', it.name),
        HINT = 'Drop any column, constraint, index, trigger, rule, policy, statistics or child table that was added to it.';
END LOOP;

-- As text, these name whichever object holds the name when they run.
definitions := ARRAY(
    SELECT pg_get_functiondef(p.oid) FROM pg_proc AS p JOIN pg_temp.members AS m ON (m.catalog, m.oid) = (p.tableoid, p.oid)
    WHERE prosqlbody IS NOT NULL OR p.oid IN (SELECT twin FROM pg_temp.kept)
) || ARRAY(
    SELECT concat('CREATE OR REPLACE VIEW ', name, ' WITH (' || array_to_string(reloptions, ', ') || ')', ' AS ', pg_get_viewdef(c.oid))
    FROM pg_class AS c JOIN pg_temp.members AS m ON (m.catalog, m.oid) = (c.tableoid, c.oid) WHERE relkind = 'v'
) || ARRAY(
    SELECT pg_get_triggerdef(oid) || CASE tgenabled WHEN 'A' THEN format('; ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', name, tgname) ELSE '' END
    FROM pg_trigger JOIN pg_temp.kept ON (catalog, twin) = ('pg_class'::regclass, tgrelid) WHERE NOT tgisinternal
) || ARRAY(
    SELECT format('COMMENT ON %s %s IS %L', CASE objsubid WHEN 0 THEN kind ELSE 'COLUMN' END,
                  (pg_identify_object(classoid, objoid, objsubid)).identity, description)
    FROM pg_description JOIN pg_temp.kept ON (catalog, twin) = (classoid, objoid));

------------------------------------------------------------------------------------------ Change places

FOR it IN SELECT * FROM pg_temp.kept LOOP
    -- pg_extension_config_dump() works only in an extension's own script.
    UPDATE pg_extension SET extconfig = array_replace(extconfig, it.twin, it.old) WHERE extname = 'shardid' AND it.kind = 'TABLE';
    EXECUTE format('ALTER EXTENSION shardid DROP %s %s; ALTER %1$s %2$s SET SCHEMA shardid_twins', it.kind, it.name);
    EXECUTE format('ALTER %s %s SET SCHEMA %s', it.kind, (pg_identify_object(it.catalog, it.old, 0)).identity, it.schema);
END LOOP;
FOREACH command IN ARRAY definitions LOOP
    EXECUTE command;
END LOOP;

CREATE TEMPORARY TABLE grants AS
    SELECT catalog, oid, owner, privilege_type, grantee,
           CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role,
           concat(privilege_type, ' (' || quote_ident(attname) || ')') AS privilege,
           CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END AS option, is_default, position
    FROM (SELECT tableoid, oid, proowner, coalesce(proacl, acldefault('f', proowner)), proacl IS NULL, NULL::name FROM pg_proc
          UNION ALL SELECT tableoid, oid, relowner, coalesce(relacl, acldefault('r', relowner)), false, NULL FROM pg_class
          UNION ALL SELECT c.tableoid, oid, relowner, attacl, false, attname FROM pg_class AS c JOIN pg_attribute ON attrelid = oid
    ) AS object (catalog, oid, owner, acl, is_default, attname),
    aclexplode(acl) WITH ORDINALITY AS acl (grantor, grantee, privilege_type, is_grantable, position)
    WHERE (catalog, oid) IN (SELECT catalog, unnest(ARRAY[old, twin]) FROM pg_temp.kept);
FOR it IN SELECT kept.*, CASE kind WHEN 'VIEW' THEN 'TABLE' ELSE kind END || ' ' || name AS object FROM pg_temp.kept LOOP
    -- pg_dump leaves out the grants that an object has when it joins an extension. So it joins with
    -- its twin's, and gets its own back afterwards: those that the owner could give in the extension.
    FOR command IN
        WITH old AS (SELECT * FROM pg_temp.grants WHERE (catalog, oid) = (it.catalog, it.old)),
        twin AS (SELECT * FROM pg_temp.grants WHERE (catalog, oid) = (it.catalog, it.twin)),
        steps (step, position, sql) AS (
            SELECT DISTINCT 1, 0, format('REVOKE ALL ON %s FROM %s CASCADE', it.object, role) FROM old WHERE grantee <> owner
            UNION ALL SELECT DISTINCT 2, 0, format('ALTER %s %s OWNER TO %s', it.kind, it.name, owner::regrole) FROM twin
            UNION ALL SELECT 3, position, format('GRANT %s ON %s TO %s %s', privilege, it.object, role, option) FROM twin WHERE grantee <> owner
            UNION ALL SELECT 4, 0, format('ALTER EXTENSION shardid ADD %s %s', it.kind, it.name)
            UNION ALL SELECT 5, 0, format('REVOKE ALL ON %s FROM PUBLIC', it.object) WHERE 0 NOT IN (SELECT grantee FROM old)
            UNION ALL SELECT 6, position, format('GRANT %s ON %s TO %s %s', privilege, it.object, role, option) FROM old
            WHERE (grantee <> owner OR 0 NOT IN (SELECT grantee FROM old)) AND NOT is_default AND CASE it.kind
                WHEN 'ROUTINE' THEN has_function_privilege(plain_owner, it.twin, privilege_type)
                ELSE has_table_privilege(plain_owner, it.twin, privilege_type) END)
        SELECT sql FROM steps
        WHERE step IN (2, 4) OR EXISTS (SELECT FROM (TABLE old UNION ALL TABLE twin) AS either WHERE NOT is_default)
        ORDER BY step, position
    LOOP
        EXECUTE command;
    END LOOP;
END LOOP;

----------------------------------------------------------------------------------------- Carry the state

INSERT INTO shardid.config (epoch, shard_count, local_host, local_port)
    SELECT plain_epoch, plain_count, host, port FROM (SELECT) AS one LEFT JOIN shardid_old.addresses ON server = 'local';
-- The extension keeps the addresses that locate() gives in foreign servers.
FOR it IN
    SELECT server, concat_ws(', ', 'host ' || quote_literal(host), 'port ' || quote_literal(port), 'dbname ' || quote_literal(dbname)) AS options
    FROM shardid_old.addresses WHERE server <> 'local'
LOOP
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'postgres_fdw') THEN
        EXECUTE format('CREATE EXTENSION postgres_fdw SCHEMA %s', home);
    END IF;
    EXECUTE format('CREATE SERVER %I FOREIGN DATA WRAPPER postgres_fdw %s', it.server, 'OPTIONS (' || nullif(it.options, '') || ')');
END LOOP;

FOR it IN
    SELECT generators.*, nspowner::regrole AS owner, server FROM pg_temp.generators
    LEFT JOIN pg_namespace ON nspname = schema LEFT JOIN shardid.shard_map USING (shard) ORDER BY shard
LOOP
    IF it.shard = 0 THEN
        PERFORM setval('shardid.id_seq', it.tick);
    END IF;
    IF it.owner IS NOT NULL THEN
        EXECUTE format('CREATE SEQUENCE %s.id_seq MINVALUE 0 MAXVALUE 1125899906842623;
                        ALTER SEQUENCE %1$s.id_seq OWNER TO %s', it.schema, it.owner);
        PERFORM setval(it.schema || '.id_seq', it.tick);
        -- A restore of the schema alone leaves the map empty.
        INSERT INTO shardid.shard_map (shard) SELECT it.shard WHERE it.mints AND it.server IS NULL;
    ELSIF it.server = 'local' OR it.mints AND it.shard <> 0 THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('shard %s has lost its schema', it.shard),
            HINT = format('As role %s, run: SELECT shardid.create_shard(%s);', plain_owner, it.shard);
    END IF;
END LOOP;

-- Otherwise the extension would take those addresses for a copy's, and refuse them.
CREATE FUNCTION pg_temp.record_as_original() RETURNS void LANGUAGE c AS '$libdir/shardid', 'record_as_original_wrapper';
PERFORM pg_temp.record_as_original();
DROP FUNCTION pg_temp.record_as_original();

------------------------------------------------------------------------------------------ Drop the rest

-- Without CASCADE, so that anything of the user's that still needs one of them is an error.
DROP TABLE shardid_old.addresses;
FOR command IN
    SELECT format('DROP %s %s', kind, string_agg(name, ', '))
    FROM (SELECT CASE relkind WHEN 'v' THEN 1 WHEN 'r' THEN 3 ELSE 4 END, relnamespace, oid::regclass::text
          FROM pg_class WHERE relkind IN ('v', 'S') OR relkind = 'r' AND relnamespace = 'shardid_twins'::regnamespace
          UNION ALL SELECT 2, pronamespace, oid::regprocedure::text FROM pg_proc) AS object (step, namespace, name),
         LATERAL (SELECT (ARRAY['VIEW', 'ROUTINE', 'TABLE', 'SEQUENCE'])[step]) AS its (kind)
    WHERE namespace IN ('shardid_plain'::regnamespace, 'shardid_twins'::regnamespace) GROUP BY step, kind ORDER BY step
LOOP
    EXECUTE command;
END LOOP;
DROP SCHEMA shardid_plain, shardid_old, shardid_twins;
DROP TABLE pg_temp.generators, pg_temp.kept, pg_temp.members, pg_temp.grants;
PERFORM set_config('search_path', callers_path, true);
END $convert$;
