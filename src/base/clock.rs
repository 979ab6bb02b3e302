//! Time. Every wait and every trend uses a monotonic clock, so a wall clock that jumps changes no alert.

use std::ops::Add;
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// Milliseconds since the Unix epoch, so that it means the same in another process. It is the wall clock at this
/// process's start, plus the monotonic time since.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Moment(u64);

impl Moment {
    pub fn now() -> Self {
        static START: LazyLock<(Moment, Instant)> =
            LazyLock::new(|| (Moment::default() + UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now()));
        START.0 + START.1.elapsed()
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_millis()).unwrap_or(u64::MAX)))
    }
}

/// Both clocks, read together.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Now {
    pub moment: Moment,
    pub unix_millis: i64,
}

impl Now {
    pub fn read() -> Self {
        Self { moment: Moment::now(), unix_millis: jiff::Timestamp::now().as_millisecond() }
    }
}
