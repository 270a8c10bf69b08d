//! Times as RFC 3339 in UTC, always with three decimals, so that they sort as text. A binary format
//! gets milliseconds since 1970.

use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(#[serde(with = "self")] pub Timestamp);

impl Moment {
    /// Returns a time with the precision that it is stored with.
    pub fn to_the_millisecond(time: Timestamp) -> Self {
        Self(Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time))
    }

    pub fn milliseconds_since(self, earlier: Self) -> i64 {
        self.0.as_millisecond() - earlier.0.as_millisecond()
    }

    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.0.duration_since(earlier.0).as_secs_f64()
    }
}

pub fn serialize<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    if !serializer.is_human_readable() {
        return serializer.serialize_i64(time.as_millisecond());
    }
    serializer.collect_str(&format_args!("{time:.3}"))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    if !deserializer.is_human_readable() {
        return Timestamp::from_millisecond(i64::deserialize(deserializer)?)
            .map_err(D::Error::custom);
    }
    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}
