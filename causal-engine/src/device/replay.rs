//! Replays finished work in virtual time, and forecasts the rest.
//!
//! Work takes the speedup that is in force when it is replayed, not when it was launched. A queue a thousand deep would
//! otherwise show each experiment during a later one.

use super::host::{Host, Reading, Timer};
use super::moment::{Moment, Span};
use super::queue::{Discipline, OpId, QueueKey};
use super::timeline::{LIMIT, Pending, Replayed, Timeline, Timing};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::hash::Hash;

/// Work that starts this much later than usual was kept waiting by something.
const HELD_UP_NS: i64 = 20_000;
/// How much of a device's latest work is searched for what kept other work waiting.
const RECENT: usize = 8;
/// A kernel's mean duration follows about this many of its latest runs.
const MEAN_OVER: i64 = 16;

impl<K: Copy + Eq + Hash, P> Timeline<K, P> {
    /// Replays what has finished, in the order in which it ended.
    ///
    /// Only a `thorough` pass looks past the oldest work of an unordered queue, as that costs a query for each.
    pub(super) fn catch_up(&mut self, host: &impl Host<Kernel = K>, timer: &mut impl Timer<Probe = P>, thorough: bool) {
        if std::mem::replace(&mut self.experiment, host.experiment()) != self.experiment {
            self.drop_head_start(host.moment());
            self.retime_backlog(host);
        }
        let mut unread = Vec::new();
        for queue in self.queues.values() {
            let reach = if thorough && queue.discipline == Discipline::Unordered { usize::MAX } else { 1 };
            unread.extend(queue.pending.iter().take(reach));
        }
        let (mut finished, mut early) = (BinaryHeap::new(), Vec::new());
        loop {
            finished.extend(unread.drain(..).filter_map(|id| Some(Reverse((self.read(id, host, timer)?, id)))));
            let Some(Reverse((end, id))) = finished.pop() else { return };
            let Some(op) = self.pending.get(&id) else { continue };
            if op.after.iter().any(|earlier| self.pending.contains_key(earlier)) {
                early.push(Reverse((end, id)));
                continue;
            }
            let key = op.queue;
            self.replay(id, host);
            finished.extend(early.drain(..));
            unread.extend(self.queues.get(&key).and_then(|queue| queue.pending.front()));
        }
    }

    /// Takes away the lead over the host that a sped-up device has built.
    ///
    /// A queue that is really full may be virtually empty by then. The next experiment would be spent filling it.
    fn drop_head_start(&mut self, now: Moment) {
        for op in self.replayed.values_mut() {
            op.virtual_end = op.virtual_end.max(now.virtual_ns + op.ran.end - now.real_ns);
        }
    }

    /// Gives the new experiment's speedup to work that is really over and virtually still to come.
    ///
    /// A queue drains while its host is slowed. The next experiment would otherwise be spent at the old one's pace.
    fn retime_backlog(&mut self, host: &impl Host<Kernel = K>) {
        let now_ns = host.moment().virtual_ns;
        let mut shifts = HashMap::new();
        for (&id, op) in self.replayed.iter_mut().filter(|(_, op)| op.virtual_end > now_ns) {
            let length = shrunk(op.native_length, op.kernel, host);
            let part_to_come = ((op.virtual_end - now_ns) as f64 / op.virtual_length as f64).min(1.0);
            let own_shift = ((length - op.virtual_length) as f64 * part_to_come) as i64;
            let shift = op.cause.and_then(|cause| shifts.get(&cause)).unwrap_or(&0) + own_shift;
            shifts.insert(id, shift);
            (op.virtual_end, op.virtual_length) = ((op.virtual_end + shift).max(now_ns), length);
        }
    }

