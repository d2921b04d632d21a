//! Tells a timer that runs to a deadline from one of a fixed or random length, by the program's readings of the clock.
//!
//! The rest of a frame is worked out from a reading just before. Added to that, it comes to a constant time after the
//! frame's first reading, or after the last deadline.

use crate::{MICROSECOND, Nanos};

/// Two spans are the same to within the time that a reading takes.
const TOLERANCE: Nanos = 3 * MICROSECOND;
/// A recurring span adds two votes, and any other takes one away. Deadlines need so many, and get at most so many.
const VOTES: (u8, u8) = (3, 12);

/// One loop's latest readings and delays.
#[derive(Clone, Debug, Default)]
pub(super) struct Delays {
    /// When the program read the clock, the latest first.
    readings: [Nanos; 4],
    /// The latest delay that followed a reading, and its end.
    latest: (Nanos, Nanos),
    /// How long that end came after the end before it, and after the earlier readings.
    spans: [Nanos; 4],
    votes: u8,
}

impl Delays {
    pub fn read_at(&mut self, now: Nanos) {
        self.readings.rotate_right(1);
        self.readings[0] = now;
    }

    /// Takes in a delay. Only a reading after `since` can have gone into it.
    pub fn is_to_a_deadline(&mut self, delay: Nanos, since: Nanos) -> bool {
        let [reading, first, second, third] = self.readings;
        if reading <= since {
            return false;
        }
        let end = reading + delay;
        let (last_delay, last_end) = std::mem::replace(&mut self.latest, (delay, end));
        if delay == last_delay {
            return false;
        }
        let spans = [last_end, first, second, third].map(|from| end.wrapping_sub(from));
        let earlier = std::mem::replace(&mut self.spans, spans);
        let recurs = spans.iter().any(|span| earlier.iter().any(|other| span.abs_diff(*other) <= TOLERANCE));
        self.votes = if recurs { (self.votes + 2).min(VOTES.1) } else { self.votes.saturating_sub(1) };
        self.votes >= VOTES.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MILLISECOND;

    const FRAME: Nanos = 16 * MILLISECOND;

    /// How many of 100 frames end at a deadline. `delay` gets the frame's number, its start, and the end of its work.
    fn deadlines(delay: impl Fn(Nanos, Nanos, Nanos) -> Nanos) -> usize {
        let (mut delays, mut now) = (Delays::default(), FRAME);
        let frame = |&frame: &Nanos| {
            let (start, done) = (now, now + MILLISECOND + crate::mix(0, frame) % MILLISECOND);
            [start, start.midpoint(done), done].into_iter().for_each(|time| delays.read_at(time));
            let delay = delay(frame, start, done);
            now = done + delay + crate::mix(1, frame) % MILLISECOND;
            delays.is_to_a_deadline(delay, start)
        };
        (1..=100).filter(frame).count()
    }

    #[test]
    fn the_rest_of_a_frame_and_a_schedule_are_deadlines_from_their_third_turn() {
        assert_eq!(deadlines(|_, start, now| start + FRAME - now), 98);
        assert_eq!(deadlines(|frame, _, now| (frame + 1) * FRAME - now), 98);
    }

    #[test]
    fn fixed_and_random_delays_are_not_though_the_program_times_them() {
        assert_eq!([deadlines(|_, _, _| FRAME), deadlines(|frame, _, _| crate::mix(2, frame) % FRAME)], [0, 0]);
    }
}
