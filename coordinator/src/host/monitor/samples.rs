//! Gathers the engine's samples by stack, until the catalogue has time for them.

use super::Monitor;
use crate::host::backlog::{Backlog, Heat};
use causal_engine::shared::{Activity, SampleHeader, StretchEnd};
use causal_engine::{MICROSECOND, MILLISECOND, Nanos};
use std::rc::Rc;

/// A spin stands for at most so many times its length.
const MOST_SCALED: f64 = 4.0;
const MOST_OPEN_STRETCHES: usize = 20_000;

impl Monitor {
    pub(super) fn add_sample(&mut self, mut sample: SampleHeader, frames: &[u64]) {
        sample.weight = sample.weight.min(sample.time.saturating_sub(self.started).saturating_add(10 * MILLISECOND));
        let frames: Rc<[u64]> = frames.into();
        self.tracing.add_sample(&sample, &frames, self.costs.map_or(0, |costs| costs.sample + costs.lead));
        if sample.pause.is_some() {
            // Its line must be known, and must have no time that an experiment would be expected to remove.
            (sample.weight, sample.activity, sample.is_work) = (1, Activity::Computing, false);
        }
        if sample.activity == Activity::Spinning {
            sample.weight = self.weigh_spin(&sample);
        }
        let active = self.first_visit.map_or(0, |first| sample.weight.min(sample.time.saturating_sub(first)));
        let is_waiting = matches!(sample.activity, Activity::Waiting | Activity::Idling);
        let (waiting, computing) = if is_waiting { (sample.weight, 0) } else { (0, sample.weight) };
        let spinning = if sample.activity == Activity::Spinning { computing } else { 0 };
        // A check takes only ticks. In a loop they would add more to the error of a share than all fine samples do.
        let is_coarse = self.check.contains(&sample.time) && self.costs.is_some() && self.has_loop;
        // A wait is timed whole, and no draw.
        let heat = Heat {
            samples: 1,
            computing,
            waiting,
            active,
            spinning,
            coarse: if is_coarse { active } else { 0 },
            squares: if is_coarse { 0 } else { (computing / MICROSECOND).saturating_pow(2) },
        };
        let is_idle = sample.activity == Activity::Idling && self.is_other_busy(&sample);
        let job = &self.link.shared.job;
        let is_chosen = job.is_chosen(sample.rank);
        if let Some(rank) = sample.rank.filter(|_| job.size() > 1 && !is_idle) {
            let time = self.backlog.of_ranks.entry((rank, frames.clone())).or_default();
            *time = time.saturating_add(sample.weight);
            self.work_of_ranks.add(&sample, active);
        }
        if is_chosen {
            let (busy, idle) = self.backlog.stacks.entry((sample.zone, frames.clone())).or_default();
            let sum = if is_idle { idle } else { busy };
            *sum = sum.and(heat);
        }
        if sample.stretch != 0 && is_chosen {
            let worth = (sample.weight as f64 * self.shared().settings.worth(sample.grain)) as Nanos;
            // The ends of stretches are lost with the threads that are killed.
            if self.open_stretches.len() > MOST_OPEN_STRETCHES {
                self.open_stretches.clear();
            }
            self.open_stretches.entry(sample.stretch).or_default().push((worth, sample.grain, sample.zone, frames));
        }
        if sample.is_work {
            self.backlog.work = self.backlog.work.saturating_add(active);
        }
        if computing > 0 {
            let other = if self.computing[0].0 == sample.thread { self.computing[1] } else { self.computing[0] };
            self.computing = [(sample.thread, sample.time), other];
        }
        self.sample_count += 1;
        self.selected_samples += u64::from(sample.on_target);
    }

    /// Padding and speedups make threads wait for one another as they otherwise would not, so spins count only at native speed.
    fn weigh_spin(&self, spin: &SampleHeader) -> Nanos {
        let is_slowed = self.slow_motion.contains(&spin.time);
        let scale = self.lengths.sampled as f64 / self.lengths.native.max(1) as f64;
        if is_slowed && self.lengths.native > 0 {
            1
        } else {
            (spin.weight as f64 * scale.clamp(1.0, MOST_SCALED)) as Nanos
        }
    }

    /// Whether another thread was computing as a wait ended.
    fn is_other_busy(&self, wait: &SampleHeader) -> bool {
        const LATELY: Nanos = 50 * MILLISECOND;
        self.computing.iter().any(|&(thread, time)| thread != wait.thread && wait.time.saturating_sub(time) < LATELY)
    }

    /// Whether one thread has been doing all the work, and hardly ever waits.
    pub fn has_one_worker(&self) -> bool {
        const LATELY: Nanos = 200 * MILLISECOND;
        let ([(_, latest), (_, other)], progress) = (self.computing, self.shared().counters.progress());
        latest.saturating_sub(other) > LATELY && progress.waiting < progress.work / 50
    }

    pub(super) fn end_stretch(&mut self, end: StretchEnd) {
        if let Some((samples, kind)) = self.open_stretches.remove(&end.stretch).zip(end.kind) {
            self.backlog.of_kinds.extend(samples.into_iter().map(|sample| (kind, sample)));
        }
    }

    pub fn is_backlog_large(&self) -> bool {
        self.backlog.stacks.len().max(self.backlog.of_kinds.len()).max(self.backlog.of_ranks.len()) > 50_000
    }

    pub fn take_backlog(&mut self) -> Backlog {
        std::mem::take(&mut self.backlog)
    }
}
