//! Finds the steps of a program that marks no progress.
//!
//! Its progress is then the number of its launches. Those come in bursts, so they are counted only at one wait of each step,
//! and a window holds whole steps. A wait is known by the launches just before it. Any that recurs will do.

/// A step with more waits than this is cut at several.
const MOST_WAITS: u32 = 256;

#[derive(Debug, Default)]
pub(super) struct Steps {
    /// The latest two launches.
    latest: [u64; 2],
    /// The launches since the latest step, and since the latest wait.
    uncounted: u64,
    pub since_wait: u64,
    /// The wait that ends a step.
    anchor: [u64; 2],
    /// The other waits since, and how many of them show that it has ceased to come.
    missed: u32,
    patience: u32,
}

impl Steps {
    pub fn launched(&mut self, identity: u64) {
        self.latest = [self.latest[1], identity];
        self.uncounted += 1;
        self.since_wait += 1;
    }

    /// The program has waited. Returns the launches of a step that ends there.
    pub fn awaited(&mut self) -> Option<u64> {
        (std::mem::take(&mut self.since_wait) > 0).then(|| self.paused())?
    }

    /// The same where a full queue holds it up.
    pub fn paused(&mut self) -> Option<u64> {
        self.missed += 1;
        if self.latest != self.anchor && self.missed <= self.patience {
            return None;
        }
        (self.anchor, self.patience) = (self.latest, (2 * std::mem::take(&mut self.missed)).min(MOST_WAITS));
        Some(std::mem::take(&mut self.uncounted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps found in a row of launches, in which 0 is a wait.
    fn found(program: &[u64]) -> Vec<u64> {
        let mut steps = Steps::default();
        let take = |&launch: &u64| if launch == 0 { steps.awaited() } else { (steps.launched(launch), None).1 };
        program.iter().filter_map(take).collect()
    }

    #[test]
    fn a_step_with_several_waits_is_counted_whole_and_so_is_that_of_a_later_phase() {
        let (loading, training, testing) = ([9, 0], [1, 0, 1, 0, 2, 3, 4, 3, 5, 0, 0, 6, 0], [7, 8, 7, 0, 6, 0]);
        let steps = found(&[loading.repeat(50), training.repeat(20)].concat());
        assert_eq!(steps[steps.len() - 15..], [8; 15]);
        let steps = found(&[training.repeat(20), testing.repeat(20)].concat());
        assert_eq!(steps[steps.len() - 12..], [4; 12]);
    }
}
