//! Declares functions that stand in for those of later libraries.

use causal_engine::os::Next;

/// The body of a naked function that notes its return address for `tls::caller`, and goes on in `$wrapper`. No call
/// passes anything in the two registers that it uses.
macro_rules! enter_wrapper {
    ($wrapper:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "mov r11, qword ptr [rip + rocprofsys_engine_thread@GOTTPOFF]",
            "mov r10, qword ptr [rsp]",
            "mov qword ptr fs:[r11 + 16], r10",
            "jmp {}",
            ".cfi_endproc",
            sym $wrapper,
        )
    };
}

/// The body of a naked function of two arguments that jumps to the function which `$choose` returns for them, leaving
/// the stack as the caller made it.
macro_rules! jump_to_choice {
    ($choose:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 24",
            ".cfi_adjust_cfa_offset 24",
            "mov [rsp], rdi",
            "mov [rsp + 8], rsi",
            "call {choose}",
            "mov rdi, [rsp]",
            "mov rsi, [rsp + 8]",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "jmp rax",
            ".cfi_endproc",
            choose = sym $choose,
        )
    };
}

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
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            enter_wrapper!($name::wrapper)
        }

        #[allow(non_snake_case)]
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            #[unsafe(link_section = "rocprofsys_next")]
            pub(super) static NEXT: causal_engine::os::Next = causal_engine::os::Next::new(
                match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => c"",
                },
            );

            pub(super) unsafe extern "C-unwind" fn wrapper($($argument: $type),*) -> $result {
                type Real = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: the real function has this signature, and the caller has kept its contract, which is all
                // that the body relies on.
                unsafe {
                    let $real = std::mem::transmute::<*mut std::ffi::c_void, Real>(NEXT.function());
                    $body
                }
            }
        }
    };
}

/// Looks up every real function now: `dlsym` takes a lock, and a wrapper's first call may be in a signal handler.
pub fn resolve_all() {
    causal_engine::os::find_clock();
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
