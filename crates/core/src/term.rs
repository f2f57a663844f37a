//! A cluster's name says how often it has been taken over: `<UUID>`, then `<UUID>/1` and so on.
//! Every link compares the whole name, so a server in a later term turns an earlier coordinator away.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term<'a> {
    /// What all terms of one cluster have in common.
    pub cluster: &'a str,
    pub number: u32,
}

impl<'a> Term<'a> {
    pub fn of(name: &'a str) -> Self {
        let numbered =
            name.rsplit_once('/').and_then(|(rest, last)| Some((rest, last.parse().ok()?)));
        let (cluster, number) = numbered.unwrap_or((name, 0));
        Self { cluster, number }
    }

    pub fn supersedes(self, other: Self) -> bool {
        self.cluster == other.cluster && self.number > other.number
    }

    /// The name of the term after this one.
    pub fn next(self) -> String {
        format!("{}/{}", self.cluster, self.number.saturating_add(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_are_ordered_within_one_cluster() {
        assert_eq!(Term::of("c").next(), "c/1");
        assert_eq!(Term::of("c/9").next(), "c/10");
        assert!(Term::of("c/10").supersedes(Term::of("c/9")));
        assert!(Term::of("c/1").supersedes(Term::of("c")));
        assert!(!Term::of("c/1").supersedes(Term::of("c/1")));
        assert!(!Term::of("c/1").supersedes(Term::of("d")));
    }
}
