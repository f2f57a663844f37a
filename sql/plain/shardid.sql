-- shardid, plain edition: time-ordered 64-bit IDs for PostgreSQL 14 to 18, with no extension.
--
--     psql -v ON_ERROR_STOP=1 -f shardid.sql        as the database's owner
--
-- next_id() and the other everyday functions go in the current schema, administration in schema
-- shardid, and the workings in schema shardid_plain. The file is one statement, so it happens
-- whole or not at all. Running it again, or a later one, keeps all that is stored.
--
--     id = milliseconds since the epoch << 23 | shard << 10 | sequence
--
-- Each shard has a generator: a sequence whose values are the IDs themselves. While it stands in
-- the current millisecond or a later one, and has room there, minting is nextval. Otherwise one
-- caller takes a brief lock and moves it on to the start of a later millisecond. That cannot undo
-- a concurrent nextval: over 8,000,000 values that are no IDs of this shard lie between two
-- milliseconds, and a caller that sees the generator among them does not call nextval.

DO $install$
DECLARE
    this_revision CONSTANT integer := 1;
    everyday CONSTANT pg_catalog.name[] := '{next_id, next_ids, next_id_after, next_id_for, next_id_beside,
        next_id_anywhere, last_id, id_time, id_shard, id_sequence, decode_id, make_id, id_floor, id_ceil}';
    callers_path CONSTANT pg_catalog.text := pg_catalog.current_setting('search_path');
    visible CONSTANT pg_catalog.name[] := pg_catalog.current_schemas(false);
    home pg_catalog.name := pg_catalog.current_schema();
    is_new boolean;
    found_one pg_catalog.text;
    routine pg_catalog.regprocedure;
BEGIN
-- From here on, no name can resolve to anything that another role has made.
SET LOCAL search_path = pg_catalog, pg_temp;

IF current_setting('server_version_num')::integer < 140000 THEN
    RAISE feature_not_supported USING MESSAGE = 'shardid needs PostgreSQL 14 or later';
ELSIF EXISTS (SELECT FROM pg_extension WHERE extname = 'shardid') THEN
    RAISE duplicate_object USING MESSAGE = 'this database has the shardid extension',
        HINT = 'It does all that the plain edition does. To update it, run: ALTER EXTENSION shardid UPDATE;';
END IF;

SELECT nspowner::regrole INTO found_one FROM pg_namespace WHERE nspname = 'shardid_plain';
is_new := NOT FOUND;
IF is_new THEN
    SELECT p.oid::regprocedure INTO found_one FROM pg_proc AS p JOIN pg_namespace AS n ON n.oid = pronamespace
    WHERE proname = ANY (everyday) AND nspname = ANY (visible) ORDER BY proname <> 'next_id';
    IF FOUND THEN
        RAISE duplicate_function USING MESSAGE = format('function %s already exists', found_one),
            HINT = 'Rename it, which keeps the defaults that use it, or SET search_path to another schema first.';
    ELSIF home IS NULL THEN
        RAISE invalid_schema_name USING MESSAGE = 'there is no schema for next_id()',
            HINT = 'SET search_path to a schema that exists.';
    END IF;
    CREATE SCHEMA shardid;
    CREATE SCHEMA shardid_plain;
    COMMENT ON SCHEMA shardid IS 'The shard map and the administration of shardid';
    COMMENT ON SCHEMA shardid_plain IS 'The workings of shardid''s plain edition: change nothing here';
ELSIF found_one <> quote_ident(current_user) THEN
    RAISE insufficient_privilege USING MESSAGE = format('shardid was installed by role %s', found_one),
        HINT = 'Run this file as that role.';
ELSIF shardid_plain.revision() > this_revision THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'this database has a later shardid than this file';
ELSE
    -- The everyday functions are defined in shardid_plain, and move to their schema at the end.
    SELECT nspname INTO home FROM pg_proc AS p JOIN pg_namespace AS n ON n.oid = pronamespace
    WHERE p.oid = (shardid_plain.everyday())[1];
    FOREACH routine IN ARRAY shardid_plain.everyday() LOOP
        EXECUTE format('ALTER FUNCTION %s SET SCHEMA shardid_plain', routine);
    END LOOP;
END IF;
SET LOCAL search_path = shardid_plain, pg_temp;

------------------------------------------------------------------------------------------ What is stored

IF is_new THEN
    -- Two settings are functions, which the planner folds and no old snapshot can hide.
    CREATE FUNCTION shardid.epoch() RETURNS timestamptz STABLE STRICT PARALLEL SAFE
        RETURN timestamptz '2024-01-01 00:00 UTC';
    CREATE FUNCTION shard_count() RETURNS integer STABLE PARALLEL SAFE RETURN NULL::integer;

    CREATE TABLE shardid.shard_map (
        shard  integer PRIMARY KEY CHECK (shard BETWEEN 0 AND 8191),
        server text NOT NULL DEFAULT 'local',
        state  text NOT NULL DEFAULT 'active'
    );
    CREATE TABLE shardid.addresses (server text PRIMARY KEY, host text, port integer, dbname text);
    CREATE TABLE shardid.migrations (
        version   integer PRIMARY KEY,
        name      text NOT NULL UNIQUE,
        script    text NOT NULL,
        finished  boolean NOT NULL DEFAULT false,
        rewrites  boolean NOT NULL DEFAULT false,
        stored_at timestamptz NOT NULL DEFAULT now(),
        settings  text
    );
    CREATE TABLE shardid.shard_versions (
        shard    integer PRIMARY KEY,
        version  integer NOT NULL,
        parts    integer NOT NULL DEFAULT 0,
        in_doubt boolean NOT NULL DEFAULT false
    );

    -- Shard 0 mints from the start.
    CREATE SEQUENCE generator_0 MINVALUE -1;
    -- Its currval is last_id().
    CREATE SEQUENCE latest MINVALUE 0;
    -- These exist to be locked. Unlike an advisory lock, that needs a privilege.
    FOR n IN 0..15 LOOP
        EXECUTE format('CREATE VIEW turn_%s AS SELECT', n);
    END LOOP;
END IF;

-------------------------------------------------------------------------------------------------- Errors
-- A RETURN body is bound when it is created. Every other body sets its path or qualifies each name.

