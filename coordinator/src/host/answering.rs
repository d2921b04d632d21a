//! This host's answer to each of the leader's questions. A run on one host asks only itself.

use super::Local;
use super::catalogue::Aim;
use super::procfs::CpuTicks;
use super::{inferred, notes};
use crate::cluster::own_addresses;
use crate::protocol::answer::{Aimed, Answer, Choice, Pace, Reading, Survey};
use crate::protocol::question::Question;
use crate::tracks::{self, Span};
use causal_analysis::record::{Inferred, Metric, Summary, Target};
use causal_engine::shared::{MAX_SLOWDOWN, Progress};
use causal_engine::{Nanos, os};
use std::sync::atomic::Ordering::Relaxed;

/// The state of things as a measurement began.
#[derive(Default)]
pub(super) struct Gauge {
    start: Nanos,
    experiment: u32,
    gate: (bool, u64),
    ticks: CpuTicks,
    progress: Progress,
    device_time: Nanos,
    preempted: Nanos,
    selected_samples: u64,
}

/// This host's work at the latest surveys, oldest first.
#[derive(Default)]
pub(super) struct Surveyed([Nanos; 3]);

impl Surveyed {
    fn add(&mut self, work: Nanos) {
        self.0 = [self.0[1], self.0[2], work];
    }

    /// A survey reports the progress that the one before it found. If that was the job's last, a window has waited in vain for
    /// more while the job shut down, so the time between those surveys counts for no more than that before it.
    fn at_reported_visit(&self) -> Nanos {
        let [first, second, third] = self.0;
        third.min(second.saturating_add(second.saturating_sub(first)))
    }
}

