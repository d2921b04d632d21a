//! Code that runs in the sampling signal's handler.
//!
//! The rule for all of it, and for what it calls: no allocation, no blocking lock, no `thread_local!`, no stdio, no
//! panic and no change to `errno`. When it cannot go on, it drops the sample.

pub mod disguise;
mod handler;

/// Installs the handler.
pub(crate) fn install() {
    disguise::install(handler::on_signal as *const () as usize);
}
