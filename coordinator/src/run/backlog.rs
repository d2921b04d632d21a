//! Lengthens the experiments on a loop that is behind with its own timers.
//!
//! A speedup first shows its full gain, while the loop works its backlog off. Only then do the timers limit it, and its tasks go
//! on in waves as high as that backlog. So the time until the loop first idles is a cycle of the program's, and a window must
//! span many. To find one that is longer than a window, a speedup is now and then kept in force for longer.

use crate::cluster::answer::Pace;
use causal_engine::Nanos;

/// A cycle is so many backlogs. A window is then 12, so a wave more or less in it is worth some 5 points.
const BACKLOGS: Nanos = 3;
/// A search lasts one part in so many of the run so far, and the next is made once that is so many times longer.
const SEARCH: (Nanos, Nanos) = (8, 4);
/// A loop that is behind idles for less than this part of the time.
const MOST_IDLING: f64 = 0.1;

#[derive(Default)]
pub(super) struct Backlog {
    /// The one that experiments allow for, in real time.
    allowed: Nanos,
    /// One that has been seen once. A loop that idles by chance does so in baselines too.
    seen: Option<Nanos>,
    /// The least share of the time for which the program has idled with nothing sped up.
    least_idling: Option<f64>,
    /// The longest search that found none.
    searched: Nanos,
    greatest_speedup: u8,
}

impl Backlog {
    /// The pace that allows for it. The waves begin with the experiment, so the warm-up varies with `chance`, or every window
    /// would cut them at the same place.
    pub fn suited(&self, pace: Pace, chance: u64) -> Pace {
        let (warm_up, length) = Pace::for_a_cycle(BACKLOGS * self.allowed);
        if self.allowed == 0 { pace } else { pace.at_least((warm_up / 3 + chance % length, length)) }
    }

    /// How long to keep an experiment on the leader in force at most, if that is to be a search.
    pub fn search(&mut self, speedup: u8, elapsed: Nanos, pace: &Pace) -> Option<Nanos> {
        self.greatest_speedup = self.greatest_speedup.max(speedup);
        let length = elapsed / SEARCH.0;
        let is_due = length > (SEARCH.1 * self.searched).max(2 * pace.length) && self.allowed == 0;
        (is_due && speedup > 0 && speedup >= self.greatest_speedup / 4 * 3).then_some(length)
    }

    /// Notes how long a search has found nothing.
    pub fn has_searched(&mut self, length: Nanos) {
        self.searched = self.searched.max(length);
    }

    /// Takes in a baseline or a check. A loop that caught up falls behind again in it, so one that goes on `idling` has only run out of load.
    pub fn observe_baseline(&mut self, idling: f64) {
        let least = *self.least_idling.insert(self.least_idling.unwrap_or(idling).min(idling));
        self.seen = self.seen.filter(|_| idling - least < MOST_IDLING);
    }

