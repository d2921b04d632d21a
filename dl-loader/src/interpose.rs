//! Declares functions that stand in for those of later libraries.

use causal_engine::os::Next;

/// Exports each function. In its body, the name between the bars is the function that it stands in for.
///
/// All are `"C-unwind"`, because cancellation unwinds through them. A variadic function is declared with its most
/// arguments, which x86-64 passes in the same registers.
macro_rules! interpose {
    ($(fn $($name:ident)|+ ($($arguments:tt)*) -> $result:ty = |$real:ident| $body:expr;)*) => {
        $(interpose!(@each [$($name)+] ($($arguments)*) $result, $real, $body);)*
    };
    (@each [$($name:ident)+] $arguments:tt $result:ty, $real:ident, $body:expr) => {
        $(interpose!(@one $name $arguments $result, $real, $body);)+
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) $result:ty, $real:ident, $body:expr) => {
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            #[unsafe(link_section = "rocprofsys_next")]
            static NEXT: causal_engine::os::Next = causal_engine::os::Next::new(
                match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => c"",
                },
            );
            type Real = unsafe extern "C-unwind" fn($($type),*) -> $result;
            // SAFETY: the real function has this signature, and the caller has kept its contract, which is all that
            // the body relies on.
            unsafe {
                let $real = std::mem::transmute::<*mut std::ffi::c_void, Real>(NEXT.function());
                $body
            }
        }
    };
}

/// Looks up every real function now: `dlsym` takes a lock, and a wrapper's first call may be in a signal handler.
pub fn resolve_all() {
    unsafe extern "C" {
        static __start_rocprofsys_next: u8;
        static __stop_rocprofsys_next: u8;
    }
    let (start, stop) = (&raw const __start_rocprofsys_next, &raw const __stop_rocprofsys_next);
    // SAFETY: the linker puts these symbols around the section, which holds nothing but the `NEXT` statics.
    let all = unsafe {
        std::slice::from_raw_parts(start.cast::<Next>(), (stop as usize - start as usize) / size_of::<Next>())
    };
    for next in all {
        next.function();
    }
}
