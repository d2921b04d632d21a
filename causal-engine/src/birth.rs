//! What passes from a thread to one that it starts.

use crate::life::{self, Origin};
use crate::motion::Site;
use crate::shared::Wakes;
use crate::thread::{self, EXCLUDED, FOR_DEVICE, Meter};
use crate::{os, process, role, run, wait};

/// What a new thread inherits from its creator.
#[derive(Clone, Copy, Debug)]
pub struct Birth {
    /// Its thread-local word, if it is not to be profiled.
    left_out: Option<usize>,
    origin: Origin,
}

impl Birth {
    /// Pads, as before waking a peer, for a thread that will run `routine`. Nothing if the process is not profiled.
    pub fn prepare(routine: u64) -> Option<Birth> {
        let shared = process::join()?;
        os::objects::refresh();
        life::adopt();
        // C++ and Rust start all their threads in one routine, so the place of the call counts too.
        let site = Site(crate::mix(routine % os::PAGE as u64, (os::tls::caller() % os::PAGE as u64) << 32));
        let role = role::of_birth(shared, routine % os::PAGE as u64, life::place());
        wait::release(Wakes::ANY);
        // Before glibc 2.34, librt starts a thread that waits for its timers' signal, which is that of the samples and must
        // stay blocked there. That thread starts others, for the program's callbacks.
        let is_librts = || os::objects::find(routine).is_some_and(|object| object.file_name().starts_with(b"librt"));
        let is_helper = os::tls::get() != EXCLUDED && is_librts();
        let left_out = thread::keeps_kernels_clock().then_some(FOR_DEVICE).or(is_helper.then_some(EXCLUDED));
        let origin = Origin { site, role, created_at: os::now(), cpu_time: Some(0), loading: None };
        Some(Birth { left_out, origin })
    }

    /// Starts profiling the calling thread, which is new and has a stack of `stack_size` bytes.
    #[inline(never)]
    pub fn complete(self, stack_size: usize) {
        // A sanitizer's own start routine may have made a call for which the thread was adopted.
        let Some(shared) = run::shared().filter(|_| os::tls::get() == 0) else { return };
        if let Some(word) = self.left_out {
            life::exclude(shared);
            return os::tls::set(word, 0);
        }
        // glibc keeps a thread's descriptor at the top of its stack, at most two pages from the end.
        // SAFETY: `pthread_self` has no preconditions.
        let top = unsafe { libc::pthread_self() };
        let bottom = top.saturating_sub(stack_size as u64) + 2 * os::PAGE as u64;
        life::begin(shared, bottom..top, self.origin, Meter::starting_now());
    }
}
