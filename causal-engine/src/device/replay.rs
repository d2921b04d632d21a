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

impl<K: Copy + Eq + Hash, P> Timeline<K, P> {
    /// Replays what has finished, in the order in which it ended. The calling thread has just used the device `own`.
    ///
    /// Only a `thorough` pass looks past the oldest work of an unordered queue, as that costs a query for each.
    pub(super) fn catch_up(
        &mut self,
        host: &impl Host<Kernel = K>,
        timer: &mut impl Timer<Probe = P>,
        (own, thorough): (Option<usize>, bool),
    ) {
        let now = host.moment();
        if std::mem::replace(&mut self.experiment, host.experiment()) != self.experiment {
            self.drop_head_start(now);
            self.retime_backlog(host);
        }
        let mut unread = Vec::new();
        for queue in self.queues.values() {
            let reach = if thorough && queue.discipline == Discipline::Unordered { usize::MAX } else { 1 };
            unread.extend(queue.pending.iter().take(reach));
        }
        let (mut finished, mut early) = (BinaryHeap::new(), Vec::new());
        loop {
            for id in unread.drain(..) {
                match self.read(id, host, timer, (own, now.real_ns)) {
                    Some(end) => finished.push(Reverse((end, id))),
                    None if self.awaits_others(id) && matches!(self.pending[&id].timing, Timing::Estimated) => {
                        early.push(id)
                    }
                    None => {}
                }
            }
            let Some(Reverse((_, id))) = finished.pop() else { return };
            if self.awaits_others(id) {
                early.push(id);
            } else if let Some(key) = self.replay(id, host) {
                unread.append(&mut early);
                unread.extend(self.queues.get(&key).and_then(|queue| queue.pending.front()));
            }
        }
    }

    fn awaits_others(&self, id: OpId) -> bool {
        self.pending.get(&id).is_some_and(|op| !self.has_replayed(&op.after))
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
        for &id in &self.history {
            let Some(op) = self.replayed.get_mut(&id).filter(|op| op.virtual_end > now_ns) else { continue };
            let length = shrunk(op.native_length, op.kernel, host);
            let part_to_come = ((op.virtual_end - now_ns) as f64 / op.virtual_length as f64).min(1.0);
            let own_shift = ((length - op.virtual_length) as f64 * part_to_come) as i64;
            let shift = op.cause.and_then(|cause| shifts.get(&cause)).unwrap_or(&0) + own_shift;
            shifts.insert(id, shift);
            (op.virtual_end, op.virtual_length) = ((op.virtual_end + shift).max(now_ns), length);
        }
    }

    /// Whether the runtime can be asked about work, by a thread that has just used the device `own`.
    ///
    /// A query may block while another thread is in the driver for that device, and it is made under the lock that every
    /// launch takes. If that thread waits for a collective whose other half is yet to be launched, it would block for ever.
    fn may_ask(&self, op: &Pending<K, P>, own: Option<usize>) -> bool {
        self.devices.get(&op.queue.device).is_none_or(|device| {
            let could_deadlock =
                device.has_collectives && self.devices.values().filter(|it| it.has_collectives).count() > 1;
            device.callers == 0 || (!could_deadlock && (op.is_over || own == Some(op.queue.device)))
        })
    }

    /// The real end of work, if it has one by `now_ns`.
    fn read(
        &mut self,
        id: OpId,
        host: &impl Host,
        timer: &mut impl Timer<Probe = P>,
        (own, now_ns): (Option<usize>, i64),
    ) -> Option<i64> {
        let op = self.pending.get(&id)?;
        match op.timing {
            Timing::Estimated => {
                let end = self.estimate(op, self.end_of(&op.after)).0.end;
                return (self.has_replayed(&op.after) && (op.is_over || end <= now_ns)).then_some(end);
            }
            Timing::Probed(_) if !self.may_ask(op, own) => return None,
            _ => {}
        }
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
        match &op.timing {
            Timing::Read(span) => Some(span.end),
            Timing::Called(callback) => Some(callback.times()?.1.end),
            Timing::Unknown => Some(op.launched.real_ns),
            Timing::Launching | Timing::Probed(_) | Timing::Estimated => None,
        }
    }

    /// Makes `id` a collective. Returns the real time before which it must not start, in slow motion.
    pub(super) fn hold_back(&mut self, id: OpId, kernel: K, host: &impl Host<Kernel = K>) -> Option<i64> {
        let (turn, late_ns) = self.collectives.launch(id, kernel, |id| self.pending.contains_key(id), host);
        let op = self.pending.get_mut(&id)?;
        op.turn = Some(turn);
        self.devices.entry(op.queue.device).or_default().has_collectives = true;
        let late_ns = late_ns?;
        Some(self.real_start(id, host)? + late_ns)
    }

