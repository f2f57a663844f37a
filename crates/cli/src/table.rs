//! Rows on standard output: under headings for a person, and with tabs between the fields for a program.

use std::io::{self, IsTerminal, Write};

pub struct Table<const N: usize> {
    /// `None` once they are printed.
    headings: Option<[&'static str; N]>,
    /// `None` unless this is a terminal.
    widths: Option<[usize; N]>,
}

impl<const N: usize> Table<N> {
    /// Each column has a heading and a width, so that rows can be printed as they come.
    pub fn new(columns: [(&'static str, usize); N]) -> Self {
        let widths = io::stdout().is_terminal().then(|| columns.map(|(_, width)| width));
        Self { headings: widths.map(|_| columns.map(|(heading, _)| heading)), widths }
    }

    pub fn row(&mut self, fields: [String; N]) -> io::Result<()> {
        if let Some(headings) = self.headings.take() {
            self.row(headings.map(Into::into))?;
        }
        let line = match self.widths {
            Some(widths) => {
                let padded =
                    fields.iter().zip(widths).map(|(field, width)| format!("{field:width$}"));
                Vec::from_iter(padded).join("  ").trim_end().into()
            }
            None => fields.map(|field| field.replace(['\t', '\r', '\n'], " ")).join("\t"),
        };
        writeln!(io::stdout(), "{line}")
    }
}