CREATE OR REPLACE FUNCTION fail(code text, message text, hint text DEFAULT '', detail text DEFAULT '')
    RETURNS bigint STABLE STRICT PARALLEL SAFE SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    CASE
        WHEN hint = '' AND detail = '' THEN RAISE USING ERRCODE = code, MESSAGE = message;
        WHEN hint = '' THEN RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail;
        WHEN detail = '' THEN RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
        ELSE RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail, HINT = hint;
    END CASE;
END $$;

CREATE OR REPLACE FUNCTION required(value anyelement, what text) RETURNS anyelement
    IMMUTABLE PARALLEL SAFE SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    IF value IS NULL THEN
        PERFORM fail('22004', what || ' must not be null');
    END IF;
    RETURN value;
END $$;

CREATE OR REPLACE FUNCTION bounded(value bigint, low bigint, high bigint, what text) RETURNS bigint
    IMMUTABLE PARALLEL SAFE SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN value BETWEEN low AND high THEN value
        ELSE fail('22003', format('%s %s is out of range', what, required(value, what)),
                  format('Use a %s from %s to %s.', what, low, high)) END;
END $$;

CREATE OR REPLACE FUNCTION no_such_shard(shard bigint) RETURNS bigint STABLE PARALLEL SAFE
    RETURN fail('42704', format('shard %s does not exist', shard), CASE
        WHEN shard_count() IS NULL THEN format('Create it: SELECT shardid.create_shard(%s);', shard)
        WHEN shard >= shard_count() THEN format('The shards are 0 to %s.', shard_count() - 1)
        ELSE format('Finish creating the shards: CALL shardid.create_shards(%s);', shard_count()) END);

------------------------------------------------------------------------------------------------ Decoding

-- Unix milliseconds, rounded down. By way of an offset of zero, arithmetic on times is immutable.
CREATE OR REPLACE FUNCTION unix_ms(at timestamptz) RETURNS numeric IMMUTABLE STRICT PARALLEL SAFE
    RETURN floor(extract(epoch FROM at AT TIME ZONE interval '0') * 1000);

CREATE OR REPLACE FUNCTION whole_epoch(epoch timestamptz) RETURNS timestamptz
    IMMUTABLE STRICT PARALLEL SAFE SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    IF NOT isfinite(epoch) THEN
        PERFORM fail('22008', format('epoch %s is not a finite time', epoch));
    END IF;
    RETURN date_trunc('milliseconds', epoch AT TIME ZONE interval '0') AT TIME ZONE interval '0';
END $$;

-- The time field of an ID made at that time.
CREATE OR REPLACE FUNCTION time_field(at timestamptz, epoch timestamptz, what text) RETURNS bigint
    IMMUTABLE PARALLEL SAFE SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    ms numeric := unix_ms(at) - unix_ms(epoch);
BEGIN
    RETURN CASE WHEN ms BETWEEN 0 AND 1099511627775 THEN ms ELSE fail('22008',
        format('%s %s is %s the epoch', what, date_trunc('milliseconds', at),
               CASE WHEN ms < 0 THEN 'before' ELSE 'past the end of' END),
        detail => format('IDs cover the time from %s until %s.', epoch, epoch + 1099511627776 * interval '1 ms')) END;
END $$;

CREATE OR REPLACE FUNCTION id_time(id bigint) RETURNS timestamptz STABLE STRICT PARALLEL SAFE
    RETURN shardid.epoch() + ((id >> 23) & 2199023255551) * interval '1 ms';
CREATE OR REPLACE FUNCTION id_time(id bigint, epoch timestamptz) RETURNS timestamptz IMMUTABLE STRICT PARALLEL SAFE
    RETURN (whole_epoch(epoch) AT TIME ZONE interval '0' + ((id >> 23) & 2199023255551) * interval '1 ms')
           AT TIME ZONE interval '0';
CREATE OR REPLACE FUNCTION id_shard(id bigint) RETURNS integer IMMUTABLE STRICT PARALLEL SAFE
    RETURN (id >> 10) & 8191;
CREATE OR REPLACE FUNCTION id_sequence(id bigint) RETURNS integer IMMUTABLE STRICT PARALLEL SAFE
    RETURN id & 1023;
CREATE OR REPLACE FUNCTION decode_id(id bigint, OUT created_at timestamptz, OUT shard integer, OUT sequence integer)
    STABLE STRICT PARALLEL SAFE
    RETURN (id_time(id), id_shard(id), id_sequence(id));

CREATE OR REPLACE FUNCTION make_id(at timestamptz, shard bigint, sequence bigint, epoch timestamptz) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE
    RETURN (bounded(shard, 0, 8191, 'shard') << 10) | bounded(sequence, 0, 1023, 'sequence')
           | (time_field(at, whole_epoch(epoch), 'time') << 23);
CREATE OR REPLACE FUNCTION make_id(at timestamptz, shard bigint, sequence bigint) RETURNS bigint
    STABLE STRICT PARALLEL SAFE
    RETURN make_id(at, shard, sequence, shardid.epoch());

-- least() and greatest() are not strict, which would keep these from being inlined.
CREATE OR REPLACE FUNCTION clamp(id numeric, low numeric) RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE
    RETURN numeric_smaller(numeric_larger(id, low), 9223372036854775807);
CREATE OR REPLACE FUNCTION id_floor(at timestamptz, epoch timestamptz) RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE
    RETURN clamp((unix_ms(at) - unix_ms(whole_epoch(epoch))) * 8388608, 0);
CREATE OR REPLACE FUNCTION id_floor(at timestamptz) RETURNS bigint STABLE STRICT PARALLEL SAFE
    RETURN id_floor(at, shardid.epoch());
CREATE OR REPLACE FUNCTION id_ceil(at timestamptz, epoch timestamptz) RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE
    RETURN clamp((unix_ms(at) - unix_ms(whole_epoch(epoch))) * 8388608 + 8388607, -1);
CREATE OR REPLACE FUNCTION id_ceil(at timestamptz) RETURNS bigint STABLE STRICT PARALLEL SAFE
    RETURN id_ceil(at, shardid.epoch());

