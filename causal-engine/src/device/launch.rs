//! One launch of a kernel or copy, from before the program's call until it returns.

use super::callback::Callback;
use super::estimate::Choice;
use super::host::{Host, Timer};
use super::moment::{Handoff, Moment, Span};
use super::queue::{OpId, QueueKey};
use super::timeline::{Awaited, LIMIT, Timing};
use super::tracker::{Books, Tracker, timed};
use rustc_hash::FxBuildHasher;
use smallvec::smallvec;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

/// What is known of a launch before the program's call.
pub struct Request<'a, K> {
    /// Where it goes.
    pub queue: QueueKey,
    /// The events that it waits for.
    pub after: &'a [usize],
    /// Its target, if it is known to block.
    pub blocking: Option<K>,
    /// Stands for its kernel and grid, if it may go untimed.
    pub shape: Option<u64>,
    /// Whether it may start before the work before it has ended.
    pub overlaps: bool,
}

/// A launch under way. It has its place in the queue from the start, so other threads' work lines up behind it.
#[must_use = "the queue stalls until the launch is finished"]
pub struct Launch<'a, H: Host, T: Timer> {
    tracker: &'a Tracker<H::Kernel, T>,
    host: &'a H,
    queue: QueueKey,
    op: Option<OpId>,
    began: Moment,
    call: Span,
    stand_in: Option<H::Kernel>,
}

/// What a successful launch put on the device.
pub struct Work<K, P> {
    /// The kernel, unless it has no name that could be a target.
    pub kernel: Option<K>,
    /// Its events, unless they could not be had.
    pub probe: Option<P>,
    /// Whether the call returned only when the work had ended.
    pub blocked: bool,
    /// The program's event for it.
    pub event: Option<usize>,
}

impl<K: Copy + Eq + Hash, T: Timer> Tracker<K, T> {
    /// Begins a launch.
    pub fn launch<'a, H: Host<Kernel = K>>(&'a self, host: &'a H, request: Request<K>) -> Launch<'a, H, T> {
        let (began, Request { queue, after, blocking, shape, overlaps }) = (host.moment(), request);
        let mut books = self.books();
        let timeline = &mut books.timeline;
        timeline.devices.entry(queue.device).or_default().callers += 1;
        let op = timeline.add(queue, blocking, after, began);
        let last = &mut timeline.queues.entry(queue).or_default().last_launch;
        let (last_shape, last_ns) = std::mem::replace(last, (shape.unwrap_or(0), began.virtual_ns));
        let mut stand_in = None;
        if let Some((op, shape)) = op.and_then(|id| timeline.pending.get_mut(&id)).zip(shape) {
            let kind = *op
                .kind
                .insert([queue.device as u64, queue.handle as u64, last_shape, shape].into_iter().fold(0, crate::mix));
            op.overlaps = overlaps;
            match timeline.estimates.choose(kind, began.virtual_ns - last_ns) {
                Choice::StandIn(kernel, ns) => (stand_in, op.expected_ns) = (Some(kernel), ns),
                choice => op.is_sample = choice == Choice::Sample,
            }
        }
        drop(books);
        if op.is_none() {
            host.warn(&format!(
                "More than {LIMIT} kernels or copies were queued at once. Those past that number were not timed, so \
                 gains are unreliable. Wait for the device more often."
            ));
        }
        let call = Span { start: began.real_ns, end: began.real_ns };
        Launch { tracker: self, host, queue, op, began, call, stand_in }
    }
}

