//! Notices a program that drives an AMD device through HSA in a way that is not followed.

use super::{offload, set_up};
use crate::entry::{Args, Entry, entries};
use causal_engine::host::{DeviceCall, withhold};
use causal_engine::os::{objects, tls};

const NOT_INITIALISED: usize = 0x100b;
/// The runtimes whose own calls are followed, and HSA's and the profilers' own libraries, by the starts of their file names.
const FOLLOWED: [&str; 7] =
    ["libamdhip", "libamdocl", "libpocl", "libhsa-", "librocprof", "libroctracer", "librocm-debug"];
const OFFLOADING: &str = "libomptarget";

#[derive(PartialEq)]
enum Role {
    Start,
    MakeQueue,
    LoadKernels,
}

entries! {
    follow;

    hsa_init => Role::Start,
    hsa_queue_create => Role::MakeQueue,
    hsa_executable_freeze => Role::LoadKernels,
}

fn follow(entry: &Entry, role: &Role, args: &Args) -> usize {
    let caller = objects::find(tls::caller());
    let is_from = |start: &&str| caller.as_ref().is_some_and(|caller| caller.file_name().starts_with(start.as_bytes()));
    if entry.real().is_none() {
        return NOT_INITIALISED;
    }
    if is_from(&OFFLOADING) {
        // It makes a device's first queue before it tells of the device.
        if *role == Role::LoadKernels && !offload::is_followed() {
            withhold(
                "The program offloads to a GPU with OpenMP, and its runtime does not report that work, so the device runs \
                 at full speed during experiments. Use the runtime of LLVM 17 or later, with no other OpenMP tool and with \
                 neither OMP_TOOL nor ROCPROFSYS_USE_OMPT turned off.",
            );
        }
    } else if *role == Role::MakeQueue && !FOLLOWED.iter().any(is_from) {
        withhold(
            "The program drives a GPU through HSA itself, as GCC's offloading does. That device is not followed, and runs at \
             full speed during experiments. Profile a build that uses HIP, OpenCL or LLVM's OpenMP.",
        );
    }
    DeviceCall::enter().map_or_else(|| entry.forward(args), |call| set_up(&call, entry, args))
}
