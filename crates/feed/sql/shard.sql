-- The feed's tables in one shard. Whatever belongs to a user is on that user's shard.

CREATE TABLE feed_posts (
    id        bigint PRIMARY KEY DEFAULT next_id(),
    author_id bigint NOT NULL,
    body      text NOT NULL,
    media     jsonb
);
CREATE INDEX feed_posts_by_author ON feed_posts (author_id, id);

CREATE TABLE feed_follows (
    follower_id bigint,
    followee_id bigint,
    PRIMARY KEY (follower_id, followee_id)
);

-- feed_follows again, on the followee's shard. The workers keep it and feed_authors.
CREATE TABLE feed_followers (
    author_id   bigint,
    follower_id bigint,
    event_id    bigint NOT NULL, -- the newest event that confirmed the row
    PRIMARY KEY (author_id, follower_id)
);

CREATE TABLE feed_authors (
    author_id bigint PRIMARY KEY,
    followers bigint NOT NULL,
    celebrity boolean NOT NULL DEFAULT false
);

-- Likes, shares and comments, on the post's shard.
CREATE TABLE feed_engagements (
    id        bigint PRIMARY KEY DEFAULT next_id(),
    post_id   bigint NOT NULL,
    author_id bigint NOT NULL,
    user_id   bigint NOT NULL,
    kind      text NOT NULL CHECK (kind IN ('like', 'share', 'comment')),
    body      text
);
CREATE UNIQUE INDEX feed_engagements_one_like ON feed_engagements (post_id, user_id) WHERE kind = 'like';
CREATE INDEX feed_engagements_by_post ON feed_engagements (post_id, kind, id);
CREATE INDEX feed_engagements_by_user ON feed_engagements (user_id, id);

-- A post's counts are the sums of its stripes. It has as many as it has had writers at once.
CREATE TABLE feed_counts (
    post_id  bigint,
    stripe   bigint DEFAULT next_id(),
    likes    bigint NOT NULL,
    comments bigint NOT NULL,
    shares   bigint NOT NULL,
    PRIMARY KEY (post_id, stripe)
) WITH (fillfactor = 90);

-- A delivery appends to the short array. The long one is stored out of line, and is
-- rewritten only when the short one is folded into it.
CREATE TABLE feed_inboxes (
    user_id       bigint PRIMARY KEY,
    read_at       timestamptz NOT NULL DEFAULT statement_timestamp(),
    complete_from bigint NOT NULL, -- lower IDs must be read from the posts
    celebrities   bigint[] NOT NULL,
    recent        bigint[] NOT NULL DEFAULT '{}',
    older         bigint[] NOT NULL
) WITH (fillfactor = 70);
ALTER TABLE feed_inboxes ALTER recent SET STORAGE MAIN, ALTER older SET STORAGE EXTERNAL;
CREATE INDEX feed_inboxes_by_read_at ON feed_inboxes (read_at);

-- The queue. What object_id holds depends on the kind.
CREATE TABLE feed_events (
    id          bigint PRIMARY KEY DEFAULT next_id(),
    kind        text NOT NULL CHECK (kind IN ('post', 'promotion', 'follow', 'backfill', 'refill')),
    user_id     bigint NOT NULL,
    object_id   bigint NOT NULL DEFAULT 0,
    resume_from bigint -- the first follower of the next batch
);
