//! The functions of `causal_api.h`. Without a profiler each is a load, a test and a return.

use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering};

type Region = unsafe extern "C" fn(*const c_char) -> c_int;
type Annotated = unsafe extern "C" fn(*const c_char, *mut c_void, usize) -> c_int;

const NO_PROFILER: c_int = -1;

/// `rocprofsys_causal_callbacks_t`: begin, end, progress and annotated progress.
#[derive(Default)]
#[repr(C)]
pub struct Callbacks([*mut c_void; 4]);

static SLOTS: [AtomicPtr<c_void>; 4] = [const { AtomicPtr::new(null_mut()) }; 4];

crate::freestanding::fill_from_loader!("rocprofsys_dl_fill_callbacks", Callbacks, register);

fn register(callbacks: Callbacks) {
    for (slot, callback) in SLOTS.iter().zip(callbacks.0) {
        slot.store(callback, Ordering::Release);
    }
}

/// Replaces all four slots.
///
/// # Safety
/// Each pointer is null or a function of its slot's type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocprofsys_causal_register_callbacks(callbacks: Callbacks) {
    register(callbacks);
}

macro_rules! forward {
    ($name:ident($($argument:ident: $type:ty),*), $slot:literal, $function:ty) => {
        /// Calls the function in its slot.
        ///
        /// # Safety
        /// The arguments are as `causal_api.h` describes.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            let callback = SLOTS[$slot].load(Ordering::Acquire);
            if callback.is_null() {
                return NO_PROFILER;
            }
            core::hint::cold_path();
            // SAFETY: whoever registered the pointer promised its type, and the caller the arguments.
            unsafe { core::mem::transmute::<*mut c_void, $function>(callback)($($argument),*) }
        }
    };
}

forward!(rocprofsys_causal_begin(label: *const c_char), 0, Region);
forward!(rocprofsys_causal_end(label: *const c_char), 1, Region);
forward!(rocprofsys_causal_progress(label: *const c_char), 2, Region);
forward!(rocprofsys_causal_annotated_progress(label: *const c_char, values: *mut c_void, count: usize), 3, Annotated);