    /// When work of no known length is to start, on the real clock.
    pub(super) fn real_start(&mut self, id: OpId, host: &impl Host<Kernel = K>) -> Option<i64> {
        self.forecast_all(host);
        Some(host.real_at(self.pending.get(&id)?.forecast_ns))
    }

    /// Of untimed work that follows `earlier`: its real span, its virtual start, and the part that no speedup shortens.
    fn estimate(&self, op: &Pending<K, P>, earlier: Option<Moment>) -> (Span, i64, i64) {
        let device = &self.devices[&op.queue.device];
        let by_host = device.start.expect(op.launched, None);
        let start = earlier.map_or(by_host, |end| end.both(by_host));
        let (length, fixed) = device.excess.untimed(op.expected_ns);
        (
            Span { start: start.real_ns, end: start.real_ns + length },
            start.virtual_ns,
            if op.overlaps { 0 } else { fixed },
        )
    }

    /// Returns the work's queue.
    fn replay(&mut self, id: OpId, host: &impl Host<Kernel = K>) -> Option<QueueKey> {
        let mut op = self.pending.remove(&id)?;
        let earlier = self.end_of(&op.after);
        let (mut row, is_estimated) = (None, matches!(op.timing, Timing::Estimated));
        // The third is the virtual time from which the part that can be sped up runs.
        let (ran, native_length, virtual_start) = match (&op.timing, op.turn) {
            (&Timing::Read(ran), None) => {
                let virtual_start = self.replay_start(&mut op, ran.start);
                let device = &self.devices[&op.queue.device];
                let is_busy = earlier.is_some() && ran.start > device.start.expect(op.launched, None).real_ns;
                let (excess, native_ns) = (device.excess.ns().max(0), self.native_length(&op, ran.length(), host));
                let fixed = (excess * (i64::from(!op.overlaps) + i64::from(is_busy))).min(native_ns);
                self.learn(&op, native_ns + if is_busy { 0 } else { excess });
                op.kernel.inspect(|&kernel| host.record_run(kernel, ran.length() - fixed));
                row = Some(0);
                (ran, native_ns - fixed, virtual_start + fixed)
            }
            // A collective's length is its shortest at either tempo.
            (&Timing::Read(ran), Some(turn)) => {
                let transfer = self.collectives.transfer_of(turn, ran, host);
                let ready = self.devices[&op.queue.device].start.expect(op.launched, earlier);
                self.learn(&op, transfer.length());
                op.kernel.inspect(|&kernel| host.record_run(kernel, transfer.length()));
                (transfer, transfer.length(), ready.virtual_ns.max(host.virtual_at(transfer.start)))
            }
            (Timing::Estimated, _) => {
                let (ran, virtual_start, fixed) = self.estimate(&op, earlier);
                op.kernel.inspect(|&kernel| host.record_run(kernel, ran.length() - fixed));
                let is_busy = earlier.is_some_and(|end| end.real_ns == ran.start);
                row = self.queues.get(&op.queue).and_then(|queue| queue.row).filter(|_| is_busy).map(|row| row + 1);
                (ran, ran.length() - fixed, virtual_start + fixed)
            }
            (Timing::Called(callback), _) => {
                let (arrived_ns, ran) = callback.times()?;
                let start = &mut self.devices.get_mut(&op.queue.device)?.callback;
                (ran, 0, start.replay(arrived_ns, op.launched, earlier) + ran.length())
            }
            _ => {
                let end = earlier.map_or(op.launched, |end| end.both(op.launched));
                (Span { start: end.real_ns, end: end.real_ns }, 0, end.virtual_ns)
            }
        };
        let cause = self.last_to_end(&op.after);
        let virtual_length = shrunk(native_length, op.kernel, host);
        let (Pending { queue, kernel, .. }, virtual_end) = (op, virtual_start + virtual_length);
        self.replayed.insert(
            id,
            Replayed { queue, kernel, ran, is_estimated, native_length, virtual_end, virtual_length, cause },
        );
        self.history.push_back(id);
        if self.history.len() > LIMIT {
            self.replayed.remove(&self.history.pop_front()?);
        }
        self.retire(id, queue, row);
        Some(queue)
    }

