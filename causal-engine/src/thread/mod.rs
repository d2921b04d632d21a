//! A profiled thread: its memory, its state, and the books that apply slow motion to it.

pub(crate) mod blocks;
mod books;
mod meter;
mod state;
mod tally;

pub(crate) use books::Books;
pub(crate) use meter::Meter;
pub(crate) use state::{EXCLUDED, State, Thread, forget_all};