impl Local<'_> {
    pub fn answer(&mut self, question: &Question) -> Answer {
        let link = self.link.clone();
        let shared = &*link.shared;
        let ranks = if self.has_moved() { 0 } else { shared.job.ranks().count() as u64 };
        let mut answer = Answer { ranks, ..Answer::default() };
        match *question {
            Question::Survey { progress, flows, has_progressed } => {
                answer.survey = Some(self.survey(progress, flows, has_progressed))
            }
            Question::Candidates(ref leader) => answer.choice = Some(self.choose(leader.as_ref())),
            Question::Addresses(ref known) => {
                let own = own_addresses();
                known.iter().filter(|it| !own.contains(it)).for_each(|&it| shared.job.add_host(&shared.text, it));
                answer.addresses.extend(own.into_iter().filter(|_| known.is_empty()));
            }
            Question::Aim(ref target, ref anchor) => {
                let own = anchor.as_ref().and_then(|anchor| self.catalogue.adopt(shared, target, anchor));
                self.aim = self.catalogue.aim(shared, own.as_ref().unwrap_or(target));
                let Aim { ranges, kernels, shares, time, .. } = &self.aim;
                let (time, ranges, kernels) = (*time as f64, ranges.len(), kernels.len());
                answer.aimed = Some(Aimed { time, error: shares.error, ranges, kernels });
            }
            Question::Switch { slowdown, speedup, learns } => {
                self.monitor.allow_tracing(slowdown == 1.0);
                self.monitor.put_in_force(&self.aim, slowdown.clamp(1.0, MAX_SLOWDOWN), speedup);
                self.monitor.sample_finely(learns || self.always_samples_finely);
            }
            Question::Guard(most_wait) => shared.requests.most_wait.store(most_wait, Relaxed),
            Question::Watch(load) => {
                self.monitor.set_free();
                self.monitor.sample_lightly(load.clamp(0.0, 1.0));
                self.monitor.allow_tracing(true);
            }
            Question::Open { goes_on } => {
                self.monitor.allow_tracing(false);
                if goes_on {
                    self.monitor.turn_over();
                }
                self.open_gauge(os::now());
            }
            Question::Read { warm_up, half } => answer.reading = Some(self.read_gauge(warm_up, half)),
            Question::Free | Question::Stop => {
                self.monitor.set_free();
                self.monitor.sample_finely(self.always_samples_finely);
                if *question == Question::Stop {
                    self.monitor.stop_sampling();
                }
                self.monitor.allow_tracing(*question == Question::Free);
            }
            Question::Summary => answer.summary = Some(self.summarise().into()),
        }
        answer
    }

    fn survey(&mut self, progress: Option<Inferred>, flows: bool, has_progressed: bool) -> Survey {
        // A host with no progress point of its own works for those of the others.
        let work = self.link.shared.counters.progress().work;
        if has_progressed && self.spans_hosts {
            self.monitor.note_progress(os::now(), (work, self.surveyed.at_reported_visit()));
            self.catalogue.note_visit();
        }
        self.surveyed.add(work);
        self.monitor.following.look(&self.link.shared.counters);
        self.monitor.turn_over();
        self.digest();
        self.follow(progress);
        self.monitor.has_loop = self.catalogue.tries_regions && !self.follows_work();
        let suit = |pace: Pace| match self.has_one_worker() && pace.point.0 == Inferred::WholeRun.name() {
            true => Pace { warm_up: 0, length: 0, ..pace }.at_least(Pace::FOR_ONE_WORKER),
            false => pace,
        };
        let period = self.monitor.throttling_period();
        let suit = |pace| period.into_iter().fold(suit(pace), Pace::in_periods);
        Survey {
            pace: tracks::pace(&self.monitor.tracks, os::now(), self.slowdown, flows).map(suit),
            watches_calendar: self.link.shared.counters.watches_calendar.load(Relaxed) != 0,
            serves: self.monitor.tracing.has_served(),
            is_heard: self.link.shared.requests.is_heard.load(Relaxed) != 0,
            feeds_device: self
                .link
                .shared
                .roles
                .iter()
                .any(|(_, role)| role.launches.load(Relaxed) & role.is_client.load(Relaxed) != 0),
            clients: self.monitor.has_clients().then_some((self.monitor.tracing.clients, self.monitor.tracing.alarms)),
            is_paused: self.monitor.gate().0 || !self.monitor.is_sampling(),
            has_marks: self.has_marks(),
            has_latency: self.monitor.tracks.iter().flatten().any(|track| track.metric == Metric::Latency),
            has_progressed: std::mem::take(&mut self.monitor.was_visited),
        }
    }

    pub fn choose(&mut self, leader: Option<&Target>) -> Choice {
        leader.into_iter().for_each(|leader| self.catalogue.widen(leader));
        // Start-up says little about the loop that follows, and must not make the loop's lines look cold.
        let Some(since) = self.monitor.first_visit.or(self.resumes.then_some(self.monitor.started)) else {
            return Choice::default();
        };
        let elapsed =
            if self.follows_work() { self.monitor.lengths().sampled } else { os::now().saturating_sub(since) };
        let candidates = self.catalogue.candidates(&self.link.shared, elapsed);
        self.catalogue.offer(&self.link.shared, candidates, self.spans_hosts)
    }

    fn device_time(&self) -> Nanos {
        let kernels =
            self.link.shared.kernels.iter().filter(|(_, it)| self.aim.kernels.iter().any(|&key| it.has_key(key)));
        kernels.fold(0, |sum: Nanos, (_, kernel)| sum.wrapping_add(kernel.device_time.load(Relaxed)))
    }

    pub fn open_gauge(&mut self, start: Nanos) {
        let counters = &self.link.shared.counters;
        self.gauge = Gauge {
            start,
            experiment: self.monitor.experiment.number,
            gate: self.monitor.gate(),
            ticks: CpuTicks::read(),
            progress: counters.progress(),
            device_time: self.device_time(),
            preempted: counters.preempted.load(Relaxed),
            selected_samples: self.monitor.selected_samples,
        };
    }

    fn read_gauge(&self, warm_up: Nanos, half: Nanos) -> Reading {
        let (gauge, counters, monitor) = (&self.gauge, &self.link.shared.counters, &self.monitor);
        let length = monitor.end().saturating_sub(gauge.start).max(1);
        let (before, now) = (gauge.progress, counters.progress());
        let grown = [now.target, now.work, now.waiting, now.idle].into_iter().zip([
            before.target,
            before.work,
            before.waiting,
            before.idle,
        ]);
        let grown: Vec<Nanos> =
            grown.map(|(now, before)| now.wrapping_sub(before).cast_signed().max(0).cast_unsigned()).collect();
        let mut rates: [f64; 4] = std::array::from_fn(|index| grown[index] as f64 / length as f64);
        let span = Span { start: gauge.start, length, warm_up, half, slowdown: monitor.experiment.slowdown };
        let (flows, halves) = tracks::flows(&monitor.tracks, span, rates);
        rates[0] += self.device_time().wrapping_sub(gauge.device_time) as f64 / length as f64;
        // A lone thread can lose its core only to strangers, and a job has too few windows for that to show as a stall.
        let preempted = counters.preempted.load(Relaxed).saturating_sub(gauge.preempted);
        let taken = if self.has_one_worker() { preempted as f64 / length as f64 } else { 0.0 };
        Reading {
            is_disturbed: monitor.gate() != gauge.gate
                || monitor.experiment.number != gauge.experiment
                || !monitor.experiment.is_measured
                || monitor.is_damaged(),
            selected_samples: monitor.selected_samples - gauge.selected_samples,
            target_ns: grown[0],
            steal: CpuTicks::read().steal_since(gauge.ticks).max(taken),
            hidden_error: monitor.hidden_error(),
            rates,
            flows,
            halves,
        }
    }

    fn follows_work(&self) -> bool {
        self.progress == Some(Inferred::WholeRun)
    }

    /// Whether work is the progress, and one thread does it all.
    fn has_one_worker(&self) -> bool {
        !self.spans_hosts && self.follows_work() && self.monitor.has_one_worker()
    }

    fn summarise(&mut self) -> Summary {
        self.digest();
        let (shared, mut summary) = (&self.link.shared, Summary::default());
        if self.monitor.is_damaged() {
            summary.health.warnings.push(super::OVERWRITTEN.into());
            return summary;
        }
        self.monitor.summarise(&mut summary);
        // The crews of several hosts have nothing in common.
        if self.follows_work() || !self.spans_hosts {
            summary.crews = inferred::crews(shared, self.is_attached);
        }
        self.catalogue.summarise(shared, &mut summary);
        notes::summarise(shared, &mut summary);
        summary.health.warnings.extend(self.fallback.iter().chain(&self.untimed).cloned());
        summary.health.has_clients = self.monitor.tracing.has_served();
        summary.health.warnings.extend(self.counted.warnings(shared));
        summary
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_shutdown_after_the_last_visit_is_not_taken_for_work_between_visits() {
        assert_eq!(Surveyed([100, 200, 290]).at_reported_visit(), 290);
        assert_eq!(Surveyed([100, 200, 2000]).at_reported_visit(), 300);
    }
}
