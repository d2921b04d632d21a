//! How long disks take over reads. The kernel reads ahead, so the program need not wait for any of it.

use super::cgroup;
use causal_engine::{MILLISECOND, Nanos, SECOND};

const SECTOR: u128 = 512;

/// A block device, or a limit on how fast it may be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Disk {
    device: String,
    /// In bytes a second.
    limit: Option<u64>,
}

pub(super) fn statistics() -> String {
    std::fs::read_to_string("/proc/diskstats").unwrap_or_default()
}

impl Disk {
    /// Those that a process may read from.
    pub fn all(process: u32) -> impl Iterator<Item = Disk> {
        let (limits, mut disks) = (cgroup::read_limits(process), Vec::new());
        for line in statistics().lines() {
            let [major, minor, device, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { continue };
            // A partition has no entry there.
            if std::fs::exists(format!("/sys/block/{device}")).unwrap_or(false) {
                let own = limits.iter().filter(|(number, _)| *number == format!("{major}:{minor}"));
                let limits = [None].into_iter().chain(own.map(|&(_, limit)| Some(limit)));
                disks.extend(limits.map(|limit| Disk { device: device.into(), limit }));
            }
        }
        disks.into_iter()
    }

    pub fn name(&self) -> String {
        match self.limit {
            None => format!("the disk {}", self.device),
            Some(limit) => format!("the limit of {:.0} MB/s on reading the disk {}", limit as f64 / 1e6, self.device),
        }
    }

    /// From the text of `/proc/diskstats`: the time of all reads, which may overlap, and the time with any request, which may be a write.
    pub fn busy_time(&self, statistics: &str) -> Option<[Nanos; 2]> {
        let line = statistics.lines().find(|line| line.split_whitespace().nth(2) == Some(&self.device))?;
        let fields: Vec<u64> = line.split_whitespace().skip(3).map_while(|field| field.parse().ok()).collect();
        let [_, _, sectors, reading, _, _, _, _, _, active, ..] = fields[..] else { return None };
        Some(match self.limit {
            Some(limit) => [(u128::from(sectors) * SECTOR * u128::from(SECOND)).checked_div(limit.into())? as Nanos; 2],
            None => [reading, active].map(|time| time.saturating_mul(MILLISECOND)),
        })
    }
}
