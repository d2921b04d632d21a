//! Takes the launcher's signals out of the way of its work, and gives the program the state that it would have had.
//!
//! Every thread of the launcher blocks the signals that a user might send to a program. They are taken one at a time
//! with `sigtimedwait`, so there are no handlers, and none can cut a record or an export short.

use libc::c_int;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{io, mem, ptr};

/// Signals that ask for everything to end.
const INTERRUPTS: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

/// The other signals that are meant for the program, real-time ones aside.
const MESSAGES: [c_int; 10] = [
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGVTALRM,
    libc::SIGPROF,
    libc::SIGWINCH,
    libc::SIGURG,
    libc::SIGPWR,
    libc::SIGTSTP,
    libc::SIGCONT,
];

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before `main`, so only a constructor can see what was inherited.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_PIPE: extern "C" fn() = {
    extern "C" fn note() {
        PIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Relaxed);
    }
    note
};

/// A signal that was taken.
#[derive(Clone, Copy)]
pub struct Received {
    /// Its number.
    pub number: c_int,
    /// The kernel sent it, as it does for a terminal.
    pub from_kernel: bool,
}

/// What the launcher inherited and then changed.
#[derive(Clone, Copy)]
pub struct Signals {
    mask: SigSet,
    ignored_children: bool,
    open_files: (u64, u64),
}

impl Signals {
    /// Blocks the signals. Threads inherit that, so this must come before the first one.
    pub fn take_over() -> io::Result<Self> {
        // With SIGXFSZ blocked, a limit on file sizes is an error to report.
        let mask = set_of(taken().chain([libc::SIGXFSZ])).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let ignored_children = is_ignored(libc::SIGCHLD);
        set_ignored(libc::SIGCHLD, false);
        Ok(Self { mask, ignored_children, open_files: getrlimit(Resource::RLIMIT_NOFILE)? })
    }

    /// Puts back the inherited dispositions, mask and limit on descriptors. It only makes system calls.
    pub fn restore(self) -> io::Result<()> {
        set_ignored(libc::SIGPIPE, PIPE_WAS_IGNORED.load(Relaxed));
        set_ignored(libc::SIGCHLD, self.ignored_children);
        setrlimit(Resource::RLIMIT_NOFILE, self.open_files.0, self.open_files.1)?;
        Ok(self.mask.thread_set_mask()?)
    }

    /// Makes `command` start with them.
    pub fn restore_in(self, command: &mut Command) {
        // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
        unsafe { command.pre_exec(move || self.restore()) };
    }

    /// The next signal for the program, or SIGCHLD, if one comes in time.
    pub fn next(self, patience: Duration) -> Option<Received> {
        take(set_of(taken()), patience)
    }

    /// A request to end that came while no program ran to pass it to. It stays pending.
    pub fn interruption(self) -> Option<c_int> {
        let mut pending = *SigSet::empty().as_ref();
        // SAFETY: the set is initialised, and the calls only fill it in and read it.
        let mut is_pending =
            |number| unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, number) == 1 };
        INTERRUPTS.into_iter().find(|&number| is_pending(number) && interrupts(number))
    }

    /// Lets a request to end that comes from now on end the launcher.
    pub fn release(self) {
        while take(set_of(INTERRUPTS), Duration::ZERO).is_some() {}
        let _ = set_of(INTERRUPTS).thread_unblock();
    }

    /// Stops the launcher as SIGTSTP would have, and returns when it is continued.
    pub fn suspend(self) {
        let stop = SigSet::from(Signal::SIGTSTP);
        let _ = nix::sys::signal::raise(Signal::SIGTSTP);
        let _ = stop.thread_unblock();
        let _ = stop.thread_block();
    }
}

/// Whether this signal ends a series of runs. One that was ignored from the start, as under `nohup`, does not.
pub fn interrupts(number: c_int) -> bool {
    INTERRUPTS.contains(&number) && !is_ignored(number)
}

/// Sends any signal, a real-time one too, to this process or to a child that has not been waited for.
pub fn send(process: u32, number: c_int) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(process.cast_signed(), number) };
}

fn taken() -> impl Iterator<Item = c_int> {
    INTERRUPTS.into_iter().chain(MESSAGES).chain([libc::SIGCHLD]).chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

fn set_of(numbers: impl IntoIterator<Item = c_int>) -> SigSet {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: the set was initialised by `sigemptyset`, and only `sigaddset` changes it.
    unsafe {
        numbers.into_iter().for_each(|number| _ = libc::sigaddset(&mut set, number));
        SigSet::from_sigset_t_unchecked(set)
    }
}

fn take(set: SigSet, patience: Duration) -> Option<Received> {
    let patience = nix::sys::time::TimeSpec::from(patience);
    // SAFETY: all zeros is a valid `siginfo_t`, and the pointers are to live locals.
    let (number, info) = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        (libc::sigtimedwait(set.as_ref(), &mut info, patience.as_ref()), info)
    };
    (number > 0).then_some(Received { number, from_kernel: info.si_code == libc::SI_KERNEL })
}

fn is_ignored(number: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(number, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn set_ignored(number: c_int, ignored: bool) {
    // SAFETY: neither disposition runs any code.
    unsafe { libc::signal(number, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}
