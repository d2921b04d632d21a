//! A call that may have blocked, as the brake is told of it.

use super::stretch::Site;
use crate::Nanos;

/// How a wait ran out. It has lasted its time on the program's clock, so only its wake-up is left to stretch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Expiry {
    /// When the kernel was to end it.
    pub rang_at: Nanos,
    /// How much later that should have been. The kernel's own lateness may have made up for it.
    pub short: Nanos,
    /// Whether it was to end at a given time, however late it began.
    pub is_absolute: bool,
}

/// What ended a wait. Where several things did, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// It was a sleep, or nothing happened before its timeout.
    Expired(Expiry),
    /// A timer that the kernel keeps, or the calendar.
    Timer,
    /// Something from the outside that the program had not asked for, such as a server's next request.
    Demand,
    /// A disk, or something else outside that worked for the call.
    Outside,
    /// The reply of a process that is not profiled, and that has been at work since the thread last sent.
    Reply,
    /// A profiled thread, by a call that it made at this time; 0 if that is not known.
    Peer(Nanos),
}

/// A call that has returned.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// Where it was made.
    pub site: Site,
    /// What ended it.
    pub ending: Ending,
    /// When the program made the call.
    pub began: Nanos,
    /// When it returned.
    pub ended: Nanos,
    /// How long the thread slept in it.
    pub blocked: Nanos,
    /// How long the thread ran in it.
    pub busy: Nanos,
    /// Since when no profiled thread had wanted the core that the thread woke on.
    pub core_free_since: Option<Nanos>,
}

/// What a wait was to the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The time that a change to the calling code could shorten: a disk's, a reply's, or a sleep's of fixed length.
    pub working: Nanos,
    /// The time for which the thread had nothing to do until the clock or a stranger said so.
    pub idle: Nanos,
}
