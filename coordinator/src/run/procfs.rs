//! What `/proc` says about the machine and about the program's threads.

use std::fs;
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
        let text = fs::read_to_string("/proc/stat").unwrap_or_default();
        let fields: Vec<u64> = text.split_whitespace().skip(1).map_while(|field| field.parse().ok()).collect();
        match fields[..] {
            [user, nice, system, _idle, _iowait, irq, softirq, stolen, ..] => {
                CpuTicks { wanted: user + nice + system + irq + softirq + stolen, stolen }
            }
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
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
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
    let text = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let parse = |line: &str| {
        let [span, _, offset, _, _, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else { return None };
        let start = u64::from_str_radix(span.split_once('-')?.0, 16).ok()?;
        (offset.bytes().all(|digit| digit == b'0') && path.trim_start().starts_with('/'))
            .then(|| (path.trim_start().into(), start))
    };
    let mut files: Vec<_> = String::from_utf8_lossy(&text).lines().filter_map(parse).collect();
    files.dedup_by(|later, first| later.0 == first.0);
    files
}
