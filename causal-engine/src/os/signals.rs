//! Signal masks and actions as the kernel has them. glibc refuses to touch the signal that samples arrive by.

use super::{Outcome, fetch, process_id, syscall, thread_id};
use libc::c_int;

/// The sampling signal: the one that glibc keeps for cancelling threads.
///
/// It is a real-time signal, so a sample never merges with another signal. And no program can block it, wait for it or
/// handle it through the C library, which leaves it out of every set.
pub const SIGNAL: c_int = 32;

/// A signal in a mask.
pub const fn bit(signal: c_int) -> u64 {
    1u64.wrapping_shl(signal.wrapping_sub(1) as u32)
}

const SA_RESTORER: u64 = 0x0400_0000;

// Unwinders know a signal's frame by these very instructions, at an address that no function's tables cover.
std::arch::global_asm!(
    ".pushsection .text.rocprofsys_restorer,\"ax\",@progbits",
    ".globl rocprofsys_restorer",
    ".hidden rocprofsys_restorer",
    "nop",
    "rocprofsys_restorer:",
    "mov rax, 15",
    "syscall",
    ".popsection",
);

unsafe extern "C" {
    fn rocprofsys_restorer();
}

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Action {
    /// A function, `SIG_DFL` or `SIG_IGN`.
    pub handler: usize,
    /// `SA_` flags.
    pub flags: u64,
    restorer: usize,
    /// The signals that are blocked while it runs.
    pub mask: u64,
}

impl Action {
    /// A handler of three arguments that runs undisturbed on the alternate stack, and restarts system calls.
    pub fn handled_by(handler: usize) -> Action {
        let flags = (libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART) as u64 | SA_RESTORER;
        Action { handler, flags, restorer: rocprofsys_restorer as *const () as usize, mask: u64::MAX }
    }

    /// The same action, with one more signal in its mask.
    pub fn also_blocking(self, signal: c_int) -> Action {
        Action { mask: self.mask | bit(signal), ..self }
    }
}

/// Installs an action if one is given. Returns the previous one.
///
/// # Safety
/// Its handler must be fit to run at any time.
pub unsafe fn swap_action(signal: c_int, new: Option<&Action>) -> Outcome<Action> {
    let new = new.map_or(0, |action| std::ptr::from_ref(action) as usize);
    // SAFETY: the call reads one action and writes one.
    unsafe { fetch(libc::SYS_rt_sigaction, |old| [signal as usize, new, old, 8]) }
}

/// The word of a signal set that the kernel uses.
pub(crate) fn mask_bits(set: &mut libc::sigset_t) -> &mut u64 {
    // SAFETY: a `sigset_t` is an array of words.
    unsafe { &mut *std::ptr::from_mut(set).cast() }
}

/// Changes this thread's signal mask. Returns the old one.
pub fn change_signal_mask(how: c_int, mask: u64) -> u64 {
    // SAFETY: the call reads one mask and writes one.
    unsafe { fetch(libc::SYS_rt_sigprocmask, |old| [how as usize, &raw const mask as usize, old, 8]) }.unwrap_or(0)
}

/// Runs `work` with the signals of `mask` blocked.
#[inline(always)]
pub fn with_blocked<T>(mask: u64, work: impl FnOnce() -> T) -> T {
    let before = change_signal_mask(libc::SIG_BLOCK, mask);
    let result = work();
    change_signal_mask(libc::SIG_UNBLOCK, mask & !before);
    result
}

/// Runs `work` with every signal blocked.
#[inline(always)]
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    with_blocked(u64::MAX, work)
}

/// The signals that are pending and blocked.
pub(crate) fn pending_signals() -> u64 {
    // SAFETY: the call writes one mask.
    unsafe { fetch(libc::SYS_rt_sigpending, |set| [set, 8]) }.unwrap_or(0)
}

/// Drops every sample that is on its way to any thread, as ignoring a signal does.
pub(crate) fn discard_samples() {
    // SAFETY: the action that was there is put back.
    unsafe {
        if let Ok(present) = swap_action(SIGNAL, Some(&Action { handler: libc::SIG_IGN, ..Action::default() })) {
            let _ = swap_action(SIGNAL, Some(&present));
        }
    }
}

/// Sends `signal` to this process.
pub(crate) fn signal_process(signal: c_int) {
    // SAFETY: the call touches no memory.
    let _ = unsafe { syscall(libc::SYS_kill, [process_id() as usize, signal as usize]) };
}

/// From the handler of `signal`: lets its default action end the process once the handler returns.
pub(crate) fn die_of(signal: c_int) {
    // SAFETY: the default action runs no code, and the second call touches no memory.
    unsafe {
        let _ = swap_action(signal, Some(&Action::default()));
        let _ = syscall(libc::SYS_tgkill, [process_id() as usize, thread_id() as usize, signal as usize]);
    }
}
