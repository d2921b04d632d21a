//! Turns stamped visits into measurements, and decides how long a measurement must take. Arithmetic only.
//!
//! A window opens at the last visit before the warm-up ends and closes at the last visit before the experiment does.
//! With the same rule at both edges it spans whole cycles, however the visits bunch.

use crate::protocol::answer::{Flow, Pace};
use causal_analysis::record::{Inferred, Metric, PointWindow};
use causal_engine::shared::Stamp;
use causal_engine::{MILLISECOND, Nanos};

const SHORTEST_WARM_UP: Nanos = 8 * MILLISECOND;
const SHORTEST_WINDOW: Nanos = 40 * MILLISECOND;
/// An explicit point with a longer cycle sets the pace only if there is no faster one.
const SLOWEST_PACER: Nanos = 50 * MILLISECOND;
/// A thread that is busy for longer may have idled by chance.
const LONGEST_ROUND: Nanos = SHORTEST_WINDOW / 2;
const LONGEST_FOR_BURSTS: Nanos = 320 * MILLISECOND;
/// Cycles are ragged if they usually stray from their mean by more than this part of it.
const RAGGED: f64 = 0.15;
/// Stamps between a window's edges.
const FEWEST_STEPS: usize = 2;
/// Where there are more points, the windows of automatic ones are recorded without their halves.
const MOST_HALVED: usize = 8;

/// One progress point's recent visits.
#[derive(Clone, Debug, Default)]
pub struct Track {
    name: String,
    /// What it measures.
    pub metric: Metric,
    automatic: bool,
    /// Its stamps are made a little after the visits.
    pub polled: bool,
    stamps: Vec<Stamp>,
    /// The latest estimates of its cycle at native speed, newest last.
    cycles: Vec<Nanos>,
    /// The same of the time from one idling to the next. A loop's tasks come round in waves, so a speedup takes that long to tell.
    rounds: Vec<Nanos>,
    /// How many more times its cycles were ragged than not.
    ragged: i32,
}

impl Pace {
    /// For work, whose visits keep to no cycle of the program's, so that a window must span several.
    pub const FOR_WORK: (Nanos, Nanos) = (10 * MILLISECOND, 50 * MILLISECOND);
    /// For that of one thread which never waits, and so has no cycle to span.
    pub const FOR_ONE_WORKER: (Nanos, Nanos) = (4 * MILLISECOND, 24 * MILLISECOND);

    /// Whether no point that tells of units of work is visited often.
    pub fn has_long_units(&self) -> bool {
        self.rank.2
    }

    /// For a program that a CPU quota stops for the end of each `period`. Each half of a window then holds whole periods.
    pub fn in_periods(self, period: Nanos) -> Pace {
        Pace { length: self.length.next_multiple_of(2 * period.max(1)), ..self }
    }

    /// With at least this warm-up and length.
    pub fn at_least(self, (warm_up, length): (Nanos, Nanos)) -> Pace {
        Pace { warm_up: self.warm_up.max(warm_up), length: self.length.max(length), ..self }
    }
}

impl Track {
    /// Which inferred point it is, if any.
    pub fn inferred(&self) -> Option<Inferred> {
        Inferred::named(&self.name).filter(|_| self.automatic)
    }

    /// One that has had no visit.
    pub fn new(name: String, metric: Metric, automatic: bool) -> Track {
        Track { name, metric, automatic, ..Track::default() }
    }

    /// Threads may push their stamps slightly out of order; the later visit stands.
    pub fn add(&mut self, stamp: Stamp) {
        if self.stamps.last().is_none_or(|last| stamp.time > last.time && stamp.visits >= last.visits) {
            self.stamps.push(stamp);
        }
    }

    /// When it was last visited.
    pub fn last_visit(&self) -> Option<Nanos> {
        self.stamps.last().map(|stamp| stamp.time)
    }

