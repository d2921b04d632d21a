//! Measures the latency of requests that `coz.h` marks, whose begins and ends no wrapper sees.
//!
//! Latency is the mean number in flight over the rate of arrivals. Looks at random times give that mean without bias,
//! however short a request is, which looks from the program's own samples and calls would not.

use causal_engine::shared::{Point, Stamp};
use causal_engine::{MICROSECOND, Nanos};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// The mean time between two looks.
pub(super) const LOOK_EVERY: Nanos = 400 * MICROSECOND;

/// One point's requests.
#[derive(Clone, Copy, Default)]
pub(super) struct Requests {
    looked_at: Option<Nanos>,
    area: u64,
    ended: u64,
    in_flight: u64,
}

impl Requests {
    /// Looks at the counters. Returns a stamp, without its point and real time, if a request has ended.
    pub fn look(&mut self, point: &Point, virtual_time: Nanos) -> Option<Stamp> {
        // Ends first, so that none is seen without its begin.
        let ended = point.coz_requests[1].count.load(Acquire);
        let visits = point.coz_requests[0].count.load(Relaxed);
        let in_flight = visits.saturating_sub(ended);
        let passed = virtual_time.saturating_sub(self.looked_at.replace(virtual_time).unwrap_or(virtual_time));
        let both = in_flight.wrapping_add(std::mem::replace(&mut self.in_flight, in_flight));
        self.area = self.area.wrapping_add(both.wrapping_mul(passed) / 2);
        (std::mem::replace(&mut self.ended, ended) != ended).then_some(Stamp {
            virtual_time,
            visits,
            in_flight,
            area: self.area,
            ..Stamp::default()
        })
    }
}
