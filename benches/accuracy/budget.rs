//! Shares a limit on the whole benchmark's time out among its cases.

use anyhow::{Result, ensure};
use std::time::{Duration, Instant};

/// A case weighs this much against each later one. So a slow start fits, and a hang leaves time for the others.
const WEIGHT: f64 = 3.0;
/// The part of an even share that goes to native runs.
const NATIVE_PART: f64 = 0.35;

pub struct Budget {
    end: Instant,
}

/// One case's time, which by default has no end.
#[derive(Default)]
pub struct Allowance {
    native_end: Option<Instant>,
    end: Option<Instant>,
}

impl Budget {
    pub fn new(seconds: f64) -> Self {
        Self { end: Instant::now() + Duration::from_secs_f64(seconds) }
    }

    /// The allowance of the next of so many cases. What it does not use goes to the others.
    pub fn next_of(&self, cases: usize) -> Allowance {
        let (now, cases) = (Instant::now(), cases as f64);
        let after = |share| Some(now + self.end.saturating_duration_since(now).mul_f64(share));
        Allowance { native_end: after(NATIVE_PART / cases), end: after(WEIGHT / (WEIGHT + cases - 1.0)) }
    }
}

impl Allowance {
    pub fn is_time_to_profile(&self) -> bool {
        self.native_end.is_some_and(|end| Instant::now() > end)
    }

    /// Cuts a run's limit to the time that is left.
    pub fn shorten(&self, limit: Duration) -> Result<Duration> {
        let left = self.end.map_or(limit, |end| end.saturating_duration_since(Instant::now()));
        ensure!(!left.is_zero(), "its time is up; give a greater --within");
        Ok(limit.min(left))
    }
}
