//! The virtual timeline of devices, which cannot be slowed.
//!
//! A device runs at its real speed whatever the experiment. Each kernel or copy is replayed in virtual time once its
//! real start and end are known, and a thread that waits for it is held until the replayed end. In slow motion that is
//! never before the real one.
//!
//! Nothing here knows a vendor or the operating system. Clocks come in through [`Host`], durations through [`Timer`].

#![forbid(unsafe_code)]

mod callback;
mod clock;
mod collective;
mod estimate;
mod forecast;
mod host;
mod launch;
mod moment;
mod pace;
mod queue;
mod reading;
mod replay;
mod staging;
mod step;
#[cfg(test)]
mod tests;
mod timeline;
mod tracker;

pub use callback::Callback;
pub use clock::DeviceClock;
pub use host::{Host, Reading, Timer};
pub use launch::{Launch, Request, Work};
pub use moment::{Moment, Span};
pub(crate) use pace::Paces;
pub use queue::{Discipline, QueueKey};
pub(crate) use replay::shrunk;
pub use staging::is_staged;
pub use timeline::{Awaited, Timeline};
pub use tracker::{Books, Tracker};
