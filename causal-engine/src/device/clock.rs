//! Places a device's timestamps on the host's clock.

/// The offset between a device's clock and the host's, kept within what causality allows.
///
/// No runtime-neutral call reads both clocks at once, but nothing runs before it is launched or is seen before it has
/// run. The offset rests on the tightest bound of the first kind, so device times come out early by the shortest launch
/// latency. The measured gaps on both sides absorb that. Clocks that drift apart are pushed along by the two bounds.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceClock {
    offset_ns: Option<i64>,
}

impl DeviceClock {
    /// The device stamped `device_ns` no earlier than `host_ns`.
    pub fn not_before(&mut self, device_ns: i64, host_ns: i64) {
        self.offset_ns = self.offset_ns.max(Some(host_ns.wrapping_sub(device_ns)));
    }

    /// The device stamped `device_ns` no later than `host_ns`.
    pub fn not_after(&mut self, device_ns: i64, host_ns: i64) {
        let bound = host_ns.wrapping_sub(device_ns);
        self.offset_ns = Some(self.offset_ns.map_or(bound, |offset| offset.min(bound)));
    }

    /// The host's time at a device timestamp.
    pub fn on_host(&self, device_ns: i64) -> i64 {
        device_ns.wrapping_add(self.offset_ns.unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drifting_clock_stays_between_launch_and_sighting() {
        for parts_per_million in [-200, 0, 200] {
            let mut clock = DeviceClock::default();
            for launch in (0..10_000_000_000_i64).step_by(1_000_000) {
                let stamp = launch + 5_000;
                let device_ns = 777_000_000_000 + stamp + stamp * parts_per_million / 1_000_000;
                clock.not_before(device_ns, launch);
                clock.not_after(device_ns, stamp + 8_000);
                assert!((launch..=stamp + 8_000).contains(&clock.on_host(device_ns)));
            }
        }
    }
}
