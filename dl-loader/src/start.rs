//! Runs when the library is loaded, and when the process exits.

use causal_engine::os::recovery;
use causal_engine::shared::ADDRESS_VARIABLE;
use causal_engine::{footprint, os, process};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH: extern "C" fn() = finish;

/// Joins the run that the environment names, or starts one if it asks for that.
pub extern "C" fn start() {
    let errno = os::errno();
    crate::failure::catch_panics();
    crate::interpose::resolve_all();
    crate::foreign::engine_api::START.get_or_init(|| || start());
    recovery::guarded(|| {
        settle_in();
        if process::join().is_some() {
            after_joining();
        } else if is_causal_mode() {
            start_own_run();
        }
    });
    os::set_errno(errno);
}

/// What is needed in any process that loads the library, profiled or not. It does not matter how often it is asked for.
fn settle_in() {
    static IS_SETTLED: AtomicBool = AtomicBool::new(false);
    if !IS_SETTLED.swap(true, Relaxed)
        && let Some(library) = os::objects::find(settle_in as *const () as u64)
    {
        crate::succession::start(&library);
        footprint::count_library(&library);
    }
}

fn after_joining() {
    process::set_up(|| {
        crate::libc_calls::glibc_mutex::enable();
        crate::annotations::register_with_shim();
        crate::foreign::start();
        crate::python::start();
        crate::loading::patch_all();
    });
}

/// Whether the environment asks for profiling, in either of upstream's ways.
fn is_causal_mode() -> bool {
    let setting = |name| std::env::var(name).unwrap_or_default().trim().to_ascii_lowercase();
    let is_off = |value: &str| ["off", "false", "no", "n", "f", "0"].contains(&value);
    let use_causal = setting("ROCPROFSYS_USE_CAUSAL");
    let asked = setting("ROCPROFSYS_MODE") == "causal" || !(use_causal.is_empty() || is_off(&use_causal));
    asked && !is_off(&setting("ROCPROFSYS_ENABLED")) && !is_off(&setting("ROCPROFSYS_PRELOAD"))
}

/// Starts a coordinator and joins its run, unless the environment names a run already.
fn start_own_run() {
    // SAFETY: the name is a C string.
    if !unsafe { libc::getenv(ADDRESS_VARIABLE.as_ptr()) }.is_null() {
        return;
    }
    if let Some(address) = crate::detached::start() {
        // SAFETY: both are C strings. This runs before `main`, or where the program asked for the profiler to start.
        unsafe { libc::setenv(ADDRESS_VARIABLE.as_ptr(), address.as_ptr(), 1) };
        if process::join_at(&address).is_some() {
            after_joining();
        }
    }
}

extern "C" fn finish() {
    crate::foreign::finish();
    process::before_exit();
}