-- The key is read as unsigned, so it is halved first.
CREATE OR REPLACE FUNCTION shardid.shard_for(key bigint) RETURNS integer STABLE PARALLEL SAFE
    RETURN CASE WHEN shard_count() IS NULL
        THEN fail('55000', 'cannot place key ' || key || ': the shard count is not fixed yet',
                  'Choose it once, as in: CALL shardid.create_shards(2000);')
        ELSE (((key >> 1) & 9223372036854775807) % shard_count() * 2 + (key & 1)) % shard_count() END;

CREATE OR REPLACE FUNCTION digest(bytes bytea) RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE
    RETURN ('x' || encode(sha256(bytes), 'hex'))::bit(64)::bigint;
CREATE OR REPLACE FUNCTION shardid.key_of(value text) RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE
    RETURN digest(convert_to(value, 'UTF8'));
CREATE OR REPLACE FUNCTION shardid.key_of(value uuid) RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE
    RETURN digest(uuid_send(value));

------------------------------------------------------------------------------------------------- Minting

-- Milliseconds since the epoch. The cast rounds to the nearest, so nearly half of one comes off first.
CREATE OR REPLACE FUNCTION clock() RETURNS bigint
    RETURN (date_part('epoch', clock_timestamp()) * 1000 - (unix_ms(shardid.epoch()) + 0.4995)::float8)::bigint;

-- pg_sleep will not do: it sleeps for an hour if the clock steps back an hour meanwhile.
CREATE OR REPLACE FUNCTION await_tick() RETURNS void SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    began bigint := clock();
BEGIN
    FOR spin IN 1..20000 LOOP
        EXIT WHEN clock() <> began;
    END LOOP;
END $$;

-- A generator has this name only while the map lets its shard mint here.
CREATE OR REPLACE FUNCTION generator(shard bigint) RETURNS regclass STABLE
    RETURN to_regclass(concat('shardid_plain.generator_', shard));

-- Says why a shard has no generator.
CREATE OR REPLACE FUNCTION refuse(shard bigint) RETURNS regclass
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    number integer := bounded(shard, 0, 8191, 'shard');
    placed shardid.shard_map := (SELECT map FROM shardid.shard_map AS map WHERE map.shard = number);
BEGIN
    RETURN CASE
        WHEN placed.shard IS NULL THEN no_such_shard(shard)
        WHEN placed.server <> 'local'
            THEN fail('55000', format('shard %s lives on server "%s"', shard, placed.server), 'Mint there.')
        WHEN coalesce(to_regclass('retired_' || shard), generator(shard)) IS NOT NULL OR placed.state <> 'active'
            THEN fail('40001', format('shard %s is being handed over', shard), 'Retry the transaction.')
        ELSE fail('55000', format('cannot mint for shard %s: its generator is missing', shard),
                  format('If it was dropped, run: SELECT shardid.create_shard(%s);', shard)) END;
END $$;

-- The millisecond in which a generator stands, even if it has run past that millisecond's last ID.
CREATE OR REPLACE FUNCTION millisecond(value bigint, shard bigint) RETURNS bigint IMMUTABLE
    RETURN (value - (shard << 10)) >> 23;
CREATE OR REPLACE FUNCTION is_of(value bigint, shard bigint) RETURNS boolean IMMUTABLE
    RETURN (value >> 10) & 8191 = shard;
-- The mask makes a clock that is before the epoch later than any ID.
CREATE OR REPLACE FUNCTION is_current(id bigint, shard bigint) RETURNS boolean
    RETURN is_of(id, shard) AND id >> 23 >= clock() & 9223372036854775807;

-- Looking first means that each connection can take a generator at most one value past the last
-- ID of its millisecond. That value, or null, is what the loser of such a race gets.
CREATE OR REPLACE FUNCTION take(generator regclass, shard bigint) RETURNS bigint
    RETURN CASE WHEN is_of(pg_sequence_last_value(generator) + 1, shard) THEN nextval(generator) END;

-- Takes an ID of millisecond `earliest` or a later one, moving the generator on as needed.
CREATE OR REPLACE FUNCTION advance(shard bigint, earliest bigint) RETURNS bigint
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    -- This comes first because it waits for a change of the map or the epoch.
    last bigint := pg_sequence_last_value(generator(shard));
    generator regclass := coalesce(generator(shard), refuse(shard));
    now bigint := clock();
    target bigint;
    earned bigint;
    id bigint;
BEGIN
    IF now >> 40 <> 0 THEN
        now := time_field(clock_timestamp(), shardid.epoch(), 'the clock''s time');
    END IF;
    earliest := greatest(earliest, now);
    LOOP
        BEGIN
            EXECUTE format('LOCK turn_%s IN SHARE UPDATE EXCLUSIVE MODE', shard % 16);
            last := pg_sequence_last_value(generator);
            IF (is_of(last + 1, shard) AND (last + 1) >> 23 >= earliest) IS NOT TRUE THEN
                target := greatest(millisecond(last + 1, shard) + 1, earliest);
                IF target >> 40 <> 0 THEN
                    PERFORM fail('22008', format('shard %s has reached the end of the epoch', shard));
                ELSIF target IN (earliest, earned) OR target <= clock() + 1000 THEN
                    last := setval(generator, (target << 23) + (shard << 10) - 1);
                END IF;
            END IF;
            -- Rolling back frees the lock, as a cancel would, and leaves the setval.
            RAISE SQLSTATE 'SI000';
        EXCEPTION WHEN SQLSTATE 'SI000' THEN
        END;
        IF is_of(last + 1, shard) THEN
            id := take(generator, shard);
            EXIT WHEN is_of(id, shard);
        ELSE
            -- Beyond a second's lead, each new millisecond waits for one of the clock's.
            PERFORM await_tick();
            earned := target;
        END IF;
    END LOOP;
    RETURN id;
END $$;

-- Notes an ID for last_id(). That also gives the transaction an XID and a WAL record. Without both, its
-- commit would neither flush the record that covers the ID, which may be another's, nor wait for standbys.
CREATE OR REPLACE FUNCTION issue(id bigint) RETURNS bigint RETURN setval('latest', id);

