//! Watches the shared memory: collects samples and stamps, and keeps the engine's settings and lease up to date.

mod health;

use super::Link;
use super::procfs::{self, CpuTicks};
use super::windows::Track;
use crate::config::Config;
use causal_analysis::record::{Metric, PointStats};
use causal_engine::calibration::Costs;
use causal_engine::shared::{Activity, Cursor, Runtime, SampleHeader, Shared, Stamp};
use causal_engine::{MICROSECOND, MILLISECOND, Nanos, SECOND, os};
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// How long the program goes on pausing for a coordinator that has gone, unless a crowded machine keeps it waiting.
const LEASE: Nanos = SECOND;
/// Threads take this long to notice that the coordinator is back.
const REVIVAL: Nanos = 300 * MILLISECOND;

/// The time that the samples of one stack stand for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Heat {
    pub samples: u64,
    pub computing: Nanos,
    pub waiting: Nanos,
    /// The part of both since the first progress visit.
    pub active: Nanos,
}

impl Heat {
    pub fn total(&self) -> Nanos {
        self.computing.saturating_add(self.waiting)
    }

    pub fn add(&mut self, more: &Heat) {
        self.samples = self.samples.saturating_add(more.samples);
        self.computing = self.computing.saturating_add(more.computing);
        self.waiting = self.waiting.saturating_add(more.waiting);
        self.active = self.active.saturating_add(more.active);
    }
}

/// Samples that have not been looked up in debug info yet.
#[derive(Default)]
pub(super) struct Backlog {
    pub stacks: HashMap<Box<[u64]>, Heat>,
    /// The work among them since the first progress visit.
    pub work: Nanos,
    /// Whether there was a visit meanwhile.
    pub progressed: bool,
}

pub(super) struct Monitor {
    link: Arc<Link>,
    costs: Option<Costs>,
    is_period_fixed: bool,
    is_sampling: bool,
    damaged: Cell<bool>,
    pub started: Nanos,
    ticks_at_start: CpuTicks,
    samples: Cursor,
    stamps: Cursor,
    backlog: Backlog,
    /// The samples since the last turn-over.
    pub recent: Vec<SampleHeader>,
    /// By point index.
    pub tracks: Vec<Option<Track>>,
    pub first_visit: Option<Nanos>,
    sample_count: u64,
    /// The time on a core that all samples stand for.
    ran: Nanos,
    /// Computing time and handoffs, both fading with a half-life of some windows.
    rhythm: (f64, f64),
    handoffs: u64,
    /// What breakpoints have cost the program's critical path.
    breakpoint_cost: Nanos,
    parallelism: f64,
    turned_over: Nanos,
    polls: u64,
    polled: Nanos,
    lease: Nanos,
    /// When the lease was last found to have run out.
    lapsed: Nanos,
}

impl Monitor {
    pub fn new(link: Arc<Link>, config: &Config, costs: Option<Costs>) -> Monitor {
        let settings = &link.shared.settings;
        let measured = costs.unwrap_or_default();
        settings.use_perf.store(costs.is_some().into(), Relaxed);
        settings.sample_cost.store(measured.sample, Relaxed);
        settings.sample_lead.store(measured.lead, Relaxed);
        settings.switch_cost.store(measured.switch, Relaxed);
        settings.tick.store(os::timer::tick(), Relaxed);
        settings.period.store(
            config.sampling_period.map_or(period_for(0, 1.0, measured), |period| period.as_nanos() as Nanos),
            Relaxed,
        );
        settings.breakpoints.store((!config.breakpoints.is_empty()).into(), Relaxed);
        let on = config.automatic;
        let runtimes = [
            (on.roctx, Runtime::Roctx),
            (on.kokkos, Runtime::Kokkos),
            (on.ompt, Runtime::Ompt),
            (on.mpi, Runtime::Mpi),
        ];
        settings
            .automatic
            .store(runtimes.iter().filter(|(on, _)| *on).map(|&(_, runtime)| runtime as u64).sum(), Relaxed);
        Monitor {
            link,
            costs,
            is_period_fixed: config.sampling_period.is_some(),
            is_sampling: true,
            damaged: Cell::new(false),
            started: 0,
            ticks_at_start: CpuTicks::read(),
            samples: Cursor::default(),
            stamps: Cursor::default(),
            backlog: Backlog::default(),
            recent: Vec::new(),
            tracks: Vec::new(),
            first_visit: None,
            sample_count: 0,
            ran: 0,
            rhythm: (0.0, 0.0),
            handoffs: 0,
            breakpoint_cost: 0,
            parallelism: 1.0,
            turned_over: 0,
            polls: 0,
            polled: 0,
            lease: LEASE,
            lapsed: 0,
        }
    }

    /// The program is about to start.
    pub fn start(&mut self) {
        self.started = os::now();
        (self.turned_over, self.polled) = (self.started, self.started);
        self.shared().delay.renew_lease(self.started + 5 * LEASE);
    }

