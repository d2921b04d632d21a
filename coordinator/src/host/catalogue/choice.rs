//! Which of the sampled lines and functions are worth trying.
//!
//! A candidate has a fair part of its time to itself, which keeps the line that calls the main loop from winning every
//! race. A function stands for its lines where none of them stands out, until it proves to be a leader.

use super::parts::Parts;
use super::{Catalogue, Entry};
use crate::planner::Candidate;
use crate::symbols::{Role, nearest};
use causal_analysis::record::{ByRegion, Run, Target, TargetKind, TargetStats};
use causal_engine::shared::Shared;
use causal_engine::{MILLISECOND, Nanos, os};
use std::collections::HashMap;

/// Its own time must be at least one part in so many of its total.
const OWN_SHARE: Nanos = 10;
/// A line stands out if it has one part in so many of its function's own time.
const STANDS_OUT: Nanos = 3;
/// A target that has not been sampled for so long belongs to another phase.
const ABSENT: Nanos = 200 * MILLISECOND;
/// The hottest targets of this many earlier runs are recalled, up to this many.
const RECALLED: (usize, usize) = (8, 80);

impl Catalogue<'_> {
    /// An entry's times in this run.
    pub(super) fn times(&self, entry: &Entry) -> TargetStats {
        let is_asked = self.scope.names_code() || entry.named_by != 0 || entry.site.target.kind == TargetKind::Group;
        let roots = entry.roots.iter().filter(|_| !is_asked).map(|&root| &self.entries[root]);
        let [all, active] = [|root: &Entry| root.as_root, |root: &Entry| root.as_active_root]
            .map(|time| roots.clone().map(time).fold(0, Nanos::saturating_add));
        // A long start-up elsewhere, such as Python's imports, does not make a main loop any less outermost.
        let elsewhere = active.saturating_sub(entry.heat.active.saturating_add(entry.since_last_visit));
        let is_in_loop = !self.counts_start_up && entry.heat.active > 0;
        TargetStats {
            samples: entry.heat.samples,
            computing_ns: entry.heat.computing,
            waiting_ns: entry.heat.waiting,
            active_ns: entry.heat.active,
            spinning_ns: entry.heat.spinning,
            squares: entry.heat.squares,
            own_ns: entry.own.saturating_add(entry.of_lines),
            threads_ns: if is_in_loop { all.min(entry.heat.total().saturating_add(elsewhere)) } else { all },
            ..TargetStats::default()
        }
    }

    /// The same, with its time in each region.
    pub(super) fn times_by_region(&self, entry: &Entry) -> TargetStats {
        TargetStats { by_region: self.by_name(&entry.by_region), ..self.times(entry) }
    }

    pub(super) fn by_name(&self, parts: &Parts) -> ByRegion {
        parts.counted(self.turn).map(|(region, time)| (self.entries[region].site.target.name.clone(), time)).collect()
    }

    fn pooled_times(&self, entry: &Entry) -> TargetStats {
        let mut times = self.times(entry);
        times.add(&entry.earlier);
        times
    }

    /// For each entry, whether it is a candidate.
    pub(super) fn choose(&self) -> Vec<bool> {
        let mut hottest_lines: HashMap<usize, Nanos> = HashMap::new();
        for (entry, whole) in self.entries.iter().filter_map(|entry| Some((entry, entry.whole?))) {
            let hottest = hottest_lines.entry(whole).or_default();
            *hottest = entry.own.saturating_add(entry.earlier.own_ns).max(*hottest);
        }
        let is_candidate = |(index, entry): (usize, &Entry)| {
            if entry.site.target.kind == TargetKind::Region {
                return false;
            }
            if self.group.is_some() {
                return entry.named_by != 0 || entry.site.target.kind == TargetKind::Group;
            }
            if entry.own == 0 && entry.of_lines == 0 && entry.earlier.own_ns == 0 && !entry.tried && !entry.is_wanted {
                return false;
            }
            let times = self.pooled_times(entry);
            let is_superfluous = entry.site.role == Role::Whole
                && (times.is_outermost()
                    || hottest_lines.get(&index).is_some_and(|&line| line >= times.own_ns / STANDS_OUT));
            let works = times.own_ns > 0 && times.own_ns >= times.time_ns() / OWN_SHARE;
            let is_start_up = !self.counts_start_up
                && (self.work.0 > 0 || self.marks_came_late)
                && times.active_ns == 0
                && entry.since_last_visit == 0;
            let stays = entry.tried && !times.has_little_own_work();
            !times.is_driver() && !is_superfluous && ((works && !is_start_up) || stays || entry.is_wanted)
        };
        self.entries.iter().enumerate().map(is_candidate).collect()
    }

    /// Makes candidates of the places that do little but call `target`, if there are several: only one of them may matter.
    pub fn widen(&mut self, target: &Target) {
        let callers = self.indices.get(target).map(|&index| self.entries[index].callers.clone()).unwrap_or_default();
        for (&caller, &time) in callers.iter().filter(|_| callers.len() > 1) {
            let entry = &mut self.entries[caller];
            entry.is_wanted |= time >= entry.heat.total() / 10 * 9;
        }
    }

    /// The candidates, in an order that does not depend on chance, with their time over `elapsed`.
    pub fn candidates(&self, shared: &Shared, elapsed: Nanos) -> Vec<Candidate> {
        let (chosen, now) = (self.choose(), os::now());
        let tries_regions = self.tries_regions && chosen.contains(&true);
        let of_devices = tries_regions || (self.tries_regions && !self.scope.names_kernels());
        let kernels = self.device_candidates(shared, elapsed, of_devices);
        let on_device = kernels.iter().map(|kernel| kernel.load).sum::<f64>();
        let is_offered = |&(entry, &chosen): &(&Entry, &bool)| {
            let is_active = entry.heat.active > 0 || entry.since_last_visit > 0 || entry.earlier.samples > 0;
            chosen || (tries_regions && entry.site.target.kind == TargetKind::Region && is_active)
        };
        let host = self.entries.iter().zip(&chosen).filter(is_offered).map(|(entry, _)| {
            let is_group = entry.site.target.kind == TargetKind::Group;
            let load = self.pooled_times(entry).time_ns() as f64 / elapsed.saturating_add(self.earlier).max(1) as f64;
            Candidate {
                target: entry.site.target.clone(),
                load: if is_group { load + on_device } else { load },
                within: entry
                    .whole
                    .filter(|&whole| chosen[whole] && self.group.is_none())
                    .map(|whole| self.entries[whole].site.target.clone()),
                is_absent: !is_group && now.saturating_sub(entry.sampled_at) > ABSENT,
            }
        });
        let mut candidates: Vec<_> = host.chain(kernels).collect();
        candidates.sort_unstable_by(|first, second| first.target.cmp(&second.target));
        candidates
    }

    /// A bit for each word of `--together` that names something which has been sampled.
    pub(super) fn found_members(&self) -> u64 {
        let kernels = self.devices.targets().map(|kernel| self.words_for(kernel));
        self.entries
            .iter()
            .map(|entry| entry.named_by)
            .chain(kernels)
            .fold(self.members_elsewhere, |all, bits| all | bits)
    }

    /// The other words.
    pub fn missing_members(&self) -> Vec<&str> {
        let Some((words, _)) = &self.group else { return Vec::new() };
        let found = self.found_members();
        words.iter().zip(0..64).filter(|(_, place)| found >> place & 1 == 0).map(|(word, _)| word.as_str()).collect()
    }

    /// The sampled lines and functions whose names are most like `word`.
    pub fn near_misses(&self, word: &str) -> Vec<String> {
        let names = self.entries.iter().filter(|entry| !entry.modules.is_empty()).map(|entry| &entry.site.target);
        let short = names.map(|target| {
            if target.kind == TargetKind::Line {
                target.name.rsplit('/').next().unwrap_or_default()
            } else {
                &target.name
            }
        });
        nearest(word.rsplit('/').next().unwrap_or(word), short, str::to_owned)
    }

    /// Starts from what `earlier` runs sampled. Returns the targets that are still there, with their loads.
    pub fn resume(&mut self, shared: &Shared, earlier: &[Run]) -> Vec<Candidate> {
        let (mut known, mut elapsed) = (HashMap::<&Target, TargetStats>::new(), 0);
        for summary in earlier.iter().rev().take(RECALLED.0).map(|run| &run.summary) {
            elapsed =
                Some(summary.virtual_ns).filter(|&ns| ns > 0).unwrap_or(summary.elapsed_ns).saturating_add(elapsed);
            for stats in &summary.targets {
                known.entry(&stats.target).and_modify(|sum| sum.add(stats)).or_insert_with(|| stats.clone());
            }
        }
        let mut known: Vec<_> = known.into_values().collect();
        let rank = |stats: &TargetStats| {
            (self.words_for(&stats.target) == 0, stats.only_calls, std::cmp::Reverse(stats.time_ns()))
        };
        known.sort_by(|first, second| rank(first).cmp(&rank(second)).then_with(|| first.target.cmp(&second.target)));
        known.truncate(RECALLED.1);
        known.retain(|stats| self.recall(shared, stats));
        self.forget_earlier();
        self.earlier = elapsed;
        for stats in &known {
            self.indices.get(&stats.target).into_iter().for_each(|&index| self.entries[index].earlier = stats.clone());
        }
        for region in earlier.iter().rev().take(RECALLED.0).flat_map(|run| &run.summary.regions) {
            self.recall_region(shared, region).into_iter().for_each(|at| self.entries[at].earlier.add(&region.stats));
        }
        let is_kernel = |stats: &&TargetStats| {
            stats.target.kind == TargetKind::Kernel && (self.group.is_none() || self.words_for(&stats.target) != 0)
        };
        let load = |stats: &TargetStats| stats.time_ns() as f64 / elapsed.max(1) as f64;
        let kernels = known.iter().filter(is_kernel).map(|stats| Candidate {
            target: stats.target.clone(),
            load: load(stats),
            ..Candidate::default()
        });
        let regions = earlier.last().into_iter().flat_map(|run| &run.summary.regions).map(|region| &region.stats);
        let of_devices = self.tries_regions && !self.scope.names_kernels() && known.iter().any(|it| is_kernel(&it));
        let last_elapsed = earlier.last().map_or(1, |run| run.summary.virtual_ns.max(1)) as f64;
        let regions = regions.filter(|stats| of_devices && stats.target.is_on_device()).map(|stats| Candidate {
            target: stats.target.clone(),
            load: stats.time_ns() as f64 / last_elapsed,
            ..Candidate::default()
        });
        let is_whole = self.missing_members().is_empty();
        self.candidates(shared, 0)
            .into_iter()
            .filter(|candidate| is_whole && candidate.load > 0.0)
            .chain(kernels)
            .chain(regions)
            .collect()
    }

    /// Goes by this run's samples alone from now on.
    pub fn forget_earlier(&mut self) {
        self.earlier = 0;
        self.entries.iter_mut().for_each(|entry| entry.earlier = TargetStats::default());
    }

    /// Functions that take a large part of the time, outermost first, as a unit of work would.
    pub fn likely_units(&self) -> Vec<String> {
        let is_large = |entry: &&Entry| {
            entry.heat.total() >= self.sampled / 20 && matches!(entry.site.role, Role::Target | Role::Whole)
        };
        let mut entries: Vec<_> = self.entries.iter().filter(is_large).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.heat.total()));
        let mut names: Vec<String> = Vec::new();
        // A line that calls out is reached once per call, and a function that is called is entered as often.
        let calls_out =
            |entry: &&&Entry| entry.own < entry.heat.total() / 2 && entry.site.target.kind == TargetKind::Line;
        let functions = entries.iter().filter_map(|entry| entry.site.function.clone()).filter(|name| name != "main");
        for name in
            functions.take(8).chain(entries.iter().filter(calls_out).map(|entry| entry.site.target.name.clone()))
        {
            if !names.contains(&name) && names.len() < 4 {
                names.push(name);
            }
        }
        names
    }
}
