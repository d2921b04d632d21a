//! The limits that control groups put on a process, in either version of them.

use causal_engine::{MICROSECOND, Nanos};
use std::fs;
use std::path::{Path, PathBuf};

/// The folders of a process's group for a `controller`, and of the groups around that. In a container, only the last exist.
fn folders(process: u32, controller: &str) -> Vec<PathBuf> {
    let groups = fs::read_to_string(format!("/proc/{process}/cgroup")).unwrap_or_default();
    let of_line = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let root = Path::new("/sys/fs/cgroup").join(controllers);
        let applies = controllers.is_empty() || controllers.split(',').any(|it| it == controller);
        applies
            .then(|| Path::new(group.trim_start_matches('/')).ancestors().map(|it| root.join(it)).collect::<Vec<_>>())
    };
    groups.lines().filter_map(of_line).flatten().collect()
}

fn read(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap_or_default()
}

/// The limits on reading, in bytes a second, each with its device's numbers.
pub(super) fn read_limits(process: u32) -> Vec<(String, u64)> {
    let files = ["blkio.throttle.read_bps_device", "io.max"];
    let text: String = folders(process, "blkio").iter().flat_map(|it| files.map(|file| read(it, file))).collect();
    let limit = |line: &str| {
        let (device, limits) = line.split_once(' ')?;
        Some((device.to_owned(), limits.trim_start_matches("rbps=").split(' ').next()?.parse().ok()?))
    };
    text.lines().filter_map(limit).collect()
}

/// A limit on CPU time in each period.
pub(super) struct CpuQuota {
    pub cores: f64,
    pub period: Nanos,
    folder: PathBuf,
    /// Its periods, and those in which it was used up, before the run.
    before: [u64; 2],
}

fn periods(folder: &Path) -> [u64; 2] {
    let text = read(folder, "cpu.stat");
    let count = |name| text.lines().find_map(|line| line.strip_prefix(name)?.parse().ok()).unwrap_or(0);
    ["nr_periods ", "nr_throttled "].map(count)
}

impl CpuQuota {
    /// The tightest that a process is under.
    pub fn of(process: u32) -> Option<CpuQuota> {
        let quota = |folder: PathBuf| {
            let text = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"].map(|file| read(&folder, file)).concat();
            let mut numbers = text.split_whitespace().map(str::parse::<u64>);
            let (time, period) = (numbers.next()?.ok()?, numbers.next()?.ok()?.max(1));
            Some(CpuQuota {
                cores: time as f64 / period as f64,
                period: period * MICROSECOND,
                before: periods(&folder),
                folder,
            })
        };
        folders(process, "cpu").into_iter().filter_map(quota).min_by(|a, b| a.cores.total_cmp(&b.cores))
    }

    /// Whether it has been used up in most periods.
    pub fn throttles(&self) -> bool {
        let [all, throttled] = periods(&self.folder);
        2 * throttled.saturating_sub(self.before[1]) > all.saturating_sub(self.before[0]).max(1)
    }
}
