
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_extension JOIN pg_roles ON pg_roles.oid = extowner WHERE extname = 'shardid') THEN
        RAISE insufficient_privilege USING MESSAGE = 'shardid_feed needs a shardid that belongs to a superuser',
            HINT = 'Use a database where a superuser ran CREATE EXTENSION shardid.';
    END IF;
END
$$;

CREATE SCHEMA feed;
COMMENT ON SCHEMA feed IS 'A news feed on the shards';

CREATE TABLE feed.config (
    singleton   boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    user_kind   text NOT NULL CHECK (user_kind IN ('key', 'id')),
    shard_count bigint CHECK (shard_count > 0), -- null if users' IDs name their shards
    set_up_by   name NOT NULL DEFAULT current_user
);
COMMENT ON TABLE feed.config IS 'One row, written by feed.setup. The worker that starts at boot runs as set_up_by';
SELECT pg_catalog.pg_extension_config_dump('feed.config', '');

CREATE FUNCTION feed.require_administrator() RETURNS trigger
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'require_administrator_wrapper';
COMMENT ON FUNCTION feed.require_administrator() IS 'Internal: refuses a role that does not administer shardid';

CREATE TRIGGER require_administrator BEFORE INSERT ON feed.config
    FOR EACH STATEMENT EXECUTE FUNCTION feed.require_administrator();

DO $$
DECLARE
    role text;
BEGIN
    FOR role IN
        SELECT CASE grantee WHEN 0::oid THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_catalog.pg_default_acl, pg_catalog.aclexplode(defaclacl) WHERE grantee <> defaclrole
    LOOP
        EXECUTE 'REVOKE ALL ON feed.config FROM ' || role;
        EXECUTE 'REVOKE ALL ON SCHEMA feed FROM ' || role;
    END LOOP;
END
$$;
GRANT USAGE ON SCHEMA feed TO PUBLIC;
GRANT SELECT, INSERT (user_kind, shard_count) ON feed.config TO PUBLIC;

CREATE FUNCTION feed.prepare_setup(user_kind text) RETURNS text
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'prepare_setup_wrapper';
COMMENT ON FUNCTION feed.prepare_setup(text) IS 'Internal: fixes the kind of user ID, and returns the script for a shard';

CREATE PROCEDURE feed.setup(user_kind text DEFAULT 'key') LANGUAGE plpgsql AS $$
DECLARE
    script pg_catalog.text := feed.prepare_setup(user_kind);
BEGIN
    CALL shardid.migrate('shardid_feed 1', script);
END
$$;
COMMENT ON PROCEDURE feed.setup(text) IS 'Adds the feed''s tables to every shard; run it again to resume';

CREATE FUNCTION feed.follow(follower bigint, followee bigint) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'follow_wrapper';
COMMENT ON FUNCTION feed.follow(bigint, bigint) IS 'Follows a user; false if that was already so';

CREATE FUNCTION feed.unfollow(follower bigint, followee bigint) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'unfollow_wrapper';
COMMENT ON FUNCTION feed.unfollow(bigint, bigint) IS 'Stops following a user; false if that was already so';

CREATE FUNCTION feed.publish(author bigint, body text, media jsonb DEFAULT NULL) RETURNS bigint
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'publish_wrapper';
COMMENT ON FUNCTION feed.publish(bigint, text, jsonb)
    IS 'Stores a post, queues its delivery and returns its ID';

CREATE FUNCTION feed.edit(post bigint, body text) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'edit_wrapper';
COMMENT ON FUNCTION feed.edit(bigint, text) IS 'Replaces the body of a post';

CREATE FUNCTION feed.remove(post bigint) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'remove_wrapper';
COMMENT ON FUNCTION feed.remove(bigint) IS 'Deletes a post with its likes, shares and comments';

CREATE FUNCTION feed.like_post(user_id bigint, post bigint) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'like_post_wrapper';
COMMENT ON FUNCTION feed.like_post(bigint, bigint) IS 'Likes a post; false if the user already did';

CREATE FUNCTION feed.unlike_post(user_id bigint, post bigint) RETURNS boolean
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'unlike_post_wrapper';
COMMENT ON FUNCTION feed.unlike_post(bigint, bigint) IS 'Takes back a like; false if there was none';

CREATE FUNCTION feed.share_post(user_id bigint, post bigint) RETURNS void
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'share_post_wrapper';
COMMENT ON FUNCTION feed.share_post(bigint, bigint) IS 'Counts a share of a post';

CREATE FUNCTION feed.add_comment(user_id bigint, post bigint, body text) RETURNS bigint
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'add_comment_wrapper';
COMMENT ON FUNCTION feed.add_comment(bigint, bigint, text) IS 'Stores a comment and returns its ID';

CREATE FUNCTION feed.timeline(user_id bigint, before bigint DEFAULT NULL, size bigint DEFAULT 20)
    RETURNS TABLE (post_id bigint, author_id bigint, body text, media jsonb, likes bigint, comments bigint, shares bigint)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'timeline_wrapper';
COMMENT ON FUNCTION feed.timeline(bigint, bigint, bigint)
    IS 'A page of the posts of those whom a user follows, newest first';

CREATE FUNCTION feed.ranked(user_id bigint, after text DEFAULT NULL, size bigint DEFAULT 20)
    RETURNS TABLE (post_id bigint, author_id bigint, body text, media jsonb, likes bigint, comments bigint, shares bigint,
                   score double precision, cursor text)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'ranked_wrapper';
COMMENT ON FUNCTION feed.ranked(bigint, text, bigint)
    IS 'A page of the recent posts of those whom a user follows, best first';

CREATE FUNCTION feed.comments(post bigint, before bigint DEFAULT NULL, size bigint DEFAULT 20)
    RETURNS TABLE (comment_id bigint, user_id bigint, body text)
    VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    LANGUAGE c AS 'MODULE_PATHNAME', 'comments_wrapper';
COMMENT ON FUNCTION feed.comments(bigint, bigint, bigint) IS 'A page of the comments on a post, newest first';

CREATE FUNCTION feed.score(age_hours double precision, likes bigint, comments bigint, shares bigint, interactions bigint)
    RETURNS double precision
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'score_wrapper';
COMMENT ON FUNCTION feed.score(double precision, bigint, bigint, bigint, bigint) IS 'The formula by which feed.ranked orders posts';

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

