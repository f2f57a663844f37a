CREATE TABLE shardid.routers (
    name        text PRIMARY KEY,
    table_name  text NOT NULL,
    column_name text NOT NULL,
    kind        text NOT NULL CHECK (kind IN ('id', 'key')),
    ready       boolean NOT NULL DEFAULT false
);
COMMENT ON TABLE shardid.routers IS 'The tables of schema sharded, and what each routes by';
GRANT SELECT ON shardid.routers TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('shardid.routers', '');

-- postgres_fdw sends no condition or ordering on a type that is not built in.
CREATE DOMAIN shardid.shard_text AS text;
COMMENT ON DOMAIN shardid.shard_text IS 'In a router, a value of a type that only the shards have';

-- Under these hash functions, a partition's remainder is its shard's number. Each family has
-- the cross-type members, without which a small literal would not prune.
DO $$
DECLARE
    kind text;
    type text;
    other text;
    types constant text[] := '{smallint, integer, bigint}';
BEGIN
    FOREACH kind IN ARRAY '{id, key}'::text[] LOOP
        EXECUTE format('CREATE OPERATOR FAMILY shardid.%s_ops USING hash', kind);
        FOREACH type IN ARRAY types LOOP
            EXECUTE format($sql$
                CREATE FUNCTION shardid.%1$s_hash(%2$s, seed bigint) RETURNS bigint
                    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', '%2$s_%1$s_hash_wrapper';
                COMMENT ON FUNCTION shardid.%1$s_hash(%2$s, bigint) IS 'Internal: routes by %1$s';
                CREATE OPERATOR CLASS shardid.%2$s_%1$s_ops FOR TYPE %2$s USING hash FAMILY shardid.%1$s_ops AS
                    OPERATOR 1 pg_catalog.=, FUNCTION 1 pg_catalog.hashint%3$s(%2$s),
                    FUNCTION 2 shardid.%1$s_hash(%2$s, bigint)
            $sql$, kind, type, 1 << array_position(types, type));
            FOREACH other IN ARRAY array_remove(types, type) LOOP
                EXECUTE format('ALTER OPERATOR FAMILY shardid.%s_ops USING hash ADD OPERATOR 1 pg_catalog.= (%s, %s)',
                               kind, type, other);
            END LOOP;
        END LOOP;
    END LOOP;
END
$$;

CREATE FUNCTION shardid.key_hash(text, seed bigint) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'text_key_hash_wrapper';
COMMENT ON FUNCTION shardid.key_hash(text, bigint) IS 'Internal: routes by key';
CREATE OPERATOR CLASS shardid.text_key_ops FOR TYPE text USING hash AS
    OPERATOR 1 pg_catalog.=, FUNCTION 1 pg_catalog.hashtext(text), FUNCTION 2 shardid.key_hash(text, bigint);

CREATE FUNCTION shardid.key_hash(uuid, seed bigint) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'uuid_key_hash_wrapper';
COMMENT ON FUNCTION shardid.key_hash(uuid, bigint) IS 'Internal: routes by key';
CREATE OPERATOR CLASS shardid.uuid_key_ops FOR TYPE uuid USING hash AS
    OPERATOR 1 pg_catalog.=, FUNCTION 1 pg_catalog.uuid_hash(uuid), FUNCTION 2 shardid.key_hash(uuid, bigint);

CREATE FUNCTION shardid.omitted_id_support(internal) RETURNS internal
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'omitted_id_support_wrapper';
COMMENT ON FUNCTION shardid.omitted_id_support(internal) IS 'Internal: keeps omitted_id out of an UPDATE';

CREATE FUNCTION shardid.omitted_id() RETURNS bigint
    VOLATILE PARALLEL UNSAFE SUPPORT shardid.omitted_id_support
    LANGUAGE c AS 'MODULE_PATHNAME', 'omitted_id_wrapper';
COMMENT ON FUNCTION shardid.omitted_id() IS 'Internal: the default of a router''s column that mint_omitted_ids fills';

CREATE FUNCTION shardid.mint_omitted_ids() RETURNS trigger
    VOLATILE PARALLEL UNSAFE LANGUAGE c AS 'MODULE_PATHNAME', 'mint_omitted_ids_wrapper';
COMMENT ON FUNCTION shardid.mint_omitted_ids() IS 'Internal: mints the IDs that an insert through a router left out';

CREATE FUNCTION shardid.shard_default(column_name text) RETURNS text
    VOLATILE PARALLEL UNSAFE
    LANGUAGE c AS 'MODULE_PATHNAME', 'shard_default_wrapper';
COMMENT ON FUNCTION shardid.shard_default(text)
    IS 'Internal: the default of a router''s column that only a shard can fill';

CREATE FUNCTION shardid.create_router_begin(table_name text, column_name text, kind text, router_name text)
    RETURNS text
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_router_begin_wrapper';
COMMENT ON FUNCTION shardid.create_router_begin(text, text, text, text)
    IS 'Internal: checks and records a router, and returns its name';

CREATE FUNCTION shardid.create_router_step(router_name text) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'create_router_step_wrapper';
COMMENT ON FUNCTION shardid.create_router_step(text)
    IS 'Internal: one batch of create_router; true while more remain';

CREATE PROCEDURE shardid.create_router(table_name text, column_name text, kind text, router_name text DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    CALL shardid.take_turn(false);
    router_name := shardid.create_router_begin(table_name, column_name, kind, router_name);
    LOOP
        CALL shardid.commit_step();
        EXIT WHEN NOT shardid.create_router_step(router_name);
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.create_router(text, text, text, text)
    IS 'Creates a table in schema sharded that spans all shards; run it again to resume';

CREATE FUNCTION shardid.drop_router_step(router_name text) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'drop_router_step_wrapper';
COMMENT ON FUNCTION shardid.drop_router_step(text)
    IS 'Internal: one step of drop_router; true while more remain';

CREATE PROCEDURE shardid.drop_router(router_name text) LANGUAGE plpgsql AS $$
BEGIN
    CALL shardid.take_turn(false);
    WHILE shardid.drop_router_step(router_name) LOOP
        CALL shardid.commit_step();
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.drop_router(text) IS 'Drops a router and its checks, and no row';

CREATE FUNCTION shardid.latest(router regclass, count bigint, before bigint DEFAULT NULL) RETURNS SETOF bigint
    STABLE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'latest_wrapper';
COMMENT ON FUNCTION shardid.latest(regclass, bigint, bigint)
    IS 'The newest IDs of all shards, newest first';
