//! The functions of `engine.h`, which states what each does in each state of the process.

use super::annotations::{self, Annotation};
use super::{environment, mpi, status_of, text, user_api};
use causal_engine::os::recovery::attempt;
use causal_engine::{notes, points};
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

const PYTHON: c_uint = 1;
const USER: c_uint = 2;
const HOST: c_uint = 3;
/// HOST, ROCM_HIP_API, ROCM_HSA_API, ROCM_MARKER_API, ROCM_OMPT_API, ROCM_RCCL and KOKKOS in `categories.h`.
const THROUGHPUT_CATEGORIES: [c_uint; 7] = [HOST, 5, 6, 14, 20, 58, 61];
const CATEGORY_LAST: c_uint = 91;

static INITIALIZED: AtomicBool = AtomicBool::new(false);
static FINALIZED: AtomicBool = AtomicBool::new(false);
/// What to call on a resume, and on a pause.
static PAUSE_CALLBACKS: [AtomicPtr<c_void>; 2] = [const { AtomicPtr::new(null_mut()) }; 2];

/// Starts the loader, which a program can ask for again once it has been told of a run.
pub static START: std::sync::OnceLock<fn()> = std::sync::OnceLock::new();

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofsys_init(mode: *const c_char, _is_binary_rewrite: bool, _argv0: *const c_char) {
    if !INITIALIZED.swap(true, Relaxed) {
        // SAFETY: the mode is null or a C string.
        unsafe { set_if_unset(c"ROCPROFSYS_MODE".as_ptr(), mode) };
        start();
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofsys_init_tooling() {
    start();
}

fn start() {
    if causal_engine::run::shared().is_none() && !FINALIZED.load(Relaxed) {
        START.get().inspect(|start| start());
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofsys_init_library() {}

#[unsafe(no_mangle)]
extern "C" fn rocprofsys_finalize() {
    FINALIZED.store(true, Relaxed);
    points::stop_counting();
}

#[unsafe(no_mangle)]
extern "C" fn rocprofsys_reset_preload() {
    environment::set(c"ROCPROFSYS_PRELOAD", c"0", true);
    let preload = environment::get(c"LD_PRELOAD").unwrap_or_default();
    // The dynamic loader takes both separators.
    let entries = preload.split(|byte| b": ".contains(byte));
    let kept = entries.filter(|entry| !entry.is_empty() && !super::is_loader(entry));
    match attempt(|| CString::new(kept.collect::<Vec<_>>().join(&b':'))) {
        Some(Ok(rest)) if !rest.is_empty() => environment::set(c"LD_PRELOAD", &rest, true),
        _ => environment::remove(c"LD_PRELOAD"),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofsys_set_env(name: *const c_char, value: *const c_char) {
    // SAFETY: each is null or a C string.
    unsafe { set_if_unset(name, value) }
}

/// # Safety
/// Each is null or a C string.
unsafe fn set_if_unset(name: *const c_char, value: *const c_char) {
    if !name.is_null() && !value.is_null() {
        // SAFETY: by this function's contract.
        unsafe { environment::set(CStr::from_ptr(name), CStr::from_ptr(value), false) }
    }
}

/// The newest callers pass one argument, so the second is never read.
#[unsafe(no_mangle)]
extern "C" fn rocprofsys_set_mpi(wanted: bool) {
    mpi::WANTED.store(wanted, Relaxed);
}

#[derive(PartialEq)]
enum Edge {
    Push,
    Pop,
}

/// # Safety
/// `label` is null or a C string, and `values` is null or holds `count` annotations.
unsafe fn region(edge: Edge, category: c_uint, label: *const c_char, values: *const Annotation, count: usize) -> c_int {
    if !(1..CATEGORY_LAST).contains(&category) {
        return 0;
    }
    if user_api::is_tracing() {
        // SAFETY: by this function's contract.
        unsafe {
            annotations::record(label, values, count);
            match (edge, THROUGHPUT_CATEGORIES.contains(&category)) {
                (Edge::Push, true) => false,
                (Edge::Pop, true) => points::visit_c(label),
                (Edge::Push, false) => points::begin_c(label),
                (Edge::Pop, false) => points::end_c(label),
            };
        }
    }
    status_of(label)
}

/// Exports functions that are each one call of [`region`].
macro_rules! regions {
    ($($name:ident($($parameter:ident: $type:ty),*) => ($($argument:expr),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> c_int {
            // SAFETY: `engine.h` asks the same of the arguments as `region` does.
            unsafe { region($($argument),*) }
        }
    )*};
}

regions! {
    rocprofsys_push_trace(label: *const c_char) => (Edge::Push, HOST, label, null(), 0);
    rocprofsys_push_trace_with_args(label: *const c_char, _text: *const c_char) => (Edge::Push, HOST, label, null(), 0);
    rocprofsys_pop_trace(label: *const c_char) => (Edge::Pop, HOST, label, null(), 0);
    rocprofsys_push_region(label: *const c_char) => (Edge::Push, USER, label, null(), 0);
    rocprofsys_pop_region(label: *const c_char) => (Edge::Pop, USER, label, null(), 0);
    rocprofsys_push_category_region(category: c_uint, label: *const c_char, values: *const Annotation, count: usize)
        => (Edge::Push, category, label, values, count);
    rocprofsys_pop_category_region(category: c_uint, label: *const c_char, values: *const Annotation, count: usize)
        => (Edge::Pop, category, label, values, count);
    rocprofsys_push_category_region_python(label: *const c_char, values: *const Annotation, count: usize)
        => (Edge::Push, PYTHON, label, values, count);
    rocprofsys_pop_category_region_python(label: *const c_char, values: *const Annotation, count: usize)
        => (Edge::Pop, PYTHON, label, values, count);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofsys_progress(label: *const c_char) {
    // SAFETY: the label is null or a C string.
    unsafe { points::visit_c(label) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofsys_annotated_progress(label: *const c_char, values: *const Annotation, count: usize) {
    // SAFETY: `engine.h` asks for a C string and that many annotations.
    unsafe {
        annotations::record(label, values, count);
        points::visit_c(label);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofsys_register_source(
    file: *const c_char,
    function: *const c_char,
    line: usize,
    address: usize,
    source: *const c_char,
) {
    // SAFETY: each text is null or a C string.
    let [file, function, source] = [file, function, source].map(|pointer| unsafe { text(pointer) });
    if let Some(file) = file.filter(|_| points::are_counted()) {
        notes::register_source(file, function.unwrap_or_default(), line, address, source.unwrap_or_default());
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofsys_register_coverage(file: *const c_char, function: *const c_char, address: usize) {
    // SAFETY: each text is null or a C string.
    let [file, function] = [file, function].map(|pointer| unsafe { text(pointer) });
    if let Some(file) = file.filter(|_| points::are_counted()) {
        notes::count_hit(file, function.unwrap_or_default(), address);
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofsys_external_register_pause_callbacks(on_pause: *mut c_void, on_resume: *mut c_void) {
    PAUSE_CALLBACKS[0].store(on_resume, Relaxed);
    PAUSE_CALLBACKS[1].store(on_pause, Relaxed);
}

/// Tells the program that experiments were paused or resumed, if it asked to know.
pub fn announce_pause(paused: bool) {
    let callback = PAUSE_CALLBACKS[usize::from(paused)].load(Relaxed);
    // SAFETY: it is null, or was registered as a function of this type.
    if let Some(callback) = unsafe { std::mem::transmute::<*mut c_void, Option<extern "C-unwind" fn()>>(callback) } {
        callback();
    }
}
