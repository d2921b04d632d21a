//! The preloaded library: exports the wrapped symbols and starts the engine.

pub mod detached;