    /// Learns the cycle from the stamps so far, and drops all but the last.
    pub fn turn_over(&mut self) {
        if let [first, .., last] = self.stamps[..] {
            let after_idling = self.stamps.windows(2).filter(|pair| pair[1].progress.idle != pair[0].progress.idle);
            let round = usual(&gaps(after_idling.map(|pair| &pair[1]))) as Nanos;
            keep_latest(&mut self.rounds, round.min(LONGEST_ROUND), 8);
            let gaps = gaps(self.stamps.iter());
            let gap = usual(&gaps);
            // The first gap began under another speedup.
            self.ragged += is_ragged(&gaps[1..]).map_or(0, |is_ragged| if is_ragged { 1 } else { -1 });
            let latency = area(&self.stamps) as f64 / (last.visits - first.visits).max(1) as f64;
            keep_latest(&mut self.cycles, gap.max(latency.min(8.0 * gap.max(SHORTEST_WINDOW as f64))) as Nanos, 3);
            self.stamps = vec![last];
        }
    }

    /// The middle of the latest estimates, so that one stall changes nothing. A loop may idle only under a speedup, so of its
    /// rounds the second longest counts.
    fn cycle(&self) -> Option<Nanos> {
        let [mut cycles, mut rounds] = [self.cycles.clone(), self.rounds.clone()];
        cycles.sort_unstable();
        rounds.sort_unstable();
        cycles.get(cycles.len().saturating_sub(1) / 2).max(rounds.iter().nth_back(1)).copied()
    }

    /// The stamps from `warm_up` after the `start` of a measurement on.
    fn span(&self, start: Nanos, warm_up: Nanos) -> &[Stamp] {
        let first_inside = self.stamps.partition_point(|stamp| stamp.time <= start);
        let warm = self.stamps.partition_point(|stamp| stamp.time <= start.saturating_add(warm_up));
        // The first visit inside closes a cycle that began under another speedup.
        let opening =
            if warm_up == 0 { first_inside.saturating_sub(1) } else { warm.saturating_sub(1).max(first_inside + 1) };
        self.stamps.get(opening..).unwrap_or_default()
    }

    /// Its bare visits in the `length` of time since `start`, for a host that has too few for a window.
    fn count(&self, start: Nanos, length: Nanos, slowdown: f64) -> Option<PointWindow> {
        let before = self.stamps.iter().rfind(|stamp| stamp.time <= start).map_or(0, |stamp| stamp.visits);
        let visits = self.stamps.last()?.visits - before;
        (visits > 0 && self.metric == Metric::Throughput).then(|| PointWindow {
            name: self.name.clone(),
            automatic: self.automatic,
            visits,
            virtual_ns: (length as f64 / slowdown) as Nanos,
            real_ns: length,
            ..PointWindow::default()
        })
    }

    /// What the point saw. With no warm-up, the window goes on from the previous one.
    fn window(&self, start: Nanos, warm_up: Nanos) -> Option<PointWindow> {
        // Work keeps to no cycle, and a short job at native speed is stamped only at a tick or two.
        let fewest = if self.inferred() == Some(Inferred::WholeRun) { 1 } else { FEWEST_STEPS };
        self.between(Some(self.span(start, warm_up)).filter(|span| span.len() > fewest)?)
    }

    fn between(&self, span: &[Stamp]) -> Option<PointWindow> {
        let (open, close) = (span.first()?, span.last()?);
        let visits = close.visits - open.visits;
        let grown = |total: fn(&Stamp) -> Nanos| (total(close).wrapping_sub(total(open)) as i64).max(0) as u64;
        let virtual_ns = grown(|stamp| stamp.virtual_time).max(1);
        let is_latency = self.metric == Metric::Latency;
        (visits > 0).then(|| PointWindow {
            name: self.name.clone(),
            metric: self.metric,
            automatic: self.automatic,
            visits,
            departures: if is_latency {
                visits.saturating_add(open.in_flight).saturating_sub(close.in_flight)
            } else {
                0
            },
            virtual_ns,
            real_ns: close.time - open.time,
            in_flight_ns: if is_latency { area(span).max(1) as u64 } else { 0 },
            target_ns: grown(|stamp| stamp.progress.target),
            work_ns: grown(|stamp| stamp.progress.work),
            waiting_ns: grown(|stamp| stamp.progress.waiting),
            idle_ns: grown(|stamp| stamp.progress.idle),
            crews: crews(open, close),
            ..PointWindow::default()
        })
    }
}