-- Setting search_path would double the cost, so this body has no operator and no unqualified name.
CREATE OR REPLACE FUNCTION mint(shard bigint) RETURNS bigint SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
    generator pg_catalog.regclass := shardid_plain.generator(shard);
    id bigint := shardid_plain.take(generator, shard);
BEGIN
    RETURN shardid_plain.issue(
        CASE WHEN shardid_plain.is_current(id, shard) THEN id ELSE shardid_plain.advance(shard, 0) END);
END $$;

CREATE OR REPLACE FUNCTION mint_many(count bigint, shard bigint) RETURNS SETOF bigint
    SECURITY DEFINER SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    generator regclass := coalesce(generator(shard), refuse(shard));
    id bigint;
BEGIN
    FOR n IN 1..bounded(count, 0, 10000000, 'count') LOOP
        id := take(generator, shard);
        IF is_current(id, shard) IS NOT TRUE THEN
            id := advance(shard, 0);
        END IF;
        RETURN NEXT id;
    END LOOP;
    -- The caller sees none of them before this.
    id := issue(id);
END $$;

CREATE OR REPLACE FUNCTION mint_after(cause bigint, shard bigint) RETURNS bigint
    SECURITY DEFINER SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    its_ms bigint := (required(cause, 'id') >> 23) & 2199023255551;
    last bigint := pg_sequence_last_value(coalesce(generator(shard), refuse(shard)));
    ahead bigint := its_ms - time_field(clock_timestamp(), shardid.epoch(), 'the clock''s time');
    -- Only a higher shard is sure to pass the cause within its millisecond.
    step integer := (shard <= (cause >> 10) & 8191)::integer;
BEGIN
    IF ahead > 2000 OR cause < 0 THEN
        PERFORM fail('22008', format('ID %s is %s ms ahead of the clock', cause, ahead),
            'Check that the server that minted it has the right time and the same epoch.', 'At most 2000 ms is allowed.');
    ELSIF last >= cause THEN
        RETURN mint(shard);
    ELSIF ahead + step > 2000 THEN
        PERFORM await_tick();
    END IF;
    RETURN issue(advance(shard, its_ms + step));
END $$;

CREATE OR REPLACE FUNCTION default_shard() RETURNS bigint STABLE
    RETURN coalesce(nullif(current_setting('shardid.default_shard', true), '')::bigint, 0);

CREATE OR REPLACE FUNCTION any_local_shard() RETURNS bigint SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    shard bigint := floor(random() * shard_count());
BEGIN
    IF generator(shard) IS NULL THEN
        -- With none here, this is shard 0 or a shard whose error says what is wrong.
        SELECT map.shard INTO shard FROM shardid.shard_map AS map ORDER BY (server, state) <> ('local', 'active'), random() LIMIT 1;
    END IF;
    RETURN coalesce(shard, 0);
END $$;

CREATE OR REPLACE FUNCTION next_id(shard bigint) RETURNS bigint RETURN mint(shard);
CREATE OR REPLACE FUNCTION next_id() RETURNS bigint RETURN mint(default_shard());
CREATE OR REPLACE FUNCTION next_id_after(id bigint, shard bigint) RETURNS bigint RETURN mint_after(id, shard);
CREATE OR REPLACE FUNCTION next_id_after(id bigint) RETURNS bigint RETURN mint_after(id, default_shard());
CREATE OR REPLACE FUNCTION next_id_for(key bigint) RETURNS bigint
    RETURN mint(shardid.shard_for(coalesce(key, fail('22004', 'key must not be null'))));
CREATE OR REPLACE FUNCTION next_id_beside(id bigint) RETURNS bigint
    RETURN mint(id_shard(coalesce(id, fail('22004', 'id must not be null'))));
CREATE OR REPLACE FUNCTION next_id_anywhere() RETURNS bigint RETURN mint(any_local_shard());
CREATE OR REPLACE FUNCTION next_ids(count bigint, shard bigint) RETURNS SETOF bigint RETURN mint_many(count, shard);
CREATE OR REPLACE FUNCTION next_ids(count bigint) RETURNS SETOF bigint RETURN mint_many(count, default_shard());

CREATE OR REPLACE FUNCTION last_id() RETURNS bigint PARALLEL RESTRICTED
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    RETURN currval('latest');
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RETURN fail('55000', 'this connection has not minted an ID yet', 'Call next_id() first, or use INSERT ... RETURNING.');
END $$;

-------------------------------------------------------------------------------------------------- Shards

CREATE OR REPLACE FUNCTION schema_of(shard bigint) RETURNS text IMMUTABLE PARALLEL SAFE
    RETURN 'shard_' || lpad(shard::text, 4, '0');

-- A generator's last ID. The rollback frees its lock: thousands could fill the lock table.
CREATE OR REPLACE FUNCTION last_of(shard bigint) RETURNS bigint
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    last bigint;
BEGIN
    EXECUTE format('SELECT last_value FROM %s WHERE is_called', generator(shard)) INTO last;
    RAISE SQLSTATE 'SI000';
EXCEPTION WHEN SQLSTATE 'SI000' THEN
    RETURN CASE WHEN last IS NOT NULL THEN least(last, (millisecond(last, shard) << 23) + (shard << 10) + 1023) END;
END $$;

CREATE OR REPLACE VIEW shardid.status AS
    SELECT shard, schema_name, last_id, greatest((last_id >> 23) - clock(), 0) * interval '1 ms' AS lead
    FROM (SELECT shard, CASE WHEN server IS NOT NULL THEN schema_of(shard) END AS schema_name,
                 CASE WHEN generator(shard) IS NOT NULL THEN last_of(shard) END AS last_id
          FROM shardid.shard_map FULL JOIN (VALUES (0)) AS built_in (shard) USING (shard)
          WHERE coalesce(server, 'local') = 'local' ORDER BY shard) AS local_shards;

