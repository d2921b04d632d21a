//! Why a run cannot start.

use crate::symbols::{LocateError, ScopeError};
use causal_analysis::journal::JournalError;
use causal_engine::shared::MAX_PLACES;

/// Why a run cannot start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A scope is no regular expression.
    #[error(transparent)]
    Scope(#[from] ScopeError),
    /// A standby cannot be taken over.
    #[error(transparent)]
    Attach(#[from] crate::standby::AttachError),
    /// The journal cannot be written.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// A `--progress` place does not exist.
    #[error(transparent)]
    Locate(#[from] LocateError),
    /// `--progress` names more places than a thread has counters.
    #[error("--progress names {0} places, and at most {MAX_PLACES} can be counted; name fewer")]
    TooManyPlaces(usize),
    /// `-b perf` was asked for and refused.
    #[error("{0}")]
    Perf(String),
    /// This host cannot look for the others.
    #[error(transparent)]
    Meeting(#[from] crate::cluster::MeetingError),
    /// The shared memory cannot be made.
    #[error(
        "cannot make the run's shared memory: {0}; check the limits on memory, open files and file size (ulimit -a)"
    )]
    SharedMemory(#[source] std::io::Error),
}
