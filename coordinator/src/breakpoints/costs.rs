//! Measures what a breakpoint costs a program on this machine. Each measurement takes a few milliseconds at most.

use super::{Breakpoint, BreakpointError};
use nix::errno::Errno;
use nix::time::{ClockId, clock_gettime};
use std::arch::asm;
use std::hint::black_box;
use std::ops::RangeInclusive;
use std::time::Duration;

const CACHE_LINE: u64 = 64;

fn median_cpu_time<T>(work: impl Fn() -> T) -> Duration {
    const BATCHES: usize = 9;
    let cpu_time = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from);
    let mut batches = [(); BATCHES].map(|()| {
        let start = cpu_time();
        work();
        cpu_time().saturating_sub(start)
    });
    batches.sort();
    batches[BATCHES / 2]
}

#[inline(never)]
extern "C" fn probe(value: u64) -> u64 {
    // The constant keeps the linker from folding this with some other function.
    black_box(value ^ 0x6272_6561_6b70_6f69)
}

/// How long one hit delays a thread.
pub fn hit_cost() -> Result<Duration, BreakpointError> {
    const HITS: u32 = 32;
    let probe: extern "C" fn(u64) -> u64 = black_box(probe);
    let calls = || (0..HITS).fold(0, |value, _| probe(value));
    let unwatched = median_cpu_time(calls);
    let breakpoint = Breakpoint::attach(0, probe as usize as u64)?;
    let watched = median_cpu_time(calls);
    // Some hypervisors accept a breakpoint and never raise it.
    if breakpoint.count() == 0 {
        return Err(BreakpointError::Unsupported(Errno::EOPNOTSUPP));
    }
    Ok(watched.saturating_sub(unwatched) / HITS)
}

/// The code that a breakpoint at `address` [may slow](slows_neighbours), which is that of its cache line.
pub fn neighbourhood(address: u64) -> RangeInclusive<u64> {
    address & !(CACHE_LINE - 1)..=address | (CACHE_LINE - 1)
}

/// Runs a tight loop at the start of a cache line, and returns that address.
#[inline(never)]
extern "C" fn tight_loop() -> u64 {
    let start;
    // SAFETY: it counts a register down, and touches no memory.
    unsafe {
        asm!(
            ".balign {line}",
            "2: dec {turns}",
            "jnz 2b",
            "lea {start}, [rip + 2b]",
            line = const CACHE_LINE,
            turns = inout(reg) 20_000u64 => _,
            start = out(reg) start,
            options(nomem, nostack),
        );
    }
    start
}

/// Whether a breakpoint slows the code around it even while it is not hit, as on AMD's Zen 3.
pub fn slows_neighbours() -> Result<bool, BreakpointError> {
    let tight_loop: extern "C" fn() -> u64 = black_box(tight_loop);
    let unwatched = median_cpu_time(|| tight_loop());
    // The middle of an instruction is never hit.
    let _breakpoint = Breakpoint::attach(0, tight_loop() + 1)?;
    // A busy sibling of this core can by itself double the loop's time.
    Ok(median_cpu_time(|| tight_loop()) > 3 * unwatched)
}
