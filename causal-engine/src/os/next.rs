//! Finds the function that a wrapper stands in for.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The next definition of a symbol after the loader's own, looked up on first use.
pub struct Next {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Next {
    /// A symbol that has not been looked up yet.
    pub const fn new(name: &'static CStr) -> Next {
        Next { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// Its address, or null. The first call takes the dynamic loader's lock.
    #[inline(always)]
    pub fn get(&self) -> *mut c_void {
        let address = self.address.load(Relaxed);
        if address.is_null() { self.look_up() } else { address }
    }

    /// Like [`Self::get`], but a function that this glibc lacks fails with `ENOSYS`.
    #[inline(always)]
    pub fn function(&self) -> *mut c_void {
        let address = self.address.load(Relaxed);
        if address.is_null() { self.look_up_function() } else { address }
    }

    #[cold]
    #[inline(never)]
    fn look_up_function(&self) -> *mut c_void {
        extern "C" fn unsupported() -> libc::c_long {
            super::set_errno(libc::ENOSYS);
            -1
        }
        if self.look_up().is_null() {
            self.address.store(unsupported as *mut c_void, Relaxed);
        }
        self.address.load(Relaxed)
    }

    #[cold]
    #[inline(never)]
    fn look_up(&self) -> *mut c_void {
        let errno = super::errno();
        let name = self.name.to_bytes();
        // Before glibc 2.36, `dlsym` gives the pre-2003 condition variables, whose layout differs.
        let has_old_version = name.starts_with(b"pthread_cond_") && !name.ends_with(b"clockwait");
        // SAFETY: the names are C strings.
        let address = unsafe {
            if has_old_version {
                libc::dlvsym(libc::RTLD_NEXT, self.name.as_ptr(), c"GLIBC_2.3.2".as_ptr())
            } else {
                libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr())
            }
        };
        if address.is_null() {
            // SAFETY: clears the message that the failure left, which is not the program's to see.
            unsafe { libc::dlerror() };
        }
        self.address.store(address, Relaxed);
        super::set_errno(errno);
        address
    }
}
