//! Measures how busy the things around the program are that cannot be slowed: processes on its pipes, disks, and a CPU quota.
//!
//! Slow motion makes each look faster than it is. One that works in step with the program, for a part `u` of the time, limits any gain to `1 − u`.

mod cgroup;
mod disks;
mod pipes;

use super::procfs;
use causal_analysis::record::{Neighbour, Summary};
use causal_engine::motion::Experiment;
use causal_engine::shared::Shared;
use causal_engine::{MILLISECOND, Nanos, os};
use cgroup::CpuQuota;
use disks::Disk;
use pipes::Pipes;
use std::collections::BTreeMap;

/// The least time between two searches. They take at most a hundredth of the time.
const SEARCH_EVERY: Nanos = 100 * MILLISECOND;
/// One that is less busy limits no speedup that can be tried.
const LEAST_BUSY: f64 = 0.05;

/// Something whose busy time can be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Thread(u32),
    /// The commands that a shell runs one after another.
    Children(u32),
    Disk(Disk),
}

impl Source {
    /// Two counters, neither of which grows more slowly than its busy time.
    fn busy_time(&self, disks: &mut Option<String>) -> Option<[Nanos; 2]> {
        match self {
            Source::Thread(thread) => procfs::cpu_time_of_user_thread(*thread).map(|time| [time; 2]),
            Source::Children(parent) => procfs::cpu_time_of_children_in_turn(*parent).map(|time| [time; 2]),
            Source::Disk(disk) => disk.busy_time(disks.get_or_insert_with(disks::statistics)),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Spell {
    busy: f64,
    /// Real time, virtual time, and the program's work.
    real: f64,
    virtual_time: f64,
    work: f64,
}

#[derive(Default)]
struct Meter {
    name: String,
    /// Its busy time when the present spell began.
    latest: Option<[Nanos; 2]>,
    /// While it was watched: at native speed, in baselines, and in all.
    totals: [Spell; 3],
}

#[derive(Default)]
pub(super) struct Neighbours {
    meters: BTreeMap<Source, Meter>,
    pipes: Pipes,
    next_search: Nanos,
    /// The time of the latest reading, and the program's work by then.
    read_at: (Nanos, Nanos),
    /// Nothing until a process has joined the run.
    quota: Option<Option<CpuQuota>>,
}

impl Neighbours {
    /// Looks for new ones now and then. `experiment` is in force.
    pub fn look(&mut self, shared: &Shared, experiment: &Experiment) {
        let now = os::now();
        let Some(member) = shared.processes.ids().next().filter(|_| now >= self.next_search) else { return };
        let mut found = self.pipes.search(shared);
        if self.quota.is_none() {
            self.quota = Some(CpuQuota::of(member));
            found.extend(Disk::all(member).map(|disk| (disk.name(), Source::Disk(disk))));
        }
        found.into_iter().for_each(|(name, source)| self.meters.entry(source).or_default().name = name);
        self.read(shared, experiment);
        self.next_search = now + SEARCH_EVERY.max(100 * (os::now() - now));
    }

    /// Books the time since the last reading, in which `experiment` was in force.
    pub fn read(&mut self, shared: &Shared, experiment: &Experiment) {
        let (now, mut disks) = (os::now(), None);
        let worked = shared.counters.progress().work;
        let before = std::mem::replace(&mut self.read_at, (now, worked));
        let (real, work) = ((now - before.0) as f64, worked.saturating_sub(before.1) as f64);
        self.meters.retain(|source, meter| {
            let latest = source.busy_time(&mut disks);
            let busy = latest.zip(std::mem::replace(&mut meter.latest, latest));
            let busy = busy.map(|(to, from)| to[0].saturating_sub(from[0]).min(to[1].saturating_sub(from[1])));
            let applies = [!experiment.is_slowed(), experiment.is_slowed() && experiment.speedup == 0.0, true];
            for (total, _) in meter.totals.iter_mut().zip(applies).filter(|it| it.1 && busy.is_some()) {
                total.busy += busy.unwrap_or(0) as f64;
                (total.real, total.work) = (total.real + real, total.work + work);
                total.virtual_time += real / experiment.slowdown;
            }
            // A shell may have several children for a moment.
            let may_return = matches!(source, Source::Children(parent) if procfs::exists(*parent));
            latest.is_some() || may_return || meter.totals[2].busy >= SEARCH_EVERY as f64
        });
    }

    /// The period of a quota that has been holding the program back.
    pub fn throttling_period(&self) -> Option<Nanos> {
        self.quota.as_ref()?.as_ref().filter(|quota| quota.throttles()).map(|quota| quota.period)
    }

    pub fn summarise(&self, summary: &mut Summary) {
        let describe = |(source, meter): (&Source, &Meter)| {
            let [native, baselines, all] = meter.totals;
            (native.real.min(baselines.real) >= SEARCH_EVERY as f64 && native.busy >= LEAST_BUSY * native.real)
                .then_some(())?;
            Some(Neighbour {
                name: meter.name.clone(),
                is_disk: matches!(source, Source::Disk(_)),
                // Fine samples slow the program at native speed, and a disk works in lumps. So it is set against all of the program's work.
                busy: (all.busy / all.work.max(1.0) * baselines.work / baselines.virtual_time).min(1.0),
                rates: [native, baselines].map(|spell| spell.busy / spell.real),
                time_ns: all.real as u64,
            })
        };
        summary.neighbours = self.meters.iter().filter_map(describe).collect();
        summary.health.has_remote_input = self.pipes.is_fed_from_afar;
        summary.health.cpu_quota = self.quota.iter().flatten().find(|it| it.throttles()).map(|quota| quota.cores);
    }
}