/// A measurement on one host, in real time.
#[derive(Clone, Copy)]
pub struct Span {
    /// When it began.
    pub start: Nanos,
    /// How long it has lasted.
    pub length: Nanos,
    /// The time at its start that does not count.
    pub warm_up: Nanos,
    /// The time after which its second half begins.
    pub half: Nanos,
    /// That of the experiment in force.
    pub slowdown: f64,
}

/// What the points saw, and the second half of that. `rates` are the host's, as in [`Flow::new`].
pub fn flows(tracks: &[Option<Track>], span: Span, rates: [f64; 4]) -> (Vec<Flow>, Vec<Flow>) {
    let (Span { start, length, warm_up, half, slowdown }, tracks) = (span, tracks.iter().flatten());
    let flow = |track: &Track, window: Option<PointWindow>, from: Nanos| {
        let count = || track.count(start + from, length.saturating_sub(from), slowdown);
        window.map(|window| Flow::new(window, true, rates)).or_else(|| Some(Flow::new(count()?, false, rates)))
    };
    let are_few = tracks.clone().count() <= MOST_HALVED;
    let halved = tracks.clone().filter(|track| half > warm_up && (are_few || !track.automatic));
    (
        tracks.filter_map(|track| flow(track, track.window(start, warm_up), 0)).collect(),
        halved.filter_map(|track| flow(track, track.between(track.span(start, half)), half)).collect(),
    )
}

/// Adds `value`, and drops all but the latest `most`.
fn keep_latest(values: &mut Vec<Nanos>, value: Nanos, most: usize) {
    values.push(value);
    values.drain(..values.len().saturating_sub(most));
}

/// The virtual time from each stamp to the next.
fn gaps<'a>(stamps: impl Iterator<Item = &'a Stamp> + Clone) -> Vec<f64> {
    let between = |(from, to): (&Stamp, &Stamp)| (to.virtual_time.wrapping_sub(from.virtual_time) as i64).max(1) as f64;
    stamps.clone().zip(stamps.skip(1)).map(between).collect()
}

/// The gap that a random instant falls in: for bursts of visits, the time from one burst to the next.
fn usual(gaps: &[f64]) -> f64 {
    gaps.iter().map(|gap| gap * gap).sum::<f64>() / gaps.iter().sum::<f64>().max(1.0)
}

/// Each gap counts by its length, so those within a burst hardly do. The longest may be a stall. Nothing if there are too few bursts to tell.
fn is_ragged(gaps: &[f64]) -> Option<bool> {
    let longest = gaps.iter().copied().fold(0.0, f64::max);
    let sum = |power| gaps.iter().map(|gap| gap.powi(power)).sum::<f64>() - longest.powi(power);
    let [time, squares, cubes] = [1, 2, 3].map(sum);
    (time * time > 2.5 * squares).then(|| cubes * time / (squares * squares) - 1.0 > RAGGED * RAGGED)
}

fn crews(open: &Stamp, close: &Stamp) -> Vec<u64> {
    let both = open.crews.into_iter().flatten().zip(close.crews.into_iter().flatten());
    let mut work: Vec<u64> = both.map(|(before, after)| after.saturating_sub(before)).collect();
    work.truncate(work.iter().rposition(|&ns| ns > 0).map_or(0, |last| last + 1));
    work
}

fn area(stamps: &[Stamp]) -> i64 {
    stamps.windows(2).fold(0, |sum, pair| sum.saturating_add(pair[1].area_since(&pair[0])))
}

