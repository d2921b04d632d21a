//! A profiled thread: its memory, its state, and the books that apply slow motion to it.

pub(crate) mod blocks;
mod books;
mod meter;
mod readings;
mod state;
mod tally;

pub(crate) use books::Books;
pub(crate) use meter::Meter;
pub(crate) use readings::Readings;
pub(crate) use state::{EXCLUDED, FOR_DEVICE, State, Thread, forget_all, keeps_kernels_clock};
