//! A failed allocation in Rust restarts the server, so no argument may lead to one.

use shardid_harness::{Connection, Failure, Server, output_of, server_user_command};

use crate::fixture::{Feed, feed_on_own_server, pair};

/// Holds for the server's later connections, and counts all but shared memory.
fn limit_memory(server: &Server, megabytes: usize) {
    let postmaster =
        server.connect().text("SELECT split_part(pg_read_file('postmaster.pid'), chr(10), 1)");
    let limit = format!("--data={}", megabytes << 20);
    output_of(server_user_command("prlimit").args(["--pid", &postmaster, &limit]));
}

#[test]
fn oversized_arguments_are_refused_before_they_are_copied() {
    let (server, mut db) = feed_on_own_server(&[]);
    db.follow(2, 1);
    limit_memory(&server, 2000);
    let mut db = server.connect();
    let numbers = |count| format!("(SELECT jsonb_agg(1e131071) FROM generate_series(1, {count}))");
    for media in
        [numbers(5000), format!("jsonb_build_object('a', jsonb_build_array({}))", numbers(40_000))]
    {
        db.fails(&format!("SELECT feed.publish(1, '', {media})"), "22001").mentions("media");
    }
    db.fails("SELECT feed.ranked(1, repeat(repeat('1-', 1000), 300000))", "22P02")
        .mentions("600000000 bytes");

    // Of all that fits, these take the most room for their text, and the least.
    for (media, size) in [("to_jsonb(array_fill(1, '{21845}'))", 65535), ("'1e65535'", 65536)] {
        db.run(&format!("SELECT feed.publish(1, '', {media})"));
        db.fan_out();
        assert_eq!(
            db.value::<i32>("SELECT length(media::text) FROM feed.timeline(2, NULL, 1)"),
            size
        );
    }
}

/// Stored, so that they are compressed until a function asks for them. The limit of 500 MB has room
/// for the text of 260 MB once.
const LARGE_VALUES: &str = "
    CREATE TABLE texts AS SELECT size, repeat(repeat('x', 1024), size * 1024) AS value FROM unnest('{1, 16, 260}'::integer[]) AS size;
    CREATE FUNCTION megabytes(integer) RETURNS text LANGUAGE sql AS 'SELECT value FROM public.texts WHERE size = $1';
    CREATE FUNCTION numbers() RETURNS jsonb LANGUAGE sql AS 'SELECT jsonb_agg(1e131071) FROM generate_series(1, 2000)';
    CREATE TABLE t (id bigserial PRIMARY KEY)";

/// Each parameter of each function and procedure of both extensions that a client can call.
const PARAMETERS: &str = "
    SELECT format('%s %s.%I', CASE prokind WHEN 'p' THEN 'CALL' ELSE 'SELECT' END, pronamespace::regnamespace, proname),
           provariadic <> 0,
           array_agg(coalesce(name, '') ORDER BY place), array_agg(type::regtype::text ORDER BY place)
    FROM pg_extension
    JOIN pg_depend ON (refclassid, refobjid, deptype) = (pg_extension.tableoid, pg_extension.oid, 'e')
    JOIN pg_proc ON (pg_proc.tableoid, pg_proc.oid) = (classid, objid),
    unnest(proargtypes::oid[], proargnames[:pronargs]) WITH ORDINALITY AS parameter (type, name, place)
    WHERE extname IN ('shardid', 'shardid_feed') AND 'internal'::regtype <> ALL (proargtypes)
    GROUP BY pg_proc.oid, 1, 2 ORDER BY 1";

/// An ordinary value, so that a call gets as far as it can. An address is this server's own.
fn ordinary(db: &mut Connection, name: &str, of_type: &str) -> String {
    if let Some(element) = of_type.strip_suffix("[]") {
        return format!("ARRAY[{}]", ordinary(db, name, element));
    }
    let value = match (name, of_type) {
        ("host", _) => "host(inet_server_addr())",
        ("port", _) => "inet_server_port()",
        ("connection", _) => {
            "format('host=%s port=%s user=postgres', host(inet_server_addr()), inet_server_port())"
        }
        ("dbname", _) => "current_database()",
        (_, "smallint" | "integer" | "bigint" | "numeric" | "double precision" | "oid") => "1",
        (_, "json" | "jsonb") => "'1'",
        (_, "interval") => "'1 hour'",
        (_, "timestamp with time zone" | "date") => "'2020-01-01'",
        (_, "regrole") => "'postgres'",
        (_, "uuid") => "gen_random_uuid()",
        _ => "'t'",
    };
    let value = format!("{value}::{of_type}");
    // A new type may need a line above.
    db.run(&format!("SELECT {value}"));
    value
}

