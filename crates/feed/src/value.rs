//! What goes into a statement and comes out of it, here or on another server.

/// In the database's encoding, which need not be UTF-8.
pub type Text = Vec<u8>;

#[derive(Clone)]
pub enum Value {
    /// As a parameter, it is of type `text`.
    Null,
    Bool(bool),
    Int(i64),
    Ints(Vec<i64>),
    Text(Text),
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<&[i64]> for Value {
    fn from(numbers: &[i64]) -> Self {
        Self::Ints(numbers.into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Option<&[u8]>> for Value {
    fn from(text: Option<&[u8]>) -> Self {
        text.map_or(Self::Null, |text| Self::Text(text.into()))
    }
}

/// One row of a result. Each call takes the next column, which must be of that type.
pub struct Row(std::vec::IntoIter<Value>);

macro_rules! column {
    ($name:ident, $variant:ident, $type:ty) => {
        pub fn $name(&mut self) -> $type {
            match self.0.next() {
                Some(Value::$variant(value)) => value,
                _ => panic!("a column of the feed's tables has been altered"),
            }
        }
    };
}

impl Row {
    pub fn new(values: Vec<Value>) -> Self {
        Self(values.into_iter())
    }

    column!(bool, Bool, bool);
    column!(int, Int, i64);
    column!(ints, Ints, Vec<i64>);
    column!(text, Text, Text);

    pub fn string(&mut self) -> String {
        String::from_utf8_lossy(&self.text()).into_owned()
    }

    pub fn nullable<T>(&mut self, read: fn(&mut Self) -> T) -> Option<T> {
        if let [Value::Null, ..] = self.0.as_slice() {
            self.0.next();
            return None;
        }
        Some(read(self))
    }
}