    /// The real end of work, if it has one yet.
    fn read(&mut self, id: OpId, host: &impl Host, timer: &mut impl Timer<Probe = P>) -> Option<i64> {
        let op = self.pending.get_mut(&id)?;
        if let Timing::Probed(probe) = &op.timing {
            let timing = match timer.read(probe, host) {
                Reading::Pending => return None,
                Reading::Done(span) => Timing::Read(span),
                Reading::Lost => {
                    host.warn(
                        "The device runtime gave no times for some kernels or copies, so gains near them are \
                         unreliable. Check that the program runs without device errors.",
                    );
                    Timing::Unknown
                }
            };
            if let Timing::Probed(probe) = std::mem::replace(&mut op.timing, timing) {
                timer.release(probe);
            }
        }
        match op.timing {
            Timing::Read(span) => Some(span.end),
            Timing::Unknown => Some(op.launched.real_ns),
            Timing::Launching | Timing::Probed(_) => None,
        }
    }

    /// Makes `id` a collective. Returns the real time before which it must not start, in slow motion.
    pub(super) fn hold_back(&mut self, id: OpId, kernel: K, host: &impl Host<Kernel = K>) -> Option<i64> {
        let (turn, late_ns) = self.collectives.launch(id, kernel, |id| self.pending.contains_key(id), host);
        self.pending.get_mut(&id)?.turn = Some(turn);
        let late_ns = late_ns?;
        self.forecast(OpId::default(), host);
        Some(host.real_at(self.pending.get(&id)?.forecast_ns) + late_ns)
    }

    fn replay(&mut self, id: OpId, host: &impl Host<Kernel = K>) {
        let Some(mut op) = self.pending.remove(&id) else { return };
        let (ran, native_length, virtual_start) = match op.timing {
            Timing::Read(ran) => {
                let (ran, virtual_start) = match op.turn {
                    None => (ran, self.replay_start(&mut op, ran.start)),
                    Some(turn) => {
                        let (transfer, earlier) =
                            (self.collectives.transfer_of(turn, ran, host), self.end_of(&op.after));
                        let ready = self.devices.entry(op.queue.device).or_default().start.expect(op.launched, earlier);
                        (transfer, ready.virtual_ns.max(host.virtual_at(transfer.start)))
                    }
                };
                (ran, self.count_run(&op, ran.length(), host), virtual_start)
            }
            _ => {
                let end = self.end_of(&op.after).map_or(op.launched, |end| end.both(op.launched));
                (Span { start: end.real_ns, end: end.real_ns }, 0, end.virtual_ns)
            }
        };
        let cause = self.last_to_end(&op.after);
        let virtual_length = shrunk(native_length, op.kernel, host);
        let (Pending { queue, kernel, .. }, virtual_end) = (op, virtual_start + virtual_length);
        self.replayed.insert(id, Replayed { queue, kernel, ran, native_length, virtual_end, virtual_length, cause });
        if self.replayed.len() > LIMIT {
            self.replayed.pop_first();
        }
        self.retire(id, queue);
    }

    /// Takes in a run that really took `ns`. Returns its native length.
    fn count_run(&mut self, op: &Pending<K, P>, mut ns: i64, host: &impl Host<Kernel = K>) -> i64 {
        let Some(kernel) = op.kernel else { return ns };
        host.record_run(kernel, ns);
        // A collective's length is its shortest at either tempo.
        if op.turn.is_none() && op.is_slowed == host.is_slowed() {
            self.paces.observe((kernel, op.place), ns, op.is_slowed);
            if op.is_slowed {
                ns = self.paces.native_ns(&(kernel, op.place), ns);
            }
        }
        // The second run replaces the first, which may have included compiling or loading the kernel.
        let (runs, mean) = self.mean_ns.entry(kernel).or_default();
        *mean += (ns - *mean) / (*runs).clamp(1, MEAN_OVER);
        *runs += 1;
        ns
    }

