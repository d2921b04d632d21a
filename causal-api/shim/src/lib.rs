//! `librocprof-sys-causal-api.so.1`, which annotated C and C++ programs link: four callbacks that are null until a
//! profiler fills them.
//!
//! The shipped build aborts on panic and leaves out `std`, so it needs nothing but libc.

#![cfg_attr(panic = "abort", no_std)]

mod callbacks;
mod freestanding;
