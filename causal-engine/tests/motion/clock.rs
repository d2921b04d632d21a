//! Random waits and timers across random changes of tempo, on a simulated clock: each ends at its time, and so in its order.

use causal_engine::motion::{Drag, Expiries, Moment, NOTICE, Pace, Schedule};
use causal_engine::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

const START: Nanos = 1000 * SECOND;
const LENGTH: Nanos = 3 * SECOND;
const LEASE: Nanos = 300 * MILLISECOND;
/// What whole nanoseconds lose, over all the periods of a timer.
const ROUNDING: Nanos = 2 * MICROSECOND;

/// What a coordinator has done to the clock.
struct History {
    paces: Vec<Pace>,
    /// When timers were set anew, and for what drag.
    settings: Vec<(Nanos, Drag)>,
}

impl History {
    /// Slow motion ends by notice or by a lapse of the lease. The keeper of the timers is up to `latency` late.
    fn random(random: &mut Random, latency: Nanos) -> History {
        let (mut paces, mut settings, mut now) = (vec![Pace::default()], Vec::new(), START);
        while now < START + 30 * LENGTH {
            let mut publish = |at, drag, length| paces.push(paces.last().unwrap().followed_by(at, drag, length));
            let drag = Drag::of([1.6, 2.4, 6.0, 24.0][random.random_range(0..4)]);
            now += random.random_range(0..100 * MILLISECOND);
            settings.push((now, drag));
            now += random.random_range(0..=latency);
            publish(now, drag, LEASE);
            settings.push((now + random.random_range(0..=latency), drag));
            for _ in 0..random.random_range(0..4) {
                now += random.random_range(latency..LEASE - NOTICE);
                publish(now, drag, LEASE);
            }
            if random.random_bool(0.8) {
                now += random.random_range(latency..LEASE - NOTICE);
                publish(now, drag, NOTICE);
            }
            now += paces.last().unwrap().left_at(now) + random.random_range(0..=latency);
            settings.push((now, Drag::NONE));
        }
        History { paces, settings }
    }

    fn pace(&self, real: Nanos) -> &Pace {
        &self.paces[self.paces.partition_point(|pace| pace.began <= real) - 1]
    }

    fn moment(&self, real: Nanos) -> Moment {
        Moment { kernel: real, program: real - self.pace(real).lag_at(real) }
    }

    fn shown(&self, real: Nanos) -> Nanos {
        self.moment(real).program
    }

    /// When a call that is made in slices returns, and how many those were.
    fn wait(&self, mut real: Nanos, due: Nanos) -> (Nanos, u32) {
        let mut slices = 0;
        while let Some(left @ 1..) = due.checked_sub(self.shown(real)) {
            (real, slices) = (real + self.pace(real).slice(real, left), slices + 1);
        }
        (real, slices)
    }

    /// When the kernel makes the first `count` expiries of a timer that is set at `real`. Unless it `takes_past`, as an interval
    /// timer does not, those that are overdue come as one.
    fn run_timer(&self, mut real: Nanos, asked: Expiries, count: usize, takes_past: bool) -> Vec<Nanos> {
        let next_setting = self.settings.partition_point(|&(time, _)| time <= real);
        let drag = next_setting.checked_sub(1).map_or(Drag::NONE, |last| self.settings[last].1);
        let (mut schedule, mut times) = (Schedule::new(asked, self.moment(real), drag), Vec::new());
        for &(changed, drag) in &self.settings[next_setting..] {
            let Expiries { first, period } = schedule.armed;
            let made = schedule.armed.passed(changed);
            times.extend((0..made).map(|index| (first + index * period).max(real)));
            if times.len() >= count {
                break;
            }
            let left = first + made * period - changed;
            let due = asked.first + times.len() as Nanos * asked.period;
            assert_eq!(schedule.left(self.moment(changed), left), due.saturating_sub(self.shown(changed)).max(1));
            real = changed;
            schedule = Schedule::new(schedule.after(schedule.fired(real, left)).unwrap(), self.moment(real), drag);
            if !takes_past {
                let merged = schedule.armed.passed(real).saturating_sub(1);
                times.extend((0..merged).map(|_| real));
                schedule = schedule.not_before(real);
            }
        }
        times.truncate(count);
        assert_eq!(times.len(), count);
        times
    }
}

/// For waits and timers of each sort: when each was due on the program's clock, and when it ended in real time.
fn endings(history: &History, random: &mut Random) -> Vec<(Nanos, Nanos)> {
    let mut endings = Vec::new();
    for _ in 0..200 {
        let began = START + random.random_range(0..LENGTH);
        let longest = 10u64.pow(random.random_range(4..=9));
        let length = random.random_range(1..=longest);
        let first = history.shown(began) + length;
        let (period, count) = match random.random_range(0..4) {
            0 => {
                endings.push((first, history.wait(began, first).0));
                continue;
            }
            1 => (0, 1),
            _ => (random.random_range(MILLISECOND..30 * MILLISECOND), 20),
        };
        let times = history.run_timer(began, Expiries { first, period }, count, random.random());
        endings.extend((0..).map(|index| first + index * period).zip(times));
    }
    endings
}

#[test]
fn the_clock_never_goes_back_or_jumps() {
    for seed in 0..20 {
        let history = History::random(&mut Random::seed_from_u64(seed), MILLISECOND);
        for edge in history.paces[1..].iter().flat_map(|pace| [pace.began, pace.began + pace.length]) {
            assert!(
                (edge - 50..edge + 50).all(|real| history.shown(real + 1).wrapping_sub(history.shown(real)) <= 1),
                "{seed}"
            );
        }
    }
}

#[test]
fn everything_ends_at_its_time_and_in_its_order() {
    for seed in 0..100 {
        let mut random = Random::seed_from_u64(seed);
        let history = History::random(&mut random, 0);
        let mut endings = endings(&history, &mut random);
        for &(due, real) in &endings {
            assert!(
                (due..due + ROUNDING).contains(&history.shown(real)),
                "{seed}: {due} came at {}",
                history.shown(real)
            );
        }
        endings.sort_by_key(|&(due, real)| (real, due));
        assert!(endings.is_sorted_by(|earlier, later| earlier.0 < later.0 + ROUNDING), "{seed}");
    }
}

#[test]
fn a_keeper_that_is_held_up_makes_timers_that_much_late_and_none_early() {
    let latency = 3 * MILLISECOND;
    for seed in 0..100 {
        let mut random = Random::seed_from_u64(seed);
        let history = History::random(&mut random, latency);
        for (due, real) in endings(&history, &mut random) {
            assert!(
                (due..due + 2 * latency).contains(&history.shown(real)),
                "{seed}: {due} came at {}",
                history.shown(real)
            );
        }
    }
}

#[test]
fn a_short_wait_takes_one_slice_and_a_long_one_a_few() {
    let history =
        History { paces: vec![Pace { began: 0, lag: 0, drag: Drag::of(2.4), length: START }], settings: Vec::new() };
    let slices = |length| history.wait(SECOND, history.shown(SECOND) + length).1;
    assert_eq!([2 * MILLISECOND, 10 * MILLISECOND, SECOND].map(slices), [1, 3, 11]);
}
