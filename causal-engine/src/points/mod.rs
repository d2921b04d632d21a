//! Progress points: what the marks, the runtimes and other tools' interfaces call.

mod coz;
mod handle;
mod inferred;
mod marks;
mod requests;

pub use coz::{CounterKind, counter};
pub use handle::Point;
pub(crate) use inferred::count_step;
pub use inferred::{counts_input, received, sent, submitted_read, submitted_send};
pub(crate) use marks::marks_of_process;
pub use marks::{
    Origin, are_counted, begin, begin_c, end, end_c, is_enabled, pause, resume, stop_counting, visit, visit_c,
};
pub use requests::{Arrival, note_unseen_waits};
