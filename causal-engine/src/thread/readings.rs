//! What a thread has lately read from the clocks, which says what its next timed wait is for.

use crate::motion::Calendar;
use crate::{Nanos, clock};
use libc::clockid_t;
use std::cell::Cell;

#[derive(Default)]
pub(crate) struct Readings {
    /// Its latest reading of a monotonic clock, unless it has made a timed wait since.
    pub monotonic: Cell<Option<(clockid_t, Nanos)>>,
    /// The same of the calendar, or 0.
    pub of_calendar: Cell<Nanos>,
    /// Whether it has ever read the calendar.
    pub knows_calendar: Cell<bool>,
    /// When it first read a monotonic clock after its latest sleep, on the run's. 0 until it does.
    pub first_after_sleep: Cell<Option<Nanos>>,
    /// The real time at which it last padded for a reading.
    pub padded_at: Cell<Nanos>,
    pub calendar: Cell<Calendar>,
    /// Its latest deadline on the calendar's clock, and what that became on the program's. Nothing if it stayed as it was.
    pub deadline: Cell<(Nanos, Option<Nanos>)>,
}

impl Readings {
    #[inline(always)]
    pub fn note(&self, clock: clockid_t, time: Nanos) {
        #[cold]
        fn note_first(readings: &Readings) {
            readings.first_after_sleep.set(Some(clock::now()));
        }
        self.monotonic.set(Some((clock, time)));
        if self.first_after_sleep.get() == Some(0) {
            note_first(self);
        }
    }
}
