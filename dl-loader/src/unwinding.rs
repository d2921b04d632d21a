//! Stands in for the unwinder's library, so that the loader does not bring `libgcc_s` into a program.
//!
//! Loaded first, the system's copy would take the place of a newer one that the program ships. The loader never
//! unwinds. Its frames only have to let a cancellation or an exception pass, as C's do, and the standard library's
//! personality routine does that when it is told that a frame has no landing pads.

std::arch::global_asm!(
    ".pushsection .text.rocprofsys_no_unwinder,\"ax\",@progbits",
    ".irp name, GetLanguageSpecificData, GetIP, GetIPInfo, GetCFA, GetRegionStart, GetTextRelBase, GetDataRelBase, SetGR, SetIP, Backtrace, FindEnclosingFunction",
    ".globl _Unwind_\\name",
    ".hidden _Unwind_\\name",
    "_Unwind_\\name:",
    ".endr",
    "xor eax, eax",
    "ret",
    ".globl _Unwind_Resume",
    ".hidden _Unwind_Resume",
    "_Unwind_Resume:",
    "ud2",
    ".popsection",
);
