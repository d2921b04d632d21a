//! The program's own action for the sampling signal, and its delivery.

use super::{directed, mask};
use crate::os::{self, Next, mask_bits as bits};
use crate::run;
use crate::sampling::SIGNAL;
use crate::thread::mask::{BIT, bit};
use libc::{c_int, c_void, sigaction, siginfo_t};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};

/// glibc adds this flag to every action, and reports it.
const SA_RESTORER: c_int = 0x0400_0000;

/// The engine's handler, once it is installed.
static OURS: AtomicUsize = AtomicUsize::new(0);
static HANDLER: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
static FLAGS: AtomicI32 = AtomicI32::new(0);
static MASK: AtomicU64 = AtomicU64::new(0);
/// A bit for each signal whose handler blocks ours without having asked to.
static SHIELDED: AtomicU64 = AtomicU64::new(0);

fn no_action() -> sigaction {
    // SAFETY: zeroes are the default action.
    unsafe { std::mem::zeroed() }
}

fn real_sigaction(signal: c_int, new: Option<&sigaction>, old: Option<&mut sigaction>) -> c_int {
    static NEXT: Next = Next::new(c"sigaction");
    type Function = unsafe extern "C" fn(c_int, Option<&sigaction>, Option<&mut sigaction>) -> c_int;
    // SAFETY: libc has this function, with this signature.
    unsafe { std::mem::transmute::<*mut c_void, Function>(NEXT.get())(signal, new, old) }
}

/// Installs our handler, which restarts system calls unless the program's own handler would not.
fn install_for(mut program: sigaction) {
    FLAGS.store(program.sa_flags, Relaxed);
    MASK.store(*bits(&mut program.sa_mask) & !bit(libc::SIGKILL) & !bit(libc::SIGSTOP), Relaxed);
    HANDLER.store(program.sa_sigaction, Relaxed);
    let mut action = no_action();
    action.sa_sigaction = OURS.load(Relaxed);
    let restart =
        if program.sa_sigaction > libc::SIG_IGN { program.sa_flags & libc::SA_RESTART } else { libc::SA_RESTART };
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | restart;
    *bits(&mut action.sa_mask) = u64::MAX;
    real_sigaction(SIGNAL, Some(&action), None);
}

/// Takes the sampling signal over, and shields the handlers that earlier constructors installed.
pub(in crate::signal) fn install(handler: usize) {
    OURS.store(handler, Relaxed);
    for signal in 1..=64 {
        let mut present = no_action();
        let is_valid = real_sigaction(signal, None, Some(&mut present)) == 0;
        if signal == SIGNAL {
            install_for(present);
        } else if is_valid && present.sa_flags & libc::SA_ONSTACK != 0 {
            change_action(signal, Some(present), None);
        }
    }
}

/// Whether changes to `signal` must go through [`change_action`].
pub fn is_disguised(signal: c_int) -> bool {
    signal == SIGNAL && OURS.load(Relaxed) != 0
}

/// `sigaction` as the program sees it.
pub fn change_action(signal: c_int, new: Option<sigaction>, mut old: Option<&mut sigaction>) -> c_int {
    if is_disguised(signal) {
        if let Some(old) = old {
            *old = no_action();
            (old.sa_sigaction, old.sa_flags) = (HANDLER.load(Relaxed), FLAGS.load(Relaxed));
            *bits(&mut old.sa_mask) = MASK.load(Relaxed);
        }
        match new {
            Some(new) if run::is_own_process() => {
                install_for(sigaction { sa_flags: new.sa_flags | SA_RESTORER, ..new });
            }
            Some(new) => return real_sigaction(signal, Some(&new), None),
            None => {}
        }
        return 0;
    }
    // A sample must not nest on an alternate stack that was sized for one handler.
    let (mut new, mut shield) = (new, false);
    if let Some(new) = new.as_mut().filter(|new| new.sa_flags & libc::SA_ONSTACK != 0 && OURS.load(Relaxed) != 0) {
        shield = *bits(&mut new.sa_mask) & BIT == 0;
        *bits(&mut new.sa_mask) |= BIT;
    }
    let result = real_sigaction(signal, new.as_ref(), old.as_deref_mut());
    if result == 0 {
        let was_shielded = SHIELDED.load(Relaxed) & bit(signal) != 0;
        if let Some(old) = old.filter(|_| was_shielded) {
            *bits(&mut old.sa_mask) &= !BIT;
        }
        if new.is_some() && shield != was_shielded && run::is_own_process() {
            SHIELDED.fetch_xor(bit(signal), Relaxed);
        }
    }
    result
}

/// Hands the program a signal that was meant for it.
///
/// # Safety
/// The arguments must be those that the kernel passed to the handler.
pub(in crate::signal) unsafe fn deliver(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the caller vouches for both.
    let (details, interrupted) = unsafe { (&*info, &mut *context.cast::<libc::ucontext_t>()) };
    if details.si_code == libc::SI_TKILL {
        directed::note_arrival();
    }
    if mask::hold_back(details, interrupted) {
        return;
    }
    let (handler, flags) = (HANDLER.load(Relaxed), FLAGS.load(Relaxed));
    if handler <= libc::SIG_IGN {
        return;
    }
    if flags & libc::SA_RESETHAND != 0 {
        HANDLER.store(libc::SIG_DFL, Relaxed);
    }
    let itself = if flags & libc::SA_NODEFER == 0 { BIT } else { 0 };
    os::change_signal_mask(libc::SIG_SETMASK, *bits(&mut interrupted.uc_sigmask) | MASK.load(Relaxed) | itself);
    type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);
    // SAFETY: the program installed it. The kernel too calls every handler with all three arguments.
    unsafe { std::mem::transmute::<usize, Handler>(handler)(signal, info, context) }
}
