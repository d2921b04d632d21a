//! Simulated servers, from the edges of their requests to the report. The real gain comes from serving the same requests with a faster line.

use causal_analysis::estimate::analyse;
use causal_analysis::record::requests::{Trace, total};
use causal_analysis::record::{Health, Metric, Percentile, Profile, Run, Summary, TargetStats};
use causal_analysis::report::{CurvePoint, Latency, Report, Verdict};
use causal_coordinator::traces::{Batch, Finished, Seen};
use causal_engine::shared::{Edge, Inlet, Stage};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::simulation::{MS, target};

/// Every request runs the first two lines, and one in 40 the third.
const LINES: usize = 3;
const RARE: usize = 2;
/// What a sample in the first line adds to its request, unknown to the profiler. One in the kernel costs far less.
const INTERRUPTION: f64 = MS / 100.0;

#[derive(Clone, Copy)]
enum Arrivals {
    /// At random times, which keep the workers so busy.
    Random(f64),
    Even(f64),
    /// So many clients, each of which asks again when it has its reply.
    Awaiting(usize),
    /// One client, which pauses for so many milliseconds after each reply.
    Pausing(f64),
    /// One connection, on which a request is due at even times and sent once the last has been answered.
    Pooled(f64),
}

#[derive(Clone, Copy)]
struct Server {
    workers: usize,
    arrivals: Arrivals,
    /// The time of each line, in milliseconds.
    lines: [f64; LINES],
    /// The part of the second line that sends the reply.
    sending: f64,
    /// Each request ends with a sleep until so long after it was taken up.
    deadline: f64,
    /// One thread begins requests with a mark, and the workers end them.
    has_marks: bool,
}

const USUAL: Server = Server {
    workers: 1,
    arrivals: Arrivals::Random(0.5),
    lines: [1.5, 1.0, 30.0],
    sending: 0.0,
    deadline: 0.0,
    has_marks: false,
};

/// The run of a server with one worker at half load, whose first line takes the most time.
pub fn usual_run() -> Run {
    USUAL.run(1)
}

impl Server {
    /// The edges and samples of 8,000 requests, and their latencies.
    fn serve(self, seed: u64) -> (Batch, Vec<f64>) {
        let [mut random, mut sampling] = [seed, !seed].map(Xoshiro256PlusPlus::seed_from_u64);
        let gap =
            MS * (self.lines[0] + self.lines[1] + self.lines[RARE] / 40.0).max(self.deadline) / self.workers as f64;
        // For each worker: when it is free, since when it has been busy, its CPU time, and that of its next sample.
        let mut workers = vec![[0.0f64; 4]; self.workers];
        let (mut batch, mut latencies, mut arrival, mut ends) = (Batch::default(), Vec::new(), MS, Vec::<f64>::new());
        for number in 0..8000u32 {
            let draws: [f64; 3] = std::array::from_fn(|_| random.random());
            arrival = match self.arrivals {
                Arrivals::Random(load) => arrival - gap / load * (1.0 - draws[0]).ln(),
                Arrivals::Even(load) => arrival + gap / load,
                Arrivals::Pausing(pause) => ends.pop().unwrap_or(0.0) + MS * pause * (0.9 + 0.2 * draws[0]),
                Arrivals::Pooled(load) => (f64::from(number + 1) * gap / load).max(ends.pop().unwrap_or(0.0) + 5e4),
                Arrivals::Awaiting(clients) => {
                    ends.sort_by(f64::total_cmp);
                    1000.0 + if ends.len() < clients { arrival } else { ends.remove(0) }
                }
            };
            let thread = (0..self.workers).min_by(|&a, &b| workers[a][0].total_cmp(&workers[b][0])).unwrap();
            let [now, busy_since, cpu, next_sample] = &mut workers[thread];
            (*busy_since, *now) = (if arrival > *now { arrival } else { *busy_since }, arrival.max(*now));
            let (thread, taken, busy_since) = (thread as u32, *now, *busy_since as u64);
            let edge = |time: f64, cpu: f64, stage| Edge {
                time: time as u64,
                thread,
                cpu_time: cpu as u64,
                sending: if stage == Stage::Answered { (MS * self.sending) as u64 } else { 0 },
                busy_since,
                is_from_outside: !self.has_marks && stage != Stage::Answered,
                inlet: if self.has_marks { Inlet::Marks { point: 0, ahead: 0 } } else { Inlet::Connection(1, thread) },
                stage,
            };
            batch.edges.push(match self.has_marks {
                true => Edge { thread: 99, busy_since: arrival as u64, ..edge(arrival, 0.0, Stage::Taken(None)) },
                false => edge(taken + 1.0, *cpu, Stage::Taken(Some(arrival as u64))),
            });
            let seen = |time: f64, weight: f64, stack| Seen {
                time: time as u64,
                thread,
                weight: weight as u64,
                cost: 0,
                is_waiting: false,
                is_paced: false,
                stack,
            };
            for line in (0..LINES).filter(|&line| line != RARE || draws[1] < 1.0 / 40.0) {
                let mut time = MS * self.lines[line] * (0.9 + 0.2 * draws[2]);
                while *next_sample < *cpu + time {
                    batch.samples.push(seen(*now + *next_sample - *cpu, MS, line));
                    time += if line == 0 { INTERRUPTION } else { 0.0 };
                    *next_sample += MS * sampling.random_range(0.75..1.25);
                }
                (*now, *cpu) = (*now + time, *cpu + time);
            }
            let left = taken + MS * self.deadline - *now;
            if left > 0.0 {
                *now += left;
                batch.samples.push(Seen { is_waiting: true, is_paced: true, ..seen(*now, left, LINES) });
            }
            batch.edges.push(edge(*now, *cpu, Stage::Answered));
            ends.push(*now);
            latencies.push(*now - arrival);
        }
        latencies.sort_by(f64::total_cmp);
        (batch, latencies)
    }

