//! `execl`, `execlp` and `execle`. The C library's own call `execve` directly, past its wrapper.

use libc::{c_char, c_int};

type Words = *const *const c_char;

/// Exports a function that lays its arguments after the first out as one array, and calls `$with_array`. The first five
/// come in registers, and are pushed in the place of the return address, just below the others.
macro_rules! with_array {
    ($($name:ident => $with_array:ident),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(path: *const c_char, first: *const c_char) -> c_int {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "pop r11",
                ".cfi_adjust_cfa_offset -8",
                ".cfi_register rip, r11",
                ".irp register, r9, r8, rcx, rdx, rsi, r11",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                ".cfi_offset rip, -48",
                "lea rsi, [rsp + 8]",
                "call {}",
                "mov r11, [rsp]",
                "mov [rsp + 40], r11",
                "add rsp, 40",
                ".cfi_adjust_cfa_offset -40",
                ".cfi_offset rip, -8",
                "ret",
                ".cfi_endproc",
                sym $with_array,
            )
        }
    )*};
}

with_array!(execl => by_path, execlp => by_name, execle => with_environment);

unsafe extern "C" fn by_path(path: *const c_char, arguments: Words) -> c_int {
    // SAFETY: the program has ended its list with a null pointer.
    unsafe { libc::execv(path, arguments) }
}

unsafe extern "C" fn by_name(name: *const c_char, arguments: Words) -> c_int {
    // SAFETY: as above.
    unsafe { libc::execvp(name, arguments) }
}

unsafe extern "C" fn with_environment(path: *const c_char, arguments: Words) -> c_int {
    // SAFETY: as above, and the environment follows that pointer.
    unsafe {
        let length = (0..).take_while(|&index| !arguments.add(index).read().is_null()).count();
        libc::execve(path, arguments, arguments.add(length + 1).read().cast())
    }
}
