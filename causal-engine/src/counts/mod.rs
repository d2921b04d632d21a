//! Counts visits and requests, and stamps them for the coordinator.

mod batches;
pub(crate) mod labels;
pub(crate) mod polled;
mod regions;
pub(crate) mod stamps;

pub(crate) use batches::Batches;
pub(crate) use regions::Regions;
