//! Finds the preloaded profiler's functions, once each, and calls them with C strings.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// One of the profiler's entry points.
pub struct Hook {
    symbol: &'static CStr,
    /// [`UNRESOLVED`], null without a profiler, or the function.
    address: AtomicPtr<c_void>,
}

const UNRESOLVED: *mut c_void = ptr::dangling_mut();

/// Begins a request.
pub static BEGIN: Hook = Hook::new(c"rocprofsys_causal_begin");
/// Ends a request.
pub static END: Hook = Hook::new(c"rocprofsys_causal_end");
/// Counts a visit.
pub static PROGRESS: Hook = Hook::new(c"rocprofsys_causal_progress");

impl Hook {
    const fn new(symbol: &'static CStr) -> Self {
        Self { symbol, address: AtomicPtr::new(UNRESOLVED) }
    }

    /// Calls the profiler, if there is one.
    #[inline]
    pub fn call(&self, label: &impl Label) {
        if !self.address.load(Ordering::Relaxed).is_null() {
            self.call_profiler(label.bytes());
        }
    }

    #[cold]
    fn call_profiler(&self, label: &[u8]) {
        let mut address = self.address.load(Ordering::Relaxed);
        if address == UNRESOLVED {
            address = find(self.symbol);
            self.address.store(address, Ordering::Relaxed);
        }
        if !address.is_null() {
            // SAFETY: `causal_api.h` gives all three symbols this type, and the label is NUL-terminated.
            with_nul(label, |label| unsafe {
                std::mem::transmute::<*mut c_void, unsafe extern "C" fn(*const c_char) -> c_int>(address)(label);
            });
        }
    }
}

/// A literal goes as it is, because the profiler knows it by its address. A short label is copied without allocating.
fn with_nul(label: &[u8], call: impl FnOnce(*const c_char)) {
    const SHORT: usize = 128;
    if label.last() == Some(&0) {
        call(label.as_ptr().cast());
    } else if label.len() < SHORT {
        let mut copy = [0; SHORT];
        copy[..label.len()].copy_from_slice(label);
        call(copy.as_ptr().cast());
    } else {
        call([label, &[0]].concat().as_ptr().cast());
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
fn find(symbol: &CStr) -> *mut c_void {
    unsafe extern "C" {
        fn dlsym(handle: *mut c_void, symbol: *const c_char) -> *mut c_void;
    }
    const RTLD_DEFAULT: *mut c_void = ptr::null_mut();
    // SAFETY: the name is NUL-terminated.
    unsafe { dlsym(RTLD_DEFAULT, symbol.as_ptr()) }
}

/// Annotated programs still build where the profiler does not run.
#[cfg(not(all(target_os = "linux", not(miri))))]
fn find(_symbol: &CStr) -> *mut c_void {
    ptr::null_mut()
}

/// What can name a progress point.
pub trait Label {
    /// The text, perhaps with a final NUL.
    fn bytes(&self) -> &[u8];
}

/// A label that the macros have already terminated.
#[derive(Debug)]
pub struct Literal(pub &'static str);

impl Label for Literal {
    fn bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl<T: AsRef<str>> Label for T {
    fn bytes(&self) -> &[u8] {
        self.as_ref().as_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_of_any_length_arrive_whole() {
        for length in [0, 1, 127, 128, 129, 5000] {
            let label = "x".repeat(length);
            // SAFETY: `with_nul` passes a NUL-terminated string.
            with_nul(label.bytes(), |text| assert_eq!(unsafe { CStr::from_ptr(text) }.to_bytes(), label.as_bytes()));
        }
    }

    #[test]
    fn a_literal_is_not_copied() {
        let literal = crate::label!("frame");
        with_nul(literal.bytes(), |text| assert_eq!(text, literal.0.as_ptr().cast()));
    }

    #[test]
    fn labels_are_evaluated_once_and_borrowed_without_a_profiler() {
        let mut evaluations = 0;
        let mut label = || {
            evaluations += 1;
            String::from("request")
        };
        let owned = label();
        crate::begin!(owned);
        crate::end!(owned);
        crate::progress!(label());
        crate::progress!("literal".to_uppercase());
        crate::scope!(label());
        crate::scope!(owned);
        assert_eq!((evaluations, owned.as_str()), (3, "request"));
    }
}
