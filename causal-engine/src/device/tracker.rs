//! Keeps host threads in step with the timeline when they wait or poll.
//!
//! The lock is never held while a thread waits, idles or makes the program's own call.

use super::host::{Host, Timer};
use super::moment::{Handoff, Moment, Span};
use super::queue::{OpId, QueueKey};
use super::step::Steps;
use super::timeline::{Awaited, Timeline, Timing};
use crate::os::float::SetAside;
use crate::os::recovery;
use rustc_hash::FxHashMap;
use std::collections::HashMap;
use std::hash::Hash;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard};

/// The most threads, and the most polled things of one thread, that are remembered.
const REMEMBERED: usize = 256;
/// Later launches between two progress visits are not told apart.
const LAST_PLACE: u32 = 1024;

/// Follows the devices of one runtime for all threads of a process.
pub struct Tracker<K, T: Timer>(Mutex<Books<K, T>>);

/// What a [`Tracker`] keeps under its lock.
pub struct Books<K, T: Timer> {
    /// The devices' work.
    pub timeline: Timeline<K, T::Probe>,
    /// The runtime's timestamps.
    pub timer: T,
    /// The return of a wait.
    wake: Handoff,
    /// The return of a launch.
    pub(super) admission: Handoff,
    /// The experiment that forecasts were made under, the work at which all were renewed, and the latest that has one.
    pub(super) forecast_age: (u64, OpId, OpId),
    pub(super) steps: Steps,
    threads: FxHashMap<usize, Caller>,
    /// The latest virtual time by which the program has been told that work was finished.
    shown_until_ns: i64,
    /// The program may know of the end of work up to this one by means that the timeline does not follow.
    shown_up_to: OpId,
}

struct Held<'a, B> {
    books: MutexGuard<'a, B>,
    _float: SetAside,
}

impl<B> Deref for Held<'_, B> {
    type Target = B;

    fn deref(&self) -> &B {
        &self.books
    }
}

impl<B> DerefMut for Held<'_, B> {
    fn deref_mut(&mut self) -> &mut B {
        &mut self.books
    }
}

/// What one thread has done since its latest progress visit.
#[derive(Debug, Default)]
pub(super) struct Caller {
    visits: u64,
    launches: u32,
    pub visits_held_until_ns: i64,
    /// By the latest work that each is for.
    polls: HashMap<OpId, FailedPolls>,
}

/// The polls of one thread for one thing, all answered "not ready". They are one wait, from the first of them.
#[derive(Debug)]
struct FailedPolls {
    first: Moment,
    /// Real time of the last that the runtime itself refused.
    last_refused_ns: i64,
}

impl Caller {
    /// Counts a launch, and gives its place since the visit.
    pub fn next_place(&mut self) -> u32 {
        self.launches = (self.launches + 1).min(LAST_PLACE);
        self.launches
    }

    pub fn stop_polling(&mut self) {
        self.polls.clear();
    }
}

impl<K: Copy + Eq + Hash, T: Timer> Tracker<K, T> {
    /// A tracker with no work yet.
    pub fn new(timer: T) -> Self {
        Self(Mutex::new(Books {
            timeline: Timeline::new(),
            timer,
            wake: Handoff::default(),
            admission: Handoff::default(),
            forecast_age: Default::default(),
            steps: Steps::default(),
            threads: FxHashMap::default(),
            shown_until_ns: i64::MIN,
            shown_up_to: OpId::default(),
        }))
    }

    /// Takes the lock.
    pub fn books(&self) -> impl DerefMut<Target = Books<K, T>> {
        Held { books: recovery::lock(&self.0), _float: SetAside::now() }
    }