CREATE OR REPLACE FUNCTION shardid.locate(
    id bigint, OUT shard integer, OUT schema_name text, OUT server text, OUT host text, OUT port integer, OUT dbname text
) STABLE STRICT PARALLEL RESTRICTED SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    shard := (id >> 10) & 8191;
    SELECT schema_of(map.shard), map.server INTO schema_name, server
    FROM shardid.shard_map AS map WHERE map.shard = locate.shard;
    IF NOT FOUND AND shard <> 0 THEN
        PERFORM no_such_shard(shard);
    END IF;
    server := coalesce(server, 'local');
    SELECT a.host, a.port, a.dbname INTO host, port, dbname FROM shardid.addresses AS a WHERE a.server = locate.server;
    IF server = 'local' THEN
        SELECT coalesce(host, '127.0.0.1'), coalesce(port, current_setting('port')::integer), current_database()
        INTO host, port, dbname;
    END IF;
END $$;

-- Takes back what ALTER DEFAULT PRIVILEGES gave away, and lets everyone read.
CREATE OR REPLACE FUNCTION publish(relation regclass) RETURNS void
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('REVOKE ALL ON %s FROM %s; GRANT SELECT ON %1$s TO PUBLIC', relation, (
        SELECT concat_ws(', ', 'PUBLIC', string_agg(grantee::regrole::text, ', '))
        FROM pg_class, aclexplode(relacl) WHERE oid = relation AND grantee NOT IN (0, relowner)));
END $$;

-- Gives a shard a generator while the map has it here, and otherwise sets that aside. Renaming waits
-- for all who have minted from it, and binds even transactions whose snapshot has the old map.
CREATE OR REPLACE FUNCTION follow_map() RETURNS trigger
    SECURITY DEFINER SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    shard integer := coalesce(NEW.shard, OLD.shard);
    retired text := 'retired_' || shard;
    mints boolean := (NEW.server, NEW.state) IS NOT DISTINCT FROM ('local', 'active');
    -- A shard that has minted before, or elsewhere, starts above any lead that a sound clock allows.
    above_leads text := 'SELECT setval(%1$L, greatest(last_value, (clock() + 3001 << 23) + (%s << 10) - 1)) FROM %1$s';
BEGIN
    IF TG_RELID <> 'shardid.shard_map'::regclass THEN
        PERFORM fail('42501', 'this trigger is for shardid.shard_map alone');
    END IF;
    IF OLD.shard <> NEW.shard THEN
        PERFORM fail('55000', format('shard %s cannot change its number', OLD.shard));
    ELSIF NOT mints AND generator(shard) IS NOT NULL THEN
        EXECUTE format('ALTER SEQUENCE %s RENAME TO %s', generator(shard), retired);
        -- To those who found it before the renaming, it now looks unused, so they look again.
        EXECUTE format('ALTER SEQUENCE %s RESTART %s', retired, coalesce(pg_sequence_last_value(retired), -1));
    ELSIF mints AND to_regclass(retired) IS NOT NULL THEN
        -- NO CYCLE gives it a new file, so that a rollback undoes the setval too.
        EXECUTE format('ALTER SEQUENCE %s NO CYCLE; SELECT setval(%1$L, last_value, last_value >= 0) FROM %1$s;
                        ALTER SEQUENCE %1$s RENAME TO generator_%s', retired, shard);
        IF OLD.server <> 'local' THEN
            EXECUTE format(above_leads, generator(shard), shard);
        END IF;
    ELSIF mints AND generator(shard) IS NULL THEN
        EXECUTE format('CREATE SEQUENCE generator_%s MINVALUE -1', shard);
        PERFORM publish(generator(shard));
        IF TG_OP = 'UPDATE' THEN
            EXECUTE format(above_leads, generator(shard), shard);
        END IF;
    END IF;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER follow_map AFTER INSERT OR UPDATE OR DELETE ON shardid.shard_map
    FOR EACH ROW EXECUTE FUNCTION follow_map();
ALTER TABLE shardid.shard_map ENABLE ALWAYS TRIGGER follow_map;

-- Administration runs with its caller's rights, and one call at a time.
CREATE OR REPLACE FUNCTION administer(action text) RETURNS void
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    PERFORM fail('42501', 'permission denied to ' || action,
                 format('Use role %s, or one that is a member of it.', nspowner::regrole),
                 format('Role %I does not administer shardid.', current_user))
    FROM pg_namespace WHERE nspname = 'shardid_plain' AND NOT pg_has_role(nspowner, 'USAGE');
    LOCK shardid.shard_map IN SHARE ROW EXCLUSIVE MODE;
END $$;

CREATE OR REPLACE FUNCTION shardid.set_epoch(epoch timestamptz) RETURNS void
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    mapped integer[] := ARRAY(SELECT shard FROM shardid.shard_map);
    reason text;
    generator regclass;
BEGIN
    PERFORM administer('set the epoch');
    epoch := whole_epoch(required(epoch, 'epoch'));
    IF epoch = shardid.epoch() THEN
        RETURN;
    END IF;
    SELECT format('Server "%s" shares it.', server) INTO reason FROM shardid.shard_map WHERE server <> 'local';
    FOR shard IN 0..8191 LOOP
        EXIT WHEN reason IS NOT NULL;
        generator := generator(shard);
        IF generator IS NOT NULL AND pg_sequence_last_value(generator) IS NULL THEN
            -- This waits for whoever is about to mint, and gives the sequence a new file:
            -- if the epoch is rolled back, so is all that was minted on it.
            EXECUTE format('ALTER SEQUENCE %s NO CYCLE', generator);
        END IF;
        IF pg_sequence_last_value(generator) IS NOT NULL THEN
            reason := format('Shard %s has minted IDs.', shard);
        ELSIF generator IS NULL AND (to_regclass('retired_' || shard) IS NOT NULL OR shard = ANY (mapped)) THEN
            reason := format('Shard %s has no generator now, and may have minted IDs.', shard);
        END IF;
    END LOOP;
    IF reason IS NOT NULL THEN
        PERFORM fail('55000', format('cannot set the epoch to %s: it is fixed at %s', epoch, shardid.epoch()),
                     'To decode IDs of another epoch, pass it: id_time(id, epoch).', reason);
    END IF;
    -- Every bigint must decode.
    PERFORM epoch + 2199023255551 * interval '1 ms';
    EXECUTE format('CREATE OR REPLACE FUNCTION shardid.epoch() RETURNS timestamptz STABLE STRICT PARALLEL SAFE
                    RETURN timestamptz %L', to_json(epoch) #>> '{}');
    IF unix_ms(clock_timestamp()) - unix_ms(epoch) NOT BETWEEN 0 AND 1099511627775 THEN
        RAISE WARNING datetime_field_overflow USING MESSAGE = format('the clock is outside the range of epoch %s', epoch),
            HINT = 'No ID can be minted while that is so.';
    END IF;
END $$;

-- The schema of the everyday functions.
CREATE OR REPLACE FUNCTION home() RETURNS regnamespace STABLE
    RETURN (SELECT pronamespace FROM pg_proc WHERE oid = 'next_id(bigint)'::regprocedure);

-- The settings that change what a script means, a line of name=value each.
CREATE OR REPLACE FUNCTION script_settings() RETURNS text STABLE
    RETURN (SELECT string_agg(name || '=' || current_setting(name), E'\n' ORDER BY place)
            FROM unnest('{array_nulls, backslash_quote, bytea_output, check_function_bodies, datestyle,
                default_table_access_method, default_text_search_config, extra_float_digits, intervalstyle, lc_monetary,
                lc_numeric, lc_time, row_security, standard_conforming_strings, timezone, timezone_abbreviations,
                transform_null_equals, xmlbinary, xmloption}'::text[]) WITH ORDINALITY AS kept (name, place));

-- Takes them until the transaction ends.
CREATE OR REPLACE FUNCTION take_settings(lines text) RETURNS bigint
    RETURN (SELECT count(set_config(name, value, true))
            FROM string_to_table(lines, E'\n') AS line, split_part(line, '=', 1) AS name, substr(line, length(name) + 2) AS value
            WHERE value <> current_setting(name));

-- A command to clear each temporary object, cursor and prepared statement of the session, in an order that works.
CREATE OR REPLACE FUNCTION clearing_commands() RETURNS text[]
    SET search_path = shardid_plain, pg_temp SET enable_seqscan = off SET jit = off LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT command FROM (
        SELECT 1, format('CLOSE %I', name) FROM pg_cursors WHERE name <> ''
        UNION ALL
        SELECT 2, format('DEALLOCATE %I', name) FROM pg_prepared_statements WHERE from_sql
        UNION ALL
        SELECT CASE type WHEN 'table' THEN 3 ELSE 4 END, format('DROP %s IF EXISTS %s CASCADE', type, identity)
        FROM pg_depend, pg_identify_object(classid, objid, 0)
        WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, pg_my_temp_schema())
          AND classid IN ('pg_class'::regclass, 'pg_proc'::regclass, 'pg_type'::regclass)
    ) AS commands (place, command) ORDER BY place);
END $$;

CREATE OR REPLACE FUNCTION clear_all_but(kept text[]) RETURNS void
    SET search_path = shardid_plain, pg_temp SET client_min_messages = warning LANGUAGE plpgsql AS $$
DECLARE
    command text;
BEGIN
    FOREACH command IN ARRAY clearing_commands() LOOP
        CONTINUE WHEN command = ANY (kept);
        EXECUTE command;
    END LOOP;
END $$;

-- Commands that make a shard's deferred checks now, and defer its later ones again. The caller's own stay deferred.
CREATE OR REPLACE FUNCTION checking_commands(number integer) RETURNS text
    SET search_path = shardid_plain, pg_temp SET enable_seqscan = off SET jit = off LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT concat('SET CONSTRAINTS ' || string_agg(name, ', ') || ' IMMEDIATE;',
                          'SET CONSTRAINTS ' || string_agg(name, ', ') FILTER (WHERE is_deferred) || ' DEFERRED')
            FROM (SELECT format('%I.%I', schema_of(number), conname), bool_and(condeferred) FROM pg_constraint
                  WHERE conrelid = ANY (ARRAY(
                      SELECT objid FROM pg_depend WHERE (refclassid, refobjid, classid)
                                                      = ('pg_namespace'::regclass, schema_of(number)::regnamespace, 'pg_class'::regclass)))
                  GROUP BY conname HAVING bool_or(condeferrable)) AS found (name, is_deferred));
