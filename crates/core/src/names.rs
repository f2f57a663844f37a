//! Names as people type them.

/// PostgreSQL cuts a name at this many bytes.
pub const LONGEST: usize = 63;

/// Without the spaces around it, or SQL's double quotes.
pub fn tidy(typed: &str) -> String {
    let typed = typed.trim();
    let quoted = typed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.map_or_else(|| typed.into(), |inner| inner.replace("\"\"", "\""))
}

/// The item that is meant: that of the very same name, or the only one that differs in letter case.
pub fn find<T>(
    typed: &str,
    known: impl IntoIterator<Item = T>,
    name_of: impl Fn(&T) -> &str,
) -> Option<T> {
    let (mut known, tidy) = (Vec::from_iter(known), tidy(typed));
    let same = [typed.trim(), &tidy]
        .into_iter()
        .find_map(|name| known.iter().position(|it| name_of(it) == name));
    if let Some(place) = same {
        return Some(known.swap_remove(place));
    }
    known.retain(|it| name_of(it).to_lowercase() == tidy.to_lowercase());
    known.pop().filter(|_| known.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meant(typed: &str) -> Option<&'static str> {
        find(typed, ["photos", "Users", "users", "\"odd\"", "a\"b"], |it| it)
    }

    #[test]
    fn spaces_quotes_and_case_are_forgiven() {
        assert_eq!([" photos ", "PHOTOS", "\"photos\""].map(meant), [Some("photos"); 3]);
        assert_eq!(meant("\"a\"\"b\""), Some("a\"b"));
    }

    #[test]
    fn an_exact_name_wins_and_an_ambiguous_one_is_none() {
        assert_eq!(meant("Users"), Some("Users"));
        assert_eq!(meant("\"odd\""), Some("\"odd\""));
        assert_eq!(["USERS", "other"].map(meant), [None; 2]);
    }
}
