-- A lending library, with the features that other people's schemas have.
CREATE DOMAIN year AS integer CHECK (VALUE BETWEEN 1450 AND 2200);
CREATE TYPE binding AS ENUM ('paper', 'cloth');
CREATE COLLATION bytewise (locale = 'C');

CREATE TABLE books (
    id      bigint PRIMARY KEY DEFAULT next_id(),
    title   text COLLATE bytewise NOT NULL,
    printed year,
    binding binding DEFAULT 'paper',
    topics  text[],
    words   tsvector,
    details json
) WITH (fillfactor = 90);
CREATE INDEX books_by_word ON books USING gist (words);
CREATE UNIQUE INDEX books_by_title ON books (lower(title)) WHERE printed IS NOT NULL;
CREATE TRIGGER index_words BEFORE INSERT OR UPDATE ON books
    FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.english', title);
CREATE STATISTICS books_by_era ON printed, binding FROM books;
ALTER TABLE books CLUSTER ON books_pkey, ALTER title SET STATISTICS 500;

CREATE TABLE branches (code serial PRIMARY KEY, manager integer NOT NULL);
CREATE TABLE staff (badge serial PRIMARY KEY, branch integer NOT NULL REFERENCES branches);
ALTER TABLE branches ADD FOREIGN KEY (manager) REFERENCES staff DEFERRABLE INITIALLY DEFERRED;
CREATE TABLE volunteers (hours integer, PRIMARY KEY (badge)) INHERITS (staff);
ALTER TABLE staff ADD since date;

CREATE TABLE loans (
    book bigint REFERENCES books ON DELETE CASCADE,
    day  date,
    fine numeric(5, 2),
    PRIMARY KEY (book, day)
) PARTITION BY RANGE (day);
CREATE INDEX loans_by_day ON loans (day);
CREATE TABLE older_loans PARTITION OF loans DEFAULT;
DO $$ BEGIN
    EXECUTE format('CREATE TABLE %I PARTITION OF loans FOR VALUES FROM (%L) TO (MAXVALUE)',
                   'loans_' || to_char(clock_timestamp(), 'YYYYMMDD_US'), current_date);
END $$;

CREATE TABLE rooms (room integer NOT NULL, during int4range NOT NULL, EXCLUDE USING gist (during WITH &&));
CREATE UNIQUE INDEX one_use ON rooms (room, during);
ALTER TABLE rooms REPLICA IDENTITY USING INDEX one_use;
CREATE TABLE visits (at timestamptz, door varchar(9), fee numeric(5, 2), kinds binding[]);
ALTER TABLE visits REPLICA IDENTITY FULL;
CREATE RULE keep_visits AS ON DELETE TO visits DO INSTEAD NOTHING;

CREATE FUNCTION joined(text, text) RETURNS text IMMUTABLE LANGUAGE sql RETURN concat_ws(', ', $1, $2);
CREATE AGGREGATE listed(text) (sfunc = joined, stype = text);
CREATE VIEW shelves AS SELECT binding, listed(title ORDER BY title) AS titles FROM books GROUP BY binding;
CREATE MATERIALIZED VIEW catalogue AS TABLE shelves;
CREATE UNIQUE INDEX ON catalogue (binding);
CREATE MATERIALIZED VIEW never_filled AS TABLE shelves WITH NO DATA;
COMMENT ON CONSTRAINT books_pkey ON books IS 'It looks like a script:
SET row_security = off;
\unrestrict key';
