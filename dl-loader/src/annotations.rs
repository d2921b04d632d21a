//! The functions behind the `ROCPROFSYS_CAUSAL_*` macros.
//!
//! Exported under the shim's names, they are found before the shim's own, also by a plugin that is loaded later. A
//! shim that is reached directly forwards to them through its callbacks.

use crate::foreign::annotations::{self, Annotation};
use causal_engine::os::Next;
use causal_engine::{points, process};
use std::ffi::{c_char, c_int, c_void};

type Region = unsafe extern "C" fn(*const c_char) -> c_int;

/// `rocprofsys_causal_callbacks_t`.
#[repr(C)]
struct Callbacks {
    begin: Region,
    end: Region,
    progress: Region,
    annotated_progress: unsafe extern "C" fn(*const c_char, *const Annotation, usize) -> c_int,
}

const CALLBACKS: Callbacks = Callbacks { begin, end, progress, annotated_progress };

/// The exported names are apart from the functions, since a program that holds a shim takes those names for its own.
macro_rules! export {
    ($($name:ident => $function:ident),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(".cfi_startproc", "jmp {}", ".cfi_endproc", sym $function)
        }
    )*};
}

export!(
    rocprofsys_causal_begin => begin,
    rocprofsys_causal_end => end,
    rocprofsys_causal_progress => progress,
    rocprofsys_causal_annotated_progress => annotated_progress
);

fn status(profiled: bool) -> c_int {
    if profiled { 0 } else { -1 }
}

unsafe extern "C" fn begin(label: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string.
    status(unsafe { points::begin_c(label) })
}

unsafe extern "C" fn end(label: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string.
    status(unsafe { points::end_c(label) })
}

unsafe extern "C" fn progress(label: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string.
    status(unsafe { points::visit_c(label) })
}

unsafe extern "C" fn annotated_progress(label: *const c_char, values: *const Annotation, count: usize) -> c_int {
    // SAFETY: the caller passes a C string and that many annotations.
    unsafe {
        annotations::record(label, values, count);
        status(points::visit_c(label))
    }
}

/// Called by a shim as it is loaded.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofsys_dl_fill_callbacks(callbacks: *mut Callbacks) {
    process::join();
    // SAFETY: the shim passes its own table. It is filled in any case, since the program may start a run later.
    unsafe { callbacks.write(CALLBACKS) };
}

/// Fills the callbacks of a shim that is loaded already, which may be one that does not ask.
pub fn register_with_shim() {
    static REGISTER: Next = Next::new(c"rocprofsys_causal_register_callbacks");
    // SAFETY: the function has this signature, and null is `None`.
    unsafe {
        if let Some(register) =
            std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn(Callbacks)>>(REGISTER.get())
        {
            register(CALLBACKS);
        }
    }
}
