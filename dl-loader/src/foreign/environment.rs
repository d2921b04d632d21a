//! The process's environment, through libc's own functions.
//!
//! bash defines `setenv` and `getenv` itself, and loses its whole environment if its `setenv` runs before its `main`.

use causal_engine::os::Next;
use causal_engine::os::recovery::attempt;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;

#[unsafe(link_section = "rocprofsys_next")]
static GETENV: Next = Next::new(c"getenv");
#[unsafe(link_section = "rocprofsys_next")]
static SETENV: Next = Next::new(c"setenv");
#[unsafe(link_section = "rocprofsys_next")]
static UNSETENV: Next = Next::new(c"unsetenv");

pub fn get(name: &CStr) -> Option<Vec<u8>> {
    // SAFETY: it is libc's function, which returns null or a C string.
    unsafe {
        let getenv =
            transmute::<*mut c_void, Option<unsafe extern "C" fn(*const c_char) -> *const c_char>>(GETENV.get());
        super::text(getenv?(name.as_ptr())).and_then(|text| attempt(|| Vec::from(text)))
    }
}

pub fn set(name: &CStr, value: &CStr, overwrite: bool) {
    type Setenv = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    // SAFETY: it is libc's function. It runs before `main`, or because the program asked to change its environment.
    unsafe {
        transmute::<*mut c_void, Option<Setenv>>(SETENV.get())
            .map(|setenv| setenv(name.as_ptr(), value.as_ptr(), overwrite.into()));
    }
}

pub fn remove(name: &CStr) {
    // SAFETY: as in `set`.
    unsafe {
        transmute::<*mut c_void, Option<unsafe extern "C" fn(*const c_char) -> c_int>>(UNSETENV.get())
            .map(|unsetenv| unsetenv(name.as_ptr()));
    }
}
