//! OpenMP's tool interface: each parallel region is a throughput point, visited when it ends, and [`offload`] is told of devices.
//!
//! A runtime takes one tool, and asks the first `ompt_start_tool` that it finds. That is this one, so it steps aside
//! for any tool that the runtime would otherwise have started.

use super::open::Keyed;
use super::{environment, is_defined, is_loader};
use crate::device::offload;
use crate::library::{self, place_of_call};
use causal_engine::os::recovery::guarded;
use causal_engine::points::{self, Origin, Point};
use causal_engine::shared::Runtime;
use causal_engine::{notes, process};
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;

type StartTool = unsafe extern "C" fn(c_uint, *const c_char) -> *mut Tool;
type LookUp = unsafe extern "C" fn(*const c_char) -> Option<SetCallback>;
type SetCallback = unsafe extern "C" fn(c_int, *const c_void) -> c_int;

/// `ompt_callback_parallel_end`.
const PARALLEL_END: c_int = 4;
/// `ompt_callback_device_initialize` and `ompt_callback_target_emi`.
const DEVICE_INITIALIZE: c_int = 12;
const TARGET: c_int = 33;
/// `ompt_set_always`.
const ALWAYS: c_int = 5;

/// `ompt_start_tool_result_t`.
#[repr(C)]
struct Tool {
    initialize: unsafe extern "C" fn(LookUp, c_int, *mut c_void) -> c_int,
    finalize: extern "C" fn(*mut c_void),
    /// The runtime may write to it.
    data: AtomicU64,
}

static TOOL: Tool = Tool { initialize, finalize, data: AtomicU64::new(0) };
static REGIONS: Keyed<2048> = Keyed::new();

#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(version: c_uint, runtime: *const c_char) -> *mut Tool {
    // SAFETY: the OpenMP specification fixes the symbol's type, and these are the runtime's own arguments.
    let linked = library::find(c"ompt_start_tool")
        .map_or(null_mut(), |next| unsafe { std::mem::transmute::<*mut c_void, StartTool>(next)(version, runtime) });
    // Some releases of libomptarget start the runtime before this library's constructor has run.
    guarded(process::join);
    if !points::is_enabled(Runtime::Ompt) {
        return linked;
    }
    let listed = environment::get(c"OMP_TOOL_LIBRARIES").unwrap_or_default();
    let lists_another = listed.split(|&byte| byte == b':').any(|tool| !tool.is_empty() && !is_loader(tool));
    // libomp starts its race detector, as a last resort, in programs built with ThreadSanitizer.
    if !linked.is_null() || lists_another || is_defined(c"__tsan_init") {
        notes::warn(
            "The program has its own OpenMP tool, and a runtime takes only one, so parallel regions were not counted \
             as progress. To count them, run without that tool.",
        );
        return linked;
    }
    (&raw const TOOL).cast_mut()
}

/// Returns non-zero to stay active.
unsafe extern "C" fn initialize(look_up: LookUp, _device: c_int, _data: *mut c_void) -> c_int {
    // SAFETY: the specification fixes the types of the entry point and of the callbacks.
    unsafe {
        let Some(set_callback) = look_up(c"ompt_set_callback".as_ptr()) else { return 0 };
        set_callback(PARALLEL_END, parallel_end as *const c_void);
        if set_callback(TARGET, offload::on_construct as *const c_void) == ALWAYS {
            set_callback(DEVICE_INITIALIZE, offload::on_device as *const c_void);
        }
    }
    1
}

extern "C" fn finalize(_data: *mut c_void) {}

extern "C" fn parallel_end(_region: *mut c_void, _task: *mut c_void, _flags: c_int, return_address: u64) {
    let known = REGIONS.get(return_address);
    let point = known.or_else(|| {
        let point = Point::throughput(
            guarded(|| place_of_call("omp parallel", return_address))?.as_bytes(),
            Origin::Automatic(Runtime::Ompt),
        )?;
        REGIONS.insert(return_address, point);
        Some(point)
    });
    point.inspect(|point| point.visit());
}