    /// What a run that really took `ns` would have taken at native speed.
    fn native_length(&mut self, op: &Pending<K, P>, ns: i64, host: &impl Host<Kernel = K>) -> i64 {
        let Some(kernel) = op.kernel.filter(|_| op.is_slowed == host.is_slowed()) else { return ns };
        self.paces.observe((kernel, op.place), ns, op.is_slowed);
        if op.is_slowed { self.paces.native_ns(&(kernel, op.place), ns) } else { ns }
    }

    fn learn(&mut self, op: &Pending<K, P>, ns: i64) {
        let Some(kernel) = op.kernel else { return };
        self.means.entry(kernel).or_default().add(ns);
        op.kind.into_iter().for_each(|kind| self.estimates.observe(kind, kernel, ns, op.is_sample));
    }

    fn replay_start(&mut self, op: &mut Pending<K, P>, start: i64) -> i64 {
        let earlier = self.end_of(&op.after);
        let follows_estimate = self.last_to_end(&op.after).is_some_and(|id| self.replayed[&id].is_estimated);
        if let Some(end) = earlier.filter(|_| follows_estimate) {
            // How late it started is the error of the estimates, and no gap that other work would have.
            let device = self.devices.entry(op.queue.device).or_default();
            let by_host = device.start.expect(op.launched, None).real_ns;
            let has_backlog = start > by_host + HELD_UP_NS;
            let row = self.queues.get(&op.queue).and_then(|queue| queue.row).filter(|_| has_backlog);
            device.excess.observe(row.unwrap_or(0), start - end.real_ns);
            if has_backlog || end.real_ns > by_host {
                return device.start.replay_unlearnt(start, op.launched, end);
            }
        }
        let ready = earlier.map_or(op.launched, |end| end.both(op.launched)).real_ns;
        let released =
            op.flushed.filter(|flush| (ready + HELD_UP_NS..=start).contains(&flush.real_ns)).unwrap_or(op.launched);
        let device = self.devices.entry(op.queue.device).or_default();

        // Queues share a device. Work that started late, just as other work ended, was waiting for that work.
        let usual = device.start.expect(released, earlier).real_ns;
        if start - usual > HELD_UP_NS {
            let made_way =
                |id: &&OpId| self.replayed.get(id).is_some_and(|other| (usual..=start).contains(&other.ran.end));
            op.after.extend(device.recent.iter().rev().find(made_way).copied());
        }
        let earlier = self.end_of(&op.after);
        self.devices.entry(op.queue.device).or_default().start.replay(start, released, earlier)
    }

    fn retire(&mut self, id: OpId, key: QueueKey, row: Option<i64>) {
        let recent = &mut self.devices.entry(key.device).or_default().recent;
        recent.push_back(id);
        recent.drain(..recent.len().saturating_sub(RECENT));

        let Some(queue) = self.queues.get_mut(&key) else { return };
        if let Some(place) = queue.pending.iter().position(|&other| other == id) {
            queue.pending.remove(place);
        }
        queue.row = row;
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

    pub(super) fn forecast_all(&mut self, host: &impl Host<Kernel = K>) {
        let mut ids: Vec<_> = self.queues.values().flat_map(|queue| &queue.pending).copied().collect();
        ids.sort();
        ids.into_iter().for_each(|id| self.forecast(id, host));
    }

    /// Forecasts pending work, by the forecasts of what it waits for.
    pub(super) fn forecast(&mut self, id: OpId, host: &impl Host<Kernel = K>) {
        let Some(op) = self.pending.get(&id) else { return };
        let earlier = op.after.iter().filter_map(|&earlier| self.virtual_end(earlier)).max();
        let (earlier, device) =
            (earlier.map(|virtual_ns| Moment { virtual_ns, ..op.launched }), &self.devices[&op.queue.device]);
        let (start_ns, length) = match op.timing {
            Timing::Estimated => {
                let (ran, virtual_start, fixed) = self.estimate(op, earlier);
                (virtual_start + fixed, ran.length() - fixed)
            }
            Timing::Called(_) => (device.callback.expect(op.launched, earlier).virtual_ns, 0),
            _ => (device.start.expect(op.launched, earlier).virtual_ns, op.expected_ns),
        };
        let forecast_ns = start_ns + shrunk(length, op.kernel, host);
        self.pending.entry(id).and_modify(|op| op.forecast_ns = forecast_ns);
    }
}

/// What the experiment leaves of work that really takes `ns`.
pub(crate) fn shrunk<H: Host>(ns: i64, kernel: Option<H::Kernel>, host: &H) -> i64 {
    ns - (ns as f64 * kernel.map_or(0.0, |kernel| host.speedup(kernel))) as i64
}
