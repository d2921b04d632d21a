//! Wrappers that forward a call without knowing its signature.
//!
//! No wrapped function takes a floating-point argument, so under the System V ABI its arguments are a row of words: six
//! in registers, then the rest on the stack. A wrapper passes on as many words as the longest signature has. The callee
//! ignores the surplus, and a table only has to say which word holds the stream. A `dim3` takes two words, and a
//! structure of more than 16 bytes goes on the stack without using up a register.

use crate::library;
use causal_engine::os::recovery;
use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// The words of a call. Those of arguments narrower than 64 bits have undefined upper halves.
pub type Args = [usize; 14];

type W = usize;
pub type Function = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W, W, W) -> usize;

thread_local! {
    /// What the program's present call returned, once it has been made.
    static RESULT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// A runtime's function.
pub struct Entry {
    pub name: &'static CStr,
    /// What stands in for it, if it is wrapped.
    pub wrapper: Option<Function>,
    real: AtomicPtr<c_void>,
}

impl Entry {
    /// A function that only the adapter calls.
    pub const fn unwrapped(name: &'static CStr) -> Self {
        Self { name, wrapper: None, real: AtomicPtr::new(null_mut()) }
    }

    /// `name` ends in a NUL.
    pub const fn named(name: &'static str, wrapper: Option<Function>) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("not a C string") };
        Self { name, wrapper, real: AtomicPtr::new(null_mut()) }
    }

    /// The runtime's own function. A miss is not remembered, as the runtime may be loaded later.
    pub fn real(&self) -> Option<*mut c_void> {
        self.bound().or_else(|| library::find(self.name).map(|found| self.bind(found)))
    }

    pub fn bound(&self) -> Option<*mut c_void> {
        Some(self.real.load(Acquire)).filter(|real| !real.is_null())
    }

    /// Offers the runtime's own function, and returns the one that is in use.
    pub fn bind(&self, real: *mut c_void) -> *mut c_void {
        self.real.compare_exchange(null_mut(), real, AcqRel, Acquire).err().unwrap_or(real)
    }

    /// Makes the program's call. Wrappers check first that the function exists.
    pub fn forward(&self, args: &Args) -> usize {
        // SAFETY: these are the program's own arguments to this function, or equivalents of them.
        let result = self.bound().map_or(usize::MAX, |real| unsafe { invoke(real, args) });
        RESULT.set(Some(result));
        result
    }

    /// Lets an adapter handle the program's call. If the adapter fails, the call is still made, and only once.
    #[inline(never)]
    pub fn follow(&self, args: &Args, adapter: &dyn Fn() -> usize) -> usize {
        let outer = RESULT.take();
        let result = recovery::guarded(adapter).or(RESULT.get());
        let result = result.or_else(|| self.real().map(|_| self.forward(args))).unwrap_or(usize::MAX);
        RESULT.set(outer);
        result
    }

    /// Makes a call of the adapter's own. `None` if the runtime lacks the function.
    ///
    /// # Safety
    /// `words` must be valid arguments for it.
    pub unsafe fn call(&self, words: &[usize]) -> Option<usize> {
        let mut args = Args::default();
        args[..words.len()].copy_from_slice(words);
        // SAFETY: by this function's contract.
        Some(unsafe { invoke(self.real()?, &args) })
    }
}

/// # Safety
/// `function` must take these words, or the first few of them.
unsafe fn invoke(function: *mut c_void, &[a, b, c, d, e, f, g, h, i, j, k, l, m, n]: &Args) -> usize {
    // SAFETY: the caller pops stack arguments, so surplus ones are harmless.
    unsafe { std::mem::transmute::<*mut c_void, Function>(function)(a, b, c, d, e, f, g, h, i, j, k, l, m, n) }
}

/// The word that passes `value` by pointer, for the callee to fill in.
pub fn out<T>(value: &mut T) -> usize {
    std::ptr::from_mut(value) as usize
}

/// The status code in a returned word.
pub fn status(word: usize) -> i32 {
    word as i32
}

/// Exports each name as a wrapper that calls `$handler(entry, role, args)`, and lists them all in `ENTRIES`.
macro_rules! entries {
    ($handler:expr; $($($name:ident)+ => $role:expr,)*) => {
        $($(
            #[allow(non_snake_case)]
            pub mod $name {
                use super::*;
                use $crate::entry::Entry;
                type W = usize;

                pub static ENTRY: Entry = Entry::named(concat!(stringify!($name), "\0"), Some(handed_out));

                // Apart from the exported symbol, whose address a definition in the program would replace.
                #[unsafe(naked)]
                unsafe extern "C-unwind" fn handed_out(
                    _: W, _: W, _: W, _: W, _: W, _: W, _: W, _: W, _: W, _: W, _: W, _: W, _: W, _: W,
                ) -> W {
                    enter_wrapper!(wrapper)
                }

                extern "C-unwind" fn wrapper(
                    a: W, b: W, c: W, d: W, e: W, f: W, g: W, h: W, i: W, j: W, k: W, l: W, m: W, n: W,
                ) -> W {
                    let args = [a, b, c, d, e, f, g, h, i, j, k, l, m, n];
                    ENTRY.follow(&args, &|| $handler(&ENTRY, const { &$role }, &args))
                }

                #[unsafe(naked)]
                #[unsafe(no_mangle)]
                unsafe extern "C" fn $name() {
                    enter_wrapper!(wrapper)
                }
            }
        )+)*

        pub static ENTRIES: &[&$crate::entry::Entry] = &[$($(&$name::ENTRY,)+)*];
    };
}
pub(crate) use entries;
