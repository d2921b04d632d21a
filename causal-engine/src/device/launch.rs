//! One launch of a kernel or copy, from before the program's call until it returns.

use super::host::{Host, Timer};
use super::moment::{Handoff, Moment, Span};
use super::queue::{OpId, QueueKey};
use super::timeline::{Awaited, LIMIT, Timing};
use super::tracker::{Books, Tracker, timed};
use std::hash::Hash;

/// A launch under way. It has its place in the queue from the start, so other threads' work lines up behind it.
#[must_use = "the queue stalls until the launch is finished"]
pub struct Launch<'a, H: Host, T: Timer> {
    tracker: &'a Tracker<H::Kernel, T>,
    host: &'a H,
    queue: QueueKey,
    op: Option<OpId>,
    began: Moment,
    call: Span,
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
    /// Begins a launch that waits for the events in `after`. A copy that is known to block names itself in `blocking`.
    pub fn launch<'a, H>(
        &'a self,
        host: &'a H,
        queue: QueueKey,
        after: &[usize],
        blocking: Option<K>,
    ) -> Launch<'a, H, T>
    where
        H: Host<Kernel = K>,
    {
        let began = host.moment();
        let mut books = self.books();
        books.caller(host).stop_polling();
        let op = books.timeline.add(queue, blocking, after, began);
        drop(books);
        if op.is_none() {
            host.warn(&format!(
                "More than {LIMIT} kernels or copies were queued at once. Those past that number were not timed, so \
                 gains are unreliable. Wait for the device more often."
            ));
        }
        Launch { tracker: self, host, queue, op, began, call: Span { start: began.real_ns, end: began.real_ns } }
    }
}

impl<H: Host, T: Timer> Launch<'_, H, T> {
    /// Whether the work should get a probe. It does not when too much is pending.
    pub fn is_timed(&self) -> bool {
        self.op.is_some()
    }

    /// Says that the work is a kernel which waits for other devices. Returns any real time before which it must not start.
    pub fn hold_back(&self, kernel: H::Kernel) -> Option<i64> {
        let mut books = self.tracker.books();
        books.catch_up(self.host);
        books.timeline.hold_back(self.op?, kernel, self.host).filter(|&time| time > self.began.real_ns)
    }

    /// Makes the program's own call, and tells when it ran.
    pub fn call<R>(&mut self, call: impl FnOnce() -> R) -> (R, Span) {
        let (result, span) = timed(self.host, call);
        self.call = span;
        (result, span)
    }

    /// Ends a launch whose call failed, without asking the runtime anything.
    pub fn cancel(self) {
        self.enter(
            &mut self.tracker.books(),
            Work { kernel: None, probe: None, blocked: false, event: None },
            self.began,
        );
        self.host.resume_at(self.began.virtual_ns + self.call.length(), false);
    }

    /// Ends a launch whose call succeeded.
    pub fn finish(self, work: Work<H::Kernel, T::Probe>) {
        let Self { host, began, call, .. } = self;
        // The profiler's own events can be what finds the queue full.
        let whole = Span { start: began.real_ns, end: host.moment().real_ns };
        let blocked = work.blocked;
        let launched = Moment { real_ns: call.start, ..began };

        let mut books = self.tracker.books();
        self.enter(&mut books, work, launched);
        let Books { timeline, timer, .. } = &mut *books;
        timeline.catch_up(host, timer, blocked);
        let (virtual_ns, waited) = if blocked {
            let work = self.op.map_or_else(|| books.timeline.work_of(Awaited::Queue(self.queue)), |op| vec![op]);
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
        let place = books.caller(self.host).next_place();
        let timeline = &mut books.timeline;
        if let Some(event) = work.event {
            timeline.bind(event, self.op.map_or_else(|| timeline.work_of(Awaited::Queue(self.queue)), |op| vec![op]));
        }
        let Work { kernel, probe, .. } = work;
        let expected_ns = timeline.expected_ns(kernel);
        match self.op.and_then(|id| timeline.pending.get_mut(&id)) {
            Some(op) => {
                (op.kernel, op.expected_ns, op.launched) = (kernel, expected_ns, launched);
                (op.place, op.is_slowed) = (place, self.host.is_slowed());
                op.timing = probe.map_or(Timing::Unknown, Timing::Probed);
            }
            None => probe.into_iter().for_each(|probe| books.timer.release(probe)),
        }
    }

    /// When a launch returns in virtual time, and how long it waited if the queue was full.
    fn admit(&self, books: &mut Books<H::Kernel, T>, launched: Moment, whole: Span) -> (i64, Option<Span>) {
        let timeline = &mut books.timeline;
        let last_end = timeline.queues.get(&self.queue).and_then(|queue| timeline.end_of(&[*queue.replayed.back()?]));
        let queue = timeline.queues.entry(self.queue).or_default();
        let blocked = queue.capacity.observe(whole, queue.pending.len(), last_end.map(|end| end.real_ns));
        let oldest = queue.admits_after();
        let room = timeline.end_of(oldest.as_slice());
        if blocked {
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
        let (experiment, launches) = books.forecast_age;
        let stale = experiment != host.experiment() || launches * 4 >= books.timeline.pending.len();
        books.forecast_age = if stale { (host.experiment(), 0) } else { (experiment, launches + 1) };
        books.timeline.forecast(if stale { OpId::default() } else { op }, host);

        let lead = &mut books.timeline.queues.entry(self.queue).or_default().lead;
        lead.launched(op, (host.thread(), host.visits()));
        let end_ns = lead.previous_unit.and_then(|previous| books.timeline.virtual_end(previous));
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
