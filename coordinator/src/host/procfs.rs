//! What `/proc` says about the machine and about the program's threads.

use std::fs;

/// Ticks since boot.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CpuTicks {
    /// Those in which the machine wanted a CPU.
    wanted: u64,
    /// Those of them that the hypervisor withheld.
    stolen: u64,
}

impl CpuTicks {
    pub fn read() -> CpuTicks {
        CpuTicks::parse(&fs::read_to_string("/proc/stat").unwrap_or_default())
    }

    fn parse(text: &str) -> CpuTicks {
        let fields: Vec<u64> = text.split_whitespace().skip(1).map_while(|field| field.parse().ok()).collect();
        match fields[..] {
            [user, nice, system, _idle, _iowait, irq, softirq, stolen, ..] => CpuTicks {
                wanted: [user, nice, system, irq, softirq].into_iter().fold(stolen, u64::saturating_add),
                stolen,
            },
            _ => CpuTicks::default(),
        }
    }

    /// The fraction stolen since `earlier`.
    pub fn steal_since(self, earlier: CpuTicks) -> f64 {
        self.stolen.saturating_sub(earlier.stolen) as f64 / self.wanted.saturating_sub(earlier.wanted).max(1) as f64
    }
}

/// Whether a process or thread exists, if only as a zombie.
pub(super) fn exists(id: u32) -> bool {
    fs::exists(format!("/proc/{id}")).unwrap_or(false)
}

/// Whether a process exists and has not ended. A zombie leader with other threads has not.
pub(super) fn is_running(pid: u32) -> bool {
    says_running(&fs::read(format!("/proc/{pid}/status")).unwrap_or_default())
}

fn says_running(status: &[u8]) -> bool {
    // The kernel cuts a process's name off after 15 bytes, also in the middle of a character.
    let status = String::from_utf8_lossy(status);
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    field("State:").is_some_and(|state| !state.starts_with(['Z', 'X']) || field("Threads:") != Some("1"))
}

/// If a thread is blocked, whether that is in a sleep, or for a disk.
pub(super) fn waits_for_outside(tid: u32) -> Option<bool> {
    let text = fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
    let number: i64 = text.split_whitespace().next()?.parse().ok()?;
    // Outside any call, it waits for a page.
    let outside =
        [-1, libc::SYS_nanosleep, libc::SYS_clock_nanosleep, libc::SYS_pread64, libc::SYS_fsync, libc::SYS_fdatasync];
    Some(outside.contains(&number))
}

/// The IDs of a process's threads.
pub(super) fn threads_of(pid: u32) -> impl Iterator<Item = u32> {
    numbered(format!("/proc/{pid}/task"))
}

fn numbered(folder: String) -> impl Iterator<Item = u32> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The IDs of all processes.
pub(super) fn processes() -> impl Iterator<Item = u32> {
    numbered("/proc".into())
}

/// The fields of a process's `stat` that follow its name, which may hold anything.
fn status_fields(pid: u32) -> Option<Vec<u64>> {
    let text = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let fields = str::from_utf8(text.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
    Some(fields.map(|field| field.parse().unwrap_or(0)).collect())
}

pub(super) fn parent(pid: u32) -> Option<u32> {
    status_fields(pid)?.get(1).map(|&parent| parent as u32).filter(|&parent| parent > 0)
}

/// The name of a process's program.
pub(super) fn name(pid: u32) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/comm")).unwrap_or_default()).trim_end().into()
}

/// Those of a process's main thread.
pub(super) fn children(pid: u32) -> Option<Vec<u32>> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?;
    list.split_whitespace().map(|child| child.parse().ok()).collect()
}

/// The CPU time in nanoseconds of the children that a process has had, unless it has several at once.
pub(super) fn cpu_time_of_children_in_turn(pid: u32) -> Option<u64> {
    /// `/proc` counts in hundredths of a second, whatever the kernel's tick.
    const TICK: u64 = 10_000_000;
    let running = match children(pid)?[..] {
        [] => 0,
        [child] => cpu_time_of_user_thread(child)?,
        _ => return None,
    };
    Some(status_fields(pid)?.get(13..15)?.iter().sum::<u64>() * TICK + running)
}

/// A thread's CPU time in nanoseconds, unless it is one of the kernel's workers for an io_uring.
pub(super) fn cpu_time_of_user_thread(tid: u32) -> Option<u64> {
    let read = |name| fs::read(format!("/proc/{tid}/task/{tid}/{name}")).ok();
    read("comm").filter(|name| !name.starts_with(b"iou-"))?;
    str::from_utf8(&read("schedstat")?).ok()?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    /// Any bytes but the newline, which the kernel escapes.
    fn name() -> impl Strategy<Value = Vec<u8>> {
        vec(prop_oneof![Just(b' '), 0..b'\n', b'\n' + 1..], 0..16)
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_process_runs_whatever_its_name(name in name()) {
            let status = |rest: &str| [b"Name:\t", &name[..], b"\n", rest.as_bytes()].concat();
            prop_assert!(says_running(&status("State:\tS (sleeping)\nThreads:\t1\n")));
            prop_assert!(says_running(&status("State:\tZ (zombie)\nThreads:\t2\n")));
            prop_assert!(!says_running(&status("State:\tZ (zombie)\nThreads:\t1\n")));
        }

        #[test]
        fn any_ticks_give_a_share(
            words in vec(prop_oneof![20 => any::<u64>().prop_map(|ticks| ticks.to_string()), 1 => ".*"], 0..12),
        ) {
            let steal = CpuTicks::parse(&format!("cpu {}", words.join(" "))).steal_since(CpuTicks::default());
            prop_assert!((0.0..=1.0).contains(&steal));
        }
    }
}
