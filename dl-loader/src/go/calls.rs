//! Go makes its system calls without the C library, but all of a program's own go through one function of the runtime.
//! A jump at its start shows the engine a seccomp filter before it is installed, and a program before it is started.
//! It also takes the calls on sockets to libc's wrappers, and lengthens the runtime's polls in slow motion.

use super::clock::LONGER_POLLS;
use crate::libc_calls::confinement::{before_prctl, before_seccomp};
use crate::libc_calls::syscall::dispatch;
use crate::succession::{self, Program};
use causal_engine::os::{self, objects::Object};
use causal_engine::{channels, points};
use libc::{c_int, c_long};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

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

/// A goroutine's stack may have only some hundred bytes left, so threads borrow one of these. Its first byte says that it is taken.
#[repr(C, align(16))]
struct Stack([u8; 64 << 10]);
/// For the calls that are [`FORETOLD`]. Threads wait for it, and give it back before the call.
static mut STACK: Stack = Stack([0; _]);
/// For the calls that are [`WRAPPED`]. Those may block, so one that finds none free goes unseen.
static POOL: AtomicPtr<Stack> = AtomicPtr::new(std::ptr::null_mut());
const POOLED: usize = 128;

const FORETOLD: u8 = 1;
const WRAPPED: u8 = 2;
/// One of those for each call's number, or 0.
static WAYS: [u8; 512] = {
    let mut ways = [0; _];
    let mut number = 0;
    while number < ways.len() {
        ways[number] = match number as c_long {
            libc::SYS_seccomp | libc::SYS_prctl | libc::SYS_execve => FORETOLD,
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_recvfrom
            | libc::SYS_recvmsg
            | libc::SYS_recvmmsg
            | libc::SYS_accept
            | libc::SYS_accept4 => WRAPPED,
            libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_sendto
            | libc::SYS_sendmsg
            | libc::SYS_sendmmsg
            | libc::SYS_sendfile => WRAPPED,
            libc::SYS_connect | libc::SYS_socketpair | libc::SYS_close => WRAPPED,
            _ => 0,
        };
        number += 1;
    }
    ways
};

pub fn patch(object: &Object) {
    if POOL.load(Relaxed).is_null() {
        let Ok(start) = os::map_guarded(os::PAGE + POOLED * size_of::<Stack>()) else { return };
        POOL.store(start.as_ptr().wrapping_add(os::PAGE).cast(), Relaxed);
    }
    points::note_unseen_waits();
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

/// Leaves the registers as the moves would, or as the call would, but for those that a Go function may change.
#[unsafe(naked)]
unsafe extern "C" fn detour() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "mov r10, rsi",
        "mov rdx, rdi",
        "mov rsi, rcx",
        "mov rdi, rbx",
        "cmp rax, {poll}",
        "jne 5f",
        lengthen_poll!(),
        "5: cmp rax, {numbers}",
        "jae 2f",
        "lea r11, [rip + {ways}]",
        "cmp byte ptr [r11 + rax], {foretold}",
        "je 3f",
        "jb 2f",
        // Each thread looks first where its thread pointer says, so that few share a stack's first byte.
        "mov r12, qword ptr fs:[0]",
        "shr r12, 12",
        "mov ebx, {pooled}",
        "6: lea r11, [r12 + rbx]",
        "and r11d, {pooled} - 1",
        "imul r11, r11, {size}",
        "add r11, qword ptr [rip + {pool}]",
        "mov cl, 1",
        "xchg byte ptr [r11], cl",
        "test cl, cl",
        "jz 7f",
        "dec ebx",
        "jnz 6b",
        "2: jmp qword ptr [rip + {resume}]",
        "3: lea r11, [rip + {stack}]",
        "mov cl, 1",
        "xchg byte ptr [r11], cl",
        "test cl, cl",
        "jnz 3b",
        "7: push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "lea rsp, [r11 + {size}]",
        ".irp register, r11, rax, r9, r8, r10, rdx, rsi, rdi",
        "push \\register",
        ".endr",
        "mov rdi, rsp",
        "mov rsi, qword ptr [rbp + 8]",
        "call {handle}",
        "mov ecx, eax",
        ".irp register, rdi, rsi, rdx, r10, r8, r9, rax, r11",
        "pop \\register",
        ".endr",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        // Go keeps zero in it.
        "xorps xmm15, xmm15",
        "mov byte ptr [r11], 0",
        "test cl, cl",
        "jz 2b",
        // Past the `syscall`.
        "mov rcx, qword ptr [rip + {resume}]",
        "add rcx, 2",
        "jmp rcx",
        ".cfi_endproc",
        poll = const libc::SYS_epoll_pwait,
        longer = sym LONGER_POLLS,
        ways = sym WAYS,
        numbers = const WAYS.len(),
        foretold = const FORETOLD,
        resume = sym RESUME,
        pool = sym POOL,
        pooled = const POOLED,
        stack = sym STACK,
        size = const size_of::<Stack>(),
        handle = sym handle,
    )
}

/// The registers of a system call.
#[repr(C)]
struct Call {
    arguments: [usize; 6],
    /// The result takes its place.
    number: c_long,
}

/// Returns whether it has made the call.
unsafe extern "C" fn handle(call: &mut Call, caller: u64) -> bool {
    let Call { arguments: [a, b, c, d, e, f], number } = *call;
    // SAFETY: these are the program's arguments to that call, and Go copies the environment for each `exec`.
    unsafe {
        match number {
            libc::SYS_seccomp => before_seccomp(a as u32, b as u32, c),
            libc::SYS_prctl => before_prctl(a as c_int, b, c),
            libc::SYS_execve => succession::before_bare_exec(Program::Path(a as _), c as _),
            _ if matches!(number, libc::SYS_socketpair | libc::SYS_close) || channels::proves_a_socket(a as c_int) => {
                os::tls::set_caller(caller);
                let result = dispatch(number, a, b, c, d, e, f);
                call.number = if result == -1 { -c_long::from(os::errno()) } else { result };
                return true;
            }
            _ => {}
        }
    }
    false
}
