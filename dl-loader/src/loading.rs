//! Libraries as they are loaded: gives them the wrappers however they bind, and patches their `--progress` places.

use causal_engine::os::objects;
use causal_engine::os::recovery::guarded;
use causal_engine::os::{self, Next};
use causal_engine::{probes, run};
use libc::{c_char, c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Patches every object that is loaded.
pub fn patch_all() {
    unsafe extern "C" fn patch(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the dynamic loader passes a valid description.
        let (bias, headers) =
            unsafe { ((*info).dlpi_addr, std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into())) };
        let code = headers.iter().find(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0);
        // A failure must not jump past the dynamic loader, which holds its lock.
        code.and_then(|code| guarded(|| probes::patch_object_at(bias.wrapping_add(code.p_vaddr))));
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
        guarded(|| probes::patch_object_at(caller));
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

extern "C" fn before_opening(_path: *const c_char, flags: c_int) -> *mut c_void {
    static NEXT: Next = Next::new(c"dlopen");
    static IS_REBOUND: AtomicBool = AtomicBool::new(false);
    if flags & libc::RTLD_DEEPBIND != 0 && run::shared().is_some() && !IS_REBOUND.swap(true, Relaxed) {
        let errno = os::errno();
        guarded(crate::rebind::rebind);
        os::set_errno(errno);
    }
    NEXT.get()
}
