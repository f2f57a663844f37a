//! `shardid decode`.

use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use encoding_rs_io::DecodeReaderBytesBuilder;
use shardid_client::{Id, Layout};

use crate::layout::LayoutOptions;
use crate::table::Table;
use crate::{pasted, time};

const LONGEST_LINE: u64 = 64 << 20;

/// Print the time, shard and sequence of IDs, with no database
#[derive(Args)]
#[command(after_help = "\
Examples:
  shardid decode 727049253087608832
  shardid decode --layout twitter 1541815603606036480
  shardid decode --layout instagram --shortcode BjNLpA1AhXM
  grep -oE '[0-9]{18,}' app.log | shardid decode --epoch 2025-01-01 --json")]
pub struct Decode {
    /// Signed or unsigned. With none, they are read from standard input
    #[arg(value_name = "ID", allow_negative_numbers = true)]
    ids: Vec<String>,
    #[command(flatten)]
    layout: LayoutOptions,
    /// The IDs are shortcodes, as in Instagram's URLs
    #[arg(long)]
    shortcode: bool,
    /// Print an object on each line
    #[arg(long)]
    json: bool,
}

impl Decode {
    pub fn run(&self) -> Result<ExitCode> {
        let mut decoder = Decoder {
            options: self,
            layout: self.layout.chosen(),
            table: Table::new([("id", 20), ("created_at", 24), ("shard", 5), ("sequence", 0)]),
            has_seen_unrounded: false,
            status: ExitCode::SUCCESS,
        };
        if self.ids.is_empty() {
            decoder.read_input()?;
        } else {
            // As one line, since the shell splits a number whose digits are grouped by spaces.
            decoder.line("", &self.ids.join(" "))?;
        }
        Ok(decoder.status)
    }
}

struct Decoder<'a> {
    options: &'a Decode,
    layout: Layout,
    table: Table<4>,
    has_seen_unrounded: bool,
    status: ExitCode,
}

impl Decoder<'_> {
    fn read_input(&mut self) -> Result<()> {
        if io::stdin().is_terminal() {
            eprintln!("Paste IDs, and end with Ctrl-D.");
        }
        let mut input = BufReader::new(DecodeReaderBytesBuilder::new().build(io::stdin().lock()));
        let mut number = 0;
        loop {
            let mut bytes = Vec::new();
            match input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? as u64 {
                0 => return Ok(()),
                LONGEST_LINE => bail!("line {} is longer than 64 MB", number + 1),
                _ => {}
            }
            for line in String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']).split('\r') {
                number += 1;
                self.line(&format!("line {number}: "), line)?;
            }
        }
    }

    /// A bad line is reported, and the rest go on.
    fn line(&mut self, place: &str, line: &str) -> io::Result<()> {
        let read = if self.options.shortcode { pasted::shortcodes } else { pasted::ids };
        match read(line) {
            Ok(ids) => ids.into_iter().try_for_each(|id| self.print(place, id)),
            Err(problem) => {
                self.refuse(place, &problem);
                Ok(())
            }
        }
    }

    fn print(&mut self, place: &str, id: Id) -> io::Result<()> {
        let parts = id.decode(&self.layout);
        let Some(created_at) = time::format(parts.unix_ms) else {
            self.refuse(
                place,
                &format!("{id} is not of this layout: its time is past the year 9999"),
            );
            return Ok(());
        };
        let (shard, sequence) = (parts.node, parts.sequence);
        if !self.options.shortcode && self.may_be_rounded(id, sequence) {
            eprintln!(
                "warning: {place}a spreadsheet may have rounded {id}, which would change its shard and sequence"
            );
        }
        if self.options.json {
            let fields =
                format!(r#""created_at":"{created_at}","shard":{shard},"sequence":{sequence}"#);
            return writeln!(io::stdout(), r#"{{"id":"{id}",{fields}}}"#);
        }
        self.table.row([id.to_string(), created_at, shard.to_string(), sequence.to_string()])
    }

    /// One true ID in a few hundred ends in such zeros. But a spreadsheet rounds a whole column,
    /// and hardly ever to the sequence 0 that most true IDs have.
    fn may_be_rounded(&mut self, id: Id, sequence: i64) -> bool {
        let ending = pasted::ends_as_if_rounded(id);
        self.has_seen_unrounded |= ending == Some(false);
        ending == Some(true) && (sequence != 0 || !self.has_seen_unrounded)
    }

    fn refuse(&mut self, place: &str, problem: &str) {
        eprintln!("error: {place}{problem}");
        self.status = ExitCode::FAILURE;
    }
}
