//! `librocprof-sys-user.so.1`, which programs linked before ROCm Systems Profiler 1.9, and Omnitrace's twin of it.
//!
//! It holds the functions of `causal_api.h` too: an old build file names only this library, but compiles against
//! today's `causal.h`. So it is also what `librocprof-sys-marks` puts inside a program.

#![cfg_attr(panic = "abort", no_std)]

#[path = "../../shim/src/callbacks.rs"]
mod callbacks;
#[path = "../../shim/src/freestanding.rs"]
mod freestanding;
mod table;

freestanding::fill_from_loader!("rocprofsys_dl_fill_user_callbacks", table::Callbacks, table::replace);

// Nothing defines this. As an import, it tells the profiler that the linker has found marks in the program.
#[cfg(on_demand)]
const _: () = {
    freestanding::fill_from_loader!("rocprofsys_causal_has_marks", u8, drop);
};
