//! Go makes its system calls without the C library, but all of a program's own go through one function of the runtime.
//! A jump at its start shows the engine a seccomp filter before it is installed, and a program before it is started.
//! It also lengthens the runtime's polls in slow motion.

use super::clock::LONGER_POLLS;
use crate::libc_calls::confinement::{before_prctl, before_seccomp};
use crate::succession::{self, Program};
use causal_engine::os::{self, objects::Object};
use libc::{c_int, c_long};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The start of `Syscall6` from Go 1.19 on: the four moves that [`detour`] repeats, `syscall`, and `cmp rax, -4095`.
const START: (&[u8], u8) = (b"\x49\x89\xf2\x48\x89\xfa\x48\x89\xce\x48\x89\xdf\x0f\x05\x48\x3d\x01\xf0\xff\xff", RDX);
/// The end of the runtime's own `epollwait` up to Go 1.19: `mov r8, 0`, `mov eax, 281` and `syscall`.
const POLL: (&[u8], u8) = (b"\x49\xc7\xc0\0\0\0\0\xb8\x19\x01\0\0\x0f\x05", RAX);
/// The registers that those moves overwrite, and that a jump can therefore use.
const RAX: u8 = 0;
const RDX: u8 = 2;
const MOVES: usize = 12;

/// The addresses of those `syscall`s. Go supports one runtime in a process.
static RESUME: AtomicU64 = AtomicU64::new(0);
static RESUME_POLL: AtomicU64 = AtomicU64::new(0);

/// A goroutine's stack may have only some hundred bytes left, so threads take turns on this one.
#[repr(C, align(16))]
struct Stack([u8; 64 << 10]);
static mut STACK: Stack = Stack([0; _]);
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub fn patch(object: &Object) {
    jump(object, START, &RESUME, detour);
    jump(object, POLL, &RESUME_POLL, detour_of_poll);
}

/// Replaces the moves at the start of `code` with a jump, and notes where they ended.
fn jump(object: &Object, (code, register): (&[u8], u8), resume: &AtomicU64, to: unsafe extern "C" fn()) -> Option<()> {
    (resume.load(Relaxed) == 0).then_some(())?;
    let start =
        super::find(object, |segment| segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_X != 0, code)?;
    let (moves, rights) = (start..start + MOVES as u64, object.rights_at(start)?);
    let [a, b, c, d, e, f, g, h] = (to as *const () as u64).to_le_bytes();
    // SAFETY: no thread runs those bytes yet, and their page gets its rights back.
    unsafe {
        os::protect(moves.clone(), rights | libc::PROT_WRITE).ok()?;
        resume.store(moves.end, Relaxed);
        // mov register, to; jmp register
        (start as *mut [u8; MOVES]).write([0x48, 0xb8 + register, a, b, c, d, e, f, g, h, 0xff, 0xe0 + register]);
        os::protect(moves, rights).ok()
    }
}

/// Instructions that lengthen the timeout of an `epoll_pwait`, using the two registers that `syscall` overwrites.
macro_rules! lengthen_poll {
    () => {
        "test r10d, r10d
        jle 4f
        mov ecx, 3
        cmp r10d, ecx
        cmovl ecx, r10d
        lea r11, [rip + {longer}]
        add r10d, dword ptr [r11 + 4 * rcx - 4]
        4:"
    };
}

#[unsafe(naked)]
unsafe extern "C" fn detour_of_poll() {
    std::arch::naked_asm!(
        "xor r8d, r8d",
        "mov eax, {poll}",
        lengthen_poll!(),
        "jmp qword ptr [rip + {resume}]",
        poll = const libc::SYS_epoll_pwait,
        longer = sym LONGER_POLLS,
        resume = sym RESUME_POLL,
    )
}

/// Leaves the registers as the moves would, but for those that a Go function may change.
#[unsafe(naked)]
unsafe extern "C" fn detour() {
    std::arch::naked_asm!(
        "mov r10, rsi",
        "mov rdx, rdi",
        "mov rsi, rcx",
        "mov rdi, rbx",
        "cmp rax, {poll}",
        "jne 5f",
        lengthen_poll!(),
        "5: cmp rax, {seccomp}",
        "je 3f",
        "cmp rax, {execve}",
        "je 3f",
        "cmp rax, {prctl}",
        "jne 2f",
        "cmp edi, {set_seccomp}",
        "je 3f",
        "2: jmp qword ptr [rip + {resume}]",
        "3: mov cl, 1",
        "xchg byte ptr [rip + {is_taken}], cl",
        "test cl, cl",
        "jnz 3b",
        "mov rcx, rsp",
        "lea rsp, [rip + {stack} + {size}]",
        ".irp register, rcx, rax, rdi, rsi, rdx, r10, r8, r9",
        "push \\register",
        ".endr",
        "mov rcx, rax",
        "call {before}",
        ".irp register, r9, r8, r10, rdx, rsi, rdi, rax, rsp",
        "pop \\register",
        ".endr",
        // Go keeps zero in it.
        "xorps xmm15, xmm15",
        "mov byte ptr [rip + {is_taken}], 0",
        "jmp 2b",
        poll = const libc::SYS_epoll_pwait,
        longer = sym LONGER_POLLS,
        seccomp = const libc::SYS_seccomp,
        execve = const libc::SYS_execve,
        prctl = const libc::SYS_prctl,
        set_seccomp = const libc::PR_SET_SECCOMP,
        resume = sym RESUME,
        is_taken = sym IS_TAKEN,
        stack = sym STACK,
        size = const size_of::<Stack>(),
        before = sym before_call,
    )
}

unsafe extern "C" fn before_call(a: usize, b: usize, c: usize, number: c_long) {
    // SAFETY: these are the program's arguments to that call, and Go copies the environment for each `exec`.
    unsafe {
        match number {
            libc::SYS_seccomp => before_seccomp(a as u32, b as u32, c),
            libc::SYS_prctl => before_prctl(a as c_int, b, c),
            _ => succession::before_bare_exec(Program::Path(a as _), c as _),
        }
    }
}