    /// Runs the program's `wait`, which tells whether it succeeded, and sets the thread's clock by the awaited work.
    ///
    /// A call that returns with that work unfinished was no wait, so calls that only may wait can come here too.
    pub fn wait(&self, host: &impl Host<Kernel = K>, awaited: Awaited, wait: impl FnOnce() -> bool) {
        let began = host.moment();
        let mut books = self.books();
        let work = books.timeline.work_of(awaited);
        books.timeline.flush_for(&work, began);
        let devices = books.timeline.devices_of(&work);
        devices.iter().for_each(|&device| books.timeline.devices.entry(device).or_default().callers += 1);
        drop(books);

        let (succeeded, call) = timed(host, wait);
        let mut books = self.books();
        devices.iter().for_each(|&device| books.timeline.devices.entry(device).or_default().callers -= 1);
        let mut virtual_ns = began.virtual_ns + call.length();
        if succeeded {
            books.timeline.mark_over(&work);
            books.catch_up(host, None);
            if books.timeline.has_replayed(&work) {
                let end = books.timeline.end_of(&work);
                virtual_ns = books.wake.replay(call.end, Moment { real_ns: call.start, ..began }, end);
                books.conclude_wait(host, &work, call, virtual_ns);
            } else {
                books.show_finished_work();
            }
        }
        drop(books);
        host.resume_at(virtual_ns, true);
    }

    /// Runs the program's `poll`, which tells whether the work has really finished, or `None` if it failed.
    ///
    /// Returns whether to answer "not ready" all the same, because the work has not finished in virtual time.
    pub fn poll(&self, host: &impl Host<Kernel = K>, awaited: Awaited, poll: impl FnOnce() -> Option<bool>) -> bool {
        let began = host.moment();
        let work = self.books().timeline.work_of(awaited);
        let (ready, call) = timed(host, poll);
        let asked = Moment { real_ns: call.start, ..began };
        let unchanged_ns = began.virtual_ns + call.length();
        let mut books = self.books();
        let mut answer_ns = Some(unchanged_ns);
        match ready {
            Some(true) => answer_ns = books.poll_succeeded(host, &work, asked, call),
            Some(false) => {
                _ = books.note_failed_poll(host, &work, asked).map(|polls| polls.last_refused_ns = asked.real_ns)
            }
            None => {}
        }
        drop(books);
        host.resume_at(answer_ns.unwrap_or(unchanged_ns), false);
        answer_ns.is_none()
    }
}

impl<K: Copy + Eq + Hash, T: Timer> Books<K, T> {
    /// Notes that the program may have seen finished work in a way that is not followed. Polls must not contradict it.
    pub fn show_finished_work(&mut self) {
        self.shown_up_to = self.shown_up_to.max(self.timeline.newest);
    }

    /// The same for all work to come, because the runtime calls the program back.
    pub fn show_all_work(&mut self) {
        self.shown_up_to = OpId(u64::MAX);
    }

    /// Replays the work that has finished. The calling thread may have just used a device.
    pub fn catch_up(&mut self, host: &impl Host<Kernel = K>, own_device: Option<usize>) {
        self.timeline.catch_up(host, &mut self.timer, (own_device, true));
    }

    /// Gives back the probes of queues that are about to be destroyed. Tells whether any was still needed.
    pub fn abandon(&mut self, doomed: impl Fn(QueueKey) -> bool) -> bool {
        let mut any = false;
        for op in self.timeline.pending.values_mut().filter(|op| doomed(op.queue)) {
            if matches!(op.timing, Timing::Probed(_))
                && let Timing::Probed(probe) = std::mem::replace(&mut op.timing, Timing::Unknown)
            {
                self.timer.release(probe);
                any = true;
            }
        }
        any
    }

    pub(super) fn caller(&mut self, host: &impl Host) -> &mut Caller {
        if self.threads.len() >= REMEMBERED && !self.threads.contains_key(&host.thread()) {
            self.threads.clear();
        }
        let caller = self.threads.entry(host.thread()).or_default();
        if std::mem::replace(&mut caller.visits, host.visits()) != caller.visits {
            // A visit has been counted, so no clock may go back past it.
            caller.polls.clear();
            (caller.launches, caller.visits_held_until_ns) = (0, 0);
        }
        caller
    }

