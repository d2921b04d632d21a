//! When pending work is likely to end in virtual time.

use super::host::Host;
use super::moment::Moment;
use super::queue::OpId;
use super::replay::shrunk;
use super::timeline::{Timeline, Timing};
use std::hash::Hash;

impl<K: Copy + Eq + Hash, P> Timeline<K, P> {
    /// Makes `id` a collective. Returns the real time before which it must not start, in slow motion.
    pub(super) fn hold_back(&mut self, id: OpId, kernel: K, host: &impl Host<Kernel = K>) -> Option<i64> {
        let device = self.pending.get(&id)?.queue.device;
        let (turn, late_ns) = self.collectives.launch((id, device), kernel, |id| self.pending.contains_key(id), host);
        let op = self.pending.get_mut(&id)?;
        op.turn = Some(turn);
        self.devices.entry(device).or_default().has_collectives = true;
        let late_ns = late_ns?;
        Some(self.real_start(id, host)? + late_ns)
    }

    /// When work of no known length is to start, on the real clock.
    pub(super) fn real_start(&mut self, id: OpId, host: &impl Host<Kernel = K>) -> Option<i64> {
        self.forecast_all(host);
        Some(host.real_at(self.pending.get(&id)?.forecast_ns))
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