/// The size of the large values that shardid takes, beside those that it must refuse.
#[derive(Clone, Copy)]
struct Accepted {
    megabytes: usize,
    elements: usize,
}

fn large(db: &mut Connection, of_type: &str, accepted: Accepted) -> Vec<String> {
    let Accepted { megabytes, elements } = accepted;
    let values = match of_type.strip_suffix("[]") {
        Some(element) => {
            let many = format!("array_fill({}, '{{{elements}}}')", ordinary(db, "", element));
            let nulls = format!("array_fill(NULL::{element}, '{{80000000}}')");
            let long = large(db, element, accepted).into_iter().map(|it| format!("ARRAY[{it}]"));
            long.chain([many, nulls]).collect()
        }
        None if ["json", "jsonb"].contains(&of_type) => {
            vec!["numbers()".into(), "to_jsonb(megabytes(16))".into()]
        }
        None if db
            .value(&format!("SELECT typlen < 0 FROM pg_type WHERE oid = '{of_type}'::regtype")) =>
        {
            vec![format!("megabytes({megabytes})"), "megabytes(260)".into()]
        }
        None => Vec::new(),
    };
    values.into_iter().map(|value: String| format!("{value}::{of_type}")).collect()
}

#[test]
fn no_function_aborts_its_backend_under_a_memory_limit() {
    call_every_function(Accepted { megabytes: 1, elements: 2000 });
}

#[test]
#[ignore = "takes a minute"]
fn nor_with_the_largest_arguments_that_it_takes() {
    call_every_function(Accepted { megabytes: 16, elements: 100_000 });
}

fn call_every_function(accepted: Accepted) {
    // Errors may quote their arguments, so they stay out of the log.
    let (server, mut db) = feed_on_own_server(&["log_min_messages = log"]);
    db.run(LARGE_VALUES);
    let mut calls = Vec::new();
    for routine in db.rows(PARAMETERS) {
        let (start, is_variadic): (String, bool) = (routine.get(0), routine.get(1));
        let (names, types): (Vec<String>, Vec<String>) = (routine.get(2), routine.get(3));
        let others: Vec<String> =
            names.iter().zip(&types).map(|(name, it)| ordinary(&mut db, name, it)).collect();
        for (place, of_type) in types.iter().enumerate() {
            for value in large(&mut db, of_type, accepted) {
                let mut arguments = others.clone();
                arguments[place] = value;
                if is_variadic {
                    arguments[types.len() - 1].insert_str(0, "VARIADIC ");
                }
                calls.push(format!("{start}({})", arguments.join(", ")));
            }
        }
    }
    for known in ["feed.publish", "shardid.migrate(", "shardid.lock_tables", "public.decode_id"] {
        assert!(calls.iter().any(|call| call.contains(known)), "{known} is not called");
    }

    limit_memory(&server, 500);
    let mut db = server.connect();
    db.run("SET client_min_messages = error; SET statement_timeout = '1min'");
    for call in calls {
        // A procedure may need to commit.
        let sql = if call.starts_with("CALL") { call } else { format!("BEGIN; {call}") };
        if let Err(failure) = db.client.batch_execute(&sql).map_err(Failure::from) {
            // A lost connection, a panic or a hang.
            let is_clean = !["", "XX000", "57014"].contains(&failure.sqlstate.as_str());
            assert!(is_clean, "{sql}\n{} {:.200}", failure.sqlstate, failure.text);
        }
        db.run("ROLLBACK");
    }
}

#[test]
fn many_calls_in_one_statement_take_no_more_memory_than_few() {
    let (_cluster, mut db) = pair(2);
    let (here, there) = (db.user_on("local"), db.user_on("a"));
    db.run(&format!(
        "SELECT feed.publish(n, 'post', '[1]') FROM unnest(ARRAY[{here}, {there}]) AS n"
    ));
    db.follow(10 + there, here);
    db.subscribe(10 + there, there);
    let kilobytes: Vec<i32> = db.column(&format!(
        "SELECT substring(pg_read_file('/proc/self/status') FROM 'RssAnon:[^0-9]*([0-9]+)')::integer
         FROM generate_series(1, 1100) AS n, feed.timeline({} + 0 * n)",
        10 + there
    ));
    assert_eq!(kilobytes.len(), 2200);
    let growth = kilobytes[2199] - kilobytes[199];
    assert!(growth < 200, "{growth} kB more after 1,000 calls");
}
