//! Tells which sleeps an experiment may shorten.
//!
//! A program that sleeps for the rest of a frame asks for less whenever it comes later, so shortening that sleep is no
//! optimisation. And one that reads the clock on both sides of a sleep could tell.

use super::recent::Recent;
use super::stretch::Site;
use crate::{MICROSECOND, MILLISECOND, Nanos};

/// So many more calls must have made up for their lateness than not: one can by chance.
const LEAST_VOTES: i8 = 2;
/// Votes stay within this, so that a site can change its ways.
const MOST_VOTES: i8 = 16;
/// A reading of the clock this close to a sleep may be timing it.
pub const BESIDE: Nanos = 200 * MICROSECOND;

/// A sleep that is about to begin. Times are on the program's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sleep {
    /// When it was asked for.
    pub began: Nanos,
    /// When it is to end.
    pub due: Nanos,
    /// Whether the thread has [just](BESIDE) read the clock.
    pub follows_reading: bool,
    /// When it first read the clock after its previous sleep, if it has.
    pub first_reading: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Habit {
    calls: u8,
    /// When the last sleep was due to end, and when the thread went on after it.
    due: Nanos,
    resumed: Nanos,
    /// That sleep's end from its start, from the return before it, and from the end before it.
    spans: [i64; 3],
    votes: i8,
    /// Whether the clock has ever been read just after it.
    precedes_reading: bool,
}

/// A thread's latest sleeps, by site.
#[derive(Clone, Debug, Default)]
pub(super) struct Sleeps {
    habits: Recent<Habit, 8>,
    latest: Option<Site>,
}

impl Sleeps {
    /// Takes in a sleep. Returns whether it may be shortened.
    pub fn observe(&mut self, site: Site, sleep: Sleep) -> bool {
        if let Some((latest, reading)) = self.latest.replace(site).zip(sleep.first_reading) {
            let habit = self.habits.entry(latest.0);
            habit.precedes_reading |= reading.saturating_sub(habit.resumed) < BESIDE;
        }
        let habit = self.habits.entry(site.0);
        let is_known = habit.calls >= 2;
        let spans = [sleep.began, habit.resumed, habit.due].map(|from| sleep.due.wrapping_sub(from) as i64);
        let [asked, from_return, from_end] =
            [0, 1, 2].map(|span| spans[span].wrapping_sub(habit.spans[span]).saturating_abs());
        let end = from_return.min(from_end);
        // Many programs round a timeout to whole milliseconds.
        let unit = if spans[0] % MILLISECOND as i64 == 0 { MILLISECOND } else { MICROSECOND } as i64;
        if is_known && asked.max(end) > unit * 3 / 2 {
            // The more exactly it made up for its lateness, the less likely that was chance.
            let vote = if end < asked / 2 { ((asked / end.max(unit)).max(4).ilog2() / 2) as i8 } else { -1 };
            habit.votes = (habit.votes + vote).clamp(-MOST_VOTES / 2, MOST_VOTES);
        }
        (habit.calls, habit.due, habit.spans) = (habit.calls.saturating_add(1), sleep.due, spans);
        let may_be_timed = sleep.follows_reading && (habit.precedes_reading || !is_known);
        habit.votes < LEAST_VOTES && !may_be_timed
    }

    /// Whether the latest sleep was to end at a given time, however late it began.
    pub fn had_deadline(&mut self) -> bool {
        self.latest.is_some_and(|site| self.habits.entry(site.0).votes >= LEAST_VOTES)
    }

    /// The thread goes on after the latest sleep.
    pub fn resumed(&mut self, now: Nanos) {
        if let Some(site) = self.latest {
            self.habits.entry(site.0).resumed = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: Nanos = 16 * MILLISECOND;

    fn between(began: Nanos, due: Nanos) -> Sleep {
        Sleep { began, due, ..Sleep::default() }
    }

    /// Of the last of 40 frames, whose work varies. `due` gets the frame's number, its start, and the end of its work.
    fn may_shorten(due: impl Fn(Nanos, Nanos, Nanos) -> Nanos) -> bool {
        let (mut sleeps, mut now, mut may) = (Sleeps::default(), 0, true);
        for frame in 1..=40 {
            let work =
                if frame / 10 % 2 == 0 { 2 } else { 5 } * MILLISECOND + crate::mix(0, frame) % (20 * MICROSECOND);
            let due = due(frame, now, now + work);
            may = sleeps.observe(Site(3), between(now + work, due));
            now = due + 50 * MICROSECOND + crate::mix(1, frame) % (30 * MICROSECOND);
            sleeps.resumed(now);
        }
        may
    }

    #[test]
    fn the_rest_of_a_frame_and_a_schedule_are_deadlines() {
        assert!(!may_shorten(|_, start, _| start + FRAME));
        assert!(!may_shorten(|frame, _, _| frame * FRAME));
        assert!(!may_shorten(|_, start, now| now + FRAME - (now - start) / MILLISECOND * MILLISECOND));
    }

    #[test]
    fn one_frame_that_makes_up_exactly_for_much_lateness_shows_a_deadline() {
        let mut sleeps = Sleeps::default();
        let may = [(0, 300), (1, 300), (2, 300), (3, 720)].map(|(frame, work)| {
            let may = sleeps.observe(Site(3), between(frame * FRAME + work * MICROSECOND, (frame + 1) * FRAME));
            sleeps.resumed((frame + 1) * FRAME);
            may
        });
        assert_eq!(may, [true, true, true, false]);
    }

    #[test]
    fn fixed_and_random_sleeps_are_not() {
        assert!(may_shorten(|_, _, now| now + FRAME));
        assert!(may_shorten(|frame, _, now| now + crate::mix(2, frame) % FRAME));
    }

    #[test]
    fn a_deadline_shows_beside_any_other_sleep() {
        for other in 4..100 {
            let (mut sleeps, mut may) = (Sleeps::default(), [true; 2]);
            for frame in 1..=10 {
                let nap = frame * FRAME + frame % 3 * MILLISECOND;
                may = [(Site(other), nap, nap + MILLISECOND), (Site(3), nap + MILLISECOND, (frame + 1) * FRAME)].map(
                    |(site, began, due)| {
                        let may = sleeps.observe(site, between(began, due));
                        sleeps.resumed(due);
                        may
                    },
                );
            }
            assert_eq!(may, [true, false], "{other}");
        }
    }

    #[test]
    fn a_sleep_between_two_readings_is_never_shortened_and_one_beside_only_one_is() {
        let shortened = |follows_reading, next_reading: Nanos| {
            let mut sleeps = Sleeps::default();
            let turn = |&turn: &Nanos| {
                let (began, woke) = (2 * turn * FRAME, (2 * turn - 1) * FRAME);
                let first_reading = Some(woke + next_reading);
                let may = sleeps.observe(Site(3), Sleep { began, due: began + FRAME, follows_reading, first_reading });
                sleeps.resumed(began + FRAME);
                may
            };
            (1..=10).filter(turn).count()
        };
        assert_eq!([shortened(true, MICROSECOND), shortened(true, FRAME), shortened(false, MICROSECOND)], [0, 8, 10]);
    }
}
