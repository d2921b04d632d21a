//! Hands out wrappers to programs that look a runtime's functions up by handle, as CUDA's static runtime does.
//!
//! `dlsym` gives `RTLD_NEXT` and `RTLD_DEFAULT` their meaning by its return address. So the hook only chooses a
//! function and jumps to it, leaving the stack as the caller made it.

use crate::device::{hsa, offload, opencl, streams};
use crate::entry::Entry;
use crate::library::{Dlsym, is_ours, real_dlsym};
use std::ffi::{CStr, c_char, c_void};

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(_handle: *mut c_void, _name: *const c_char) -> *mut c_void {
    jump_to_choice!(choose)
}

/// For any name that is not wrapped, this allocates nothing: allocators call `dlsym` as they start.
unsafe extern "C" fn choose(handle: *mut c_void, name: *const c_char) -> Dlsym {
    // SAFETY: `dlsym` takes a C string.
    match unsafe { wrapped(name) } {
        Some(entry) if handle != libc::RTLD_NEXT && (handle != libc::RTLD_DEFAULT || entry.real().is_none()) => look_up,
        _ => real_dlsym(),
    }
}

unsafe extern "C" fn look_up(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the program's arguments to `dlsym`.
    let (entry, look_in) = unsafe { (wrapped(name), |handle| real_dlsym()(handle, name)) };
    // First, so that `dlerror` is left as the program's own lookup leaves it.
    let real = entry.and_then(Entry::real);
    let found = look_in(handle);
    match (real, entry.and_then(|entry| entry.wrapper)) {
        // Another library's function of the same name, such as an OpenCL driver's behind its loader, is left alone.
        (Some(real), Some(wrapper)) if real == found => wrapper as *mut c_void,
        // A program that probes for a runtime must not find a mere wrapper. This fails with the usual message, and
        // must not become a tail call, which would search from the program.
        (None, _) if is_ours(found) => std::hint::black_box(look_in(libc::RTLD_NEXT)),
        _ => found,
    }
}

/// # Safety
/// `name` must be a C string.
unsafe fn wrapped(name: *const c_char) -> Option<&'static Entry> {
    // Byte by byte: a sanitizer calls `dlsym` to find `strlen` and `memcmp`, before its own versions of them work.
    // SAFETY: no byte past the terminator is read, as each read follows a match with a letter.
    let byte = |index: usize| unsafe { name.add(index).read_volatile() } as u8;
    let has_prefix = |prefix: &[u8]| prefix.iter().enumerate().all(|(index, &letter)| byte(index) == letter);
    let starts_with = |prefix: &[u8]| has_prefix(prefix) && byte(prefix.len()).is_ascii_uppercase();
    let entries = if starts_with(b"hip") {
        streams::hip::ENTRIES
    } else if starts_with(b"cu") {
        streams::cuda::ENTRIES
    } else if starts_with(b"cl") {
        opencl::ENTRIES
    } else if has_prefix(b"hsa_") {
        hsa::ENTRIES
    } else if has_prefix(b"omp_target_") {
        offload::ENTRIES
    } else if starts_with(b"roctx") {
        crate::foreign::roctx::ENTRIES
    } else if has_prefix(b"MPI_Init") {
        crate::foreign::mpi_names::ENTRIES
    } else if starts_with(b"MPI_") {
        crate::foreign::mpi::ENTRIES
    } else if has_prefix(b"io_uring_") || has_prefix(b"__io_uring_") {
        crate::libc_calls::uring::ENTRIES
    } else {
        return None;
    };
    // SAFETY: by this function's contract.
    let name = unsafe { CStr::from_ptr(name) };
    entries.iter().copied().find(|entry| entry.name == name)
}
