//! Replays finished work in virtual time.
//!
//! Work takes the speedup that is in force when it is replayed, not when it was launched. A queue a thousand deep would
//! otherwise show each experiment during a later one.

use super::estimate::Row;
use super::host::Host;
use super::moment::{Moment, Span};
use super::queue::{Discipline, OpId, QueueKey};
use super::timeline::{LIMIT, Pending, Replayed, Timeline, Timing};
use std::collections::HashMap;
use std::hash::Hash;

/// Work that starts this much later than usual was kept waiting by something.
const HELD_UP_NS: i64 = 20_000;
/// How much of a device's latest work is searched for what kept other work waiting.
const RECENT: usize = 8;

impl<K: Copy + Eq + Hash, P> Timeline<K, P> {
    /// Takes away the lead over the host that a sped-up device has built.
    ///
    /// A queue that is really full may be virtually empty by then. The next experiment would be spent filling it.
    pub(super) fn drop_head_start(&mut self, now: Moment) {
        for op in self.replayed.values_mut() {
            op.virtual_end = op.virtual_end.max(now.virtual_ns + op.ran.end - now.real_ns);
        }
    }

    /// Gives the new experiment's speedup to work that is really over and virtually still to come.
    ///
    /// A queue drains while its host is slowed. The next experiment would otherwise be spent at the old one's pace.
    pub(super) fn retime_backlog(&mut self, host: &impl Host<Kernel = K>) {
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

    /// Of untimed work that follows `earlier`: its real span, its virtual start, and the part that no speedup shortens.
    pub(super) fn estimate(&self, op: &Pending<K, P>, earlier: Option<Moment>) -> (Span, i64, i64) {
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
    pub(super) fn replay(&mut self, id: OpId, host: &impl Host<Kernel = K>) -> Option<QueueKey> {
        let mut op = self.pending.remove(&id)?;
        let earlier = self.end_of(&op.after);
        let (mut row, is_estimated) = (None, matches!(op.timing, Timing::Estimated));
        // The third is the virtual time from which the part that can be sped up runs.
        let (ran, native_length, virtual_start) = match (&op.timing, op.turn) {
            (&Timing::Read(ran), None) => {
                let virtual_start = self.replay_start(&mut op, ran.start);
                let device = &self.devices[&op.queue.device];
                let is_busy = earlier.is_some() && ran.start > device.start.expect(op.launched, None).real_ns;
                let (excess, native_ns) = (device.excess.ns(), self.native_length(&op, ran.length(), host));
                let fixed = (excess * (i64::from(!op.overlaps) + i64::from(is_busy))).min(native_ns);
                self.learn(&op, native_ns + if is_busy { 0 } else { excess });
                op.kernel.inspect(|&kernel| host.record_run(kernel, ran.length() - fixed));
                row = Some(Row::default());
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
                let is_telling = is_busy && op.kind.is_some_and(|kind| self.estimates.is_steady(kind));
                row = self
                    .queues
                    .get(&op.queue)
                    .and_then(|queue| queue.row)
                    .filter(|_| is_telling)
                    .map(|row| Row { runs: row.runs + 1, ns: row.ns + ran.length() });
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
            row.into_iter().for_each(|row| device.excess.observe(row, start - end.real_ns));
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

    fn retire(&mut self, id: OpId, key: QueueKey, row: Option<Row>) {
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
}

/// What the experiment leaves of work that really takes `ns`.
pub(crate) fn shrunk<H: Host>(ns: i64, kernel: Option<H::Kernel>, host: &H) -> i64 {
    ns - (ns as f64 * kernel.map_or(0.0, |kernel| host.speedup(kernel))) as i64
}
