//! How long a process that is not profiled takes to answer, which slow motion can neither see whole nor leave as it is.

use crate::MICROSECOND;

/// An idle core takes at most this much longer to wake for having been idle longer.
const MOST_DROWSINESS: f64 = 300.0 * MICROSECOND as f64;

/// Running means of the time from a question to its answer.
#[derive(Clone, Debug, Default)]
pub(super) struct Answers {
    /// At native speed. An answer that came while the thread was busy counts as 0.
    usual: f64,
    /// Of those that the thread waited for: at native speed, and in slow motion.
    awaited: [Option<f64>; 2],
}

impl Answers {
    /// Takes in an answer, with the time that it took if the thread was waiting for it.
    pub fn observe(&mut self, taken: Option<f64>, is_slowed: bool) {
        let follow = |mean: f64, value: f64| mean + (value - mean) / 8.0;
        if !is_slowed {
            self.usual = follow(self.usual, taken.unwrap_or(0.0));
        }
        if let Some(taken) = taken {
            let mean = &mut self.awaited[usize::from(is_slowed)];
            *mean = Some(follow(mean.unwrap_or(taken), taken));
        }
    }

    /// What an answer in slow motion would have taken at native speed. It was found `passed` after the question.
    pub fn native_time(&self, taken: Option<f64>, passed: f64) -> f64 {
        let [native, slowed] = self.awaited;
        let drowsiness = slowed.zip(native).map_or(0.0, |(slowed, native)| slowed - native);
        taken.map_or(self.usual.min(passed), |taken| (taken - drowsiness.clamp(0.0, MOST_DROWSINESS)).max(0.0))
    }
}
