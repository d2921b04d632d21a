//! Knows the collectives of NCCL, RCCL and vLLM, and holds them back with a call from their stream that sleeps until a set time.
//!
//! That call waits for nothing but the clock, so it cannot deadlock.

use super::{Own, Stream, Vendor, succeeded};
use causal_engine::host::{Kernel, await_real_time, withhold};
use causal_engine::os::recovery::lock;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const CANNOT_HOLD: &str = "The program runs collectives of NCCL or RCCL, and its runtime refuses the calls from a stream \
    with which the profiler holds them back. Profile it on one device.";
const CAPTURED: &str = "The program captures collectives of NCCL or RCCL into a graph, where their waits for the other \
    ranks cannot be told from work. Profile it with graphs turned off.";

/// How their names begin.
const NAMES: [&str; 8] = [
    "ncclDevKernel",
    "ncclKernel",
    "ncclSymDevKernel",
    "ncclSymkDevKernel",
    "rccl_main_kernel",
    "rcclGenericKernel",
    "mscclKernel",
    "cross_device_reduce_",
];

/// By handle. A handle can be asked for its name only once a launch has accepted it.
static KNOWN: Mutex<BTreeMap<usize, Kernel>> = Mutex::new(BTreeMap::new());
/// Spares other programs that lock.
static ANY: AtomicBool = AtomicBool::new(false);

pub(super) fn is_collective(symbol: &[u8]) -> bool {
    let mut name = symbol.strip_prefix(b"_ZN4vllm").or(symbol.strip_prefix(b"_Z")).unwrap_or(symbol);
    name = &name[name.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    NAMES.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// Notes what a handle was at its latest launch.
pub(super) fn learn(handle: usize, symbol: &[u8], kernel: Option<Kernel>) {
    if let Some(kernel) = kernel.filter(|_| is_collective(symbol)) {
        ANY.store(true, Relaxed);
        lock(&KNOWN).insert(handle, kernel);
    } else if ANY.load(Relaxed) {
        lock(&KNOWN).remove(&handle);
    }
}

pub(super) fn known(handle: usize) -> Option<Kernel> {
    ANY.load(Relaxed).then(|| lock(&KNOWN).get(&handle).copied())?
}

/// Notes a kernel that has been launched while a stream was being captured.
pub(super) fn captured(symbol: &[u8]) {
    if is_collective(symbol) {
        withhold(CAPTURED);
    }
}

/// Keeps a stream's next work from starting before `time`, which is what [`await_real_time`] takes.
pub(super) fn hold<V: Vendor>(stream: Stream, time: u64) {
    extern "C" fn sleep(_stream: usize, _status: i32, time: u64) {
        await_real_time(time);
    }
    // SAFETY: both runtimes take a stream, such a function, its argument and flags of 0.
    let status = unsafe { V::own(Own::AddCallback, &[stream.handle, sleep as *const () as usize, time as usize, 0]) };
    if succeeded(status).is_none() {
        withhold(CANNOT_HOLD);
    }
}
