-- Reading is VOLATILE because it builds a missing inbox, where the transaction may write.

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
