//! What a run shares with the threads that can end it.

use crate::symbols::debuginfod;
use causal_engine::os;
use causal_engine::shared::{Mapping, Shared};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

pub(crate) struct Link {
    pub shared: Mapping,
    /// When the run was told to stop, or 0.
    pub stopped_at: AtomicU64,
    pub stop_when_idle: AtomicBool,
    pub has_failed: AtomicBool,
    pub has_exited: AtomicBool,
    /// What ended the command before its time, as sentences.
    pub cut_short: OnceLock<Option<String>>,
}

impl Link {
    pub fn to(shared: Mapping) -> Arc<Link> {
        let (stopped_at, stop_when_idle, has_failed, has_exited, cut_short) = Default::default();
        Arc::new(Link { shared, stopped_at, stop_when_idle, has_failed, has_exited, cut_short })
    }
}

/// Keeps the shared memory mapped for other threads.
pub(crate) struct Mapped(pub Arc<Link>);

impl std::ops::Deref for Mapped {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0.shared
    }
}

/// Ends a run from another thread.
#[derive(Clone)]
pub struct Stopper(pub(crate) Arc<Link>);

impl Stopper {
    /// Ends the run now.
    pub fn stop(&self) {
        let _ = self.0.stopped_at.compare_exchange(0, os::now(), Relaxed, Relaxed);
        self.0.shared.ring_doorbell();
        debuginfod::wind_down();
    }

    /// Says that the command was killed, so that its length is no end-to-end measurement. Call it before stopping.
    pub fn mark_cut_short(&self, cause: Option<String>) {
        self.0.cut_short.get_or_init(|| cause);
    }

    /// Says that the command has failed, so that no other host is waited for. Call it before stopping.
    pub fn mark_failed(&self) {
        self.0.has_failed.store(true, Relaxed);
    }

    /// Says that the command has exited by itself, so that whatever still runs was left behind. Call it before stopping.
    pub fn mark_exited(&self) {
        self.0.has_exited.store(true, Relaxed);
    }

    /// Ends the run once every process that joined has gone.
    pub fn stop_when_idle(&self) {
        self.0.stop_when_idle.store(true, Relaxed);
        self.0.shared.ring_doorbell();
    }
}
