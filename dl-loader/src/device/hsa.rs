//! Notices a program that drives an AMD device through HSA alone, as OpenMP's offloading does. Such a device is not followed.

use super::entry::{Args, Entry, entries};
use causal_engine::host::withhold;
use causal_engine::os::{objects, tls};

const NOT_INITIALISED: usize = 0x100b;
/// The runtimes whose own calls are followed, and HSA's and the profilers' own libraries, by the starts of their file names.
const FOLLOWED: [&str; 7] =
    ["libamdhip", "libamdocl", "libpocl", "libhsa-", "librocprof", "libroctracer", "librocm-debug"];

entries! {
    make_queue;

    hsa_queue_create => (),
}

fn make_queue(entry: &Entry, (): &(), args: &Args) -> usize {
    let is_followed = |caller: objects::Object| {
        let name = caller.file_name();
        FOLLOWED.iter().any(|start| name.starts_with(start.as_bytes()))
    };
    let is_followed = objects::find(tls::caller()).is_some_and(is_followed);
    if entry.real().is_none() {
        return NOT_INITIALISED;
    }
    if !is_followed {
        withhold(
            "The program drives a GPU through HSA, as OpenMP's offloading does. That device is not followed, and runs at \
             full speed during experiments. Profile a build that uses HIP or OpenCL, or set OMP_TARGET_OFFLOAD=disabled.",
        );
    }
    entry.forward(args)
}
