//! Adapters between GPU runtimes and the engine's device timeline.
//!
//! Each adapter is a table that gives every wrapped function a role. The runtimes are found at run time, and nothing
//! here runs in a program that calls none of them, except the name check in [`crate::dlsym`].

pub mod hsa;
pub mod offload;
pub mod opencl;
pub mod streams;

use crate::entry::{Args, Entry};
use causal_engine::device::{Host, QueueKey};
use causal_engine::host::{DeviceCall, Kernel};
use causal_engine::shared::Sort;

/// The names of copies and fills as targets. A space keeps them apart from every kernel's.
mod names {
    pub const TO_DEVICE: &str = "copy host to device";
    pub const TO_HOST: &str = "copy device to host";
    pub const ON_DEVICE: &str = "copy device to device";
    pub const OTHER_COPY: &str = "copy memory";
    pub const FILL: &str = "fill memory";
}

/// The target of a copy or a fill that the calling line is about to launch.
fn transfer(call: &DeviceCall, name: &str, queue: Option<QueueKey>) -> Option<Kernel> {
    Kernel::launched(call, name.as_bytes(), if name == names::FILL { Sort::Kernel } else { Sort::Copy }, queue)
}

/// Makes a call that queues nothing but may start the runtime, whose threads then count as part of the device.
fn set_up(call: &DeviceCall, entry: &Entry, args: &Args) -> usize {
    let start = call.moment();
    let result = entry.forward(args);
    let length = call.moment().real_ns - start.real_ns;
    call.resume_at(start.virtual_ns + length - call.host_work(length), false);
    result
}

fn warn_unmodelled(call: &DeviceCall, entry: &Entry) {
    let name = entry.name.to_string_lossy();
    call.warn(&format!(
        "The program calls {name}, which the device timeline does not model. Gains that depend on that call's work or \
         ordering are unreliable: check them with a real change."
    ));
}
