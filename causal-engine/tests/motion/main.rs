//! The production brake on a simulated clock and scheduler: a virtual speedup must equal a real one.

mod clock;
mod gains;
mod machine;
mod samples;
mod waits;