    /// Takes in an experiment, with the time after which a saturated thread first idled. Returns
    /// whether the windows so far were too short.
    pub fn observe(&mut self, speedup: u8, idled_after: Option<Nanos>, pace: &Pace) -> bool {
        let Some(onset) = idled_after else { return false };
        // A lesser speedup takes longer over the same backlog.
        let backlog = onset * Nanos::from(speedup.min(50)) / Nanos::from(100 - speedup.min(50));
        let is_too_long = |backlog: Nanos| Pace::for_a_cycle(BACKLOGS * backlog).1 > 2 * pace.length;
        if speedup == 0 {
            self.seen = self.seen.filter(|_| !is_too_long(onset));
        } else if (self.allowed > 0 || onset > pace.warm_up / 2) && is_too_long(backlog) {
            match self.seen.take() {
                Some(earlier) => self.allowed = backlog.midpoint(earlier),
                None => self.seen = Some(backlog),
            }
            return self.seen.is_none();
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::windows::{self, Track};
    use causal_analysis::record::Metric;
    use causal_engine::shared::Stamp;
    use causal_engine::{MICROSECOND, MILLISECOND, SECOND};
    use std::collections::VecDeque;

    const SLOWDOWN: f64 = 2.4;

    /// Sessions that take turns of a millisecond on one thread, and think in between. Times are virtual.
    struct Loop {
        due: VecDeque<Nanos>,
        think: Nanos,
        now: Nanos,
        /// It sleeps for multiples of this.
        step: Nanos,
        /// Whether its stamps show that it has idled.
        shows_rounds: bool,
        stamp: Stamp,
        track: [Option<Track>; 1],
    }

    impl Loop {
        fn new(sessions: usize, think: Nanos) -> Loop {
            let track = [Some(Track::new("turn".into(), Metric::Throughput, false))];
            Loop {
                due: vec![0; sessions].into(),
                think,
                now: 0,
                step: 1,
                shows_rounds: true,
                stamp: Stamp::default(),
                track,
            }
        }

        /// Runs for `time`, or until it idles if it `stops`. Returns the time of a turn, and when it first idled.
        fn run(&mut self, speedup: u8, time: Nanos, stops: bool) -> (f64, Option<Nanos>) {
            let (began, mut turns, mut idled) = (self.now, 0, None);
            while self.now < began + (time as f64 / SLOWDOWN) as Nanos && !(stops && idled.is_some()) {
                let idle = self.due.pop_front().unwrap().saturating_sub(self.now).next_multiple_of(self.step);
                idled = idled.or((idle > 0).then_some(self.now));
                self.now += idle + 10 * MICROSECOND * Nanos::from(100 - speedup);
                self.due.push_back(self.now + self.think);
                turns += 1;
                self.stamp.progress.idle += if self.shows_rounds { idle } else { 0 };
                let (time, visits) = (self.real(0, self.now), self.stamp.visits + 1);
                self.stamp = Stamp { time, virtual_time: self.now, visits, ..self.stamp };
                self.track.iter_mut().flatten().for_each(|track| track.add(self.stamp));
            }
            ((self.now - began) as f64 / f64::from(turns), idled)
        }

        fn real(&self, since: Nanos, until: Nanos) -> Nanos {
            ((until - since) as f64 * SLOWDOWN) as Nanos
        }

        fn pace(&mut self) -> Pace {
            self.track.iter_mut().flatten().for_each(Track::turn_over);
            windows::pace(&self.track, self.stamp.time, SLOWDOWN, false).unwrap()
        }
    }

    /// The gain that a minute of experiments finds, less the real one; and the length of the last window.
    fn error_of(new: impl Fn() -> Loop, allows: bool) -> (f64, Nanos) {
        let (mut program, mut backlog) = (new(), Backlog::default());
        let (mut periods, mut pace) = ([vec![], vec![]], Pace::default());
        program.run(0, SECOND, false);
        while program.real(0, program.now) < 60 * SECOND {
            for (side, speedup) in [0, 50].into_iter().enumerate() {
                pace = backlog.suited(program.pace(), causal_engine::mix(0, program.now));
                let began = program.now;
                let (early, (period, late)) =
                    (program.run(speedup, pace.warm_up, false).1, program.run(speedup, pace.length, false));
                periods[side].push(period);
                let mut idled = early.or(late);
                if let Some(longest) =
                    backlog.search(speedup, program.real(0, began), &pace).filter(|_| idled.is_none())
                {
                    idled = program.run(speedup, longest, true).1;
                    backlog.has_searched(idled.map_or(longest, |_| 0));
                }
                let idled_after = idled.map(|time| program.real(began, time));
                if allows && backlog.observe(speedup, idled_after, &pace) {
                    periods[1].clear();
                }
            }
        }
        let [baseline, sped_up] = periods.map(|periods| periods.iter().sum::<f64>() / periods.len() as f64);
        let period = |speedup| new().run(speedup, 600 * SECOND, false).0;
        (100.0 * (period(50) / period(0) - sped_up / baseline), pace.length)
    }

    fn error(sessions: usize, think: Nanos, allows: bool) -> (f64, Nanos) {
        error_of(|| Loop::new(sessions, think), allows)
    }

    #[test]
    fn the_gain_of_a_loop_that_goes_in_short_rounds_is_right_only_if_windows_span_those() {
        let worst = |shows_rounds| {
            let loops = [(4, 5), (4, 8), (6, 5), (6, 8), (8, 6), (8, 9), (10, 8), (12, 10)].map(|(sessions, think)| {
                let new = || Loop { step: MILLISECOND, shows_rounds, ..Loop::new(sessions, think * MILLISECOND) };
                error_of(new, false).0.abs()
            });
            loops.into_iter().fold(0.0, f64::max)
        };
        assert!(worst(true) < 3.0 && worst(false) > 5.0);
    }

    #[test]
    fn the_gain_of_a_loop_that_its_timers_limit_is_right_however_far_behind_it_is() {
        for (sessions, think) in [(8, 6), (14, 10), (30, 20), (64, 40), (64, 55), (200, 150), (400, 300)] {
            let (error, _) = error(sessions, think * MILLISECOND, true);
            assert!(error.abs() < 4.0, "{sessions} sessions that think for {think} ms: {error}");
        }
        assert!(error(64, 40 * MILLISECOND, false).0 > 10.0);
    }

    #[test]
    fn one_whose_waves_are_further_apart_than_an_experiment_loses_at_most_its_small_gain() {
        assert!((-5.5..=0.0).contains(&error(400, 380 * MILLISECOND, true).0));
    }

    #[test]
    fn a_load_that_comes_in_bursts_is_no_backlog() {
        let lengthens = |idling_afterwards: f64| {
            let (mut backlog, pace) = (Backlog::default(), Pace::default().at_least(Pace::for_a_cycle(0)));
            let mut runs_dry = || {
                backlog.observe_baseline(0.0);
                let is_too_short = backlog.observe(50, Some(SECOND), &pace);
                backlog.observe_baseline(idling_afterwards);
                is_too_short
            };
            runs_dry() | runs_dry()
        };
        assert_eq!([0.0, 0.02, 0.4, 1.0].map(lengthens), [true, true, false, false]);
    }

    #[test]
    fn one_that_they_do_not_limit_or_that_is_not_behind_gets_no_longer_windows() {
        for (sessions, think) in [(400, 100), (8, 20), (64, 70)] {
            let [(error, length), (_, usual)] =
                [true, false].map(|allows| error(sessions, think * MILLISECOND, allows));
            assert!(error.abs() < 4.0 && length == usual, "{sessions}, {think}: {error} in {length}");
        }
    }
}
