//! Finds the point that a label names. Labels are compared by content; a string literal is then known by address.

use crate::os::objects;
use crate::shared::Shared;
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Metric {
    Throughput,
    Latency,
}

const SLOTS: usize = 4096;
const POINT_BITS: u32 = 12;

/// For each metric: the address of a label in read-only memory, above its point's index.
static LITERALS: [[AtomicU64; SLOTS]; 2] = [const { [const { AtomicU64::new(u64::MAX) }; SLOTS] }; 2];

#[inline(always)]
fn slot(label: *const c_char, metric: Metric) -> &'static AtomicU64 {
    // The literals of one binary lie close together, so their low bits seldom collide.
    &LITERALS[metric as usize][label as usize % SLOTS]
}

/// The point of a literal that has been seen before.
#[inline(always)]
pub(super) fn recall(label: *const c_char, metric: Metric) -> Option<usize> {
    let entry = slot(label, metric).load(Relaxed);
    (entry >> POINT_BITS == label as u64).then_some(entry as usize % (1 << POINT_BITS))
}

/// Forgets the literals, because another library may take their addresses.
pub(crate) fn forget_addresses() {
    LITERALS
        .iter()
        .flatten()
        .filter(|slot| slot.load(Relaxed) != u64::MAX)
        .for_each(|slot| slot.store(u64::MAX, Relaxed));
}

pub(super) fn find(shared: &Shared, label: &[u8], metric: Metric, automatic: bool) -> Option<usize> {
    /// Runtimes can make up any number of names, and must leave room for the user's.
    const MOST_AUTOMATIC: usize = crate::shared::MAX_POINTS / 2;
    if label.is_empty() && metric == Metric::Latency {
        return None;
    }
    let key = crate::digest(metric as u64 * 2 + u64::from(automatic), label);
    if automatic && shared.points.used() >= MOST_AUTOMATIC {
        return shared.points.find(key);
    }
    shared.intern(&shared.points, key, &[label], |point| {
        point.is_latency.store((metric == Metric::Latency).into(), Relaxed);
        point.is_automatic.store(automatic.into(), Relaxed);
    })
}

/// # Safety
/// `label` must be null or a C string.
pub(super) unsafe fn find_c(shared: &Shared, label: *const c_char, metric: Metric) -> Option<usize> {
    if label.is_null() {
        return None;
    }
    recall(label, metric).or_else(|| {
        // SAFETY: the caller vouches for it.
        let point = find(shared, unsafe { CStr::from_ptr(label) }.to_bytes(), metric, false)?;
        let address = label as u64;
        if objects::find(address).is_some_and(|object| object.is_constant(address)) {
            slot(label, metric).store(address << POINT_BITS | point as u64, Relaxed);
        }
        Some(point)
    })
}