    pub(super) fn conclude_wait(&mut self, host: &impl Host<Kernel = K>, work: &[OpId], wait: Span, virtual_ns: i64) {
        self.timeline.attribute_wait(work, wait, host);
        self.timeline.collectives.awaited();
        self.steps.awaited().inspect(|&launches| host.end_step(launches));
        for &id in work {
            if let Some(queue) = self.timeline.queue_of(id).and_then(|key| self.timeline.queues.get_mut(&key)) {
                queue.lead.awaited();
            }
        }
        self.shown_until_ns = self.shown_until_ns.max(virtual_ns);
        let caller = self.caller(host);
        caller.stop_polling();
        caller.visits_held_until_ns = 0;
        host.hold_visits_until(0);
    }

    fn note_failed_poll(&mut self, host: &impl Host, work: &[OpId], asked: Moment) -> Option<&mut FailedPolls> {
        let all = &mut self.caller(host).polls;
        if all.len() > REMEMBERED {
            all.clear();
        }
        Some(all.entry(*work.iter().max()?).or_insert(FailedPolls { first: asked, last_refused_ns: i64::MIN }))
    }

    /// The virtual time at which the poll returns "ready", or `None` if it must not yet.
    fn poll_succeeded(
        &mut self,
        host: &impl Host<Kernel = K>,
        work: &[OpId],
        asked: Moment,
        call: Span,
    ) -> Option<i64> {
        let unchanged_ns = asked.virtual_ns + call.length();
        if !self.timeline.has_replayed(work) {
            self.timeline.mark_over(work);
            self.catch_up(host, None);
        }
        let (Some(end), Some(&last)) = (self.timeline.end_of(work), work.iter().max()) else {
            return Some(unchanged_ns);
        };
        let polls = self.caller(host).polls.get(&last);
        // The runtime shows an end somewhere between its last refusal and this answer, whatever the timestamps say. If
        // the work was over before the first poll, the refusals were for an event that had only just been recorded.
        let refused = polls.filter(|polls| polls.last_refused_ns >= end.real_ns);
        let (cause, shown_ns) =
            refused.map_or((end, end.real_ns), |polls| (end.both(polls.first), polls.last_refused_ns + 1));
        let end_ns = cause.virtual_ns + shown_ns.min(call.end) - cause.real_ns;
        let waited = polls.map(|polls| Span { start: polls.first.real_ns, end: call.end });

        if end_ns > unchanged_ns.max(self.shown_until_ns) && last > self.shown_up_to {
            self.note_failed_poll(host, work, asked);
            return None;
        }
        let virtual_ns = unchanged_ns.max(end_ns);
        match waited {
            Some(waited) => self.conclude_wait(host, work, waited, virtual_ns),
            None => self.shown_until_ns = self.shown_until_ns.max(virtual_ns),
        }
        Some(virtual_ns)
    }
}

impl<K: Copy + Eq + Hash, P> Timeline<K, P> {
    pub(super) fn has_replayed(&self, work: &[OpId]) -> bool {
        !work.iter().any(|id| self.pending.contains_key(id))
    }

    fn devices_of(&self, work: &[OpId]) -> smallvec::SmallVec<[usize; 2]> {
        work.iter().filter_map(|id| Some(self.pending.get(id)?.queue.device)).collect()
    }

    /// A wait hands the awaited queues to the device.
    pub(super) fn flush_for(&mut self, work: &[OpId], now: Moment) {
        for &id in work {
            if let Some(key) = self.queue_of(id) {
                self.flush(key, now);
            }
        }
    }
}

/// Runs the program's own call, and tells when it ran.
pub(super) fn timed<R>(host: &impl Host, call: impl FnOnce() -> R) -> (R, Span) {
    let start = host.real_ns();
    let result = call();
    let span = Span { start, end: host.real_ns() };
    host.called(span.length());
    (result, span)
}
