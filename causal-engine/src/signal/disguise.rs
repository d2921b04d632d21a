//! Lets the program see its own handler, mask and alternate stack for the sampling signal, while the kernel has ours.

use super::{SIGNAL, handler};
use crate::os::{self, Next};
use crate::process;
use crate::thread::Thread;
use libc::{c_int, c_void, sigaction, siginfo_t, sigset_t, stack_t};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

const BIT: u64 = 1 << (SIGNAL - 1);
/// The kernel's signal frame with the largest register sets, and our first frames.
const ROOM_FOR_A_SAMPLE: usize = 4096;

static INSTALLED: AtomicBool = AtomicBool::new(false);
static HANDLER: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
static FLAGS: AtomicI32 = AtomicI32::new(0);
static MASK: AtomicU64 = AtomicU64::new(0);
/// A bit for each signal whose handler blocks ours without having asked to.
static SHIELDED: AtomicU64 = AtomicU64::new(0);

/// The word of a signal set that the kernel uses.
fn bits(set: &mut sigset_t) -> &mut u64 {
    // SAFETY: a `sigset_t` is an array of words.
    unsafe { &mut *std::ptr::from_mut(set).cast() }
}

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
fn install_for(program: &sigaction, old: Option<&mut sigaction>) {
    let mut action = no_action();
    action.sa_sigaction = handler::on_signal as *const () as usize;
    let restart =
        if program.sa_sigaction > libc::SIG_IGN { program.sa_flags & libc::SA_RESTART } else { libc::SA_RESTART };
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | restart;
    *bits(&mut action.sa_mask) = u64::MAX;
    real_sigaction(SIGNAL, Some(&action), old);
}

fn remember(mut action: sigaction) {
    FLAGS.store(action.sa_flags, Relaxed);
    MASK.store(*bits(&mut action.sa_mask), Relaxed);
    HANDLER.store(action.sa_sigaction, Relaxed);
}

pub(super) fn install() {
    let mut previous = no_action();
    install_for(&no_action(), Some(&mut previous));
    remember(previous);
    INSTALLED.store(true, Relaxed);
}

/// Whether changes to `signal` must go through [`change_action`].
pub fn is_disguised(signal: c_int) -> bool {
    signal == SIGNAL && INSTALLED.load(Relaxed)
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
            Some(new) if process::is_own_process() => {
                remember(new);
                install_for(&new, None);
            }
            Some(new) => return real_sigaction(signal, Some(&new), None),
            None => {}
        }
        return 0;
    }
    // A sample must not nest on an alternate stack that was sized for one handler.
    let (mut new, mut shield) = (new, false);
    if let Some(new) = new.as_mut().filter(|new| new.sa_flags & libc::SA_ONSTACK != 0 && INSTALLED.load(Relaxed)) {
        shield = *bits(&mut new.sa_mask) & BIT == 0;
        *bits(&mut new.sa_mask) |= BIT;
    }
    let result = real_sigaction(signal, new.as_ref(), old.as_deref_mut());
    if result == 0 {
        let bit = 1u64.wrapping_shl(signal as u32);
        let was_shielded = SHIELDED.load(Relaxed) & bit != 0;
        if let Some(old) = old.filter(|_| was_shielded) {
            *bits(&mut old.sa_mask) &= !BIT;
        }
        if new.is_some() && shield != was_shielded && process::is_own_process() {
            SHIELDED.fetch_xor(bit, Relaxed);
        }
    }
    result
}

/// Hands the program a signal that was meant for it.
pub(super) unsafe fn deliver(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    if let Some(thread) = Thread::current().filter(|thread| thread.view.blocked.get()) {
        return thread.view.pending.set(true);
    }
    let (handler, flags) = (HANDLER.load(Relaxed), FLAGS.load(Relaxed));
    if handler <= libc::SIG_IGN {
        return;
    }
    if flags & libc::SA_RESETHAND != 0 {
        HANDLER.store(libc::SIG_DFL, Relaxed);
    }
    type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);
    // SAFETY: the kernel passed the context. It too calls every handler with all three arguments.
    unsafe {
        let interrupted = *bits(&mut (*context.cast::<libc::ucontext_t>()).uc_sigmask);
        let itself = if flags & libc::SA_NODEFER == 0 { BIT } else { 0 };
        os::change_signal_mask(libc::SIG_SETMASK, interrupted | MASK.load(Relaxed) | itself);
        std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
    }
}

/// What one thread believes.
#[derive(Default)]
pub(crate) struct ProgramView {
    blocked: Cell<bool>,
    pending: Cell<bool>,
    stack: Cell<Option<stack_t>>,
}

fn spare_stack(thread: &Thread) -> stack_t {
    let stack = &thread.spare_stack;
    stack_t { ss_sp: stack.start as *mut c_void, ss_flags: 0, ss_size: (stack.end - stack.start) as usize }
}

const NO_STACK: stack_t = stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

impl ProgramView {
    /// Notes the calling thread's true state as the program's, and makes it fit for samples, after `start` has run.
    pub fn take_over(&self, thread: &Thread, start: impl FnOnce()) {
        self.blocked.set(os::change_signal_mask(libc::SIG_BLOCK, BIT) & BIT != 0);
        // SAFETY: the spare stack is this thread's until `hand_back`.
        let previous = unsafe { os::stack::swap_signal_stack(Some(&spare_stack(thread))) };
        if let Some(previous) = previous.ok().filter(|previous| previous.ss_flags & libc::SS_DISABLE == 0) {
            self.adopt_stack(thread, previous);
        }
        start();
        os::change_signal_mask(libc::SIG_UNBLOCK, BIT);
    }

