//! Tells a wait until a calendar time, which must end then, from a delay, which is slowed.
//!
//! Both reach the kernel alike. But a calendar time is round, or in step with the one before it, and a delay that starts
//! at an arbitrary moment almost never ends so.

use crate::{MICROSECOND, MILLISECOND, Nanos, SECOND};

/// The unit in which a program counts, and the grid on which it then schedules. A delay ends within one unit of its grid
/// by chance in 1 case of 60, of 500 and of 2,500.
const GRIDS: [(Nanos, Nanos); 3] = [(SECOND, 60 * SECOND), (MILLISECOND, SECOND), (2 * MICROSECOND, 10 * MILLISECOND)];

/// One thread's latest wait that was worked out from the calendar.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calendar {
    end: Nanos,
    /// Its length, if it was a delay.
    delay: Option<Nanos>,
}

impl Calendar {
    /// Whether a wait for `length`, which follows a `reading` of the calendar, is for a calendar time. One in whole
    /// milliseconds is not if the program `is_timing` it on a monotonic clock.
    pub fn holds_length(&mut self, reading: Nanos, length: Nanos, is_timing: bool) -> bool {
        let [seconds, milliseconds, finest] = GRIDS;
        let end = reading.saturating_add(length);
        let is_near = |(unit, grid): (Nanos, Nanos), anchor: Nanos| {
            let off = end.abs_diff(anchor) % grid;
            off.min(grid - off) <= unit
        };
        let is_scheduled = match () {
            // `time` gives whole seconds, which are on every finer grid.
            () if reading.is_multiple_of(SECOND) && !length.is_multiple_of(SECOND) => false,
            () if !length.is_multiple_of(MILLISECOND) => is_near(finest, 0) || is_near(finest, self.end),
            () if is_timing => false,
            () if length.is_multiple_of(SECOND) => end % seconds.1 < seconds.0,
            () => is_near(milliseconds, 0) || is_near(milliseconds, self.end),
        };
        self.conclude(end, Some(length), is_scheduled)
    }

    /// The same for a timeout at `end` on the calendar's clock, which is exact.
    pub fn holds_deadline(&mut self, reading: Option<Nanos>, end: Nanos) -> bool {
        let is_round = |time: Nanos| time.is_multiple_of(MILLISECOND);
        // A reading in whole seconds gives round ends to delays too.
        let length = reading.filter(|&reading| !is_round(reading)).map(|reading| end.wrapping_sub(reading));
        let is_scheduled =
            if is_round(end) { end.is_multiple_of(5 * GRIDS[2].1) } else { is_round(end.abs_diff(self.end)) };
        self.conclude(end, length, is_scheduled && !length.is_some_and(is_round))
    }

    fn conclude(&mut self, end: Nanos, length: Option<Nanos>, is_scheduled: bool) -> bool {
        let is_calendar_time = is_scheduled && (length.is_none() || length != self.delay);
        *self = Calendar { end, delay: length.filter(|_| !is_calendar_time) };
        is_calendar_time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TURNS: u64 = 2000;

    /// In how many turns, which begin at arbitrary moments, a wait is taken to be for a calendar time.
    fn count(mut holds: impl FnMut(&mut Calendar, Nanos) -> bool) -> u64 {
        let mut calendar = Calendar::default();
        let moment = |turn: u64| 1_700_000_000 * SECOND + turn * 7 * SECOND + crate::mix(0, turn) % SECOND;
        (0..TURNS).filter(|&turn| holds(&mut calendar, moment(turn))).count() as u64
    }

    fn sleeps(length: impl Fn(Nanos) -> Nanos) -> u64 {
        count(|calendar, now| calendar.holds_length(now, length(now), false))
    }

    #[test]
    fn the_next_minute_second_or_tenth_is_a_calendar_time_in_any_unit() {
        let rest = |grid: Nanos, unit: Nanos| move |now: Nanos| grid - now / unit * unit % grid;
        for (grid, unit) in [(60 * SECOND, SECOND), (SECOND, MILLISECOND), (SECOND, 1), (SECOND / 10, MICROSECOND)] {
            assert!(sleeps(rest(grid, unit)) > TURNS * 99 / 100, "{grid} {unit}");
        }
        assert!(sleeps(|now| rest(SECOND, 1)(now) + 1_234_567) > TURNS * 99 / 100, "with a margin");
        assert_eq!(count(|calendar, now| calendar.holds_deadline(Some(now), now.next_multiple_of(SECOND))), TURNS);
        let in_step = |now: Nanos| now.next_multiple_of(SECOND) + 1234;
        assert!(count(|calendar, now| calendar.holds_deadline(Some(now), in_step(now))) >= TURNS - 1);
    }

    #[test]
    fn a_fixed_delay_never_is_and_a_random_one_hardly_ever() {
        for length in [SECOND, 20 * MILLISECOND, 150 * MICROSECOND] {
            assert_eq!(sleeps(|_| length), 0);
            assert_eq!(count(|calendar, now| calendar.holds_deadline(Some(now), now + length)), 0);
        }
        assert_eq!(count(|calendar, now| calendar.holds_length(now / SECOND * SECOND, MILLISECOND, false)), 0);
        let random = |now: Nanos| crate::mix(1, now) % SECOND;
        assert!(sleeps(random) <= 5);
        assert_eq!(count(|calendar, now| calendar.holds_deadline(Some(now), now + random(now))), 0);
        assert_eq!(count(|calendar, now| calendar.holds_length(now, random(now) / SECOND * SECOND, true)), 0);
    }
}
