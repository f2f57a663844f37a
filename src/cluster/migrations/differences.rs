//! Finding shards whose definitions have come to differ. Rows and privileges are not compared.
//!
//! Servers send a digest for each shard, and the lines behind it only for one that is new.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use pgrx::PgSqlErrorCode::ERRCODE_INTERNAL_ERROR;
use shardid_core::id::Shard;
use shardid_pg::row::FromRow;
use shardid_pg::settings;
use shardid_pg::subtransaction::attempt_and_roll_back;

use crate::catalog::moves::NAME_PREFIX;
use crate::cluster::routers::route_check;
use crate::cluster::rpc::Connection;

const DEFINITIONS: &str = include_str!("definitions.sql");
/// A query takes on more shards while it is quicker than this, up to the limit.
const QUICK: Duration = Duration::from_millis(100);
const MOST_AT_ONCE: usize = 64;
/// Bounds the memory, and the findings, when every shard is different.
const MOST_GROUPS: usize = 10;

pub const REMEDY: &str = "CALL shardid.migrate(name, script); -- with a script that leaves every shard the same, as by DROP ... IF EXISTS and then creating anew";

/// Shards that are alike.
struct Group {
    /// The shard that the lines are of.
    sample: Shard,
    size: usize,
    /// By the key that they are compared by.
    lines: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Survey {
    groups: Vec<Group>,
    /// The group of each digest, unless there were too many.
    digests: HashMap<String, Option<usize>>,
}

pub struct Difference {
    pub shard: Shard,
    /// Completes "its definitions ...".
    pub description: String,
}

impl Survey {
    /// Takes in shards of one server: all, or as many of the first as there is time for.
    /// It leaves settings on a link, so must be the last to use one.
    pub fn add(&mut self, server: &Connection, shards: &[Shard], time: Option<Duration>) {
        // Constants print alike, the catalogs are read by index, and a locked table is not waited for.
        const SETTINGS: &str = "
            SELECT count(set_config(name, value, false)) FROM (VALUES
                ('timezone', 'UTC'), ('datestyle', 'ISO'), ('intervalstyle', 'postgres'), ('extra_float_digits', '1'),
                ('bytea_output', 'hex'), ('lc_monetary', 'C'), ('quote_all_identifiers', 'off'),
                ('enable_seqscan', 'off'), ('enable_nestloop', 'on'), ('jit', 'off'),
                ('lock_timeout', '200ms')) AS settings (name, value)";
        let start = Instant::now();
        let (mut left, mut size) = (shards, 2);
        settings::with(&[], || {
            server.row::<i64>(SETTINGS, &[]);
            while !left.is_empty() && time.is_none_or(|time| start.elapsed() < time) {
                let (chunk, asked) = (&left[..size.min(left.len())], Instant::now());
                left = &left[chunk.len()..];
                match attempt_and_roll_back(|| self.add_chunk(server, chunk)) {
                    // Something was locked, or dropped while it was described.
                    Err(error)
                        if !error.is_lock_conflict() && !error.is(ERRCODE_INTERNAL_ERROR) =>
                    {
                        error.raise()
                    }
                    _ => {}
                }
                if asked.elapsed() < QUICK {
                    size = MOST_AT_ONCE.min(2 * size);
                }
            }
        });
    }

    fn add_chunk(&mut self, server: &Connection, shards: &[Shard]) {
        let digests = format!(
            "SELECT shard, md5(string_agg(key, chr(10) ORDER BY key)) FROM ({DEFINITIONS}) AS lines GROUP BY 1 ORDER BY 1"
        );
        for (shard, digest) in ask::<(Shard, String)>(server, &digests, shards) {
            if !self.digests.contains_key(&digest) {
                let group = self.group_for(server, shard);
                self.digests.insert(digest.clone(), group);
            }
            if let Some(index) = self.digests[&digest] {
                self.groups[index].size += 1;
            }
        }
    }

    fn group_for(&mut self, server: &Connection, shard: Shard) -> Option<usize> {
        let lines = format!("SELECT key, line FROM ({DEFINITIONS}) AS lines");
        let lines = ask::<(String, String)>(server, &lines, &[shard]).into_iter().collect();
        let new = Group { sample: shard, size: 0, lines };
        let is_alike = |it: &Group| it.beyond(&new).is_empty() && new.beyond(it).is_empty();
        self.groups.iter().position(is_alike).or_else(|| {
            (self.groups.len() < MOST_GROUPS).then(|| {
                self.groups.push(new);
                self.groups.len() - 1
            })
        })
    }

    /// How each group differs from the largest.
    pub fn differences(mut self) -> Vec<Difference> {
        self.groups.sort_by_key(|it| (std::cmp::Reverse(it.size), it.sample));
        let Some((usual, others)) = self.groups.split_first() else { return Vec::new() };
        let difference = |group: &Group| {
            let sides = [("has", group.beyond(usual)), ("lacks", usual.beyond(group))];
            let sides: Vec<String> =
                sides.iter().filter_map(|(verb, it)| summary(verb, it)).collect();
            let alike = match group.size - 1 {
                0 => String::new(),
                count => format!(", as do those of {count} more"),
            };
            let description = format!(
                "differ from those of shard {}{alike}: it {}",
                usual.sample,
                sides.join(", and ")
            );
            Difference { shard: group.sample, description }
        };
        others.iter().map(difference).collect()
    }
}

impl Group {
    /// The lines that `other` lacks. A shard may use its own number, as in a check of its IDs.
    fn beyond(&self, other: &Self) -> Vec<&String> {
        let numbers = (self.sample, other.sample);
        let theirs: Vec<&String> =
            other.lines.keys().filter(|key| !self.lines.contains_key(*key)).collect();
        let is_missing = |key: &String| {
            pgrx::check_for_interrupts!();
            !other.lines.contains_key(key)
                && !theirs.iter().any(|it| differ_only_by(numbers, key, it))
        };
        self.lines.iter().filter(|(key, _)| is_missing(key)).map(|(_, line)| line).collect()
    }
}

fn differ_only_by(numbers: (Shard, Shard), one: &str, other: &str) -> bool {
    fn runs(line: &str) -> impl Iterator<Item = &[u8]> {
        line.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    }
    let shard = |run: &[u8]| Shard::new(str::from_utf8(run).ok()?.parse().ok()?);
    let fits = |(a, b): (&[u8], &[u8])| a == b || shard(a).zip(shard(b)) == Some(numbers);
    runs(one).zip(runs(other)).all(fits) && runs(one).count() == runs(other).count()
}

/// A missing table stands for its columns and constraints, so it comes first.
fn summary(verb: &str, lines: &[&String]) -> Option<String> {
    let first = lines.iter().find(|it| it.starts_with("table ")).or(lines.first())?;
    let more =
        if lines.len() > 1 { format!(" and {} more", lines.len() - 1) } else { String::new() };
    Some(format!("{verb} {first}{more}"))
}

fn ask<R: FromRow>(server: &Connection, query: &str, shards: &[Shard]) -> Vec<R> {
    let numbers: Vec<i64> = shards.iter().map(|shard| shard.number().into()).collect();
    server.rows(query, &[numbers[..].into(), NAME_PREFIX.into(), route_check::PREFIX.into()])
}
