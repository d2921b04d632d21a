//! The kernel and the dynamic loader, reached without going through anything that the loader wraps.
//!
//! Nothing here allocates, takes a lock, touches `errno` or is a cancellation point, except where it says so.

pub mod allocator;
pub(crate) mod bare_thread;
mod clock;
pub mod descriptors;
pub mod expiry;
mod files;
pub(crate) mod filters;
pub mod float;
pub mod limits;
pub mod linking;
mod next;
pub mod objects;
pub mod perf;
pub mod recovery;
mod signals;
pub mod sockets;
pub mod stack;
mod syscalls;
pub mod timer;
pub mod tls;

pub use clock::*;
pub use files::*;
pub use next::{Next, object_of};
pub use signals::*;
pub use syscalls::*;
