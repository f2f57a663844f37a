//! Names as people type them.

/// Without the spaces around it, or SQL's double quotes.
pub fn tidy(typed: &str) -> String {
    let typed = typed.trim();
    let quoted = typed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.map_or_else(|| typed.into(), |inner| inner.replace("\"\"", "\""))
}

/// The known name that is meant: the very same, or the only one that differs in letter case.
pub fn find(typed: &str, known: &[String]) -> Option<String> {
    let tidy = tidy(typed);
    let same = [typed.trim(), &tidy].into_iter().find(|name| known.iter().any(|it| it == name));
    let alike: Vec<&String> =
        known.iter().filter(|it| it.to_lowercase() == tidy.to_lowercase()).collect();
    same.map(Into::into).or_else(|| (alike.len() == 1).then(|| alike[0].clone()))
}
