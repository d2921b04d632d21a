//! Finds a runtime's own functions, wherever the program has loaded it.

use causal_engine::os::{object_of, objects, recovery::attempt};
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The C library's `dlsym`. It takes no lock of ours and no thread-local state, so it works before any constructor.
pub fn real_dlsym() -> Dlsym {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    let mut real = REAL.load(Relaxed);
    if real.is_null() {
        // SAFETY: both are C strings. Every x86-64 glibc has this version, in libdl or in libc.
        real = unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) };
        REAL.store(real, Relaxed);
    }
    // SAFETY: it is `dlsym`, which this library links to.
    unsafe { std::mem::transmute::<*mut c_void, Dlsym>(real) }
}

/// The definition of `name` that the program would have reached without the loader.
pub fn find(name: &CStr) -> Option<*mut c_void> {
    // A plugin loaded with RTLD_LOCAL binds to the wrappers, but keeps its runtime out of RTLD_NEXT's sight.
    let found = symbol(libc::RTLD_NEXT, name)
        .or_else(|| attempt(|| loaded_libraries().iter().find_map(|path| pin(path, name)))?);
    // SAFETY: clears the messages of the failed attempts, which are not the program's to see.
    unsafe { libc::dlerror() };
    found
}

/// Whether an address lies in the loader.
pub fn is_ours(address: *mut c_void) -> bool {
    object_of(address.addr()) == object_of((is_ours as *const ()).addr())
}

fn symbol(handle: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the handle is open or a pseudo-handle, and the name is a C string.
    Some(unsafe { real_dlsym()(handle, name.as_ptr()) }).filter(|&found| !found.is_null() && !is_ours(found))
}

/// Looks for `name` in a library that is loaded already. The one that defines it stays loaded, as its address is kept.
fn pin(path: &CStr, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: RTLD_NOLOAD runs no constructor, and each reference that is dropped was taken here.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return None;
        }
        let found = symbol(handle, name);
        let mut info: libc::Dl_info = std::mem::zeroed();
        if found.is_some_and(|found| libc::dladdr(found, &mut info) != 0) {
            libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        }
        libc::dlclose(handle);
        found
    }
}

fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _size: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the dynamic loader passes a valid record, and `paths` is the vector below.
        let (path, paths) = unsafe { (CStr::from_ptr((*info).dlpi_name), &mut *paths.cast::<Vec<CString>>()) };
        // The executable has no name here. Had it defined the function, no wrapper would have been reached.
        if !path.is_empty() {
            attempt(|| paths.push(path.into()));
        }
        0
    }
    let mut paths = Vec::new();
    // SAFETY: `add` matches the callback's type and keeps no pointer.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    paths
}

/// Names a construct by the call that starts it, in a form that is the same in every run and that `addr2line` takes.
pub fn place_of_call(construct: &str, return_address: u64) -> String {
    let call = return_address.wrapping_sub(1);
    let Some(object) = objects::find(call) else { return construct.into() };
    let path = match object.name().to_bytes() {
        [] => std::env::current_exe().unwrap_or_default(),
        name => OsStr::from_bytes(name).into(),
    };
    format!("{construct} at {}+{:#x}", path.file_name().unwrap_or_default().display(), call - object.bias)
}
