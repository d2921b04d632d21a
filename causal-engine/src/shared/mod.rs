//! The memory that the coordinator and every process of a run share.
//!
//! Everything in it is an atomic for which zero is a valid start and any value is safe, and nothing in it is a lock:
//! a process may be killed at any instruction, or scribble over all of it.

mod board;
mod clock;
mod crews;
mod job;
mod mapping;
mod members;
mod probes;
mod region;
mod requests;
mod ring;
mod roles;
mod shares;
pub mod standby;
mod table;
mod tallies;
mod wakes;

pub use board::{Board, MAX_KERNELS, MAX_RANGES, MAX_SLOWDOWN};
pub use clock::{Clock, LONGEST_HOLD, Paces};
pub use crews::{CREWS, Crew};
pub use job::{Errand, Job, MAX_RANK_RANGES, Numbering};
pub(crate) use mapping::locate;
pub use mapping::{ADDRESS_VARIABLE, Mapping, attach};
pub use members::{Channels, Member, Processes, Suspect, Suspects, Threads};
pub use probes::{Link, MAX_PLACES, MAX_PROBES, Probes, Recipe};
pub use region::{Counters, Inferred, MAX_POINTS, MAX_TALLIES, Runtime, Settings, Shared, TIMING_ITSELF};
pub use requests::{Edge, Inlet, MAX_EDGES, Requests, Stage};
pub use ring::{Cursor, Ring};
pub use roles::{Cover, MAX_ROLES, Role, Zone};
pub use shares::ShareTable;
pub use table::{Entry, Table, TextArena};
pub use tallies::{
    Activity, CozCounter, Frame, KernelTally, Module, Note, NoteKind, Pause, Point, Progress, SampleHeader, Sort,
    Stamp, StretchEnd,
};
pub use wakes::Wakes;

/// Reads a number that the program may have overwritten with anything, NaN included.
fn within(bits: u64, low: f64, high: f64) -> f64 {
    f64::from_bits(bits).max(low).min(high)
}
