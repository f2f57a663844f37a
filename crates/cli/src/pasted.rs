//! IDs as people paste them, and what spreadsheets do to them.

use shardid_client::{Id, ParseIdError};

/// A spreadsheet keeps this many digits of a number, and fills the rest with zeros.
const SPREADSHEET_DIGITS: usize = 15;

/// All of a line's IDs or none: of `(3 rows)`, the 3 is no ID either.
pub fn ids(line: &str) -> Result<Vec<Id>, String> {
    let read = |word: &str| {
        word.parse().map_err(|error| match error {
            ParseIdError::NotANumber if is_floating_point(word) => format!(
                "{} has been through a floating-point number, as in a spreadsheet, which rounds an ID\n\
                 HINT: Copy it again from its source, into a column formatted as text.",
                quoted(word)
            ),
            error => format!("{} is not an ID: {error}", quoted(word)),
        })
    };
    words(&ungrouped(line)).map(read).collect()
}

pub fn shortcodes(line: &str) -> Result<Vec<Id>, String> {
    let read = |word| {
        Id::from_shortcode(word)
            .map_err(|error| format!("{} is not a shortcode: {error}", quoted(word)))
    };
    words(line).map(read).collect()
}

/// Whether a spreadsheet would have left it as it is. `None` if it is too short to tell.
pub fn ends_as_if_rounded(id: Id) -> Option<bool> {
    let digits = id.0.cast_unsigned().to_string();
    let rest = digits.get(SPREADSHEET_DIGITS..).filter(|rest| rest.len() >= 2)?;
    Some(rest.bytes().all(|digit| digit == b'0'))
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    const PUNCTUATION: &str = ",;|=\"'`“”„‘’()[]{}\u{200b}\u{feff}";
    line.split(|it: char| it.is_whitespace() || PUNCTUATION.contains(it))
        .filter(|it| !it.is_empty())
}

fn is_floating_point(word: &str) -> bool {
    word.starts_with(|it: char| it.is_ascii_digit()) && word.parse::<f64>().is_ok()
}

/// Takes the separators out of `727,049,253,087,608,832`, which would otherwise be six IDs, and
/// makes one word of `7,27049E+17`.
fn ungrouped(line: &str) -> String {
    let digits_at = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let (mut result, mut rest) = (String::new(), line);
    while let Some(start) = rest.find(|it: char| it.is_ascii_digit()) {
        let (head, tail) = rest.split_at(start + digits_at(&rest[start..]));
        result += head;
        rest = tail;
        let Some(separator) = tail.chars().next().filter(|_| head.len() - start <= 3) else {
            continue;
        };
        let after = &tail[separator.len_utf8()..];
        if separator == ',' && after[digits_at(after)..].starts_with(['e', 'E']) {
            result.push('.');
            rest = after;
        } else if ",. '’_\u{a0}\u{2009}\u{202f}".contains(separator) {
            while let Some(group) = rest.strip_prefix(separator).filter(|it| digits_at(it) == 3) {
                result += &group[..3];
                rest = &group[3..];
            }
        }
    }
    result + rest
}

/// Short, and with nothing that a terminal would act on.
fn quoted(word: &str) -> String {
    let cut =
        word.char_indices().nth(40).map_or(word.into(), |(at, _)| format!("{}...", &word[..at]));
    format!("{cut:?}")
}
