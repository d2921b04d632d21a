//! The preloaded library: exports the wrapped symbols and starts the engine.
//!
//! An exported function keeps the contract of the C function whose name it has, so none documents its own.
#![allow(clippy::missing_safety_doc)]

#[macro_use]
mod interpose;

mod annotations;
mod detached;
mod device;
mod dlsym;
mod entry;
mod failure;
mod foreign;
mod go;
mod libc_calls;
mod library;
mod loading;
mod mathematics;
mod python;
mod rebind;
mod start;
mod succession;
#[cfg(panic = "abort")]
mod unwinding;
