-- None is STRICT: a null must be an error, not a write that silently did not happen.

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
