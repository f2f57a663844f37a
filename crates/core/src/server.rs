//! What the map calls a server.

use std::borrow::Cow;
use std::fmt;

/// A name as one database's map spells it. Each calls itself `local`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServerName(Cow<'static, str>);

impl ServerName {
    /// The database whose map it is.
    pub const LOCAL: Self = Self(Cow::Borrowed("local"));
    /// What a data server calls the coordinator.
    pub const COORDINATOR: Self = Self(Cow::Borrowed("coordinator"));

    pub fn new(name: impl Into<String>) -> Self {
        Self(Cow::Owned(name.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_local(&self) -> bool {
        *self == Self::LOCAL
    }

    /// How a data server spells this name of the coordinator's.
    pub fn on_data_server(&self) -> Self {
        if self.is_local() { Self::COORDINATOR } else { self.clone() }
    }

    /// The `postgres_fdw` server that leads to it.
    pub fn foreign_server(&self) -> &str {
        if self.is_local() { LOOPBACK } else { self.as_str() }
    }
}

/// The foreign server through which a database reaches itself.
pub const LOOPBACK: &str = "shardid_local";

impl AsRef<str> for ServerName {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for ServerName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_local_name_depends_on_who_says_it() {
        let (local, east) = (ServerName::new("local"), ServerName::new("east"));
        assert_eq!(local.on_data_server().as_str(), "coordinator");
        assert_eq!(local.foreign_server(), "shardid_local");
        assert_eq!(east.on_data_server(), east);
        assert_eq!(east.foreign_server(), "east");
    }
}
