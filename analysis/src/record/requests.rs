//! The journal's record of single requests, served at native speed.

use super::Target;
use serde::{Deserialize, Serialize};

/// Times, each with the index of a stack in [`Trace::stacks`].
pub type Parts = Vec<(usize, u64)>;

/// The requests of one progress point over a stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    /// The run that it belongs to.
    pub run: u64,
    /// The label of the marks around its requests. Absent for a server's replies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marks: Option<String>,
    /// Whether processes outside the run sent them.
    pub is_from_outside: bool,
    /// Whether the kernel said when they arrived. If not, each counts from when a thread took it up.
    pub sees_queue: bool,
    /// Whether some replies could not be matched to requests. Each of those has the work that led up to it, and latencies mean nothing.
    #[serde(skip_serializing_if = "is_zero")]
    pub is_untimed: bool,
    /// The lines and functions in its stacks.
    pub places: Vec<Target>,
    /// Indices of places, outermost first.
    pub stacks: Vec<Vec<usize>>,
    /// What the threads that served them did meanwhile, without their waits for more.
    pub busy: Parts,
    /// The part of that in the calls that sent replies.
    pub sending: u64,
    /// The samples behind it.
    pub samples: u64,
    /// In the order in which they ended.
    pub requests: Vec<Request>,
}

/// One request. It waits, and is then served until its reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// When it arrived, from the start of its trace.
    pub at: u64,
    /// For how long it waited.
    pub wait: u64,
    /// For how long it was served.
    pub service: u64,
    /// How many places before it the request is whose end it waited for; 0 for none.
    #[serde(skip_serializing_if = "is_zero")]
    pub behind: usize,
    /// The CPU time of its thread while it was served.
    pub cpu: u64,
    /// The samples of that time, one by one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub own: Parts,
    /// What its thread did before taking it up, since the previous reply or wake-up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub before: Parts,
    /// What else it was held up by: its waits for the outside, and work that another thread did for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Parts,
    /// What ran while it stood still, and probably held it up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub beside: Parts,
    /// The time for which it stood still while later requests were served. A shorter one would have met fewer of them.
    #[serde(skip_serializing_if = "is_zero")]
    pub overtaken: u64,
}

fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}

impl Request {
    /// From its arrival to its reply.
    pub fn latency(&self) -> u64 {
        self.wait.saturating_add(self.service)
    }

    /// When it ended.
    pub fn end(&self) -> u64 {
        self.at.saturating_add(self.latency())
    }
}

/// The sum of some times.
pub fn total(parts: &[(usize, u64)]) -> u64 {
    parts.iter().fold(0, |sum, &(_, time)| sum.saturating_add(time))
}

/// How many requests were under way at once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Occupancy {
    /// The part of the time in which any was.
    pub load: f64,
    /// Their mean number over their greatest. Clients that each await a reply before they ask again keep that near 1.
    pub evenness: f64,
}

impl Occupancy {
    /// For requests that arrived and ended at these times. Before the first end and after the last arrival, others are missing.
    pub fn of(spans: impl Iterator<Item = (u64, u64)>) -> Occupancy {
        let mut steps: Vec<(u64, i64)> = spans.flat_map(|(from, to)| [(from, 1), (to, -1)]).collect();
        steps.sort_unstable();
        let first_end = steps.iter().find(|step| step.1 < 0).map_or(0, |step| step.0);
        let last_arrival = steps.iter().rfind(|step| step.1 > 0).map_or(0, |step| step.0);
        let (mut open, mut most, mut area, mut busy, mut length) = (0, 1, 0.0, 0.0, 1.0);
        for pair in steps.windows(2) {
            let time = pair[1].0.min(last_arrival).saturating_sub(pair[0].0.max(first_end)) as f64;
            open += pair[0].1;
            (most, area, length) = (most.max(open), area + open as f64 * time, length + time);
            busy += if open > 0 { time } else { 0.0 };
        }
        Occupancy { load: busy / length, evenness: area / length / most as f64 }
    }
}
