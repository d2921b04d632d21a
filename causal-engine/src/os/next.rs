//! Finds the function that a wrapper stands in for.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The next definition of a symbol after the loader's own, looked up on first use.
///
/// One for a function that the loader wraps belongs in the section `rocprofsys_next`, which is looked up at the start. Later, the
/// C library's own symbol may name the wrapper.
pub struct Next {
    name: &'static CStr,
    version: Option<&'static CStr>,
    address: AtomicPtr<c_void>,
}

impl Next {
    /// Where in it the address is, once it has been looked up.
    pub const ADDRESS_OFFSET: usize = std::mem::offset_of!(Next, address);

    /// A symbol that has not been looked up yet.
    pub const fn new(name: &'static CStr) -> Next {
        Next::in_version(name, None)
    }

    /// The same, in one of the versions that glibc has of it.
    pub const fn in_version(name: &'static CStr, version: Option<&'static CStr>) -> Next {
        Next { name, version, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// The symbol's name.
    pub fn name(&self) -> &'static CStr {
        self.name
    }

    /// Its address, or null. The first call takes the dynamic loader's lock.
    #[inline(always)]
    pub fn get(&self) -> *mut c_void {
        let address = self.address.load(Relaxed);
        if address.is_null() { self.look_up() } else { address }
    }

    /// Like [`Self::get`], but a function that no library has yet fails with `ENOSYS`.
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
        Some(self.look_up()).filter(|address| !address.is_null()).unwrap_or(unsupported as *mut c_void)
    }

    #[cold]
    #[inline(never)]
    fn look_up(&self) -> *mut c_void {
        let errno = super::errno();
        // SAFETY: the names are C strings, and `dlerror` clears a failure's message, which is not the program's to see.
        let address = unsafe {
            let first = libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr());
            let exact = self.version.map(|version| libc::dlvsym(libc::RTLD_NEXT, self.name.as_ptr(), version.as_ptr()));
            if first.is_null() || exact.is_some_and(|exact| exact.is_null()) {
                libc::dlerror();
            }
            // A library that stands in for every version, as a sanitizer does, is passed over when one is asked for.
            exact.filter(|&exact| are_in_one_object(exact.addr(), first.addr())).unwrap_or(first)
        };
        self.address.store(address, Relaxed);
        super::set_errno(errno);
        address
    }
}

/// `dladdr` goes through every symbol of the object, so it is the last resort.
fn are_in_one_object(one: usize, other: usize) -> bool {
    let by_span = || super::objects::find(one as u64).map(|object| object.span.contains(&(other as u64)));
    one == other || by_span().unwrap_or_else(|| object_of(one) == object_of(other))
}

/// The base of the loaded object that holds an address, or null.
pub fn object_of(address: usize) -> *mut c_void {
    // SAFETY: zeroes are a valid `Dl_info`, and `dladdr` only compares the address.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const c_void, &mut info);
        info.dli_fbase
    }
}
