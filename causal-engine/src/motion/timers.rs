//! Tells a timed wait of a fixed length from one that runs to a deadline.
//!
//! A program that sleeps for the rest of a frame asks for less whenever it comes later. Stretching such a sleep would
//! hide that the clock sets the pace, and shortening it is no optimisation.

use super::recent::Recent;
use super::stretch::Site;
use crate::{MICROSECOND, MILLISECOND, Nanos};

/// So many more calls must have made up for their lateness than not: one can by chance.
const LEAST_VOTES: i8 = 2;
/// Votes stay within this, so that a site can change its ways.
const MOST_VOTES: i8 = 16;

#[derive(Clone, Copy, Debug, Default)]
struct Timer {
    calls: u8,
    /// When the last wait was due to end, and when the thread went on after it.
    due: Nanos,
    resumed: Nanos,
    /// That wait's end from its start, from the return before it, and from the end before it.
    spans: [i64; 3],
    votes: i8,
    /// When the last wait was to end in slow motion.
    planned: Nanos,
}

/// What a timed wait is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timing {
    Fixed,
    /// It makes up for the time before it. If its ends keep to a schedule, this one came so long after the last.
    Deadline {
        step: Option<Nanos>,
    },
}

/// A thread's latest timed waits, by site.
#[derive(Clone, Debug, Default)]
pub(super) struct Timers {
    timers: Recent<Timer, 8>,
    latest: Option<Site>,
}

impl Timers {
    /// Takes in a wait that began at `began`, and ran until it was `due`.
    pub fn observe(&mut self, site: Site, began: Nanos, due: Nanos) -> Timing {
        let timer = self.timers.entry(site.0);
        self.latest = Some(site);
        let spans = [began, timer.resumed, timer.due].map(|from| due.wrapping_sub(from) as i64);
        let [asked, from_return, from_end] =
            [0, 1, 2].map(|span| spans[span].wrapping_sub(timer.spans[span]).saturating_abs());
        let end = from_return.min(from_end);
        // Many programs round a timeout to whole milliseconds.
        let unit = if spans[0] % MILLISECOND as i64 == 0 { MILLISECOND } else { MICROSECOND } as i64;
        if timer.calls >= 2 && asked.max(end) > unit * 3 / 2 {
            // The more exactly it made up for its lateness, the less likely that was chance.
            let vote = if end < asked / 2 { ((asked / end.max(unit)).max(4).ilog2() / 2) as i8 } else { -1 };
            timer.votes = (timer.votes + vote).clamp(-MOST_VOTES / 2, MOST_VOTES);
        }
        (timer.calls, timer.due, timer.spans) = (timer.calls.saturating_add(1), due, spans);
        if timer.votes < LEAST_VOTES {
            return Timing::Fixed;
        }
        Timing::Deadline { step: (from_end <= from_return).then_some(spans[2].max(0) as Nanos) }
    }

    /// When the latest wait ends if its schedule is slowed: `step` after the one before it, and no earlier than due.
    pub fn plan(&mut self, step: Option<Nanos>) -> Nanos {
        let Some(timer) = self.latest.map(|site| self.timers.entry(site.0)) else { return 0 };
        timer.planned = step.map_or(0, |step| timer.planned.saturating_add(step)).max(timer.due);
        timer.planned
    }

    /// The thread goes on after the latest wait. `now` is asked only if that was timed.
    pub fn resumed(&mut self, now: impl FnOnce() -> Nanos) {
        if let Some(timer) = self.latest.take().map(|site| self.timers.entry(site.0)) {
            timer.resumed = now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: Nanos = 16 * MILLISECOND;

    /// The last of 40 frames, whose work varies. `due` gets the frame's number, its start, and the end of its work.
    fn timing(due: impl Fn(Nanos, Nanos, Nanos) -> Nanos) -> Timing {
        let (mut timers, mut now, mut timing) = (Timers::default(), 0, Timing::Fixed);
        for frame in 1..=40 {
            let work =
                if frame / 10 % 2 == 0 { 2 } else { 5 } * MILLISECOND + crate::mix(0, frame) % (20 * MICROSECOND);
            let due = due(frame, now, now + work);
            timing = timers.observe(Site(3), now + work, due);
            now = due + 50 * MICROSECOND + crate::mix(1, frame) % (30 * MICROSECOND);
            timers.resumed(|| now);
        }
        timing
    }

    #[test]
    fn the_rest_of_a_frame_and_a_schedule_are_deadlines() {
        assert_eq!(timing(|_, start, _| start + FRAME), Timing::Deadline { step: None });
        assert_eq!(timing(|frame, _, _| frame * FRAME), Timing::Deadline { step: Some(FRAME) });
        let in_whole_milliseconds = |_, start, now| now + FRAME - (now - start) / MILLISECOND * MILLISECOND;
        assert_ne!(timing(in_whole_milliseconds), Timing::Fixed);
    }

    #[test]
    fn one_frame_that_makes_up_exactly_for_much_lateness_shows_a_deadline() {
        let mut timers = Timers::default();
        let timings = [(0, 300), (1, 300), (2, 300), (3, 720)].map(|(frame, work)| {
            let timing = timers.observe(Site(3), frame * FRAME + work * MICROSECOND, (frame + 1) * FRAME);
            timers.resumed(|| (frame + 1) * FRAME);
            timing != Timing::Fixed
        });
        assert_eq!(timings, [false, false, false, true]);
    }

    #[test]
    fn fixed_and_random_sleeps_are_not() {
        assert_eq!(timing(|_, _, now| now + FRAME), Timing::Fixed);
        assert_eq!(timing(|frame, _, now| now + crate::mix(2, frame) % FRAME), Timing::Fixed);
    }

    #[test]
    fn a_deadline_shows_beside_any_other_timed_wait() {
        for other in 4..100 {
            let (mut timers, mut timings) = (Timers::default(), [Timing::Fixed; 2]);
            for frame in 1..=10 {
                let nap = frame * FRAME + frame % 3 * MILLISECOND;
                timings = [(Site(other), nap, nap + MILLISECOND), (Site(3), nap + MILLISECOND, (frame + 1) * FRAME)]
                    .map(|(site, began, due)| {
                        let timing = timers.observe(site, began, due);
                        timers.resumed(|| due);
                        timing
                    });
            }
            assert_eq!(timings, [Timing::Fixed, Timing::Deadline { step: Some(FRAME) }], "{other}");
        }
    }
}