    fn trace(self, seed: u64) -> Finished {
        self.serve(seed).0.finish(true)
    }

    fn run(self, seed: u64) -> Run {
        let name = |(point, mut trace): (Option<usize>, Trace)| {
            let parts = trace.requests.iter_mut().flat_map(|request| &mut request.held);
            parts.for_each(|part| part.0 = part.0.min(LINES));
            let stacks = (0..LINES).map(|line| vec![line]).chain([vec![]]).collect();
            Trace { marks: point.map(|_| "job".into()), places: (0..LINES).map(target).collect(), stacks, ..trace }
        };
        let stats = |line| TargetStats { target: target(line), computing_ns: 1, own_ns: 1, ..TargetStats::default() };
        let health = Health { has_clients: true, ..Health::default() };
        let summary = Summary { targets: (0..LINES).map(stats).collect(), health, ..Summary::default() };
        Run { traces: self.trace(seed).traces().map(name).collect(), summary, ..Run::default() }
    }

    fn report(self, seed: u64, percentile: Option<Percentile>) -> Report {
        analyse(&Profile { runs: vec![self.run(seed)], percentile, ..Profile::default() })
    }

    fn real_gain(self, line: usize, seed: u64) -> f64 {
        let p99 = |server: Server| server.serve(seed).1[7920];
        let mut faster = self;
        faster.lines[line] /= 2.0;
        // The clients keep their rate.
        let lighter = (faster.lines[0] + faster.lines[1] + faster.lines[RARE] / 40.0).max(self.deadline)
            / (self.lines[0] + self.lines[1] + self.lines[RARE] / 40.0).max(self.deadline);
        if let Arrivals::Random(load) | Arrivals::Even(load) = &mut faster.arrivals {
            *load *= lighter;
        }
        100.0 * (1.0 - p99(faster) / p99(self))
    }
}

fn gain_of(report: &Report, line: usize) -> CurvePoint {
    let mut tails = report.results.iter().filter(|it| matches!(it.metric, Metric::Tail(_)));
    tails.find(|it| it.target == target(line).name).and_then(|it| it.headline).unwrap_or_default()
}

fn latency(report: &Report) -> &Latency {
    report.progress_points.iter().find_map(|point| point.latency.as_ref()).unwrap()
}