impl<H: Host, T: Timer> Launch<'_, H, T> {
    /// Whether the work should get a probe. It does not when too much is pending, or when it has a stand-in.
    pub fn is_timed(&self) -> bool {
        self.op.is_some() && self.stand_in.is_none()
    }

    /// The target of the timed runs that stand in for this one.
    pub fn stand_in(&self) -> Option<H::Kernel> {
        self.stand_in
    }

    /// Says that the work is a kernel which waits for other devices. Returns any real time before which it must not start.
    pub fn hold_back(&self, kernel: H::Kernel) -> Option<i64> {
        let mut books = self.tracker.books();
        self.catch_up_before_call(&mut books);
        books.timeline.hold_back(self.op?, kernel, self.host).filter(|&time| time > self.began.real_ns)
    }

    /// Says that it queues no work, but a call to the program. Returns that, and the real time before which it must not come.
    pub fn call_back(&self) -> Option<(Arc<Callback>, i64)> {
        let (mut books, callback) = (self.tracker.books(), Arc::<Callback>::default());
        books.show_finished_work();
        // The program waits for this call, and not for the device.
        books.steps.awaited().inspect(|&launches| self.host.end_step(launches));
        self.catch_up_before_call(&mut books);
        books.timeline.pending.get_mut(&self.op?)?.timing = Timing::Called(callback.clone());
        let due_ns = if self.host.is_slowed() { books.timeline.real_start(self.op?, self.host)? } else { 0 };
        Some((callback, due_ns))
    }

    fn catch_up_before_call(&self, books: &mut Books<H::Kernel, T>) {
        books.timeline.devices.entry(self.queue.device).or_default().callers -= 1;
        books.catch_up(self.host, Some(self.queue.device));
        books.timeline.devices.entry(self.queue.device).or_default().callers += 1;
    }

    /// Makes the program's own call, and tells when it ran.
    pub fn call<R>(&mut self, call: impl FnOnce() -> R) -> (R, Span) {
        let (result, span) = timed(self.host, call);
        self.call = span;
        (result, span)
    }

    /// Ends a launch whose call failed, without asking the runtime anything.
    pub fn cancel(self) {
        let mut books = self.tracker.books();
        self.enter(&mut books, Work { kernel: None, probe: None, blocked: false, event: None }, self.began);
        if let Some(op) = self.op.and_then(|id| books.timeline.pending.get_mut(&id)) {
            op.timing = Timing::Unknown;
        }
        drop(books);
        self.host.resume_at(self.began.virtual_ns + self.call.length(), false);
    }

    /// Ends a launch whose call succeeded.
    pub fn finish(self, work: Work<H::Kernel, T::Probe>) {
        let Self { host, began, call, .. } = self;
        // The profiler's own events can be what finds the queue full.
        let end = if self.stand_in.is_some() { call.end } else { host.real_ns() };
        let (whole, blocked) = (Span { start: began.real_ns, end }, work.blocked);
        let launched = Moment { real_ns: call.start, ..began };

        let mut books = self.tracker.books();
        self.enter(&mut books, work, launched);
        let Books { timeline, timer, .. } = &mut *books;
        let queue = timeline.queues.entry(self.queue).or_default();
        let begins_unit = self.op.is_some_and(|op| queue.lead.launched(op, (host.thread(), host.visits())));
        // The timed launches do the bookkeeping for the others.
        if !queue.capacity.is_slow(call.length()) && self.stand_in.is_some() && !begins_unit {
            drop(books);
            return host.resume_at(began.virtual_ns + call.length() - host.host_work(call.length()), false);
        }
        let work = self.op.map_or_else(|| timeline.work_of(Awaited::Queue(self.queue)), |op| smallvec![op]);
        if blocked {
            timeline.mark_over(&work);
        }
        timeline.catch_up(host, timer, (Some(self.queue.device), blocked));
        let (virtual_ns, waited) = if blocked {
            // The copy's gaps say nothing about those of other waits.
            let virtual_ns = Handoff::default().replay(call.end, launched, books.timeline.end_of(&work));
            books.conclude_wait(host, &work, call, virtual_ns);
            (virtual_ns, Some(call))
        } else {
            let admitted = self.admit(&mut books, launched, whole);
            self.hold_visits(&mut books, admitted.0);
            admitted
        };
        drop(books);
        host.resume_at(virtual_ns, waited.is_some());
    }

    fn enter(&self, books: &mut Books<H::Kernel, T>, work: Work<H::Kernel, T::Probe>, launched: Moment) {
        let caller = books.caller(self.host);
        caller.stop_polling();
        let (place, timeline) = (caller.next_place(), &mut books.timeline);
        timeline.devices.entry(self.queue.device).or_default().callers -= 1;
        if let Some(event) = work.event {
            let bound = self.op.map_or_else(|| timeline.work_of(Awaited::Queue(self.queue)), |op| smallvec![op]);
            timeline.bind(event, bound);
        }
        let Work { kernel, probe, .. } = work;
        let Some(op) = self.op.and_then(|id| timeline.pending.get_mut(&id)) else {
            return probe.into_iter().for_each(|probe| books.timer.release(probe));
        };
        (op.kernel, op.launched) = (kernel, launched);
        books.steps.launched(op.kind.unwrap_or_else(|| FxBuildHasher.hash_one(kernel)));
        // Work that has no shape is told apart by its place in the step.
        let kind = *op.kind.get_or_insert(op.turn.map_or(place, |(_, turn)| turn).into());
        if let Some(kernel) = kernel.filter(|_| self.stand_in.is_none()) {
            let of_kernel = || Some(timeline.means.get(&kernel)?.ns);
            op.expected_ns = timeline.estimates.mean_ns(kind, kernel).or_else(of_kernel).unwrap_or(0);
        }
        (op.place, op.is_slowed) = (place, self.host.is_slowed());
        op.timing = match (std::mem::replace(&mut op.timing, Timing::Unknown), probe) {
            (called @ Timing::Called(_), _) => called,
            (_, Some(probe)) => Timing::Probed(probe),
            _ if self.stand_in.is_some() => Timing::Estimated,
            _ => Timing::Unknown,
        };
    }

    /// When a launch returns in virtual time, and how long it waited if the queue was full.
    fn admit(&self, books: &mut Books<H::Kernel, T>, launched: Moment, whole: Span) -> (i64, Option<Span>) {
        let timeline = &mut books.timeline;
        let last_end = timeline.queues.get(&self.queue).and_then(|queue| timeline.end_of(&[*queue.replayed.back()?]));
        let queue = timeline.queues.entry(self.queue).or_default();
        let blocked = queue.capacity.observe(whole, queue.pending.len(), last_end.map(|end| end.real_ns));
        let oldest = queue.admits_after();
        if queue.capacity.depth.is_some_and(|depth| books.steps.since_wait > 2 * depth as u64) {
            books.steps.paused().inspect(|&launches| self.host.end_step(launches));
        }
        let room = timeline.end_of(oldest.as_slice());
        if blocked {
            self.host.called(whole.length());
            timeline.attribute_wait(oldest.as_slice(), whole, self.host);
            (books.admission.replay(whole.end, self.began, room), Some(whole))
        } else {
            // The calling line may be the target, which shortens the call but not a wait for room.
            let launched =
                Moment { virtual_ns: launched.virtual_ns - self.host.host_work(self.call.length()), ..launched };
            (books.admission.replay(self.call.end, launched, room), None)
        }
    }

    /// Keeps the thread's next progress visit from counting before the device has done the unit before it.
    fn hold_visits(&self, books: &mut Books<H::Kernel, T>, now_ns: i64) {
        let (Some(op), host) = (self.op, self.host) else { return };
        // All forecasts are renewed once launches number a quarter of them, which keeps the cost per launch flat.
        let (experiment, renewed_at, done_up_to) = books.forecast_age;
        let stale = experiment != host.experiment()
            || op.0.saturating_sub(renewed_at.0) * 4 >= books.timeline.pending.len() as u64;
        books.forecast_age = (host.experiment(), if stale { op } else { renewed_at }, op.max(done_up_to));
        let previous_unit = books.timeline.queues.entry(self.queue).or_default().lead.previous_unit;
        if stale {
            books.timeline.forecast_all(host);
        } else {
            (done_up_to.0.min(op.0 - 1) + 1..=op.0).for_each(|id| books.timeline.forecast(OpId(id), host));
        }
        let end_ns = previous_unit.and_then(|previous| books.timeline.virtual_end(previous));
        let backlog_ns = end_ns.map_or(0, |end_ns| (end_ns - now_ns).max(0));
        let queue = books.timeline.queues.entry(self.queue).or_default();
        let hold_ns = queue.lead.hold(backlog_ns, host.experiment());
        let caller = books.caller(host);
        if hold_ns > 0 {
            caller.visits_held_until_ns = caller.visits_held_until_ns.max(now_ns + hold_ns);
        }
        host.hold_visits_until(caller.visits_held_until_ns);
    }
}
