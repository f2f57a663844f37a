//! An ID as a number, as text, to the driver and in JSON.

use std::fmt;
use std::num::IntErrorKind;
use std::str::FromStr;

use bytes::BytesMut;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use shardid_core::code;
use shardid_core::layout::{Layout, Parts};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};

/// An ID of any layout. It is a `bigint` to the driver, and sorts and prints as one. In JSON it
/// is a string, since JavaScript would round a number.
///
/// ```
/// use shardid_client::{Id, Layout, Parts};
///
/// let id: Id = "1541815603606036480".parse()?;
/// let twitter = Layout::built_in("twitter").unwrap();
/// let parts = id.decode(&twitter);
/// assert_eq!(parts, Parts { unix_ms: 1_656_432_460_105, node: 378, sequence: 0 });
/// assert_eq!(Id::compose(&twitter, parts), Some(id));
/// assert_eq!(serde_json::to_string(&id)?, r#""1541815603606036480""#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub i64);

impl Id {
    /// The shard of an ID in shardid's own format, whatever its epoch.
    pub fn shard(self) -> i32 {
        shardid_core::id::shard(self.0).number()
    }

    /// Its time, node and sequence. It never fails: an ID too big for the layout has a time past its end.
    pub fn decode(self, layout: &Layout) -> Parts {
        layout.decode(self.0)
    }

    /// `None` if a part does not fit its field. It reserves nothing.
    pub fn compose(layout: &Layout, parts: Parts) -> Option<Self> {
        layout.compose(parts).map(Self)
    }

    /// The lowest ID of a Unix millisecond. Outside the layout's range, it is a bound that still
    /// selects the right rows. Time must be the layout's highest field, as in each built-in one.
    ///
    /// ```
    /// # use shardid_client::{Id, Layout};
    /// let layout = Layout::built_in("default").unwrap();
    /// let id = Id(727_049_253_087_608_832);
    /// let minted_ms = id.decode(&layout).unix_ms;
    /// assert!((Id::floor(&layout, minted_ms)..=Id::ceil(&layout, minted_ms)).contains(&id));
    /// ```
    pub fn floor(layout: &Layout, unix_ms: i64) -> Self {
        let outside = if unix_ms < layout.timescale().epoch_ms { 0 } else { i64::MAX };
        Self(layout.compose(Parts { unix_ms, node: 0, sequence: 0 }).unwrap_or(outside))
    }

    /// The highest ID of a Unix millisecond. See [`floor`](Self::floor).
    pub fn ceil(layout: &Layout, unix_ms: i64) -> Self {
        let outside = if unix_ms < layout.timescale().epoch_ms { -1 } else { i64::MAX };
        let last = Parts { unix_ms, node: layout.max_node(), sequence: layout.max_sequence() };
        Self(layout.compose(last).unwrap_or(outside))
    }

    /// The form in Instagram's URLs.
    ///
    /// ```
    /// # use shardid_client::Id;
    /// let id = Id(2_592_252_466_151_482_347);
    /// assert_eq!(id.to_shortcode(), "CP5h-I1FuPr");
    /// assert_eq!(Id::from_shortcode("CP5h-I1FuPr"), Ok(id));
    /// ```
    pub fn to_shortcode(self) -> String {
        code::to_shortcode(self.0)
    }

    /// The reverse of [`to_shortcode`](Self::to_shortcode).
    pub fn from_shortcode(shortcode: &str) -> Result<Self, ParseIdError> {
        code::from_shortcode(shortcode.as_bytes()).map(Self).map_err(|malformed| match malformed {
            code::Malformed::Overflow => ParseIdError::TooBig,
            code::Malformed::Length | code::Malformed::Character => ParseIdError::NotAShortcode,
        })
    }
}

/// Why a text is no ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParseIdError {
    /// It is not a whole number in decimal.
    NotANumber,
    /// It has the wrong length or alphabet.
    NotAShortcode,
    /// It needs more than 64 bits.
    TooBig,
}

impl std::error::Error for ParseIdError {}

impl fmt::Display for ParseIdError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NotANumber => "an ID is a whole number",
            Self::NotAShortcode => "a shortcode is 1 to 11 letters, digits, - and _",
            Self::TooBig => "an ID has at most 64 bits",
        })
    }
}

/// Takes the 64 bits as signed or unsigned, and ignores spaces around them.
impl FromStr for Id {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        let text = text.trim();
        let number =
            if text.starts_with('-') { text.parse() } else { text.parse().map(u64::cast_signed) };
        number.map(Self).map_err(|error| match error.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => ParseIdError::TooBig,
            _ => ParseIdError::NotANumber,
        })
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl From<i64> for Id {
    fn from(number: i64) -> Self {
        Self(number)
    }
}

impl From<Id> for i64 {
    fn from(id: Id) -> Self {
        id.0
    }
}

type DriverError = Box<dyn std::error::Error + Send + Sync>;

impl ToSql for Id {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, DriverError> {
        self.0.to_sql(wanted, out)
    }

    accepts!(INT8);
    to_sql_checked!();
}

impl FromSql<'_> for Id {
    fn from_sql(found: &Type, bytes: &[u8]) -> Result<Self, DriverError> {
        i64::from_sql(found, bytes).map(Self)
    }

    accepts!(INT8);
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Refuses a number, which may have been rounded on its way.
impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
