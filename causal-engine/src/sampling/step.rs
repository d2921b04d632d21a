//! Notices a thread that runs in step with the kernel's tick, so that ticks find it far too rarely or too often.

use crate::Nanos;

/// So many ticks' worth of running are judged at a time.
const BATCH: u64 = 25;
/// By chance alone, their count is off by at most the root of that. This is four times as much.
const MOST_OFF: u64 = 20;

/// Compares a thread's CPU time with the time of the ticks that found it running.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Step {
    /// Both, when they were last compared.
    judged_at: Option<(Nanos, Nanos)>,
    /// How many batches in a row they have disagreed in.
    pub disagreements: u32,
}

impl Step {
    /// Takes in the thread's CPU time. Returns whether a batch has ended.
    #[inline(always)]
    pub fn observe(&mut self, cpu_time: Nanos, tick: Nanos, ticks: impl FnOnce() -> Nanos) -> bool {
        if self.judged_at.is_some_and(|(then, _)| cpu_time.saturating_sub(then) < tick.saturating_mul(BATCH)) {
            return false;
        }
        let ticks = ticks();
        let Some((cpu_then, ticks_then)) = self.judged_at.replace((cpu_time, ticks)) else { return false };
        let (ran, ticked) = (cpu_time.saturating_sub(cpu_then), ticks.saturating_sub(ticks_then));
        self.disagreements = if ran.abs_diff(ticked) > ran / BATCH * MOST_OFF { self.disagreements + 1 } else { 0 };
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_that_always_miss_or_always_hit_disagree_with_the_cpu_time() {
        for (ticked, disagrees) in [(0, true), (4000, true), (1800, false), (2400, false)] {
            let mut step = Step::default();
            (0..200).for_each(|frame| _ = step.observe(2000 * frame, 4000, || ticked * frame));
            assert_eq!(step.disagreements >= 2, disagrees, "{ticked}");
        }
    }
}
