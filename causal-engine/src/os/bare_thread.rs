//! One thread that the C library does not know of. So the process stays single-threaded to that, which matters to its
//! allocator, to `fork` and to the exit of the last thread, and the thread can be started from a signal handler.

use super::{is_forbidden, process_id, sleep, syscall};
use crate::{MICROSECOND, SECOND};
use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

/// Its stack, and above that what its thread pointer points to, where compiled code keeps the stack's canary.
#[repr(C, align(64))]
struct Memory(UnsafeCell<[u8; STACK + 256]>);

// SAFETY: only the thread uses it, and there is one at a time.
unsafe impl Sync for Memory {}

const STACK: usize = 64 << 10;
/// Where glibc keeps the key to its pointers, from the thread pointer. Before 2.31 its `clock_gettime` needs that.
const POINTER_GUARD: usize = 0x30;
static MEMORY: Memory = Memory(UnsafeCell::new([0; _]));
/// The ID of the latest, or 0.
static ID: AtomicU32 = AtomicU32::new(0);
/// The kernel clears this once the thread has left its stack.
static ON_STACK: AtomicU32 = AtomicU32::new(0);

/// What starting and ending it asks of the kernel.
pub(crate) const CALLS: [libc::c_long; 2] = [libc::SYS_clone, libc::SYS_exit];

/// The flags of glibc's threads, which a seccomp filter that allows threads will know.
pub(crate) const FLAGS: libc::c_int = libc::CLONE_VM
    | libc::CLONE_FS
    | libc::CLONE_FILES
    | libc::CLONE_SIGHAND
    | libc::CLONE_THREAD
    | libc::CLONE_SYSVSEM
    | libc::CLONE_SETTLS
    | libc::CLONE_PARENT_SETTID
    | libc::CLONE_CHILD_CLEARTID;

/// Starts it, with the caller's signal mask, once the last has gone. Returns its ID.
///
/// # Safety
/// `work` must use no thread-local storage, `errno` included. No other thread may be in this function.
pub(crate) unsafe fn start(work: extern "C" fn()) -> Option<u32> {
    (!CALLS.into_iter().any(is_forbidden) && await_end(|| {})).then_some(())?;
    let top = MEMORY.0.get() as usize + STACK;
    let result: isize;
    // SAFETY: the new thread runs `work` on a stack that nothing else uses, and never leaves this block.
    unsafe {
        std::arch::asm!(
            "mov rcx, fs:[{guard}]",
            "mov [r8 + {guard}], rcx",
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "xor ebp, ebp",
            "call r9",
            "xor edi, edi",
            "mov eax, {exit}",
            "syscall",
            "2:",
            guard = const POINTER_GUARD,
            exit = const libc::SYS_exit,
            inlateout("rax") libc::SYS_clone => result,
            in("rdi") FLAGS as usize, in("rsi") top, in("rdx") ON_STACK.as_ptr(), in("r10") ON_STACK.as_ptr(),
            in("r8") top, in("r9") work,
            out("rcx") _, lateout("r11") _,
        );
    }
    u32::try_from(result).ok().inspect(|&id| ID.store(id, SeqCst))
}

/// Waits until the process no longer has it, but not for ever: a debugger may hold it. `prod` is called meanwhile.
pub(crate) fn await_end(prod: impl Fn()) -> bool {
    // SAFETY: signal 0 only asks whether there is such a thread.
    let exists =
        |id: u32| id != 0 && unsafe { syscall(libc::SYS_tgkill, [process_id() as usize, id as usize, 0]) }.is_ok();
    let give_up = super::now() + SECOND;
    while exists(ID.load(SeqCst)) {
        if super::now() > give_up {
            return ON_STACK.load(SeqCst) == 0;
        }
        prod();
        sleep(20 * MICROSECOND);
    }
    ID.store(0, SeqCst);
    true
}
