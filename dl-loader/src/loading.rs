//! Libraries as they are loaded: gives them the wrappers however they bind, and patches `--progress` places and Go's runtime.

use causal_engine::os::objects;
use causal_engine::os::recovery::guarded;
use causal_engine::os::{self, Next};
use causal_engine::{probes, run};
use libc::{c_char, c_int, c_void};
use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Patches the object that holds `address`.
fn patch_at(address: u64) {
    guarded(|| {
        probes::patch_object_at(address);
        objects::find(address).inspect(crate::go::patch);
    });
}

/// Patches every object that is loaded.
pub fn patch_all() {
    unsafe extern "C" fn patch(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the dynamic loader passes a valid description.
        let (bias, headers) =
            unsafe { ((*info).dlpi_addr, std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into())) };
        let code = headers.iter().find(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0);
        // A failure must not jump past the dynamic loader, which holds its lock.
        code.inspect(|code| patch_at(bias.wrapping_add(code.p_vaddr)));
        0
    }
    // SAFETY: the callback keeps no pointer.
    unsafe { libc::dl_iterate_phdr(Some(patch), std::ptr::null_mut()) };
}

/// The start-up code that compilers link into every object calls this, if it exists, before the object's constructors.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    enter_wrapper!(before_constructors)
}

extern "C" fn before_constructors() {
    if run::shared().is_some() {
        let (errno, caller) = (os::errno(), os::tls::caller());
        objects::refresh();
        patch_at(caller);
        guarded(|| crate::python::on_loading(caller));
        os::set_errno(errno);
    }
}

/// `dlopen` searches the paths of whoever called it, so this only chooses the real function and jumps to it.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen(_path: *const c_char, _flags: c_int) -> *mut c_void {
    jump_to_choice!(before_opening)
}

static REAL_DLOPEN: Next = Next::new(c"dlopen");

/// # Safety
/// `path` must be null or a C string.
unsafe fn loaded_as_other(path: *const c_char) -> Option<objects::Object> {
    // SAFETY: by this function's contract.
    let name = (!path.is_null() && run::shared().is_some()).then(|| unsafe { CStr::from_ptr(path) })?;
    guarded(|| crate::device::offload::runtime_called(name))?
}

unsafe extern "C" fn open_by_other_path(path: *const c_char, flags: c_int) -> *mut c_void {
    type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    // SAFETY: these are the program's arguments to that function.
    unsafe {
        let real = std::mem::transmute::<*mut c_void, Dlopen>(REAL_DLOPEN.get());
        real(loaded_as_other(path).map_or(path, |object| object.name().as_ptr()), flags)
    }
}

unsafe extern "C" fn before_opening(path: *const c_char, flags: c_int) -> *mut c_void {
    static IS_REBOUND: AtomicBool = AtomicBool::new(false);
    // A lookup in the C library's own handle passes the wrappers too. Java up to 11 finds its clock so.
    // SAFETY: `dlopen` takes null or a C string.
    let is_of_libc = !path.is_null() && crate::rebind::is_glibcs(unsafe { CStr::from_ptr(path) });
    if (flags & libc::RTLD_DEEPBIND != 0 || is_of_libc) && run::shared().is_some() && !IS_REBOUND.swap(true, Relaxed) {
        let errno = os::errno();
        guarded(crate::rebind::rebind);
        os::set_errno(errno);
    }
    // SAFETY: `dlopen` takes null or a C string.
    if unsafe { loaded_as_other(path) }.is_some() { open_by_other_path as *mut c_void } else { REAL_DLOPEN.get() }
}
