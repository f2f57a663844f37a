"""Writes from several threads while the shards move, and checks the recipe against the vectors."""

import json
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg

from shards import CommitUnknown, Shards, key_of, shard_of

shards, coordinator = Shards(), psycopg.connect(autocommit=True)

with open(sys.argv[1], encoding="utf-8") as file:
    vectors = json.load(file)
assert all(key_of(it["text"]) == int(it["key"]) for it in vectors["key_of_text"])
assert all(key_of(uuid.UUID(it["uuid"])) == int(it["key"]) for it in vectors["key_of_uuid"])
assert all(shard_of(int(it["id"])) == it["node"] for it in vectors["ids"] if it["layout"] == "default")
assert all(shards.shard_for(int(it["key"])) == it["shard"] for it in vectors["shard_for"] if it["shard_count"] == 6)


def raises(expected, shard, work):
    try:
        shards.transaction(shard, work)
    except expected:
        return True
    return False


def die_at_commit(db):
    runs.append(None)
    db.execute("""
        CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END';
        CREATE CONSTRAINT TRIGGER die AFTER INSERT ON users INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION die();
        INSERT INTO users DEFAULT VALUES""")


def die_once(db):
    runs.append(None)
    db.execute("SELECT pg_terminate_backend(pg_backend_pid()) WHERE %s", [len(runs) == 2])


runs = []
assert raises(psycopg.errors.UndefinedTable, 0, lambda db: db.execute("TABLE fotos"))
assert raises(CommitUnknown, 0, die_at_commit) and len(runs) == 1
shards.transaction(0, die_once)
assert len(runs) == 3

has_moved = threading.Event()


def write(name):
    ids, since_the_move = [], 0
    while since_the_move < 12 and len(ids) < 100_000:
        since_the_move += has_moved.is_set()
        [(id,)] = shards.query(shards.shard_for(len(ids)), "INSERT INTO users (name) VALUES (%s) RETURNING id", [name])
        ids.append(id)
        has_moved.wait(0.005)
    return ids


with ThreadPoolExecutor() as threads:
    writers = [threads.submit(write, "load") for _ in range(2)]
    try:
        coordinator.execute("CALL shardid.move_shard(1, 'a')")
        coordinator.execute("CALL shardid.move_shard(4, 'a')")
    finally:
        has_moved.set()
    written = [id for writer in writers for id in writer.result()]

stored = [id for shard in range(6) for (id,) in shards.query(shard, "SELECT id FROM users WHERE name = 'load'")]
assert sorted(stored) == sorted(written)
shards.close()
print(sum(shard_of(id) in (1, 4) for id in written))
