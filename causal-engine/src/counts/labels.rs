//! Finds the point that a label names. Labels are compared by content; a string literal is then known by address.

use crate::os::{objects, tls};
use crate::shared::{MAX_POINTS, Shared};
use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicIsize, AtomicUsize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Metric {
    Throughput,
    Latency,
}

const SLOTS: usize = 4096;

/// What `causal.h` needs to count a visit without a call.
#[repr(C)]
pub(crate) struct Literals {
    /// From the thread pointer to the word that holds 0 or [`super::Batches::address`]. Set before any slot is.
    batches: AtomicIsize,
    /// For each metric, by the low bits of the address of a label in read-only memory: 0, or the complement of that
    /// address XOR its point.
    slots: [[AtomicUsize; SLOTS]; 2],
}

/// Programs are compiled against this layout and that of the batches, and refer to the symbol weakly. So a change to
/// either needs a new name: older programs then find none, and make the call.
#[unsafe(export_name = "rocprofsys_dl_literals_1")]
pub(crate) static LITERALS: Literals =
    Literals { batches: AtomicIsize::new(0), slots: [const { [const { AtomicUsize::new(0) }; SLOTS] }; 2] };

const _: () = assert!(SLOTS == 4096 && MAX_POINTS == 1024 && Metric::Throughput as usize == 0, "causal.h has these");

#[inline(always)]
fn slot(label: *const c_char, metric: Metric) -> &'static AtomicUsize {
    // The literals of one binary lie close together, so their low bits seldom collide.
    &LITERALS.slots[metric as usize][label as usize % SLOTS]
}

/// The point of a literal that has been seen before.
#[inline(always)]
pub(crate) fn recall(label: *const c_char, metric: Metric) -> Option<usize> {
    // Another label in this slot differs in its high bits.
    Some(!slot(label, metric).load(Relaxed) ^ label as usize).filter(|&point| point < MAX_POINTS)
}

fn remember(label: *const c_char, metric: Metric, point: usize) {
    LITERALS.batches.store(tls::batches_offset(), Relaxed);
    slot(label, metric).store(!(label as usize ^ point), Release);
}

/// Forgets the literals, because another library may take their addresses.
pub(crate) fn forget_addresses() {
    LITERALS.slots.iter().flatten().filter(|slot| slot.load(Relaxed) != 0).for_each(|slot| slot.store(0, Relaxed));
}

pub(crate) fn find(shared: &Shared, label: &[u8], metric: Metric, automatic: bool) -> Option<usize> {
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
pub(crate) unsafe fn find_c(shared: &Shared, label: *const c_char, metric: Metric) -> Option<usize> {
    if label.is_null() {
        return None;
    }
    recall(label, metric).or_else(|| {
        // SAFETY: the caller vouches for it.
        let point = find(shared, unsafe { CStr::from_ptr(label) }.to_bytes(), metric, false)?;
        let address = label as u64;
        if objects::find(address).is_some_and(|object| object.is_constant(address)) {
            remember(label, metric, point);
        }
        Some(point)
    })
}
