//! Watches the shared memory: collects samples and stamps, and keeps the engine's settings and lease up to date.

mod following;
mod health;
mod lengths;
mod ranks;
mod requests;
mod samples;
mod tempo;
mod threads;
mod tracing;

use super::backlog::{Backlog, Weighed};
use super::catalogue::Aim;
use super::link::Link;
use super::neighbours::Neighbours;
use super::procfs::{self, CpuTicks};
use crate::config::Config;
use crate::tracks::Track;
use causal_analysis::record::{Metric, PointStats};
use causal_engine::calibration::{self, Costs};
use causal_engine::motion::{Drag, Experiment};
use causal_engine::shared::{Cursor, Inferred, Runtime, SampleHeader, Shared, Stamp, StretchEnd};
use causal_engine::{MICROSECOND, MILLISECOND, Nanos, SECOND, os};
use lengths::Lengths;
use requests::{LOOK_EVERY, Requests};
use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use threads::Threads;
use tracing::Tracing;

/// How long the program stays in slow motion for a coordinator that has gone, unless a crowded machine keeps it waiting.
const LEASE: Nanos = SECOND;
/// Threads take this long to notice that the coordinator is back.
const REVIVAL: Nanos = 300 * MILLISECOND;

pub(crate) struct Monitor {
    link: Arc<Link>,
    costs: Option<Costs>,
    _perf: Option<OwnedFd>,
    /// The experiment in force.
    pub experiment: Experiment,
    /// The times of the latest spell of slow motion, and of the latest check.
    slow_motion: Range<Nanos>,
    check: Range<Nanos>,
    /// Whether it repeats units of work, and rests between experiments, so that any part of its time is like the rest.
    pub has_loop: bool,
    pub following: following::Following,
    is_sampling: bool,
    lengths: Lengths,
    /// The two threads that were last found computing, and when.
    computing: [(u32, Nanos); 2],
    damaged: Cell<bool>,
    pub started: Nanos,
    ticks_at_start: CpuTicks,
    samples: Cursor,
    stamps: Cursor,
    backlog: Backlog,
    /// The samples of stretches that have not ended.
    open_stretches: HashMap<u64, Vec<Weighed>>,
    /// Samples that had the target on their stack.
    pub selected_samples: u64,
    /// By point index.
    requests: HashMap<usize, Requests>,
    threads: Threads,
    neighbours: Neighbours,
    pub tracing: Tracing,
    may_trace: bool,
    /// The period of fine samples, and whether the user has set it.
    period: (Nanos, bool),
    work_of_ranks: ranks::Work,
    /// By point index.
    pub tracks: Vec<Option<Track>>,
    pub first_visit: Option<Nanos>,
    /// The work that had been done by the first visit and by the latest.
    worked: Option<(Nanos, Nanos)>,
    /// Whether a point has been visited on this host since this was last cleared.
    pub was_visited: bool,
    sample_count: u64,
    polls: u64,
    polled: Nanos,
    lease: Nanos,
    /// When the lease was last found to have run out.
    lapsed: Nanos,
    slow_reading_cost: Nanos,
}

