//! Samples on their way from the shared memory to the catalogue.

use causal_engine::Nanos;
use causal_engine::motion::{Grain, Kind};
use causal_engine::shared::Zone;
use std::collections::HashMap;
use std::rc::Rc;

/// The time that a sample stands for, what took it, its zone and its stack.
pub(crate) type Weighed = (Nanos, Grain, Zone, Rc<[u64]>);

/// The time that the samples of one stack stand for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Heat {
    pub samples: u64,
    pub computing: Nanos,
    pub waiting: Nanos,
    /// The part of both since the first progress visit.
    pub active: Nanos,
    /// The part of the computing that was spinning.
    pub spinning: Nanos,
    /// The part of the active time that says little of where time goes, beside finer samples.
    pub coarse: Nanos,
    /// The sum of the other squared weights, in square microseconds.
    pub squares: u64,
}

impl Heat {
    pub fn total(&self) -> Nanos {
        self.computing.saturating_add(self.waiting)
    }

    /// The active time that a speedup could remove, as far as it tells a target's share.
    pub fn removable(&self) -> Nanos {
        (self.active.saturating_sub(self.coarse) as f64 * (1.0 - self.spinning as f64 / self.total().max(1) as f64))
            as Nanos
    }

    pub fn and(self, more: Heat) -> Heat {
        Heat {
            samples: self.samples.saturating_add(more.samples),
            computing: self.computing.saturating_add(more.computing),
            waiting: self.waiting.saturating_add(more.waiting),
            active: self.active.saturating_add(more.active),
            spinning: self.spinning.saturating_add(more.spinning),
            coarse: self.coarse.saturating_add(more.coarse),
            squares: self.squares.saturating_add(more.squares),
        }
    }
}

type ZonedStack = (Zone, Rc<[u64]>);

/// Samples that have not been looked up in debug info yet.
#[derive(Default)]
pub(crate) struct Backlog {
    /// The second is that of idle threads, while others were busy.
    pub stacks: HashMap<ZonedStack, (Heat, Heat)>,
    /// The same samples one by one, once their stretches have ended.
    pub of_kinds: Vec<(Kind, Weighed)>,
    /// Their time by rank, also in the ranks that are not sped up and so have none of the above.
    pub of_ranks: HashMap<(u32, Rc<[u64]>), Nanos>,
    /// The work among them since the first progress visit.
    pub work: Nanos,
    /// Whether there was a visit meanwhile.
    pub progressed: bool,
}
