//! Times as people type and read them. They are in UTC, so that a post-mortem means the same to everyone.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Serialize, Serializer};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    /// A duration before `now`, a time with its offset, or a date and time in UTC.
    pub fn parse(text: &str, now: Self) -> Result<Self, String> {
        let text = text.trim();
        if let Ok(ago) = humantime::parse_duration(text.trim_end_matches(" ago")) {
            return Ok(now.minus(ago));
        }
        let in_utc = |_| TimeZone::UTC.to_timestamp(text.trim_end_matches(" UTC").parse::<DateTime>()?);
        let time = text.parse::<Timestamp>().or_else(in_utc);
        time.map(|time| Self(time.as_millisecond())).map_err(|_| {
            "expected a duration such as 2h, or a time such as '2026-01-31 14:00' (UTC) or \
             2026-01-31T15:00:00+01:00"
                .to_owned()
        })
    }

    pub fn plus(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }

    pub fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span)).max(0))
    }

    /// In whole seconds, as the two are printed.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_secs(u64::try_from(self.0 / 1000 - earlier.0 / 1000).unwrap_or(0))
    }

    /// Without the date, if it is that of `other`.
    pub fn beside(self, other: Self) -> String {
        let day = |time: Self| time.0.div_euclid(86_400_000);
        if day(self) == day(other) { self.timestamp().strftime("%T").to_string() } else { self.to_string() }
    }

    /// As in an event's JSON.
    pub fn rfc3339(self) -> String {
        format!("{:.3}", self.timestamp())
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or_default()
    }
}

fn millis(span: Duration) -> i64 {
    i64::try_from(span.as_millis()).unwrap_or(i64::MAX)
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().strftime("%F %T").fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.rfc3339())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_however_it_is_typed_or_was_printed() {
        let now = Time::parse("2026-01-31T16:00:00Z", Time(0)).unwrap();
        let typed =
            ["2h", "120 min ago", "2026-01-31 14:00", "2026-01-31 14:00:00 UTC", "2026-01-31T15:00:00+01:00"];
        for text in typed {
            assert_eq!(Time::parse(text, now).unwrap().to_string(), "2026-01-31 14:00:00", "{text}");
        }
        assert_eq!(Time::parse("2026-01-31", now).unwrap().beside(now), "00:00:00");
        assert_eq!(Time::parse("1d", now).unwrap().beside(now), "2026-01-30 16:00:00");
        assert_eq!(Time::parse("9999999y", now), Ok(Time(0)));
        for text in ["", "14:00", "01/02/2026", "2026-02-30", "yesterday", "5"] {
            assert!(Time::parse(text, now).is_err(), "{text}");
        }
    }
}