/// The pace that gives the explicit points their windows, or failing those the busiest automatic one. Points that
/// have fallen silent do not count while another has not. Replies count as explicit, and so does piped data while it `flows`.
pub fn pace(tracks: &[Option<Track>], now: Nanos, slowdown: f64, flows: bool) -> Option<Pace> {
    let slowed = |cycle: Nanos| (cycle as f64 * slowdown) as Nanos;
    let known = tracks.iter().flatten().filter_map(|track| {
        let cycle = track.cycle()?;
        let is_silent =
            now.saturating_sub(track.last_visit()?) > slowed(cycle).saturating_mul(4).max(4 * SHORTEST_WINDOW);
        let is_telling =
            track.inferred() == Some(Inferred::Replies) || (flows && track.inferred() == Some(Inferred::PipedData));
        // Work says nothing in less than a step, however long that is.
        let is_pacer = ((!track.automatic || is_telling) && cycle <= SLOWEST_PACER)
            || track.inferred() == Some(Inferred::Launches);
        Some(((is_silent, track.automatic, !is_pacer, if is_pacer { Nanos::MAX - cycle } else { cycle }), track, cycle))
    });
    let (rank, track, cycle) = known.min_by_key(|&(rank, ..)| rank)?;
    let cycle = slowed(cycle);
    let (warm_up, length) = (cycle.saturating_mul(2), cycle.saturating_mul(if track.polled { 8 } else { 4 }));
    let pace = Pace { rank, point: (track.name.clone(), track.metric), warm_up, length };
    // Where a window holds a few units that come in bursts, its error is a unit or two at its edges.
    let is_bursty = track.ragged > 0 && warm_up > SHORTEST_WARM_UP;
    Some(pace.at_least(match track.inferred() {
        Some(Inferred::WholeRun) => Pace::FOR_WORK,
        _ if is_bursty => (0, length.max(SHORTEST_WINDOW).saturating_mul(4).min(LONGEST_FOR_BURSTS)),
        _ => (SHORTEST_WARM_UP, SHORTEST_WINDOW),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A point visited at these milliseconds, at half speed.
    fn track(times: impl IntoIterator<Item = u64>, automatic: bool) -> Track {
        let mut track = Track::new("unit".into(), Metric::Throughput, automatic);
        for (visits, time) in (1..).zip(times) {
            track.add(Stamp {
                time: time * MILLISECOND,
                virtual_time: time * MILLISECOND / 2,
                visits,
                ..Stamp::default()
            });
        }
        track
    }

    fn learnt(step: u64, automatic: bool) -> Option<Track> {
        let mut track = track((0..=1000).step_by(step as usize), automatic);
        track.turn_over();
        Some(track)
    }

    #[test]
    fn a_window_spans_whole_cycles_of_bursts() {
        let bursts = (1..10).flat_map(|cycle| (0..4).map(move |visit| 20 * cycle + visit));
        let window = track(bursts, false).window(25 * MILLISECOND, 48 * MILLISECOND).unwrap();
        assert_eq!(window.virtual_ns / window.visits, 20 * MILLISECOND / 2 / 4);
    }

    #[test]
    fn cycles_are_ragged_if_their_lengths_differ_and_not_for_holding_several_visits() {
        let is_ragged = |cycle: &[u64], period: u64| {
            let mut track = track((0..8).flat_map(|turn| cycle.iter().map(move |at| turn * period + at)), false);
            track.turn_over();
            track.ragged > 0
        };
        assert_eq!(
            [is_ragged(&[0], 40), is_ragged(&[0, 1, 200, 201], 400), is_ragged(&[0, 10], 30)],
            [false, false, true]
        );
        assert_eq!(super::is_ragged(&[3.0, 3.0, 12.0, 3.0, 3.0, 3.0]), Some(false));
    }

    #[test]
    fn too_few_visits_make_no_window() {
        assert!(track([10, 20, 30, 40], false).window(15 * MILLISECOND, MILLISECOND).is_none());
    }

    #[test]
    fn the_slowest_brisk_explicit_point_sets_the_pace() {
        let tracks = [learnt(1, true), learnt(2, false), learnt(20, false), learnt(500, false), learnt(250, true)];
        let pace = pace(&tracks, 1000 * MILLISECOND, 2.0, false).unwrap();
        assert_eq!((pace.warm_up, pace.length), (40 * MILLISECOND, 80 * MILLISECOND));
    }

    #[test]
    fn a_rare_automatic_point_never_slows_the_experiments() {
        assert_eq!(
            pace(&[learnt(250, true), learnt(2, true)], 1000 * MILLISECOND, 2.0, false).unwrap().length,
            SHORTEST_WINDOW
        );
    }
}
