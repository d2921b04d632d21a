//! What `/proc` says about the machine and about the program's threads.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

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

/// If a thread is blocked, whether that is on a futex.
pub(super) fn is_blocked_on_futex(tid: u32) -> Option<bool> {
    let text = fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
    let number: i64 = text.split_whitespace().next()?.parse().ok()?;
    Some(number == libc::SYS_futex || number == libc::SYS_futex_waitv)
}

/// A process's executable.
pub(super) fn executable(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

/// The files whose start a process has mapped, with the address of that.
pub(super) fn mapped_files(pid: u32) -> Vec<(PathBuf, u64)> {
    files_in(&fs::read(format!("/proc/{pid}/maps")).unwrap_or_default())
}

fn files_in(maps: &[u8]) -> Vec<(PathBuf, u64)> {
    let parse = |line: &[u8]| {
        let [span, _, offset, _, _, path] = line.splitn(6, |&byte| byte == b' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let start = u64::from_str_radix(str::from_utf8(span).ok()?.split_once('-')?.0, 16).ok()?;
        let path = path.trim_ascii_start();
        (offset.iter().all(|&digit| digit == b'0') && path.starts_with(b"/"))
            .then(|| (OsStr::from_bytes(path).into(), start))
    };
    let mut files: Vec<_> = maps.split(|&byte| byte == b'\n').filter_map(parse).collect();
    files.dedup_by(|later, first| later.0 == first.0);
    files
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
        fn a_mapped_file_keeps_its_path_whatever_surrounds_it(name in name(), noise in vec(any::<u8>(), 0..200)) {
            let path = [b"/", &name[..]].concat();
            let line = |start: &str| [start.as_bytes(), b" fe:00 12      ", &path, b"\n"].concat();
            let maps = [line("1000-2000 r--p 00000000"), line("2000-3000 r-xp 00001000"), noise].concat();
            prop_assert_eq!(files_in(&maps), [(OsStr::from_bytes(&path).into(), 0x1000)]);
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
