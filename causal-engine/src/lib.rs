//! The part of the profiler that runs inside the profiled process.
//!
//! It samples threads, slows them down and counts progress, and reports all of it through [`shared`] memory. It writes
//! no file, and starts no thread but one that keeps the program's [`timers`]. Every entry point does nothing in a process that has not joined a run, and leaves
//! `errno` alone.
//!
//! Each module below imports only from those above it. [`motion`] holds the policy; the rest feeds it and obeys it.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("rocprofsys-causal supports only x86-64 Linux with glibc");

pub mod motion;

pub mod os;

pub mod launchers;

pub mod shared;

pub mod clock;
pub mod rank;
mod role;
pub mod run;

pub mod channels;
pub mod notes;

mod counts;
pub mod sampling;

pub mod calibration;
mod thread;

pub mod countdown;
pub mod cpu_time;

pub mod cpu_limit;
pub mod timers;

pub mod signal;

pub mod life;

pub mod footprint;
pub mod stand_down;
pub mod wait;

pub mod seccomp;
pub mod transit;
pub mod wall_time;

pub mod process;

pub mod birth;
pub mod device;
pub mod points;
pub mod probes;

pub mod host;

/// A time or a duration in nanoseconds. Times are on the coordinator's `CLOCK_MONOTONIC`.
pub type Nanos = u64;

/// One microsecond.
pub const MICROSECOND: Nanos = 1_000;
/// One millisecond.
pub const MILLISECOND: Nanos = 1_000_000;
/// One second.
pub const SECOND: Nanos = 1_000_000_000;

/// A 64-bit digest that is the same in every process, and never 0.
pub fn digest(seed: u64, bytes: &[u8]) -> u64 {
    let start = mix(seed ^ 0x9e37_79b9_7f4a_7c15, bytes.len() as u64);
    let (words, rest) = bytes.as_chunks::<8>();
    let state = words.iter().fold(start, |state, word| mix(state, u64::from_le_bytes(*word)));
    mix(state, rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))).max(1)
}

/// Stirs `value` into `state`.
pub const fn mix(state: u64, value: u64) -> u64 {
    let product = (state ^ value).wrapping_add(0x2545_f491_4f6c_dd1d) as u128 * 0xd6e8_feb8_6659_fd93;
    (product >> 64) as u64 ^ product as u64
}
