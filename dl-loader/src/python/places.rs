//! `--progress` for Python's functions and lines: runs `places.py` before the program, which adds a call to each place.
//!
//! Its way in is an audit hook, which works with `-I` and `-S` too, and changes nothing in the environment.

use super::symbol;
use causal_engine::notes;
use causal_engine::os::recovery::guarded;
use causal_engine::points::{self, Origin};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const SOURCE: &str = include_str!("places.py");
/// `Py_file_input` and `Py_eval_input`.
const STATEMENTS: c_int = 257;
const EXPRESSION: c_int = 258;
/// `METH_O`.
const ONE_ARGUMENT: c_int = 8;

type Object = *mut c_void;
type Text = *const c_char;
type Hook = unsafe extern "C" fn(Text, Object, Object) -> c_int;

/// `PyMethodDef`.
#[repr(C)]
struct Method(&'static u8, unsafe extern "C" fn(Object, Object) -> Object, c_int, usize);

macro_rules! api {
    ($($name:ident: $type:ty,)+) => {
        /// The interpreter's functions.
        #[allow(non_snake_case)]
        struct Api { $($name: $type,)+ }

        impl Api {
            fn find() -> Option<Api> {
                // SAFETY: each has had this type since Python 3.8.
                Some(Api { $($name: unsafe {
                    std::mem::transmute::<*mut c_void, $type>(symbol(CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?)?)
                },)+ })
            }
        }
    };
}

api! {
    PySys_AddAuditHook: unsafe extern "C" fn(Hook, Object) -> c_int,
    PyGILState_GetThisThreadState: unsafe extern "C" fn() -> Object,
    PyDict_New: unsafe extern "C" fn() -> Object,
    PyDict_SetItemString: unsafe extern "C" fn(Object, Text, Object) -> c_int,
    PyBytes_FromStringAndSize: unsafe extern "C" fn(*const u8, usize) -> Object,
    PyBytes_AsString: unsafe extern "C" fn(Object) -> Text,
    PyCFunction_NewEx: unsafe extern "C" fn(&'static Method, Object, Object) -> Object,
    PyBool_FromLong: unsafe extern "C" fn(isize) -> Object,
    PyObject_IsTrue: unsafe extern "C" fn(Object) -> c_int,
    PyRun_StringFlags: unsafe extern "C" fn(Text, c_int, Object, Object, Object) -> Object,
    PyEval_EvalCode: unsafe extern "C" fn(Object, Object, Object) -> Object,
    PyErr_ExceptionMatches: unsafe extern "C" fn(Object) -> c_int,
    PyErr_Fetch: unsafe extern "C" fn(*mut Object, *mut Object, *mut Object),
    PyErr_Restore: unsafe extern "C" fn(Object, Object, Object),
    PyErr_Clear: unsafe extern "C" fn(),
}

static API: OnceLock<Api> = OnceLock::new();
static AWAITS_START: AtomicBool = AtomicBool::new(false);
const NONE: Object = std::ptr::null_mut();

pub(super) fn prepare() {
    if let Some(api) = Api::find() {
        AWAITS_START.store(API.set(api).is_ok() && ADD_HOOK.set(add_hook).is_ok(), Relaxed);
    }
}

/// Call before each read. The hook goes in at the interpreter's first: any earlier, and `-X dev` would free it with
/// another allocator than it came from.
#[inline(always)]
pub fn before_reading() {
    if AWAITS_START.load(Relaxed)
        && let Some((api, add_hook)) = API.get().zip(ADD_HOOK.get())
    {
        // SAFETY: both may be called without the GIL while the interpreter has only this thread.
        unsafe {
            if !(api.PyGILState_GetThisThreadState)().is_null() && AWAITS_START.swap(false, Relaxed) {
                add_hook(api);
            }
        }
    }
}

/// Set apart from the wrappers of reads, which signal handlers may call: it runs once, before Python can have any.
static ADD_HOOK: OnceLock<unsafe fn(&Api)> = OnceLock::new();

unsafe fn add_hook(api: &Api) {
    // SAFETY: as the caller's.
    unsafe { (api.PySys_AddAuditHook)(on_event, NONE) };
}

/// Gives the `bytes` that Python has passed to `take`.
unsafe fn with_label(label: Object, take: fn(&[u8])) -> Object {
    // SAFETY: the caller holds the GIL, and passes an object.
    let Some((api, text)) =
        API.get().map(|api| (api, unsafe { (api.PyBytes_AsString)(label) })).filter(|it| !it.1.is_null())
    else {
        return NONE;
    };
    // SAFETY: as above, and a `bytes` ends in a NUL.
    unsafe {
        guarded(|| take(CStr::from_ptr(text).to_bytes()));
        (api.PyBool_FromLong)(1)
    }
}

unsafe extern "C" fn visit(_: Object, label: Object) -> Object {
    // SAFETY: Python calls it.
    unsafe { with_label(label, |label| points::visit(label, Origin::Explicit)) }
}

unsafe extern "C" fn found(_: Object, label: Object) -> Object {
    // SAFETY: Python calls it.
    unsafe { with_label(label, notes::found_place) }
}

/// Acts on the event that comes just before the program. The few objects that it makes live as long as the process.
unsafe extern "C" fn on_event(event: Text, arguments: Object, _: Object) -> c_int {
    static VISIT: Method = Method(&b"visit\0"[0], visit, ONE_ARGUMENT, 0);
    static FOUND: Method = Method(&b"found\0"[0], found, ONE_ARGUMENT, 0);
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    // SAFETY: the interpreter passes a C string and a tuple, and holds the GIL.
    unsafe {
        let event = CStr::from_ptr(event).to_bytes();
        let is_start = event.starts_with(b"cpython.run_") && !HAS_RUN.swap(true, Relaxed);
        let Some((api, places)) =
            API.get().filter(|_| is_start).zip(is_start.then(|| guarded(notes::places)).flatten())
        else {
            return 0;
        };
        let names = (api.PyDict_New)();
        let run = |source: Text, start| (api.PyRun_StringFlags)(source, start, names, names, NONE);
        let given = [
            (c"visit", (api.PyCFunction_NewEx)(&VISIT, NONE, NONE)),
            (c"found", (api.PyCFunction_NewEx)(&FOUND, NONE, NONE)),
            (c"places", (api.PyBytes_FromStringAndSize)(places.as_ptr(), places.len())),
            (c"source", (api.PyBytes_FromStringAndSize)(SOURCE.as_ptr(), SOURCE.len())),
            (c"event", (api.PyBytes_FromStringAndSize)(event.as_ptr(), event.len())),
            (c"arguments", arguments),
        ];
        let set = |(name, value): (&CStr, Object)| {
            !value.is_null() && (api.PyDict_SetItemString)(names, name.as_ptr(), value) == 0
        };
        let start = c"__name__ = 'rocprofsys_places'\nexec(compile(source, '<frozen rocprofsys_places>', 'exec'))\nscript = start(places, visit, found, event, arguments)";
        if names.is_null() || !given.into_iter().all(set) || run(start.as_ptr(), STATEMENTS).is_null() {
            (api.PyErr_Clear)();
            return 0;
        }
        let script = run(c"script".as_ptr(), EXPRESSION);
        if (api.PyObject_IsTrue)(script) != 1 {
            return 0;
        }
        // The script has a place, so it runs here. The hook's error then ends the interpreter as the script's end would have.
        let main = run(c"vars(sys.modules['__main__'])".as_ptr(), EXPRESSION);
        let interrupt = run(c"KeyboardInterrupt".as_ptr(), EXPRESSION);
        if !(api.PyEval_EvalCode)(script, main, main).is_null() {
            run(c"raise SystemExit".as_ptr(), STATEMENTS);
        } else if (api.PyErr_ExceptionMatches)(interrupt) != 0 {
            // Only code that is run like this makes the interpreter die of the signal.
            let [mut kind, mut value, mut trace] = [NONE; 3];
            (api.PyErr_Fetch)(&mut kind, &mut value, &mut trace);
            run(c"raise KeyboardInterrupt".as_ptr(), STATEMENTS);
            (api.PyErr_Restore)(kind, value, trace);
        }
        -1
    }
}
