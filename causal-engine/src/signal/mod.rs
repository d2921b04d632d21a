//! Code that runs in the sampling signal's handler.
//!
//! The rule for all of it, and for what it calls: no allocation, no blocking lock, no `thread_local!`, no stdio, no
//! panic and no change to `errno`. When it cannot go on, it drops the sample.

mod cancellation;
pub mod disguise;
mod handler;
mod overflow;
mod restart;

pub use cancellation::change_raw_action;
pub(crate) use overflow::guard as guard_against_overflow;

/// Makes a process that is about to join a run fit for samples.
pub(crate) fn install() {
    disguise::shield_handlers();
    cancellation::stand_before(handler::on_signal as *const () as usize);
}

/// Installs the handler, if glibc's has taken its place or a `clone` has cleared it.
pub fn reinstall() {
    if crate::run::shared().is_some() {
        cancellation::stand_before(handler::on_signal as *const () as usize);
    }
}