impl Monitor {
    pub fn new(link: Arc<Link>, config: &Config, costs: Option<Costs>, slowdown: f64) -> Monitor {
        let settings = &link.shared.settings;
        let measured = costs.unwrap_or_default();
        settings.describe_kernel();
        link.shared.clock.prepare(Drag::of(slowdown));
        settings.use_perf.store(costs.is_some().into(), Relaxed);
        settings.sample_cost.store(measured.sample, Relaxed);
        settings.sample_lead.store(measured.lead, Relaxed);
        settings.wrapper_cost.store(calibration::wrapper_cost(), Relaxed);
        settings.always_fine.store(config.sampling_period.is_some().into(), Relaxed);
        let period = config.sampling_period.map_or(period_for(measured), |period| period.as_nanos() as Nanos);
        settings.period.store(period, Relaxed);
        link.shared.job.number(config.numbering);
        link.shared.job.choose(config.ranks.iter().flat_map(|ranks| ranks.ranges()));
        settings.has_probes.store((!config.places.is_empty()).into(), Relaxed);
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
            costs,
            _perf: costs.and_then(|_| os::perf::keep_ready()),
            // A standby has the last experiment of whoever attached before.
            experiment: link.shared.board.experiment(),
            lengths: Lengths::default(),
            computing: Default::default(),
            slow_motion: 0..0,
            check: 0..0,
            has_loop: false,
            following: Default::default(),
            is_sampling: true,
            damaged: Cell::new(false),
            started: 0,
            ticks_at_start: CpuTicks::read(),
            samples: link.shared.samples.end(),
            stamps: link.shared.stamps.end(),
            backlog: Backlog::default(),
            open_stretches: HashMap::new(),
            selected_samples: 0,
            requests: HashMap::new(),
            threads: Threads::default(),
            neighbours: Neighbours::default(),
            tracing: Tracing::new(&link.shared, config.meeting.is_none() && !config.end_to_end),
            may_trace: false,
            period: (period, config.sampling_period.is_some()),
            work_of_ranks: ranks::Work::default(),
            tracks: Vec::new(),
            first_visit: None,
            worked: None,
            was_visited: false,
            sample_count: 0,
            polls: 0,
            polled: 0,
            lease: LEASE,
            lapsed: 0,
            slow_reading_cost: calibration::slow_reading_cost(),
            link,
        }
    }

    /// The program is about to start.
    pub fn start(&mut self) {
        self.started = os::now();
        self.polled = self.started;
        self.set_free();
        self.lengths = Lengths::starting_at(self.started);
        self.renew_lease(self.started + 5 * LEASE);
        self.allow_tracing(true);
    }

    fn renew_lease(&mut self, until: Nanos) {
        self.lengths = self.lengths.leased_until(until);
        self.shared().renew_lease(until);
    }

    /// Holds experiments back until the threads of a program that was dormant have all noticed.
    pub fn await_revival(&mut self) {
        self.lapsed = self.started;
    }

    /// No more experiments will be made, so the program can run at full speed.
    pub fn stop_sampling(&mut self) {
        self.shared().requests.wanted_until.store(0, Relaxed);
        (self.lengths, self.is_sampling) = (self.lengths(), false);
        self.shared().board.suspend();
        self.shared().clock.speed_up();
    }

    pub fn is_sampling(&self) -> bool {
        self.is_sampling
    }

    /// The run's lengths so far.
    pub fn lengths(&self) -> Lengths {
        if self.is_sampling { self.lengths.until(self.end(), &self.experiment) } else { self.lengths }
    }

    /// Whether the program, or a runtime, has marked progress.
    pub fn has_marks(&self) -> bool {
        self.shared().points.iter().any(|(_, point)| point_stats(self.shared(), point).inferred().is_none())
    }

    /// Drops the inferred points' visits, and waits for the first of another.
    pub fn forget_inferred(&mut self) {
        self.tracks.iter_mut().for_each(|track| _ = track.take_if(|track| track.inferred().is_some()));
        self.await_first_visit();
    }

    /// Takes all before the points' latest visits for start-up.
    pub fn await_first_visit(&mut self) {
        self.first_visit = self.tracks.iter().flatten().filter_map(Track::last_visit).min();
        (self.worked, self.work_of_ranks) = Default::default();
    }

    /// Whether the program has written over the shared memory.
    pub fn is_damaged(&self) -> bool {
        let (shared, found) = (&self.link.shared, self.link.shared.board.experiment());
        // Threads end slow motion themselves if the lease runs out.
        let is_as_published =
            found == self.experiment || found == Experiment { slowdown: 1.0, speedup: 0.0, ..self.experiment };
        self.damaged.set(self.damaged.get() || !shared.is_intact() || !is_as_published);
        self.damaged.get()
    }

    /// Puts a measured experiment in force.
    pub fn put_in_force(&mut self, aim: &Aim, slowdown: f64, speedup: u8) {
        let [shares, _] = &self.link.shared.shares;
        shares.reset(aim.shares.unsampled);
        aim.shares.kinds.iter().for_each(|&(kind, all, fine)| shares.add(kind, all, fine));
        if slowdown > 1.0 && !self.is_damaged() {
            self.slow_the_clock(Drag::of(slowdown));
        }
        self.publish(self.experiment.followed_by(slowdown, f64::from(speedup) / 100.0, os::now()), aim);
    }

    /// Whether slow motion has ever been ended by the lease running out.
    pub fn has_lapsed(&self) -> bool {
        self.lapsed != 0 && self.experiment.is_slowed()
    }

    /// Has every thread take fine samples, or only those that need them.
    pub fn sample_finely(&mut self, always: bool) {
        follow(&mut self.check, self.experiment.is_measured && !self.experiment.is_slowed() && !always);
        self.shared().settings.period.store(self.period.0, Relaxed);
        self.shared().settings.always_fine.store(always.into(), Relaxed);
    }

    /// Has the threads of a server with this `load` take fine samples only as often as its headroom allows.
    pub fn sample_lightly(&mut self, load: f64) {
        /// Samples take one part in so many of the headroom.
        const PART: f64 = 16.0;
        let (settings, (usual, is_set)) = (&self.link.shared.settings, self.period);
        let cost = self.costs.map_or(0, |costs| costs.sample + costs.lead);
        let period = if is_set { usual } else { usual.max((PART * cost as f64 / (1.0 - load)) as Nanos) };
        let tick = settings.tick.load(Relaxed);
        let is_fine = is_set || period < tick;
        self.sample_finely(is_fine);
        // A thread that runs in step with the tick keeps its clock.
        self.shared().settings.period.store(if is_fine { period } else { usual.max(tick) }, Relaxed);
    }

    /// Lets the program run as it does alone.
    pub fn set_free(&mut self) {
        if self.experiment.is_measured {
            self.publish(self.experiment.ended(os::now()), &Aim::default());
        }
    }

    fn publish(&mut self, experiment: Experiment, aim: &Aim) {
        if !self.is_damaged() {
            self.lengths = self.lengths();
            self.neighbours.read(&self.link.shared, &self.experiment);
            let was_slowed = std::mem::replace(&mut self.experiment, experiment).is_slowed();
            follow(&mut self.slow_motion, experiment.is_slowed());
            self.link.shared.board.cover(&aim.covers, aim.elsewhere);
            self.link.shared.board.publish(&experiment, &aim.ranges, &aim.kernels);
            if was_slowed && !experiment.is_slowed() {
                self.link.shared.clock.speed_up();
            }
        }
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

    /// The period of a CPU quota that holds the program back.
    pub fn throttling_period(&self) -> Option<Nanos> {
        self.neighbours.throttling_period()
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
        if self.polls.is_multiple_of(8) {
            // The calendar may have been set.
            shared.settings.calendar_lead.store(os::calendar_lead(), Relaxed);
        }
        if self.is_sampling {
            if shared.board.is_abandoned(now) {
                self.lapsed = now;
            }
            let absence = now - std::mem::replace(&mut self.polled, now);
            self.lease = self.lease.max(absence.saturating_mul(4)).min(10 * LEASE);
            self.lengths = self.lengths();
            self.renew_lease(now + self.lease);
        }
        let mut stamps = Vec::new();
        shared.stamps.drain(&mut self.stamps, |words| stamps.extend(Stamp::from_words(words)));
        stamps.into_iter().for_each(|stamp| self.add_stamp(stamp));
        self.drain();
        self.trace();
        if self.is_sampling {
            self.threads.look(shared);
            self.neighbours.look(shared, &self.experiment);
        }
        let alarms = shared.requests.alarms.load(Relaxed);
        if std::mem::replace(&mut self.tracing.alarms, alarms) != alarms {
            self.tracing.clients = None;
            shared.requests.most_wait.store(0, Relaxed);
            self.set_free();
        }
        if self.has_clients() && self.tracing.clients.is_none() && !self.experiment.is_measured {
            self.sample_lightly(1.0);
        }
        running
    }

    fn drain(&mut self) {
        let (link, mut cursor) = (self.link.clone(), std::mem::take(&mut self.samples));
        link.shared.samples.drain(&mut cursor, |words| {
            if let Some((&header, frames)) = words.split_first_chunk() {
                self.add_sample(SampleHeader::from_words(header), frames);
            } else if let Ok(end) = words.try_into() {
                self.end_stretch(StretchEnd::from_words(end));
            }
        });
        self.samples = cursor;
    }

    /// Sleeps for `time`, or until the doorbell's value is no longer `seen`. Meanwhile it looks at `coz.h`'s requests.
    pub fn sleep(&mut self, seen: u32, time: Nanos) {
        let link = self.link.clone();
        let (shared, end) = (&*link.shared, os::now() + time);
        let watched: Vec<_> =
            shared.points.iter().filter(|(_, point)| point.coz_requests[0].count.load(Relaxed) > 0).collect();
        if watched.is_empty() || !self.is_sampling {
            return shared.await_doorbell(seen, time);
        }
        while os::now() < end && shared.counters.doorbell.load(Relaxed) == seen {
            shared.await_doorbell(seen, causal_engine::mix(0, os::now()) % (2 * LOOK_EVERY));
            for &(point, entry) in &watched {
                let time = os::now();
                if let Some(stamp) =
                    self.requests.entry(point).or_default().look(entry, self.experiment.virtual_time(time))
                {
                    self.add_stamp(Stamp { point, time, progress: shared.counters.progress(), ..stamp });
                }
            }
        }
    }

    fn add_stamp(&mut self, stamp: Stamp) {
        let shared = &self.link.shared;
        let Some(point) = shared.points.get(stamp.point).filter(|_| (self.started..=os::now()).contains(&stamp.time))
        else {
            return;
        };
        // A thread may have been counting as inference stopped.
        if shared.settings.point_of(Inferred::Work).is_none()
            && self.tracks.get(stamp.point).is_none_or(Option::is_none)
            && point_stats(shared, point).inferred().is_some()
        {
            return;
        }
        self.tracks.resize(self.tracks.len().max(stamp.point + 1), None);
        let track = self.tracks[stamp.point].get_or_insert_with(|| {
            let stats = point_stats(shared, point);
            Track::new(stats.name, stats.metric, stats.automatic)
        });
        track.polled = point.is_polled.load(Relaxed) != 0;
        track.add(stamp);
        self.was_visited = true;
        self.backlog.progressed = true;
        self.note_progress(stamp.time, (stamp.progress.work, stamp.progress.work));
    }

    /// At `time`, when this host has done so much `work`, it learns of progress that was made on it or another, when it had done so much.
    pub fn note_progress(&mut self, time: Nanos, (work, then): (Nanos, Nanos)) {
        self.first_visit.get_or_insert(time);
        self.worked = Some(self.worked.map_or((work, work), |(first, latest)| (first, latest.max(then))));
    }

    /// Learns from the recent stamps, and drops them.
    pub fn turn_over(&mut self) {
        self.tracks.iter_mut().flatten().for_each(Track::turn_over);
    }

    /// The limit on CPU time, in seconds, that leaves no room for more padding.
    pub fn cpu_limit(&self) -> Option<u64> {
        Some(self.shared().counters.at_cpu_limit.load(Relaxed)).filter(|&seconds| seconds != 0)
    }

    /// Whether experiments are off, by the program's wish, for that limit or because the lease ran out, and a number that changes
    /// whenever that happens.
    pub fn gate(&self) -> (bool, u64) {
        let counters = &self.shared().counters;
        let pauses = counters.pauses.load(Relaxed);
        let is_reviving = self.lapsed != 0 && os::now() < self.lapsed + REVIVAL;
        (
            pauses != counters.resumes.load(Relaxed) || is_reviving || self.cpu_limit().is_some(),
            pauses.wrapping_add(self.lapsed).wrapping_add(self.shared().requests.alarms.load(Relaxed)),
        )
    }
}

/// Keeps the times of the latest spell in which something `holds`.
fn follow(spell: &mut Range<Nanos>, holds: bool) {
    match (spell.end == Nanos::MAX, holds) {
        (false, true) => *spell = os::now()..Nanos::MAX,
        (true, false) => spell.end = os::now(),
        _ => {}
    }
}

fn point_stats(shared: &Shared, point: &causal_engine::shared::Entry<causal_engine::shared::Point>) -> PointStats {
    PointStats {
        name: String::from_utf8_lossy(&shared.text.name_of(point)).into(),
        metric: if point.is_latency.load(Relaxed) == 0 { Metric::Throughput } else { Metric::Latency },
        automatic: point.is_automatic.load(Relaxed) != 0,
        visits: point.visits.load(Relaxed).wrapping_add(point.coz_requests[0].count.load(Relaxed)),
    }
}

/// As short as the target's padding can hide: a sample takes at most an eighth of the time.
fn period_for(costs: Costs) -> Nanos {
    // Re-arming the clock in the handler takes about as long as the lead.
    (8 * (costs.sample + costs.lead)).max(250 * MICROSECOND)
}
