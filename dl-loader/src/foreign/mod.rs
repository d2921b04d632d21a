//! Other tools' ABIs, so that programs written for them are profiled as they are.
//!
//! The loader is in every process of a run, shells included. So nothing here acts until the program calls it, except
//! [`start`], and a function that belongs to a real library forwards to it wherever the program has loaded it.

pub mod annotations;
mod coz;
pub mod engine_api;
mod environment;
mod kokkos;
pub mod mpi;
pub mod mpi_names;
mod ompt;
mod open;
pub mod roctx;
mod user_api;

use causal_engine::os::objects;
use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

/// Call once the process has joined a run.
pub fn start() {
    user_api::bind();
    kokkos::offer_tool();
}

/// Call as the process exits.
pub fn finish() {
    roctx::resume_at_exit();
}

/// The bytes of a C string, unless it is null.
///
/// # Safety
/// The pointer is null, or a C string that lasts as long as the result is used.
unsafe fn text<'a>(pointer: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: by this function's contract.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_bytes())
}

/// The result of a call whose only way to fail is a null label.
fn status_of(label: *const c_char) -> c_int {
    if label.is_null() { -1 } else { 0 }
}

/// Whether the executable or a library in the global scope defines a symbol.
fn is_defined(symbol: &CStr) -> bool {
    // SAFETY: the name is a C string. `dlerror` clears the message of a failure, which is not the program's to see.
    unsafe {
        let found = !libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()).is_null();
        libc::dlerror();
        found
    }
}

/// Whether a path names this library, under any of the names that upstream's libraries have.
fn is_loader(path: &[u8]) -> bool {
    let name = std::path::Path::new(OsStr::from_bytes(path)).file_name().unwrap_or_default();
    name.as_bytes().starts_with(b"librocprof-sys")
}

fn own_path() -> Option<CString> {
    objects::find(own_path as *const () as u64).map(|object| object.name().to_owned())
}