#[test]
fn the_gain_in_p99_is_that_of_a_really_faster_line() {
    let brief = [0.12, 0.08, 0.0];
    let cases = [
        ("one worker", USUAL),
        ("an even rate", Server { arrivals: Arrivals::Even(0.5), ..USUAL }),
        ("an even rate, nearly full", Server { arrivals: Arrivals::Even(0.9), ..USUAL }),
        ("nearly full", Server { arrivals: Arrivals::Random(0.85), ..USUAL }),
        ("four workers", Server { workers: 4, arrivals: Arrivals::Random(0.7), ..USUAL }),
        ("a sample in five requests", Server { lines: brief, arrivals: Arrivals::Even(0.6), ..USUAL }),
        ("the same with a queue", Server { lines: brief, arrivals: Arrivals::Random(0.7), ..USUAL }),
        (
            "requests as short as a sample",
            Server { lines: [0.008, 0.006, 0.0], arrivals: Arrivals::Awaiting(50), ..USUAL },
        ),
        ("clients that await replies", Server { arrivals: Arrivals::Awaiting(16), ..USUAL }),
        ("the same for four workers", Server { workers: 4, arrivals: Arrivals::Awaiting(32), ..USUAL }),
        ("a deadline", Server { lines: [1.5, 1.0, 0.0], deadline: 4.0, arrivals: Arrivals::Even(0.5), ..USUAL }),
        ("marks around a queue", Server { has_marks: true, ..USUAL }),
        ("the same for three workers", Server { has_marks: true, workers: 3, ..USUAL }),
    ];
    let (mut held, mut worst) = (0, 0.0f64);
    for (name, server) in cases {
        let report = server.report(1, None);
        for line in [0, RARE] {
            let (ours, real) = (gain_of(&report, line), server.real_gain(line, 1));
            println!("{name}, line {line}: {:.1} ({:.1} to {:.1}) for {real:.1}", ours.gain, ours.low, ours.high);
            held += usize::from((ours.low - 0.1..=ours.high + 0.1).contains(&real));
            worst = worst.max((ours.gain - real).abs());
        }
    }
    assert!(worst < 8.0 && held >= 2 * cases.len() - 2, "{worst} {held}");
}

#[test]
fn the_rare_line_leads_for_p99_and_the_common_one_for_the_median_and_for_capacity() {
    let server = Server { arrivals: Arrivals::Random(0.3), ..USUAL };
    let leaders = |percentile| {
        let mut results = server.report(2, percentile).results;
        results.dedup_by_key(|it| it.metric);
        assert!(results.iter().all(|it| it.verdict == Verdict::WorthOptimising));
        results.into_iter().map(|it| (serde_json::to_value(it.metric).unwrap(), it.target)).collect::<Vec<_>>()
    };
    let first = ("throughput".into(), target(0).name);
    assert_eq!(leaders(None), [first.clone(), ("p99".into(), target(RARE).name)]);
    assert_eq!(leaders(Some(Percentile::MEDIAN)), [first, ("p50".into(), target(0).name)]);
}

#[test]
fn percentiles_and_busy_time_are_the_true_ones_with_any_number_of_workers() {
    for workers in [1, 4] {
        let server = Server { workers, ..USUAL };
        let (report, latencies) = (server.report(3, None), server.serve(3).1);
        let ratios = [
            latency(&report).median_ns / latencies[4000],
            latency(&report).tail_ns / latencies[7920],
            report.progress_points[0].baseline_ns.unwrap() / (3.25 * MS),
        ];
        assert!(ratios.iter().all(|ratio| (0.97..1.03).contains(ratio)), "{ratios:?}");
    }
}

#[test]
fn a_rare_route_is_an_endpoint_and_chance_in_the_samples_makes_none() {
    let report = USUAL.report(4, None);
    let [rare, rest] = &latency(&report).endpoints[..] else { panic!("{:?}", latency(&report)) };
    assert_eq!((&rare.target, &rare.leader, &rest.target), (&Some(target(RARE)), &Some(target(RARE)), &None));
    assert!((160..240).contains(&rare.requests) && rare.median_ns > 5.0 * rest.median_ns, "{rare:?}");
    for (seed, scale) in (0..).zip([0.1, 0.3, 1.0, 3.0, 10.0]) {
        let alike = Server { lines: [scale, 0.1 * scale, 0.0], ..USUAL };
        assert_eq!(latency(&alike.report(seed, None)).endpoints, []);
    }
}

#[test]
fn only_clients_that_await_their_replies_are_taken_to() {
    let awaits = |workers, arrivals, rare| {
        Server { workers, arrivals, lines: [1.5, 1.0, rare], ..USUAL }.trace(5).clients.unwrap().await_replies
            == Some(true)
    };
    for (workers, rare) in [(1, 0.0), (1, 30.0), (8, 0.0), (8, 30.0)] {
        assert!(awaits(workers, Arrivals::Awaiting(1), rare) && awaits(workers, Arrivals::Awaiting(50), rare));
        assert!(awaits(1, Arrivals::Pausing(2.0), rare));
        for load in [0.3, 0.6, 0.9] {
            assert!(!awaits(1, Arrivals::Pooled(load), rare), "{load} {rare}");
            assert!(!awaits(workers, Arrivals::Even(load), rare) && !awaits(workers, Arrivals::Random(load), rare));
        }
    }
}

