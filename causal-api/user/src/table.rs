//! The functions of `user.h`, under both prefixes: ten calls through a table that the program may reconfigure.
//!
//! The loader compiles this file too. Its copy wins symbol lookup, so a program that wraps the profiler's callbacks
//! with its own works whichever build of the library it found.

use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering};

const SUCCESS: c_int = 0;
const NO_BINDING: c_int = 1;
const BAD_VALUE: c_int = 2;
const INVALID_MODE: c_int = 3;
const INTERNAL: c_int = 4;

const UNION: c_int = 0;
const REPLACE: c_int = 1;
const INTERSECT: c_int = 2;

/// `rocprofsys_user_callbacks_t`.
#[derive(Default)]
#[repr(C)]
pub struct Callbacks(pub [*mut c_void; 10]);

static SLOTS: [AtomicPtr<c_void>; 10] = [const { AtomicPtr::new(null_mut()) }; 10];

/// The table as it stands.
pub fn current() -> Callbacks {
    Callbacks(SLOTS.each_ref().map(|slot| slot.load(Ordering::Acquire)))
}

/// Overwrites every slot.
pub fn replace(callbacks: Callbacks) {
    for (slot, callback) in SLOTS.iter().zip(callbacks.0) {
        slot.store(callback, Ordering::Release);
    }
}

/// Exports one body under ROCm Systems Profiler's name and Omnitrace's.
macro_rules! export {
    ($(fn $name:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("rocprofsys_user_", stringify!($name)))]
            unsafe extern "C" fn rocprofsys $parameters -> $result $body
            #[unsafe(export_name = concat!("omnitrace_user_", stringify!($name)))]
            unsafe extern "C" fn omnitrace $parameters -> $result $body
        };
    )*};
}

macro_rules! forward {
    ($($slot:literal => $name:ident($($argument:ident: $type:ty),*);)*) => {
        export! {$(
            fn $name($($argument: $type),*) -> c_int {
                let callback = SLOTS[$slot].load(Ordering::Acquire);
                if callback.is_null() {
                    return NO_BINDING;
                }
                // SAFETY: whoever configured the pointer promised its type, and the caller the arguments.
                let result = unsafe {
                    core::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> c_int>(callback)(
                        $($argument),*
                    )
                };
                if result == 0 { SUCCESS } else { INTERNAL }
            }
        )*}
    };
}

forward! {
    0 => start_trace();
    1 => stop_trace();
    2 => start_thread_trace();
    3 => stop_thread_trace();
    4 => push_region(label: *const c_char);
    5 => pop_region(label: *const c_char);
    6 => progress(label: *const c_char);
    7 => push_annotated_region(label: *const c_char, values: *mut c_void, count: usize);
    8 => pop_annotated_region(label: *const c_char, values: *mut c_void, count: usize);
    9 => annotated_progress(label: *const c_char, values: *mut c_void, count: usize);
}

export! {
    fn configure(mode: c_int, new: Callbacks, previous: Option<&mut Callbacks>) -> c_int {
        if !matches!(mode, UNION | REPLACE | INTERSECT) {
            return INVALID_MODE;
        }
        let mut table = current();
        if let Some(previous) = previous {
            previous.0 = table.0;
        }
        for (slot, new) in table.0.iter_mut().zip(new.0) {
            *slot = match mode {
                UNION if new.is_null() => *slot,
                INTERSECT if new != *slot => null_mut(),
                _ => new,
            };
        }
        replace(table);
        SUCCESS
    }

    fn get_callbacks(callbacks: Option<&mut Callbacks>) -> c_int {
        let Some(callbacks) = callbacks else { return BAD_VALUE };
        *callbacks = current();
        SUCCESS
    }

    fn error_string(error: c_int) -> *const c_char {
        match error {
            SUCCESS => c"Success",
            NO_BINDING => c"No profiler is attached",
            BAD_VALUE => c"A required pointer is null",
            INVALID_MODE => c"No such configure mode",
            INTERNAL => c"The callback failed",
            _ => c"No such error code",
        }
        .as_ptr()
    }
}
