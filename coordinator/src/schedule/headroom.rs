//! Keeps experiments from overloading a server whose clients are outside the run, and so are not slowed with it.

use crate::traces::Clients;
use causal_engine::{MILLISECOND, Nanos};

/// A request may take so many times as long in slow motion.
const MOST_DELAYED: f64 = 2.75;
/// A smaller slowdown reaches no speedup that could be told from noise.
const LEAST_SLOWDOWN: f64 = 1.5;
/// A request may wait this much longer than slow motion explains, for a core or for the profiler's own work.
const JITTER: Nanos = 10 * MILLISECOND;

/// What may be done to a server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Leave {
    /// It may be slowed so many times, until a request has waited so long.
    Slow(f64, Nanos),
    /// It may only be sampled, and has this load.
    Sample(f64),
}

/// Why a server was only sampled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restraint {
    /// It has this load, which leaves no room for slow motion.
    NoHeadroom(f64),
    /// Its requests began to pile up in slow motion.
    Backlog,
}

#[derive(Default)]
pub(super) struct Headroom {
    alarms: u64,
    /// Whether slow motion has been allowed at all, so that an alarm shows a mistake.
    has_allowed: bool,
    /// No slow motion is allowed before this time.
    wary_until: Nanos,
    /// The latest reason for not making an experiment that would have told something.
    pub restraint: Option<Restraint>,
}

impl Headroom {
    /// `clients` are unknown until they have been watched. Experiments that are not `asked` for are made only where they can add to the samples.
    pub fn leave(&mut self, (clients, alarms): (Option<Clients>, u64), now: Nanos, wanted: f64, asked: bool) -> Leave {
        if std::mem::replace(&mut self.alarms, alarms) != alarms && std::mem::take(&mut self.has_allowed) {
            (self.wary_until, self.restraint) = (2 * now, Some(Restraint::Backlog));
        }
        let Some(clients @ Clients { load, longest, await_replies, are_main_work }) = clients else {
            return Leave::Sample(1.0);
        };
        let await_replies = await_replies == Some(true);
        // In a queue, time at load u and slowdown k is in proportion to k / (1 - k u).
        let fitting = MOST_DELAYED / (1.0 + (MOST_DELAYED - 1.0) * load);
        let slowdown = if await_replies { wanted } else { fitting.min(wanted) };
        let is_pointless = are_main_work && !clients.saturate() && !asked;
        self.restraint = self.restraint.filter(|_| !is_pointless);
        if now < self.wary_until || is_pointless {
            return Leave::Sample(load);
        }
        if slowdown < LEAST_SLOWDOWN.min(wanted) {
            self.restraint = Some(Restraint::NoHeadroom(load));
            return Leave::Sample(load);
        }
        self.has_allowed = true;
        self.restraint.take_if(|it| await_replies && matches!(it, Restraint::NoHeadroom(_)));
        Leave::Slow(slowdown, (slowdown.max(MOST_DELAYED) * longest as f64) as Nanos + JITTER)
    }
}