    fn replay_start(&mut self, op: &mut Pending<K, P>, start: i64) -> i64 {
        let earlier = self.end_of(&op.after);
        let ready = earlier.map_or(op.launched, |end| end.both(op.launched)).real_ns;
        let released =
            op.flushed.filter(|flush| (ready + HELD_UP_NS..=start).contains(&flush.real_ns)).unwrap_or(op.launched);
        let device = self.devices.entry(op.queue.device).or_default();

        // Queues share a device. Work that started late, just as other work ended, was waiting for that work.
        let usual = device.start.expect(released, earlier).real_ns;
        if start - usual > HELD_UP_NS {
            let made_way =
                |id: &&OpId| self.replayed.get(id).is_some_and(|other| (usual..=start).contains(&other.ran.end));
            op.after.extend(device.recent.iter().rev().find(made_way));
        }
        let earlier = self.end_of(&op.after);
        self.devices.entry(op.queue.device).or_default().start.replay(start, released, earlier)
    }

    fn retire(&mut self, id: OpId, key: QueueKey) {
        let recent = &mut self.devices.entry(key.device).or_default().recent;
        recent.push_back(id);
        recent.drain(..recent.len().saturating_sub(RECENT));

        let Some(queue) = self.queues.get_mut(&key) else { return };
        if let Ok(place) = queue.pending.binary_search(&id) {
            queue.pending.remove(place);
        }
        queue.replayed.push_back(id);
        queue.replayed.drain(..queue.replayed.len().saturating_sub(queue.capacity.depth.unwrap_or(0) + 1));
        if queue.discipline == Discipline::Unordered {
            let mut latest = std::mem::take(&mut queue.latest);
            latest.push(id);
            self.queues.entry(key).or_default().latest = self.shorten(latest);
        }
    }

    /// When the replayed part of `work` ended.
    pub(super) fn end_of(&self, work: &[OpId]) -> Option<Moment> {
        let ends = work.iter().filter_map(|id| self.replayed.get(id));
        ends.map(|op| Moment { real_ns: op.ran.end, virtual_ns: op.virtual_end }).reduce(Moment::both)
    }

    fn last_to_end(&self, work: &[OpId]) -> Option<OpId> {
        work.iter().filter_map(|id| Some((self.replayed.get(id)?.ran.end, *id))).max().map(|(_, id)| id)
    }

    /// Shares out a thread's wait among the chain of work that it was waiting for.
    pub(super) fn attribute_wait(&self, work: &[OpId], mut wait: Span, host: &impl Host<Kernel = K>) {
        let first = self.last_to_end(work).and_then(|id| self.replayed.get(&id));
        let chain = std::iter::successors(first, |op| self.replayed.get(&op.cause?));
        for op in chain.take_while(move |op| op.ran.end > wait.start) {
            if let Some(kernel) = op.kernel {
                host.record_wait(kernel, op.ran.overlap(wait));
            }
            wait.end = wait.end.min(op.ran.start);
        }
    }

    /// The virtual end of work, as replayed or as forecast.
    pub(super) fn virtual_end(&self, id: OpId) -> Option<i64> {
        self.pending.get(&id).map(|op| op.forecast_ns).or_else(|| self.replayed.get(&id).map(|op| op.virtual_end))
    }

    /// Forecasts pending work from `first` on.
    pub(super) fn forecast(&mut self, first: OpId, host: &impl Host<Kernel = K>) {
        let ids: Vec<_> = self.pending.range(first..).map(|(&id, _)| id).collect();
        for id in ids {
            let op = &self.pending[&id];
            let earlier = op.after.iter().filter_map(|&earlier| self.virtual_end(earlier)).max();
            let earlier = earlier.map(|virtual_ns| Moment { virtual_ns, ..op.launched });
            let start = self.devices.entry(op.queue.device).or_default().start.expect(op.launched, earlier);
            let forecast_ns = start.virtual_ns + shrunk(op.expected_ns, op.kernel, host);
            self.pending.entry(id).and_modify(|op| op.forecast_ns = forecast_ns);
        }
    }
}

/// What the experiment leaves of work that really takes `ns`.
pub(crate) fn shrunk<H: Host>(ns: i64, kernel: Option<H::Kernel>, host: &H) -> i64 {
    ns - (ns as f64 * kernel.map_or(0.0, |kernel| host.speedup(kernel))) as i64
}
