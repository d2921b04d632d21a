//! Finds out which work has finished.

use super::host::{Host, Reading, Timer};
use super::queue::{Discipline, OpId};
use super::timeline::{Pending, Timeline, Timing};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::Hash;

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
                let end = self.has_replayed(&op.after).then(|| self.estimate(op, self.end_of(&op.after)).0.end)?;
                return (op.is_over || end <= now_ns).then_some(end);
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
}
