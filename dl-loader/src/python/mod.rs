//! Finds CPython in the process, and has the engine read its frames.

mod places;

pub use places::before_reading;

use crate::library::real_dlsym;
use causal_engine::os::{self, objects};
use causal_engine::sampling::python::{self, Interpreter};
use causal_engine::{notes, run};
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The programs that are Python even if they lack CPython's functions.
const INTERPRETERS: [&str; 5] = ["python", "pypy", "graalpy", "micropython", "rustpython"];

/// The handle by which the interpreter's symbols are found.
static LIBRARY: AtomicPtr<c_void> = AtomicPtr::new(libc::RTLD_DEFAULT);

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the handle is open or a pseudo-handle. `dlerror` clears a failure's message, which is not the program's to see.
    unsafe {
        let found = real_dlsym()(LIBRARY.load(Relaxed), name.as_ptr());
        libc::dlerror();
        (!found.is_null()).then_some(found)
    }
}

/// Call once the process has joined a run.
pub fn start() {
    if symbol(c"Py_GetVersion").is_some() {
        // A sample in the interpreter before it is followed would be taken for native code.
        os::without_signals(find);
    } else if let Some(program) = program().filter(|name| INTERPRETERS.iter().any(|known| is_release_of(known, name))) {
        name_as_unreadable(&program);
    }
}

fn program() -> Option<String> {
    Some(std::env::current_exe().ok()?.file_name()?.to_string_lossy().into())
}

/// Whether `name` is `interpreter`, with or without a version.
fn is_release_of(interpreter: &str, name: &str) -> bool {
    name.strip_prefix(interpreter).is_some_and(|rest| rest.chars().next().is_none_or(|next| next.is_ascii_digit()))
}

fn name_as_unreadable(interpreter: &str) {
    notes::warn(&format!(
        "The frames of {interpreter} cannot be read, so it was profiled as native code. For Python's lines, use a usual build of CPython 3.10 to 3.14."
    ));
}

/// Call as the object that holds `address` is loaded.
pub fn on_loading(address: u64) {
    let Some(object) = objects::find(address).filter(|_| python::interpreter().is_none()) else { return };
    if object.file_name().starts_with(b"libpython3.") {
        // SAFETY: it is loaded already, so no constructor runs. The handle is never closed, as addresses in it are kept.
        LIBRARY.store(unsafe { libc::dlopen(object.name().as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }, Relaxed);
        find();
    }
}

fn find() -> Option<()> {
    // SAFETY: these are their signatures, and the version may be asked for before the interpreter has started.
    let (version, thread_state) = unsafe {
        let version = std::mem::transmute::<*mut c_void, extern "C" fn() -> *const c_char>(symbol(c"Py_GetVersion")?);
        let state = symbol(c"PyGILState_GetThisThreadState")?;
        (
            CStr::from_ptr(version()).to_string_lossy(),
            std::mem::transmute::<*mut c_void, unsafe extern "C" fn() -> u64>(state),
        )
    };
    if run::shared()?.settings.has_probes.load(Relaxed) != 0 {
        places::prepare();
    }
    // Before 3.13, a build that traces references has larger objects, and this function to tell it by.
    let Some(layout) = python::layout_of(&version).filter(|_| symbol(c"PyModule_Create2TraceRefs").is_none()) else {
        let name = version.split(['(', '|']).next().unwrap_or_default().trim();
        name_as_unreadable(&format!("Python {name}"));
        return None;
    };
    let is_program = program().is_some_and(|name| name.starts_with("python"));
    let code_type = symbol(c"PyCode_Type")?.addr() as u64;
    python::follow(Box::leak(Box::new(Interpreter { layout, thread_state, code_type, is_program })));
    Some(())
}
