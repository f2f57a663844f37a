CREATE TABLE shardid.move_journal (
    id          integer PRIMARY KEY,
    shard       integer NOT NULL,
    source      text NOT NULL,
    target      text NOT NULL,
    step        text NOT NULL,
    progress    text,
    started_at  timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    old_copy    text,
    name        text NOT NULL,
    sync_slots  text
);
CREATE UNIQUE INDEX one_move_at_a_time ON shardid.move_journal (shard) WHERE finished_at IS NULL;
COMMENT ON TABLE shardid.move_journal IS 'Internal: every move, and the step that it is to take next';
COMMENT ON COLUMN shardid.move_journal.name IS 'Of its publication, subscription, slot and sentinel table';
COMMENT ON COLUMN shardid.move_journal.sync_slots IS 'A LIKE pattern for the slots with which the target copies tables';
GRANT SELECT ON shardid.move_journal TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('shardid.move_journal', '');

CREATE VIEW shardid.moves AS
    SELECT id, shard, source, target, step, progress, started_at, finished_at, old_copy FROM shardid.move_journal;
COMMENT ON VIEW shardid.moves IS 'Every move of a shard, and how far it has come';
COMMENT ON COLUMN shardid.moves.old_copy IS 'The schema on the source that holds the old copy, until it is dropped';
GRANT SELECT ON shardid.moves TO PUBLIC;

CREATE FUNCTION shardid.move_begin(shard bigint, server text) RETURNS integer
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'move_begin_wrapper';
COMMENT ON FUNCTION shardid.move_begin(bigint, text)
    IS 'Internal: checks and records a move, or finds the one to resume';

CREATE FUNCTION shardid.abort_begin(shard bigint) RETURNS integer
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'abort_begin_wrapper';
COMMENT ON FUNCTION shardid.abort_begin(bigint)
    IS 'Internal: turns a move back';

CREATE FUNCTION shardid.rebalance_begin(drained text) RETURNS integer
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'rebalance_begin_wrapper';
COMMENT ON FUNCTION shardid.rebalance_begin(text)
    IS 'Internal: begins the next move of rebalance or drain, if there is one';

CREATE FUNCTION shardid.move_step(move integer, aborting boolean) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'move_step_wrapper';
COMMENT ON FUNCTION shardid.move_step(integer, boolean)
    IS 'Internal: one step of a move; true while more remain';

CREATE PROCEDURE shardid.drive_move(move integer, aborting boolean) LANGUAGE plpgsql AS $$
BEGIN
    WHILE move IS NOT NULL LOOP
        CALL shardid.commit_step();
        EXIT WHEN NOT shardid.move_step(move, aborting);
    END LOOP;
    CALL shardid.commit_step();
END
$$;
COMMENT ON PROCEDURE shardid.drive_move(integer, boolean) IS 'Internal: takes a move to its end';

CREATE PROCEDURE shardid.move_shard(shard bigint, server text) LANGUAGE plpgsql AS $$
DECLARE
    move integer;
BEGIN
    CALL shardid.take_turn(true);
    move := shardid.move_begin(shard, server);
    CALL shardid.drive_move(move, false);
END
$$;
COMMENT ON PROCEDURE shardid.move_shard(bigint, text) IS 'Moves a shard under load; run it again to resume';

CREATE PROCEDURE shardid.abort_move(shard bigint) LANGUAGE plpgsql AS $$
DECLARE
    move integer := shardid.abort_begin(shard);
BEGIN
    CALL shardid.drive_move(move, true);
END
$$;
COMMENT ON PROCEDURE shardid.abort_move(bigint) IS 'Undoes a move that has not switched owners yet';

CREATE PROCEDURE shardid.drive_plan(drained text) LANGUAGE plpgsql AS $$
DECLARE
    move integer;
BEGIN
    CALL shardid.take_turn(true);
    LOOP
        move := shardid.rebalance_begin(drained);
        EXIT WHEN move IS NULL;
        CALL shardid.drive_move(move, false);
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.drive_plan(text) IS 'Internal: moves shards until the plan is empty';

CREATE FUNCTION shardid.rebalance_plan() RETURNS TABLE (shard integer, source text, target text)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'rebalance_plan_wrapper';
COMMENT ON FUNCTION shardid.rebalance_plan()
    IS 'The fewest moves that even out the servers';

