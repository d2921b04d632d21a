//! Takes samples: arms their sources, unwinds stacks and recognises spins.
//!
//! All of it runs in the sampling signal's handler, under the rules of [`crate::signal`].

mod cfi;
mod modules;
pub mod python;
mod sampler;
mod spin;
mod stack;
mod step;
mod unwinder;

pub use modules::Sort;
pub(crate) use modules::{announce_executable, forget_modules, identify};
pub(crate) use sampler::{Reading, Sampler, Source, forgo_perf};
pub(crate) use spin::{Snapshot, SpinDetector};
pub(crate) use stack::{Frames, Stack};
pub use unwinder::unwind;