END $$;

-- Runs the scripts that a shard lacks, up to version `goal`, with its schema first on the path.
-- They share a transaction, so each is ended as a commit would end it.
CREATE OR REPLACE FUNCTION catch_up(number integer, goal integer) RETURNS void
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    path text := format('%s, %s, public', schema_of(number)::regnamespace, home());
    callers_shard text := current_setting('shardid.default_shard', true);
    callers_settings text := script_settings();
    callers_own text[] := clearing_commands();
    scripts shardid.migrations[] := ARRAY(
        SELECT m FROM shardid.migrations AS m WHERE version <= goal
        AND version > coalesce((SELECT version FROM shardid.shard_versions WHERE shard = number), 0) ORDER BY version);
    due shardid.migrations;
    detail text;
    hint text;
BEGIN
    FOREACH due IN ARRAY scripts LOOP
        INSERT INTO shardid.shard_versions VALUES (number, due.version) ON CONFLICT (shard) DO UPDATE SET version = due.version;
        PERFORM take_settings(due.settings);
        PERFORM set_config('shardid.default_shard', number::text, true), set_config('search_path', path, true);
        EXECUTE due.script;
        EXECUTE shardid_plain.checking_commands(number);
        SET LOCAL search_path = shardid_plain, pg_temp;
        PERFORM clear_all_but(callers_own), take_settings(callers_settings), set_config('shardid.default_shard', callers_shard, true);
    END LOOP;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    -- A prepared statement outlasts even a failure.
    PERFORM clear_all_but(callers_own);
    PERFORM fail(SQLSTATE, format('migration "%s" failed on shard %s: %s', due.name, number, SQLERRM), hint, detail);
END $$;

CREATE OR REPLACE FUNCTION shardid.create_shard(shard bigint) RETURNS void
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    number integer := bounded(shard, 0, 8191, 'shard');
    schema text := schema_of(number);
