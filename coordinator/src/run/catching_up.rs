//! Notices a program that is catching up after slow motion, so that the check waits for its true native pace.
//!
//! Work that arrives by the clock piles up while the program is slowed. Set free, it then runs flat out, exactly `k`
//! times as fast as in slow motion, and would pass for one whose speed is its own.

use causal_analysis::record::PointWindow;

/// A program that waited for this share of its time...
const LEAST_WAITING: f64 = 0.03;
/// ...and now waits half as much and is this much faster, is catching up.
const SOMEWHAT_FASTER: f64 = 1.02;
/// One that spins instead of waiting shows it only by being so much faster than ever.
const MUCH_FASTER: f64 = 1.25;
/// Waiting in vain this often shows that the program simply has phases.
const MOST_IN_VAIN: u32 = 2;

#[derive(Clone, Copy)]
struct Pace {
    rate: f64,
    waiting: f64,
}

impl Pace {
    fn of(window: &PointWindow) -> Pace {
        let time = window.real_ns.max(1) as f64;
        Pace { rate: window.visits as f64 / time, waiting: window.waiting_ns as f64 / time }
    }
}

#[derive(Default)]
pub(super) struct CatchingUp {
    /// That of the latest check.
    native: Option<Pace>,
    /// The highest rate of any check.
    fastest: f64,
    /// How many more waits were in vain than not.
    in_vain: u32,
}

impl CatchingUp {
    /// Whether a window at native speed shows the program catching up.
    pub fn shows_in(&self, window: &PointWindow) -> bool {
        let (Some(native), now) = (self.native, Pace::of(window)) else { return false };
        let has_stopped_waiting = native.waiting > LEAST_WAITING && now.waiting < native.waiting / 2.0;
        let is_faster =
            (has_stopped_waiting && now.rate > SOMEWHAT_FASTER * native.rate) || now.rate > MUCH_FASTER * self.fastest;
        self.in_vain < MOST_IN_VAIN && is_faster
    }

    /// Takes in the window that a check has settled for, and whether it had to wait for that.
    pub fn checked(&mut self, window: &PointWindow, has_waited: bool) {
        if has_waited {
            self.in_vain = if self.shows_in(window) { self.in_vain + 1 } else { self.in_vain.saturating_sub(1) };
        }
        self.native = Some(Pace::of(window));
        self.fastest = self.fastest.max(Pace::of(window).rate);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(visits: u64, waiting_ns: u64) -> PointWindow {
        PointWindow { visits, real_ns: 1000, waiting_ns, ..PointWindow::default() }
    }

    #[test]
    fn a_program_that_stops_waiting_and_speeds_up_is_catching_up() {
        let mut catching_up = CatchingUp::default();
        catching_up.checked(&window(100, 100), false);
        assert_eq!(
            [window(110, 0), window(110, 90), window(100, 0), window(130, 90)].map(|w| catching_up.shows_in(&w)),
            [true, false, false, true]
        );
    }

    #[test]
    fn a_program_with_phases_is_not_waited_for_again_and_again() {
        let mut catching_up = CatchingUp::default();
        [100, 200, 400].into_iter().for_each(|visits| catching_up.checked(&window(visits, 0), visits > 100));
        assert!(!catching_up.shows_in(&window(800, 0)));
    }
}
