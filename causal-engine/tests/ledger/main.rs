//! The ledger against a simulated clock and scheduler: a virtual speedup must gain what a real one does.
//!
//! Every simulation also checks that no thread's virtual clock runs backwards from one interaction to the next.

mod books;
mod machine;
mod program;
mod properties;
mod rules;

use books::Profiler;
use causal_engine::MICROSECOND;

/// The period and cost for a program with frequent handoffs, on a virtual machine.
const PROFILER: Profiler = Profiler { period: 300 * MICROSECOND, cost: 30 * MICROSECOND, without: None };