#[test]
fn a_request_that_gives_way_to_a_later_one_keeps_its_own_work() {
    let ns = |ms: u64| ms * MS as u64;
    let edge = |ms, fd, stage| Edge {
        time: ns(ms),
        thread: 1,
        cpu_time: ns(ms),
        sending: 0,
        busy_since: ns(1),
        is_from_outside: true,
        inlet: Inlet::Connection(1, fd),
        stage,
    };
    let taken = |ms, fd, arrival| edge(ms, fd, Stage::Taken(Some(ns(arrival))));
    let edges = vec![taken(1, 3, 1), taken(21, 4, 19), edge(23, 4, Stage::Answered), edge(29, 3, Stage::Answered)];
    let seen = |ms: u64| Seen {
        time: ns(ms) + ns(1) / 2,
        thread: 1,
        weight: ns(1),
        cost: 0,
        is_waiting: false,
        is_paced: false,
        stack: if (21..23).contains(&ms) { 0 } else { RARE },
    };
    let finished = Batch { since: 0, edges, samples: (1..29).map(seen).collect() }.finish(true);
    let slow = finished.traces().next().unwrap().1.requests.remove(1);
    assert_eq!((slow.wait, slow.service, slow.cpu, slow.overtaken), (0, ns(28), ns(6), ns(2)));
    assert_eq!(slow.held, [(RARE, ns(20))]);
}

#[test]
fn replies_alone_give_the_load_and_the_busy_time_but_no_latency() {
    let mut batch = Server { arrivals: Arrivals::Random(0.6), ..USUAL }.serve(8).0;
    let busy_time = |finished: &Finished| {
        let trace = finished.traces().next().unwrap().1;
        (total(&trace.busy) as f64 / trace.requests.len() as f64, trace.is_untimed)
    };
    let whole = busy_time(&batch.clone().finish(true));
    batch.edges.retain(|edge| edge.stage == Stage::Answered);
    batch.edges.iter_mut().for_each(|edge| (edge.inlet, edge.is_from_outside) = (Inlet::Unseen, true));
    let finished = batch.finish(true);
    let (clients, (time, is_untimed)) = (finished.clients.unwrap(), busy_time(&finished));
    assert!((clients.load - 0.6).abs() < 0.03 && clients.are_main_work && !clients.saturate(), "{clients:?}");
    assert!((time / whole.0 - 1.0).abs() < 0.01 && is_untimed && !whole.1, "{time} for {whole:?}");
}

#[test]
fn datagrams_that_one_thread_reads_for_another_are_counted_but_not_timed() {
    let trace = |reader: Option<u32>| {
        let mut batch = USUAL.serve(9).0;
        for edge in &mut batch.edges {
            let thread = reader.filter(|_| edge.stage != Stage::Answered).unwrap_or(edge.thread);
            (edge.inlet, edge.thread) = (Inlet::Datagrams, thread);
        }
        batch.finish(true).traces().next().unwrap().1
    };
    let (own, handed) = (trace(None), trace(Some(99)));
    assert!(!own.is_untimed && handed.is_untimed && handed.is_from_outside);
    assert!(own.requests.len() - handed.requests.len() < 5);
}

#[test]
fn marks_that_overlap_on_one_thread_get_no_percentile() {
    let mut batch = Server { has_marks: true, ..USUAL }.serve(6).0;
    batch.edges.iter_mut().for_each(|edge| edge.thread = 0);
    let finished = batch.finish(true);
    assert_eq!((finished.traces().count(), finished.unpaired), (0, vec![0]));
}

#[test]
fn the_interval_allows_for_a_faster_server_that_need_not_wake_its_client() {
    let server = Server { lines: [0.006, 0.006, 0.0], sending: 0.005, ..USUAL };
    let high = |server: Server| {
        let results = server.report(7, None).results;
        results.iter().find(|it| it.target == target(0).name).unwrap().headline.unwrap().high
    };
    // Half of the first line goes, and a fifth of the sending with it.
    let real = 100.0 * (0.003 + 0.001) / 0.012;
    assert!(high(server) > real && high(Server { sending: 0.0, ..server }) < real);
}

#[test]
fn a_lone_slow_request_does_not_widen_the_wait_that_ends_slow_motion() {
    let longest = |edges| {
        let mut batch = USUAL.serve(8).0;
        batch.edges.truncate(edges);
        batch.finish(true).clients.unwrap().longest
    };
    assert!(longest(2) == 0 && longest(200) > 0);
}
