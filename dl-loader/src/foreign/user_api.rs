//! The older `rocprofsys_user_*` and `omnitrace_user_*` functions: the profiler's side of their callback table.

#[path = "../../../causal-api/user/src/table.rs"]
mod table;

use super::annotations::{self, Annotation};
use causal_engine::{points, process};
use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use table::Callbacks;

static PROCESS_TRACES: AtomicBool = AtomicBool::new(true);

thread_local! {
    static THREAD_TRACES: Cell<bool> = const { Cell::new(true) };
}

/// False after `stop_trace` or `stop_thread_trace`, which gate the pushes and pops of the engine's API.
pub fn is_tracing() -> bool {
    PROCESS_TRACES.load(Relaxed) && THREAD_TRACES.get()
}

/// Fills the slots that the program has not filled itself.
pub fn bind() {
    let mut table = table::current();
    for (slot, ours) in table.0.iter_mut().zip(callbacks().0).filter(|(slot, _)| slot.is_null()) {
        *slot = ours;
    }
    table::replace(table);
}

/// Called by `librocprof-sys-user` as it loads.
#[unsafe(no_mangle)]
extern "C" fn rocprofsys_dl_fill_user_callbacks(slots: &mut Callbacks) {
    if process::join().is_some() {
        bind();
    }
    // The program may start a run later.
    *slots = callbacks();
}

fn callbacks() -> Callbacks {
    Callbacks([
        trace_process::<true> as *mut c_void,
        trace_process::<false> as *mut c_void,
        trace_thread::<true> as *mut c_void,
        trace_thread::<false> as *mut c_void,
        mark::<BEGIN> as *mut c_void,
        mark::<END> as *mut c_void,
        mark::<VISIT> as *mut c_void,
        mark_annotated::<BEGIN> as *mut c_void,
        mark_annotated::<END> as *mut c_void,
        mark_annotated::<VISIT> as *mut c_void,
    ])
}

extern "C" fn trace_process<const ON: bool>() -> c_int {
    PROCESS_TRACES.store(ON, Relaxed);
    0
}

extern "C" fn trace_thread<const ON: bool>() -> c_int {
    THREAD_TRACES.set(ON);
    0
}

const BEGIN: u8 = 0;
const END: u8 = 1;
const VISIT: u8 = 2;

unsafe extern "C" fn mark<const EVENT: u8>(label: *const c_char) -> c_int {
    // SAFETY: `user.h` asks for a C string.
    unsafe {
        match EVENT {
            BEGIN => points::begin_c(label),
            END => points::end_c(label),
            _ => points::visit_c(label),
        }
    };
    super::status_of(label)
}

unsafe extern "C" fn mark_annotated<const EVENT: u8>(
    label: *const c_char,
    values: *const Annotation,
    count: usize,
) -> c_int {
    // SAFETY: `user.h` asks for a C string and that many annotations.
    unsafe {
        annotations::record(label, values, count);
        mark::<EVENT>(label)
    }
}