BEGIN
    PERFORM administer('create shard ' || number);
    IF number >= shard_count() THEN
        PERFORM fail('22003', format('shard %s is out of range', number), detail =>
            format('The shard count is fixed at %s, so the shards are 0 to %s.', shard_count(), shard_count() - 1));
    ELSIF EXISTS (SELECT FROM shardid.shard_map WHERE shard = number AND server <> 'local') THEN
        PERFORM refuse(number);
    END IF;
    IF to_regnamespace(schema) IS NULL THEN
        EXECUTE format('CREATE SCHEMA %s', schema);
        DELETE FROM shardid.shard_versions WHERE shard = number;
    ELSIF NOT EXISTS (SELECT FROM shardid.shard_map WHERE shard = number) AND EXISTS (
        SELECT FROM pg_namespace AS its, pg_namespace AS ours
        WHERE (its.nspname, ours.nspname) = (schema, 'shardid_plain') AND NOT pg_has_role(its.nspowner, ours.nspowner, 'USAGE'))
    THEN
        PERFORM fail('42501', format('schema %s belongs to a role that does not administer shardid', schema),
                     format('If you trust what it holds, run: ALTER SCHEMA %s OWNER TO CURRENT_USER;', schema));
    END IF;
    -- Either way the trigger provides the generator.
    INSERT INTO shardid.shard_map (shard) VALUES (number) ON CONFLICT (shard) DO UPDATE SET server = 'local';
    IF to_regprocedure(schema || '.next_id()') IS NULL THEN
        EXECUTE format('CREATE FUNCTION %1$s.next_id() RETURNS bigint RETURN %2$s.next_id(%3$s::bigint);
                        COMMENT ON FUNCTION %1$s.next_id() IS ''A new ID for shard %3$s''', schema, home(), number);
    END IF;
    PERFORM catch_up(number, max(version)) FROM shardid.migrations WHERE finished HAVING count(*) > 0;
END $$;

-- A transaction takes on shards for a second, or until it holds a quarter of the lock table.
CREATE OR REPLACE FUNCTION batch_is_full(began timestamptz, shards integer) RETURNS boolean
    RETURN shards >= 250 OR clock_timestamp() > began + interval '1 s' OR shards % 5 = 0 AND
        (SELECT count(*) * 4 FROM pg_locks WHERE pid = pg_backend_pid())
        > current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::bigint;

CREATE OR REPLACE FUNCTION create_some_shards(count bigint, servers text[]) RETURNS boolean
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    highest integer;
    missing integer[];
    done integer := 0;
BEGIN
    PERFORM bounded(count, 1, 8192, 'shard count'), administer('create shards');
    highest := (SELECT max(shard) FROM shardid.shard_map);
    IF required(servers, 'servers') <> '{local}' THEN
        PERFORM fail('0A000', 'the plain edition creates shards only in this database',
                     'Put the other servers'' shards in shardid.shard_map, then call create_shards on each server.');
    ELSIF count <> shard_count() THEN
        PERFORM fail('55000', format('cannot set the shard count to %s: it is fixed at %s', count, shard_count()),
                     format('To resume, run: CALL shardid.create_shards(%s);', shard_count()),
                     'Another count would place existing keys on other shards.');
    ELSIF shard_count() IS NULL AND highest >= count THEN
        PERFORM fail('55000', format('cannot set the shard count to %s: shard %s exists', count, highest),
                     format('Choose a count above %s.', highest));
    ELSIF shard_count() IS NULL THEN
        EXECUTE format('CREATE OR REPLACE FUNCTION shard_count() RETURNS integer STABLE PARALLEL SAFE RETURN %s', count);
    END IF;
    missing := ARRAY(SELECT shard FROM generate_series(0, count - 1) AS shard LEFT JOIN shardid.shard_map USING (shard)
                     WHERE server IS NULL OR server = 'local' AND to_regnamespace(schema_of(shard)) IS NULL ORDER BY shard);
    WHILE done < cardinality(missing) LOOP
        done := done + 1;
        PERFORM shardid.create_shard(missing[done]);
        EXIT WHEN batch_is_full(began, done);
    END LOOP;
    RAISE NOTICE '% of % shards are ready', count - cardinality(missing) + done, count;
    RETURN done < cardinality(missing);
END $$;

-- SQL cannot ask whether it may commit. But where it may not, COMMIT fails as it does in this function.
CREATE OR REPLACE FUNCTION is_refusal_to_commit(message text) RETURNS boolean
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
EXCEPTION WHEN invalid_transaction_termination THEN
    RETURN SQLERRM = message;
END $$;

-- A procedure that commits cannot set its path.
CREATE OR REPLACE PROCEDURE commit_if_possible() LANGUAGE plpgsql AS $$
DECLARE
    is_possible boolean;
BEGIN
    BEGIN
        COMMIT;
    EXCEPTION WHEN invalid_transaction_termination THEN
        is_possible := NOT shardid_plain.is_refusal_to_commit(SQLERRM);
    END;
    IF is_possible THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
END $$;

CREATE OR REPLACE PROCEDURE shardid.create_shards(count bigint, servers text[] DEFAULT '{local}') LANGUAGE plpgsql AS $$
BEGIN
    WHILE shardid_plain.create_some_shards(count, servers) LOOP
        CALL shardid_plain.commit_if_possible();
    END LOOP;
END $$;

---------------------------------------------------------------------------------------------- Migrations

CREATE OR REPLACE VIEW shardid.versions AS
    SELECT shard, server, version, name AS migration
    FROM (SELECT shard, server, coalesce(version, 0) AS version
          FROM shardid.shard_map LEFT JOIN shardid.shard_versions USING (shard) WHERE server = 'local') AS local_shards
    LEFT JOIN shardid.migrations USING (version);

-- Without the byte-order mark that some editors begin a file with. In another encoding there is none.
CREATE OR REPLACE FUNCTION without_mark(script text) RETURNS text STABLE
    RETURN CASE WHEN getdatabaseencoding() IN ('UTF8', 'SQL_ASCII')
                THEN regexp_replace(script, '^' || convert_from(decode('efbbbf', 'hex'), getdatabaseencoding()), '') ELSE script END;

-- What two checkouts of one file have in common.
CREATE OR REPLACE FUNCTION canonical(script text) RETURNS text STABLE
    RETURN btrim(replace(without_mark(script), E'\r\n', E'\n'), E' \t\r\n');

CREATE OR REPLACE FUNCTION shardid.amend_migration(name text, script text) RETURNS void
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    PERFORM administer(format('amend migration "%s"', required(name, 'name')));
    UPDATE shardid.migrations AS m SET script = without_mark(required(amend_migration.script, 'script'))
    WHERE m.name = amend_migration.name;
    IF NOT FOUND THEN
        PERFORM fail('42704', format('migration "%s" is not stored', name), 'Give its script: CALL shardid.migrate(name, script);');
    END IF;
END $$;

-- Stores a script, or corrects one that has reached no shard, and returns its version.
CREATE OR REPLACE FUNCTION store_migration(title text, sql text) RETURNS integer
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    stored shardid.migrations;
    unfinished shardid.migrations;
    reached integer;
BEGIN
    PERFORM administer(format('run migration "%s"', required(title, 'name')));
    SELECT * INTO stored FROM shardid.migrations WHERE name = title;
    SELECT * INTO unfinished FROM shardid.migrations WHERE NOT finished;
    SELECT min(shard) INTO reached FROM shardid.versions WHERE version >= coalesce(stored.version, unfinished.version);
    IF title = '' OR sql !~ '[^\s;]' THEN
        PERFORM fail('22023', format('migration "%s" needs a name and at least one statement', title));
    ELSIF stored.name IS NULL AND sql IS NULL THEN
        PERFORM fail('42704', format('migration "%s" is not stored', title), 'Give its script: CALL shardid.migrate(name, script);');
    ELSIF sql IS NULL OR canonical(sql) = canonical(stored.script) THEN
        NULL;
    ELSIF reached IS NOT NULL AND stored.name IS NOT NULL THEN
        PERFORM fail('55000', format('migration "%s" has already run with another script', title),
                     'Put the change in a new migration, or replace the script with shardid.amend_migration.',
                     format('It has reached shard %s, and all shards must get the same.', reached));
    ELSIF reached IS NOT NULL THEN
        PERFORM fail('55000', format('cannot run migration "%s": migration "%s" is unfinished', title, unfinished.name),
                     format('Finish it: CALL shardid.migrate(%L);', unfinished.name));
    ELSIF stored.name IS NOT NULL THEN
        PERFORM shardid.amend_migration(title, sql);
    ELSE
        IF unfinished.name IS NOT NULL THEN
            RAISE WARNING 'forgetting migration "%", which reached no shard', unfinished.name;
            DELETE FROM shardid.migrations WHERE NOT finished;
        END IF;
        INSERT INTO shardid.migrations (version, name, script) SELECT count(*) + 1, title, without_mark(sql) FROM shardid.migrations;
    END IF;
    UPDATE shardid.migrations SET settings = script_settings() WHERE name = title AND sql IS NOT NULL AND reached IS NULL AND NOT finished;
    RETURN (SELECT version FROM shardid.migrations WHERE name = title);
END $$;

CREATE OR REPLACE FUNCTION migrate_some_shards(title text) RETURNS boolean
    SET search_path = shardid_plain, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    goal integer := store_migration(title, NULL);
    due integer[] := ARRAY(SELECT shard FROM shardid.versions WHERE version < goal ORDER BY shard);
    done integer := 0;
BEGIN
    WHILE done < cardinality(due) LOOP
        done := done + 1;
        PERFORM catch_up(due[done], goal);
        EXIT WHEN batch_is_full(began, done);
    END LOOP;
    IF done > 0 THEN
        RAISE NOTICE 'migration "%": %', title,
            (SELECT format('%s of %s shards', count(*) FILTER (WHERE version >= goal), count(*)) FROM shardid.versions);
    END IF;
    UPDATE shardid.migrations SET finished = true WHERE version = goal AND NOT finished AND done = cardinality(due);
    RETURN done < cardinality(due);
END $$;

CREATE OR REPLACE PROCEDURE shardid.migrate(name text, script text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM shardid_plain.store_migration(name, script);
    LOOP
        CALL shardid_plain.commit_if_possible();
        EXIT WHEN NOT shardid_plain.migrate_some_shards(name);
    END LOOP;
END $$;

-------------------------------------------------------------------------------- Rights, and the last step

EXECUTE format('CREATE OR REPLACE FUNCTION revision() RETURNS integer RETURN %s', this_revision);
EXECUTE (SELECT format('CREATE OR REPLACE FUNCTION everyday() RETURNS regprocedure[] RETURN ARRAY[%s]',
                       string_agg(format('%L::regprocedure', oid::regprocedure), ', '))
         FROM pg_proc WHERE pronamespace = 'shardid_plain'::regnamespace AND proname = ANY (everyday));

IF is_new THEN
    PERFORM publish(oid) FROM pg_class
    WHERE relnamespace IN ('shardid'::regnamespace, 'shardid_plain'::regnamespace) AND relkind IN ('r', 'v', 'S');
    REVOKE ALL ON shardid.versions FROM PUBLIC;
    EXECUTE (SELECT 'REVOKE ALL ON SCHEMA shardid, shardid_plain FROM '
                    || concat_ws(', ', 'PUBLIC', string_agg(grantee::regrole::text, ', '))
             FROM pg_namespace, aclexplode(nspacl) WHERE nspname = 'shardid_plain' AND grantee NOT IN (0, nspowner));
END IF;
-- Only mint, mint_many, mint_after and the trigger have their owner's rights. Reading a generator lets lastval() give the ID.
GRANT USAGE ON SCHEMA shardid, shardid_plain TO PUBLIC;
GRANT SELECT ON ALL SEQUENCES IN SCHEMA shardid_plain TO PUBLIC;
GRANT SELECT ON shardid.shard_map, shardid.addresses, shardid.status, shardid.migrations, shardid.shard_versions TO PUBLIC;
FOR routine IN SELECT oid FROM pg_proc WHERE NOT has_function_privilege('public', oid, 'EXECUTE') AND is_new
    AND pronamespace IN ('shardid'::regnamespace, 'shardid_plain'::regnamespace)
LOOP
    EXECUTE format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', routine);
END LOOP;

FOREACH routine IN ARRAY shardid_plain.everyday() LOOP
    EXECUTE format('ALTER FUNCTION %s SET SCHEMA %I', routine, home);
END LOOP;
PERFORM set_config('search_path', callers_path, true);
END $install$;