CREATE PROCEDURE shardid.rebalance() LANGUAGE plpgsql AS $$
BEGIN
    CALL shardid.drive_plan(NULL);
END
$$;
COMMENT ON PROCEDURE shardid.rebalance() IS 'Carries out rebalance_plan; run it again to resume';

CREATE FUNCTION shardid.rebalance_plan(balance text) RETURNS TABLE (shard integer, source text, target text)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'balance_plan_wrapper';
COMMENT ON FUNCTION shardid.rebalance_plan(text)
    IS 'The moves that even out the servers'' shards or bytes';

CREATE FUNCTION shardid.balance_begin(balance text) RETURNS integer
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'balance_begin_wrapper';
COMMENT ON FUNCTION shardid.balance_begin(text)
    IS 'Internal: begins the next group of moves of rebalance, if there is one';

CREATE PROCEDURE shardid.rebalance(balance text) LANGUAGE plpgsql AS $$
DECLARE
    move integer;
BEGIN
    CALL shardid.take_turn(true);
    LOOP
        move := shardid.balance_begin(balance);
        EXIT WHEN move IS NULL;
        CALL shardid.drive_move(move, false);
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.rebalance(text) IS 'Evens out the servers'' shards or bytes; run it again to resume';

CREATE FUNCTION shardid.drain_begin(server text) RETURNS text
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'drain_begin_wrapper';
COMMENT ON FUNCTION shardid.drain_begin(text)
    IS 'Internal: keeps new shards from a server, and returns its name';

CREATE PROCEDURE shardid.drain(server text) LANGUAGE plpgsql AS $$
BEGIN
    server := shardid.drain_begin(server);
    CALL shardid.commit_step();
    CALL shardid.drive_plan(server);
END
$$;
COMMENT ON PROCEDURE shardid.drain(text) IS 'Moves every shard off a server; run it again to resume';

CREATE FUNCTION shardid.drop_old_copy(shard bigint) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'drop_old_copy_wrapper';
COMMENT ON FUNCTION shardid.drop_old_copy(bigint)
    IS 'Internal: drops one old copy; true if there was one';

CREATE PROCEDURE shardid.drop_old_copies(shard bigint DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    WHILE shardid.drop_old_copy(shard) LOOP
        CALL shardid.commit_step();
    END LOOP;
END
$$;
COMMENT ON PROCEDURE shardid.drop_old_copies(bigint) IS 'Drops what the moves of one shard, or of all, left on their sources';

CREATE FUNCTION shardid.gate() RETURNS trigger
    VOLATILE PARALLEL UNSAFE
    LANGUAGE c AS 'MODULE_PATHNAME', 'gate_wrapper';
COMMENT ON FUNCTION shardid.gate()
    IS 'Internal: lets a write to a moving shard pass only on its owner';

CREATE FUNCTION shardid.node_hold(shard bigint) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_hold_wrapper';
COMMENT ON FUNCTION shardid.node_hold(bigint)
    IS 'Internal: waits for the writers of a moving shard, and holds back others until commit';

CREATE FUNCTION shardid.node_place(shard bigint, server text, state text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_place_wrapper';
COMMENT ON FUNCTION shardid.node_place(bigint, text, text)
    IS 'Internal: holds the writers of a moving shard, and writes its row of the map';

CREATE FUNCTION shardid.node_receive(shard bigint, names text[], scripts text[]) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_receive_wrapper';
COMMENT ON FUNCTION shardid.node_receive(bigint, text[], text[])
    IS 'Internal: tells a coordinator of release 0.1.0 to update';

CREATE FUNCTION shardid.node_dump(connection text, password text, shards integer[], key_entries text[], gate_entries text[])
    RETURNS TABLE (tables text, keys text, rest text)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_dump_wrapper';
COMMENT ON FUNCTION shardid.node_dump(text, text, integer[], text[], text[])
    IS 'Internal: the script of this server''s pg_dump for the schemas of moving shards';

CREATE FUNCTION shardid.node_probe(connection text) RETURNS text
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_probe_wrapper';
COMMENT ON FUNCTION shardid.node_probe(text)
    IS 'Internal: the identity of the database that a connection string leads to from here';

CREATE FUNCTION shardid.node_subscribe(name text, connection text, as_owner boolean) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'node_subscribe_wrapper';
COMMENT ON FUNCTION shardid.node_subscribe(text, text, boolean)
    IS 'Internal: subscribes, keeping the password out of the log';
