//! Keeps the padding from counting against a process's limit on CPU time.
//!
//! Samples enforce the program's limit, on the CPU time that the program sees. The kernel's is kept a little ahead, for when there
//! are no samples. Without privilege a hard limit cannot be raised, so one that is set in the run gets headroom from the start.
//! Where there is no more room, experiments end.

use crate::cpu_time::Whose;
use crate::os::limits::{self, Limit};
use crate::shared::Shared;
use crate::thread::blocks::MOST_OF_A_LIMIT;
use crate::{MILLISECOND, Nanos, SECOND, os, run};
use libc::{RLIM_INFINITY, RLIMIT_CPU};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The longest tick, at which the kernel itself looks.
const LOOK_EVERY: Nanos = 10 * MILLISECOND;

/// The program's limit in seconds, and the kernel's as it was last set or found.
static PROGRAMS: [AtomicU64; 2] = [const { AtomicU64::new(RLIM_INFINITY) }; 2];
static KERNELS: [AtomicU64; 2] = [const { AtomicU64::new(RLIM_INFINITY) }; 2];
/// `Nanos::MAX` while there is no limit.
static NEXT_LOOK: AtomicU64 = AtomicU64::new(Nanos::MAX);

fn load(limit: &[AtomicU64; 2]) -> Limit {
    Limit { soft: limit[0].load(Relaxed), hard: limit[1].load(Relaxed) }
}

fn remember(programs: Limit, kernels: Limit) {
    for (words, limit) in [(&PROGRAMS, programs), (&KERNELS, kernels)] {
        words.iter().zip([limit.soft, limit.hard]).for_each(|(word, value)| word.store(value, Relaxed));
    }
    NEXT_LOOK.store(if programs.soft == RLIM_INFINITY { Nanos::MAX } else { 0 }, Relaxed);
}

/// Where the run notes which of the program's hard limits a kernel's one stands for, above that.
fn note_of(shared: &Shared, hard: u64) -> &AtomicU64 {
    &shared.cpu_limits[hard as usize % shared.cpu_limits.len()]
}

/// The program's limit and the kernel's. One that was inherited, or set where no wrapper saw, is taken over.
fn present(shared: &Shared) -> Option<(Limit, Limit)> {
    let kernels = limits::call(0, RLIMIT_CPU, None).ok()?;
    if kernels == load(&KERNELS) {
        return Some((load(&PROGRAMS), kernels));
    }
    let note = note_of(shared, kernels.hard).load(Relaxed);
    let hard = if note >> 32 == kernels.hard { note & u64::from(u32::MAX) } else { kernels.hard };
    Some((Limit { soft: kernels.soft.min(hard), hard }, kernels))
}

/// Call as a process joins.
pub(crate) fn inherit(shared: &Shared) {
    present(shared).into_iter().for_each(|(programs, kernels)| remember(programs, kernels));
}

/// `prlimit` on this process as the program sees it. Nothing if the program's own call will do.
pub fn exchange(new: Option<Limit>) -> Option<os::Outcome<Limit>> {
    let shared = run::shared().filter(|_| !limits::is_frozen())?;
    let (old, kernels) = present(shared)?;
    let Some(new) = new else { return Some(Ok(old)) };
    (new.soft <= new.hard).then_some(())?;
    let roomy = shared.clock.usual_drag().stretched(new.hard).saturating_add(1);
    let hard = match () {
        () if shared.board.is_dormant() || roomy >= 1 << 32 => new.hard,
        // The kernel must refuse this as it would alone.
        () if new.hard > old.hard => roomy.max(kernels.hard + 1),
        () => roomy.min(kernels.hard),
    };
    let changed = Limit { hard, ..new };
    Some(limits::call(0, RLIMIT_CPU, Some(changed)).map(|_| {
        if ![new.hard, kernels.hard].contains(&hard) {
            note_of(shared, hard).store(hard << 32 | new.hard, Relaxed);
        }
        if run::is_own_process() {
            remember(new, changed);
            look(shared);
        }
        old
    }))
}

/// Call at each sample.
#[inline(always)]
pub(crate) fn enforce(shared: &Shared, now: Nanos) {
    let due = NEXT_LOOK.load(Relaxed);
    if now > due && NEXT_LOOK.compare_exchange(due, now + LOOK_EVERY, Relaxed, Relaxed).is_ok() {
        look(shared);
    }
}

#[cold]
fn look(shared: &Shared) {
    let Some((mut programs, mut kernels)) = present(shared).filter(|_| !limits::is_frozen()) else { return };
    let (used, padding) = (os::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID), Whose::Process.padding());
    if programs.soft == RLIM_INFINITY || (padding == 0 && programs == kernels) {
        return;
    }
    let (shown, ahead) = (used.saturating_sub(padding) / SECOND, used / SECOND + 2);
    if shown >= programs.hard {
        os::signal_process(libc::SIGKILL);
    } else if shown >= programs.soft {
        // The kernel too raises the limit, so that the signal comes once a second.
        programs.soft += 1;
        os::signal_process(libc::SIGXCPU);
    }
    let needed = programs.hard.saturating_add(padding.div_ceil(SECOND));
    let wanted = Limit { soft: kernels.soft.max(ahead), hard: kernels.hard.max(needed).max(ahead) };
    let within = Limit { soft: wanted.soft.min(kernels.hard), ..kernels };
    let is_set = |&limit: &Limit| limit == kernels || limits::call(0, RLIMIT_CPU, Some(limit)).is_ok();
    kernels = [wanted, within].into_iter().find(is_set).unwrap_or(kernels);
    let room = (kernels.hard - programs.hard).saturating_mul(SECOND);
    if padding.saturating_sub(room) > programs.hard.saturating_mul(SECOND / MOST_OF_A_LIMIT) {
        shared.counters.at_cpu_limit.store(programs.hard.max(1), Relaxed);
    }
    let next_look = NEXT_LOOK.load(Relaxed);
    remember(programs, kernels);
    NEXT_LOOK.store(next_look, Relaxed);
}