    /// No more experiments will be made, so the program can run at full speed.
    pub fn stop_sampling(&mut self) {
        self.is_sampling = false;
        self.shared().delay.renew_lease(1);
    }

    /// Whether the program has written over the shared memory. No true delay is much longer than the run.
    pub fn is_damaged(&self) -> bool {
        let (shared, now) = (&self.link.shared, os::now());
        let longest = now.saturating_sub(self.started).saturating_mul(4) + 60 * SECOND;
        self.damaged.set(self.damaged.get() || !shared.is_intact() || shared.delay.get(now) > longest);
        self.damaged.get()
    }

    pub fn shared(&self) -> &Shared {
        &self.link.shared
    }

    /// When the run was stopped, or the present.
    pub fn end(&self) -> Nanos {
        Some(self.link.stopped_at.load(Relaxed)).filter(|&time| time != 0).unwrap_or_else(os::now)
    }

    pub fn elapsed(&self) -> Nanos {
        self.end().saturating_sub(self.started)
    }

    /// The part of the run for which samples were taken.
    pub fn sampled_span(&self) -> Nanos {
        self.polled.saturating_sub(self.started).min(self.elapsed())
    }

    pub fn steal(&self) -> f64 {
        CpuTicks::read().steal_since(self.ticks_at_start)
    }

    /// Collects what is new. False once the run has been stopped.
    pub fn poll(&mut self) -> bool {
        let link = self.link.clone();
        let (shared, now) = (&*link.shared, os::now());
        self.polls += 1;
        if link.stop_when_idle.load(Relaxed) && shared.processes.retain(procfs::is_running) == 0 {
            let _ = link.stopped_at.compare_exchange(0, now, Relaxed, Relaxed);
        } else if self.polls.is_multiple_of(64) {
            shared.processes.retain(procfs::exists);
        }
        let running = link.stopped_at.load(Relaxed) == 0;
        if self.is_damaged() {
            // The lease may have been overwritten too, and more than once.
            self.stop_sampling();
            return running;
        }
        if self.is_sampling {
            if shared.delay.is_abandoned(now) {
                self.lapsed = now;
            }
            let absence = now - std::mem::replace(&mut self.polled, now);
            self.lease = self.lease.max(absence.saturating_mul(4)).min(10 * LEASE);
            shared.delay.renew_lease(now + self.lease);
        }
        let mut stamps = Vec::new();
        shared.stamps.drain(&mut self.stamps, |words| stamps.extend(words.try_into().map(Stamp::from_words)));
        stamps.into_iter().for_each(|stamp| self.add_stamp(stamp));
        let mut cursor = std::mem::take(&mut self.samples);
        shared.samples.drain(&mut cursor, |words| {
            if let Some((&header, frames)) = words.split_first_chunk() {
                self.add_sample(SampleHeader::from_words(header), frames);
            }
        });
        self.samples = cursor;
        self.observe_suspects();
        running
    }

    fn add_stamp(&mut self, mut stamp: Stamp) {
        let shared = &self.link.shared;
        let Some(point) = shared.points.get(stamp.point).filter(|_| (self.started..=os::now()).contains(&stamp.time))
        else {
            return;
        };
        self.tracks.resize(self.tracks.len().max(stamp.point + 1), None);
        let track = self.tracks[stamp.point].get_or_insert_with(|| {
            let stats = point_stats(shared, point);
            Track::new(stats.name, stats.metric, stats.automatic)
        });
        stamp.virtual_time = stamp.virtual_time.wrapping_sub(self.breakpoint_cost);
        track.add(stamp);
        self.first_visit.get_or_insert(stamp.time);
        self.backlog.progressed = true;
    }

    fn add_sample(&mut self, mut sample: SampleHeader, frames: &[u64]) {
        sample.weight = sample.weight.min(sample.time.saturating_sub(self.started).saturating_add(10 * MILLISECOND));
        let active = self.first_visit.map_or(0, |first| sample.weight.min(sample.time.saturating_sub(first)));
        let (waiting, computing) =
            if sample.activity == Activity::Waiting { (sample.weight, 0) } else { (0, sample.weight) };
        let heat = Heat { samples: 1, computing, waiting, active };
        match self.backlog.stacks.get_mut(frames) {
            Some(known) => known.add(&heat),
            None => _ = self.backlog.stacks.insert(frames.into(), heat),
        }
        if sample.is_work {
            self.backlog.work = self.backlog.work.saturating_add(active);
        }
        self.sample_count += 1;
        self.ran = self.ran.saturating_add(computing);
        self.recent.push(sample);
    }

