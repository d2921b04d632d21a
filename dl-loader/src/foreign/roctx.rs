//! ROCTx, old and new: marks are throughput points and ranges are latency points.
//!
//! Every call goes on to the real library, whose result the program gets. A program that refers to ROCTx weakly and has
//! none gets the results that ROCTx documents.

use super::open::{self, Keyed, Nested};
use super::{engine_api, text};
use crate::entry::{Args, Entry, entries};
use causal_engine::points::{self, Origin, Point};
use causal_engine::shared::Runtime;
use causal_engine::{notes, os};
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

enum Call {
    Mark,
    Push,
    Pop,
    Start,
    Stop,
    ThreadId,
    Pause(bool),
    Name(Named),
}

enum Named {
    Thread,
    Agent,
    Device,
    Stream,
}

entries! {
    handle;
    roctxMarkA => Call::Mark,
    roctxRangePushA => Call::Push,
    roctxRangePop => Call::Pop,
    roctxRangeStartA => Call::Start,
    roctxRangeStop => Call::Stop,
    roctxGetThreadId => Call::ThreadId,
    roctxProfilerPause => Call::Pause(true),
    roctxProfilerResume => Call::Pause(false),
    roctxNameOsThread => Call::Name(Named::Thread),
    roctxNameHsaAgent => Call::Name(Named::Agent),
    roctxNameHipDevice => Call::Name(Named::Device),
    roctxNameHipStream => Call::Name(Named::Stream),
}

thread_local! {
    static PUSHED: Nested = Nested::default();
}

static STARTED: Keyed<65536> = Keyed::new();
static NEXT_ID: AtomicU64 = AtomicU64::new(1);
/// The process whose pause is in force, or 0. A forked child inherits it.
static PAUSED_BY: AtomicU32 = AtomicU32::new(0);

const ROCTX: Origin = Origin::Automatic(Runtime::Roctx);

/// The `int` -1.
const NO_RANGE: usize = usize::MAX;

fn handle(entry: &Entry, call: &Call, args: &Args) -> usize {
    let real = has_library(entry).then(|| entry.forward(args));
    let [first, second, ..] = *args;
    // SAFETY: only the calls whose first argument is a string use this.
    let message = || unsafe { text(first as *const c_char) }.filter(|_| points::is_enabled(Runtime::Roctx));
    let range = || Point::latency(message()?, ROCTX);

    let own = match call {
        Call::Mark => {
            message().inspect(|label| points::visit(label, ROCTX));
            0
        }
        Call::Push => {
            let point = range();
            let level = open::push(&PUSHED, point);
            level.and(point).inspect(|point| point.begin());
            level.unwrap_or(NO_RANGE)
        }
        Call::Pop => {
            let (level, point) = open::pop(&PUSHED).unwrap_or((NO_RANGE, None));
            point.inspect(|point| point.end());
            level
        }
        Call::Start => {
            let id = real.unwrap_or_else(|| NEXT_ID.fetch_add(1, Relaxed) as usize);
            match range() {
                Some(point) if STARTED.insert(id as u64, point) => point.begin(),
                Some(_) => notes::warn(
                    "Tens of thousands of ROCTx ranges were open at once, so some were not counted. Stop each range \
                     that roctxRangeStart starts.",
                ),
                None => {}
            }
            id
        }
        Call::Stop => {
            STARTED.remove(first as u64).inspect(|point| point.end());
            0
        }
        Call::ThreadId => {
            // SAFETY: the argument is null or the address of a `roctx_thread_id_t`.
            if let (None, Some(id)) = (real, unsafe { (first as *mut u64).as_mut() }) {
                // SAFETY: the call has no arguments.
                *id = unsafe { os::programs_syscall(libc::SYS_gettid, []) }.unwrap_or(0) as u64;
            }
            0
        }
        &Call::Pause(paused) => {
            if points::is_enabled(Runtime::Roctx) {
                gate(paused, first as u64);
            }
            0
        }
        Call::Name(named) => {
            message().inspect(|name| notes::name(&named.key(second), name));
            0
        }
    };
    real.unwrap_or(own)
}

impl Named {
    fn key(&self, handle: usize) -> String {
        match self {
            Named::Thread => format!("thread {}", os::thread_id()),
            Named::Agent => format!("agent {handle:#x}"),
            Named::Device => format!("device {}", handle as c_int),
            Named::Stream => format!("stream {handle:#x}"),
        }
    }
}

/// An experiment involves every thread, so a pause of one thread is a pause of all. Pauses do not nest.
fn gate(paused: bool, thread: u64) {
    if paused && thread != 0 {
        notes::warn(
            "roctxProfilerPause named one thread, but an experiment involves them all, so experiments stopped until the \
             next roctxProfilerResume. To ignore ROCTx, set ROCPROFSYS_USE_ROCTX=false.",
        );
    }
    let was_paused = PAUSED_BY.swap(if paused { std::process::id() } else { 0 }, Relaxed) != 0;
    match (was_paused, paused) {
        (false, true) => points::pause(),
        (true, false) => points::resume(),
        _ => return,
    }
    engine_api::announce_pause(paused);
}

/// Programs pause after the part that interests them. That must not hold back the run's next program.
pub fn resume_at_exit() {
    let pauser = PAUSED_BY.load(Relaxed);
    if pauser != 0 && pauser == std::process::id() {
        points::resume();
    }
}

/// Searching every loaded library is slow, so after a miss it waits until another one has been loaded.
fn has_library(entry: &Entry) -> bool {
    static MISSED_AT: AtomicU64 = AtomicU64::new(0);
    if entry.bound().is_some() {
        return true;
    }
    let loads = libraries_loaded();
    if MISSED_AT.load(Relaxed) == loads {
        return false;
    }
    // Every release has this function, though the old ones lack others.
    if roctxMarkA::ENTRY.real().is_none() {
        MISSED_AT.store(loads, Relaxed);
    }
    entry.real().is_some()
}

fn libraries_loaded() -> u64 {
    unsafe extern "C" fn read(info: *mut libc::dl_phdr_info, _size: usize, loads: *mut c_void) -> c_int {
        // SAFETY: the dynamic loader passes a valid record, and `loads` is the variable below.
        unsafe { *loads.cast::<u64>() = (*info).dlpi_adds };
        1
    }
    let mut loads = 0u64;
    // SAFETY: `read` matches the callback's type and keeps no pointer.
    unsafe { libc::dl_iterate_phdr(Some(read), (&raw mut loads).cast()) };
    loads
}
