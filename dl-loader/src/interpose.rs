//! Declares functions that stand in for those of later libraries.

use causal_engine::os::Next;

/// Instructions that note the return address for `tls::caller`, and go on in the operand. No call passes anything in the
/// two registers that they use.
macro_rules! note_caller_and_jump {
    () => {
        ".cfi_startproc
        mov r11, qword ptr [rip + rocprofsys_engine_thread@GOTTPOFF]
        mov r10, qword ptr [rsp]
        mov qword ptr fs:[r11 + 16], r10
        jmp {}
        .cfi_endproc"
    };
}

/// The body of a naked function that does so, and goes on in `$wrapper`.
macro_rules! enter_wrapper {
    ($wrapper:path) => {
        std::arch::naked_asm!(note_caller_and_jump!(), sym $wrapper)
    };
}

macro_rules! c_string {
    ($text:expr) => {
        match std::ffi::CStr::from_bytes_with_nul(concat!($text, "\0").as_bytes()) {
            Ok(text) => text,
            Err(_) => c"",
        }
    };
}

/// The body of a naked function with no floating-point argument that jumps to the function which `$choose` returns for them, leaving
/// the stack as the caller made it.
macro_rules! jump_to_choice {
    ($choose:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".irp register, rax, rdi, rsi, rdx, rcx, r8, r9",
            "push \\register",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            "call {choose}",
            "mov r11, rax",
            ".irp register, r9, r8, rcx, rdx, rsi, rdi, rax",
            "pop \\register",
            ".cfi_adjust_cfa_offset -8",
            ".endr",
            "jmp r11",
            ".cfi_endproc",
            choose = sym $choose,
        )
    };
}

/// Exports each function. In its body, the name between the bars is the function that it stands in for.
///
/// Where glibc has an old and a new function of one name, `name @ "OLD" "NEW"` exports a wrapper for each version.
///
/// `@hot` is for one that programs call millions of times a second. While the engine is dormant, it is a bare jump.
///
/// All are `"C-unwind"`, because cancellation unwinds through them. A variadic function is declared with its most
/// arguments, which x86-64 passes in the same registers.
macro_rules! interpose {
    ($(fn $($name:ident $(@ $old:literal $new:literal)?)|+ ($($arguments:tt)*) -> $result:ty = |$real:ident| $body:expr;)*) => {
        $(interpose!(@each [$([$name $($old $new)?])+] ($($arguments)*) $result, $real, $body);)*
    };
    (@hot $name:ident ($($argument:ident: $type:ty),*) -> $result:ty = |$real:ident| $body:expr) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "cmp byte ptr [rip + {dormant}], 0",
                "je 2f",
                "jmp qword ptr [rip + {next} + {offset}]",
                ".cfi_endproc",
                "2:",
                note_caller_and_jump!(),
                sym $name::wrapper,
                dormant = sym causal_engine::run::IS_DORMANT,
                next = sym $name::NEXT,
                offset = const causal_engine::os::Next::ADDRESS_OFFSET,
            )
        }

        interpose!(@wrapper $name $name, None, ($($argument: $type),*) $result, $real, $body);
    };
    (@each [$($names:tt)+] $arguments:tt $result:ty, $real:ident, $body:expr) => {
        $(interpose!(@one $names $arguments $result, $real, $body);)+
    };
    (@one [$name:ident] ($($argument:ident: $type:ty),*) $result:ty, $real:ident, $body:expr) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            enter_wrapper!($name::wrapper)
        }

        interpose!(@wrapper $name $name, None, ($($argument: $type),*) $result, $real, $body);
    };
    (@one [$name:ident $old:literal $new:literal] $arguments:tt $result:ty, $real:ident, $body:expr) => {
        mod $name {
            use super::*;

            interpose!(@version old $name "@" $old $arguments $result, $real, $body);
            interpose!(@version new $name "@@" $new $arguments $result, $real, $body);
        }
    };
    (@version $module:ident $name:ident $mark:literal $version:literal $arguments:tt $result:ty, $real:ident, $body:expr) => {
        std::arch::global_asm!(
            ".pushsection .text",
            concat!(".globl \"", stringify!($name), $mark, $version, "\""),
            concat!(".type \"", stringify!($name), $mark, $version, "\", @function"),
            concat!("\"", stringify!($name), $mark, $version, "\":"),
            note_caller_and_jump!(),
            ".popsection",
            sym $module::wrapper,
        );

        interpose!(@wrapper $module $name, Some(c_string!($version)), $arguments $result, $real, $body);
    };
    (@wrapper $module:ident $name:ident, $version:expr, ($($argument:ident: $type:ty),*) $result:ty, $real:ident, $body:expr) => {
        #[allow(non_snake_case)]
        mod $module {
            #[allow(unused_imports)]
            use super::*;

            #[unsafe(link_section = "rocprofsys_next")]
            pub(super) static NEXT: causal_engine::os::Next =
                causal_engine::os::Next::in_version(c_string!(stringify!($name)), $version);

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
    causal_engine::os::objects::refresh();
    unsafe extern "C" {
        static __start_rocprofsys_next: u8;
        static __stop_rocprofsys_next: u8;
    }
    let (start, stop) = (&raw const __start_rocprofsys_next, &raw const __stop_rocprofsys_next);
    // SAFETY: the linker puts these symbols around the section, which holds nothing but the `NEXT` statics.
    let all = unsafe {
        std::slice::from_raw_parts(start.cast::<Next>(), (stop as usize - start as usize) / size_of::<Next>())
    };
    for missing in all.iter().filter(|next| next.get().is_null()) {
        crate::rebind::withdraw(missing.name());
    }
}