    /// Stamps visits that breakpoints have counted, at a cost that is the profiler's.
    pub fn count_visits(&mut self, name: &str, count: u64, cost: Nanos) {
        let (shared, time) = (self.shared(), os::now());
        let key = causal_engine::digest(u64::MAX, name.as_bytes());
        let Some(point) = shared.intern(&shared.points, key, &[name.as_bytes()], |_| {}) else { return };
        let visits =
            shared.points.get(point).map_or(0, |point| point.visits.fetch_add(count, Relaxed).wrapping_add(count));
        let virtual_time = time.wrapping_sub(shared.delay.get(time));
        self.breakpoint_cost += (cost as f64 / self.parallelism) as Nanos;
        self.add_stamp(Stamp { point, time, virtual_time, visits, ..Stamp::default() });
        if let Some(Some(track)) = self.tracks.get_mut(point) {
            track.polled = true;
        }
    }

    /// Looks at what the threads that block unseen are blocked in.
    fn observe_suspects(&self) {
        /// After this many votes, an occasional look is enough.
        const CONVINCED: u32 = 16;
        for (index, suspect) in self.shared().suspects.0.iter().enumerate() {
            let votes = suspect.on_futex.load(Relaxed).saturating_add(suspect.elsewhere.load(Relaxed));
            let is_its_turn =
                (self.polls + index as u64).is_multiple_of(if votes < CONVINCED { 1 + index as u64 / 8 } else { 32 });
            let tid = suspect.tid.load(Relaxed);
            if tid == 0 || !is_its_turn || suspect.accounted.load(Relaxed) != 0 {
                continue;
            }
            match procfs::is_blocked_on_futex(tid).filter(|_| suspect.accounted.load(Relaxed) == 0) {
                Some(on_futex) => {
                    _ = if on_futex { &suspect.on_futex } else { &suspect.elsewhere }.fetch_add(1, Relaxed)
                }
                None if self.polls.is_multiple_of(32) && !procfs::exists(tid) => suspect.tid.store(0, Relaxed),
                None => {}
            }
        }
    }

    pub fn is_backlog_large(&self) -> bool {
        self.backlog.stacks.len() > 50_000
    }

    pub fn take_backlog(&mut self) -> Backlog {
        std::mem::take(&mut self.backlog)
    }

    /// Learns from the recent samples and stamps, and drops them.
    pub fn turn_over(&mut self) {
        const FADE: f64 = 0.9;
        self.tracks.iter_mut().flatten().for_each(Track::turn_over);
        let busy = |sample: &&SampleHeader| sample.activity == Activity::Computing;
        let computing: f64 = self.recent.iter().filter(busy).map(|sample| sample.weight as f64).sum();
        let now = os::now();
        self.parallelism = (computing / (now - std::mem::replace(&mut self.turned_over, now)).max(1) as f64).max(1.0);
        self.recent.clear();
        let handoffs = self.shared().counters.handoffs.load(Relaxed);
        let new = handoffs.wrapping_sub(std::mem::replace(&mut self.handoffs, handoffs));
        self.rhythm = (FADE * self.rhythm.0 + computing, FADE * self.rhythm.1 + new as f64);
        if let Some(costs) = self.costs.filter(|_| !self.is_period_fixed && computing > 0.0) {
            self.shared().settings.period.store(period_for(self.handoff_interval(), self.parallelism, costs), Relaxed);
        }
    }

    /// How long a thread computes between two handoffs.
    fn handoff_interval(&self) -> Nanos {
        (self.rhythm.0 / self.rhythm.1.max(1e-9)) as Nanos
    }

    /// Whether experiments are off, by the program's wish or because the lease ran out, and a number that changes
    /// whenever that happens.
    pub fn gate(&self) -> (bool, u64) {
        let counters = &self.shared().counters;
        let pauses = counters.pauses.load(Relaxed);
        let is_reviving = self.lapsed != 0 && os::now() < self.lapsed + REVIVAL;
        (pauses != counters.resumes.load(Relaxed) || is_reviving, pauses.wrapping_add(self.lapsed))
    }
}

fn point_stats(shared: &Shared, point: &causal_engine::shared::Entry<causal_engine::shared::Point>) -> PointStats {
    PointStats {
        name: String::from_utf8_lossy(&shared.text.name_of(point)).into(),
        metric: if point.is_latency.load(Relaxed) == 0 { Metric::Throughput } else { Metric::Latency },
        automatic: point.is_automatic.load(Relaxed) != 0,
        visits: point.visits.load(Relaxed),
    }
}

/// A tenth of the time between handoffs, so that they are resolved; but sampling takes at most a tenth of each
/// thread's time, and with no handoffs a fiftieth. Threads pause for each other's samples too, so the more of them run
/// at once, the less often each is sampled.
fn period_for(handoff_interval: Nanos, running_threads: f64, costs: Costs) -> Nanos {
    // Re-arming the clock in the handler takes about as long as the lead.
    let cost = costs.sample + costs.lead;
    let shortest = ((running_threads.max(1.5) * 6.0 * cost as f64) as Nanos).max(200 * MICROSECOND);
    (handoff_interval / 10).min((48 * cost).max(MILLISECOND)).max(shortest)
}
