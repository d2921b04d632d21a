//! The counters that programs built for Coz increment themselves.

use crate::counts::labels::{self, Metric};
use crate::counts::polled;
use crate::process;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

/// What a counter counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CounterKind {
    /// Visits.
    Throughput = 1,
    /// Requests begun.
    Begin = 2,
    /// Requests ended.
    End = 3,
}

/// The one `coz_counter_t` of this kind and label, for the life of the process. Nothing if it is not profiled.
pub fn counter(kind: CounterKind, label: &[u8]) -> Option<NonNull<c_void>> {
    let metric = if kind == CounterKind::Throughput { Metric::Throughput } else { Metric::Latency };
    let shared = process::join()?;
    let index = labels::find(shared, label, metric, false)?;
    let point = shared.points.get(index)?;
    point.is_polled.store(1, Relaxed);
    Some(match kind {
        CounterKind::Throughput => NonNull::from(polled::counter(index)?).cast(),
        CounterKind::Begin => NonNull::from(&point.coz_requests[0]).cast(),
        CounterKind::End => NonNull::from(&point.coz_requests[1]).cast(),
    })
}
