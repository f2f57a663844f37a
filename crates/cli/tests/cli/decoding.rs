//! `decode` and `bounds`.

use std::process::Command;

use shardid_harness::{TestDatabase, manual};

use crate::{Outcome, PROGRAM, offline, utf_16};

const FIRST: &str = "727049253087608832\t2026-09-30T03:17:04.929Z\t0\t0\n";
const LAST: &str = "-1\t2093-09-06T15:47:35.551Z\t8191\t1023\n";

#[test]
fn ids_decode_however_they_are_pasted() {
    let both = format!("{FIRST}{LAST}");
    assert_eq!(offline(&["decode", "727049253087608832,", "-1"], b"").succeeds(), both);
    for pasted in [
        "727049253087608832\n18446744073709551615",
        "\u{feff} 727049253087608832 \r\n\r\n\t-1\r\n",
        "727049253087608832\r-1\r",
        "[\"727049253087608832\", \"-1\"]",
        "'727049253087608832;=\"18446744073709551615\"",
        "“727049253087608832”\u{a0}|\u{200b}-1",
        "\"727,049,253,087,608,832\"\n18.446.744.073.709.551.615",
        "727 049 253 087 608 832,-1",
    ] {
        for bytes in [pasted.into(), utf_16(pasted)] {
            let outcome = offline(&["decode"], &bytes);
            assert_eq!(
                (outcome.errors.clone(), outcome.succeeds()),
                (String::new(), both.clone()),
                "{pasted:?}"
            );
        }
    }
}

#[test]
fn a_line_that_is_no_id_is_named_and_the_rest_go_on() {
    for (line, words) in [
        (&b"(3 rows)"[..], "\"rows\" is not an ID"),
        (b"18446744073709551616", "at most 64 bits"),
        (b"7.27049E+17", "spreadsheet"),
        (b"7,27049E+17", "\"7.27049E+17\" has been through"),
        (b"727049253087608832.0", "spreadsheet"),
        (b"caf\xe9 \x1b[2J", "is not an ID"),
    ] {
        let outcome = offline(&["decode"], &[b"727049253087608832\n", line, b"\n-1"].concat());
        assert_eq!(outcome.ends(1, "line 2: ").ends(1, words).output, format!("{FIRST}{LAST}"));
    }
    offline(&["decode"], b"\n727049253087608000").ends(0, "line 2: a spreadsheet may have rounded");
    // A true ID that happens to end so.
    assert_eq!(offline(&["decode", "727049253087608832", "727049253087616000"], b"").errors, "");
    offline(&["decode", "--layout=js53", "-1"], b"").ends(1, "not of this layout");
    offline(&["decode", "--layout=snowflake", "1"], b"")
        .ends(2, "the layouts are default, instagram");
    offline(&["decode", "--epoch=1704067200", "1"], b"").ends(2, "Unix milliseconds");
}

#[test]
fn layouts_epochs_and_shortcodes_give_json() {
    let expected = "{\"id\":\"1787135824035452364\",\"created_at\":\"2018-05-25T15:46:53.635Z\",\"shard\":133,\"sequence\":460}\n";
    for options in [
        &["--layout", "Instagram", "1787135824035452364"][..],
        &["--layout", "instagram", "--shortcode", "BjNLpA1AhXM"],
        &["--epoch", "1314220021721", "1787135824035452364"],
        &["--epoch", "2011-08-24 14:07:01.721-07", "1787135824035452364"],
    ] {
        assert_eq!(offline(&[&["decode", "--json"], options].concat(), b"").succeeds(), expected);
    }
}

#[test]
fn bounds_are_those_of_sql() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    for (typed, from, to) in [
        (&["2026-03-29"][..], "2026-03-29 00:00+00", "2026-03-29 23:59:59.999+00"),
        (&["2026-03-29[Europe/Paris]"], "2026-03-29 00:00+01", "2026-03-29 23:59:59.999+02"),
        (&["2026-01-31 18:30 UTC"], "2026-01-31 18:30+00", "2026-01-31 18:30+00"),
        (
            &["2026-01-31 18:30:00.2509 +0100", "2027-01-01t00:00z"],
            "2026-01-31 17:30:00.25+00",
            "2027-01-01 00:00+00",
        ),
        (&["1999-01-01", "2099-01-01"], "1999-01-01", "2099-01-01"),
        (&["1999-01-01"], "1999-01-01", "1999-01-01"),
    ] {
        let printed = offline(&[&["bounds"], typed].concat(), b"").succeeds();
        let ids: Vec<&str> = printed.lines().map(|line| line.split('\t').next().unwrap()).collect();
        assert_eq!(
            ids.join("|"),
            db.text(&format!("SELECT id_floor('{from}'), id_ceil('{to}')")),
            "{typed:?}"
        );
    }
    offline(&["bounds", "01/02/2026"], b"").ends(2, "write a time as");
    offline(&["bounds", "2026-10-25 02:30[Europe/Paris]"], b"").ends(2, "ambiguous");
    offline(&["bounds", "2026-02-01", "2026-01-01"], b"").ends(1, "is after");
}

/// Each is a command after `$ `, and what it prints.
#[test]
fn the_manuals_examples_print_what_it_shows() {
    let words = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
    for example in manual::blocks("docs/command.md", "console").concat().split("$ shardid ").skip(1)
    {
        let (arguments, shown) = example.split_once('\n').unwrap();
        let mut script = Command::new("script");
        script.args(["-qec", &format!("'{PROGRAM}' {arguments}"), "/dev/null"]);
        assert_eq!(words(&Outcome::of(&mut script, b"").succeeds()), words(shown));
    }
    for command in ["decode", "bounds", "migrate", "status", "doctor", "rebalance"] {
        assert!(
            offline(&[command, "--help"], b"")
                .succeeds()
                .contains(&format!("\n  shardid {command}"))
        );
    }
}
