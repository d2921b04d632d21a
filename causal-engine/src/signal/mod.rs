//! Code that runs in the sampling signal's handler.
//!
//! The rule for all of it, and for what it calls: no allocation, no blocking lock, no `thread_local!`, no stdio, no
//! panic and no change to `errno`. When it cannot go on, it drops the sample.

mod cfi;
pub mod disguise;
mod handler;
mod modules;
mod pauses;
mod sampler;
mod spin;
mod unwinder;

pub(crate) use modules::forget_modules;
pub(crate) use sampler::Sampler;
pub(crate) use spin::SpinDetector;
pub use unwinder::unwind;

/// The sampling signal. Few programs use it, it does not queue up, and unhandled it does nothing, so a stray one
/// that survives an `exec` is harmless.
pub const SIGNAL: libc::c_int = libc::SIGURG;

/// Installs the handler, and names the executable to the coordinator.
pub(crate) fn install(shared: &crate::shared::Shared) {
    disguise::install();
    modules::announce_executable(shared);
}