    /// Makes the program's alternate stack the true one, or none.
    pub fn hand_back(&self) {
        // SAFETY: the program installed it.
        let _ = unsafe { os::stack::swap_signal_stack(Some(&self.stack.get().unwrap_or(NO_STACK))) };
    }

    /// Records a stack that the kernel has accepted. The spare one stands in for none, or for one too small.
    fn adopt_stack(&self, thread: &Thread, stack: stack_t) {
        let enabled = stack.ss_flags & libc::SS_DISABLE == 0;
        self.stack.set(enabled.then_some(stack));
        // SAFETY: `getauxval` only reads the auxiliary vector; a missing entry sets `errno`, which is put back.
        let frame = unsafe {
            let errno = os::errno();
            let size = libc::getauxval(libc::AT_MINSIGSTKSZ) as usize;
            os::set_errno(errno);
            size.max(libc::MINSIGSTKSZ)
        };
        let fits = enabled && stack.ss_size >= frame + ROOM_FOR_A_SAMPLE;
        // SAFETY: either stack is this thread's to use.
        let _ = unsafe { os::stack::swap_signal_stack(Some(&if fits { stack } else { spare_stack(thread) })) };
    }

    fn raise_pending(&self) {
        if self.pending.take() {
            let arguments = [os::process_id() as usize, os::thread_id() as usize, SIGNAL as usize];
            // SAFETY: the call touches no memory.
            let _ = unsafe { os::syscall(libc::SYS_tgkill, arguments) };
        }
    }
}

/// `sigaltstack` as the program sees it; `real` is libc's.
pub fn change_stack(
    new: Option<stack_t>,
    old: Option<&mut stack_t>,
    real: impl FnOnce(Option<&stack_t>, &mut stack_t) -> c_int,
) -> c_int {
    let thread = Thread::current().filter(|_| process::is_own_process());
    let mask = os::change_signal_mask(libc::SIG_BLOCK, BIT);
    let mut previous = NO_STACK;
    let result = real(new.as_ref(), &mut previous);
    if let Some(thread) = thread.filter(|_| result == 0) {
        let in_use = previous.ss_flags & libc::SS_ONSTACK;
        previous =
            thread.view.stack.get().map_or(NO_STACK, |stack| stack_t { ss_flags: stack.ss_flags | in_use, ..stack });
        if let Some(new) = new {
            thread.view.adopt_stack(thread, new);
        }
    }
    os::change_signal_mask(libc::SIG_SETMASK, mask);
    if let Some(old) = old.filter(|_| result == 0) {
        *old = previous;
    }
    result
}

/// `sigprocmask` as the program sees it; `real` is libc's, and returns 0 on success.
pub fn change_mask(
    how: c_int,
    mut new: Option<sigset_t>,
    old: Option<&mut sigset_t>,
    real: impl FnOnce(Option<&sigset_t>, Option<&mut sigset_t>) -> c_int,
) -> c_int {
    let Some(view) = Thread::current().map(|thread| &thread.view) else { return real(new.as_ref(), old) };
    let was_blocked = view.blocked.get();
    let named = new.as_mut().map(|set| *bits(set) & BIT != 0);
    let blocked = match (how, named) {
        (libc::SIG_BLOCK, Some(true)) => true,
        (libc::SIG_UNBLOCK, Some(true)) => false,
        (libc::SIG_SETMASK, Some(named)) => named,
        _ => was_blocked,
    };
    // A `vfork` child gets what it asks for, and leaves its parent's view alone.
    let owns_view = (blocked == was_blocked && named != Some(true)) || process::is_own_process();
    if let Some(set) = new.as_mut().filter(|_| how != libc::SIG_UNBLOCK && owns_view) {
        *bits(set) &= !BIT;
    }
    let mut previous = no_action().sa_mask;
    let result = real(new.as_ref(), Some(&mut previous));
    if result != 0 {
        return result;
    }
    if *bits(&mut previous) & BIT != 0 && blocked && new.is_some() {
        // Truly blocked: this is inside a handler, whose return will undo the change unseen.
        os::change_signal_mask(libc::SIG_BLOCK, BIT);
    } else if owns_view {
        view.blocked.set(blocked);
    }
    if let Some(old) = old {
        *bits(old) = *bits(&mut previous) | if was_blocked { BIT } else { 0 };
    }
    if !blocked && owns_view {
        view.raise_pending();
    }
    result
}

/// Runs `call` with the mask that the program believes in, for a new thread or program to inherit.
#[inline(always)]
pub fn with_programs_mask<T>(call: impl FnOnce() -> T) -> T {
    if !Thread::current().is_some_and(|thread| thread.view.blocked.get()) || !process::is_own_process() {
        return call();
    }
    let was_open = os::change_signal_mask(libc::SIG_BLOCK, BIT) & BIT == 0;
    let result = call();
    if was_open {
        os::change_signal_mask(libc::SIG_UNBLOCK, BIT);
    }
    result
}

/// Runs `call`, which looks at pending signals, with the one that was held back for the program truly pending.
#[inline(always)]
pub fn with_programs_pending<T>(call: impl FnOnce() -> T) -> T {
    match Thread::current().filter(|thread| thread.view.pending.get()) {
        Some(thread) => with_programs_mask(|| {
            thread.view.raise_pending();
            call()
        }),
        None => call(),
    }
}

/// Runs `call`, which waits for a handler to run with `mask` in force.
#[inline(always)]
pub fn while_suspended<T>(mask: Option<&sigset_t>, call: impl FnOnce() -> T) -> T {
    let (Some(thread), Some(&(mut mask))) = (Thread::current(), mask) else { return call() };
    let was_blocked = thread.view.blocked.replace(*bits(&mut mask) & BIT != 0);
    let result = call();
    thread.view.blocked.set(was_blocked);
    result
}
