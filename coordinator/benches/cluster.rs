//! What the leader of a job pays as its hosts grow in number: `cargo bench -p causal-coordinator --bench cluster`.
//!
//! The network is simulated. Each host's handling of a message is really run and timed, and what a socket and its cipher add
//! is measured on a loopback connection.

#[path = "../tests/cluster/network.rs"]
mod network;

use causal_analysis::record::{Binary, ByRank, Calls, PointWindow, Summary, Target, TargetStats};
use causal_coordinator::cluster::link::{Link, encode};
use causal_coordinator::planner::Candidate;
use causal_coordinator::protocol::answer::{Answer, Choice, Flow, Reading, Survey};
use causal_coordinator::protocol::question::{Anchor, Question};
use causal_engine::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use network::{Conditions, Network};
use std::alloc::{GlobalAlloc, Layout, System};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Instant;

const RANKS: u32 = 8;
const DELAY: Nanos = 50 * MICROSECOND;
const EXPERIMENTS: usize = 40;

static IN_USE: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);
/// What the leader has kept since the present question, and the most that it held at once.
static LEADER: (AtomicIsize, AtomicIsize) = (AtomicIsize::new(0), AtomicIsize::new(0));

struct Counting;

// SAFETY: it only counts what it passes on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(IN_USE.fetch_add(layout.size() as isize, Relaxed) + layout.size() as isize, Relaxed);
        // SAFETY: the caller's promises hold.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn timed(host: usize, step: &mut dyn FnMut()) -> Nanos {
    let (before, began) = (IN_USE.load(Relaxed), Instant::now());
    PEAK.store(before, Relaxed);
    step();
    if host == 0 {
        let kept = LEADER.0.fetch_add(IN_USE.load(Relaxed) - before, Relaxed);
        LEADER.1.fetch_max(kept + PEAK.load(Relaxed) - before, Relaxed);
    }
    began.elapsed().as_nanos() as Nanos
}

/// That of a program with four progress points, 60 candidates, and 200 targets in a tree of 1500 calls.
fn answer(host: usize, question: &Question) -> Answer {
    let target =
        |line: usize| Target { name: format!("/home/user/project/src/solver.cpp:{line}"), ..Target::default() };
    let mut answer = Answer::default();
    match question {
        Question::Survey { .. } => answer.survey = Some(Survey { pace: Some(Default::default()), ..Survey::default() }),
        Question::Read { .. } => {
            let window = |point| PointWindow {
                name: format!("point {point}"),
                visits: 37,
                real_ns: 41_234_567,
                ..Default::default()
            };
            let flows = (0..4).map(|point| Flow::new(window(point), true, [1.0 / 3.0; 4])).collect();
            answer.reading = Some(Reading { flows, ..Reading::default() });
        }
        Question::Candidates(_) => {
            let binary = Binary { path: "/home/user/project/build/solver".into(), build: "ab".repeat(20) };
            let anchor = Some(Anchor { binary, address: 0x12345, symbol: None, depth: 0 });
            let candidate =
                |line| (Candidate { target: target(line), load: 1.0 / 3.0, ..Default::default() }, anchor.clone());
            answer.choice = Some(Choice { candidates: (0..60).map(candidate).collect(), ..Choice::default() });
        }
        Question::Summary => {
            let by_rank = ByRank::of((0..RANKS).map(|rank| (host as u32 * RANKS + rank, 123_456_789)));
            let stats = |line| TargetStats { target: target(line), by_rank: by_rank.clone(), ..TargetStats::default() };
            let nodes = (0..1500).map(|node| (node / 8, node % 200, 1_000_000 - node as u64, 1000)).collect();
            let calls = Calls { by_region: Vec::new(), places: (0..200).map(target).collect(), nodes };
            answer.summary =
                Some(Summary { targets: (0..200).map(stats).collect(), calls, ..Summary::default() }.into());
        }
        _ => {}
    }
    answer
}

/// What a message costs, and each of its bytes. The sender and the receiver are each charged for both ends.
fn socket_cost() -> std::io::Result<(Nanos, f64)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let open = |stream: TcpStream, calls| {
        stream.set_nodelay(true).and(stream.set_nonblocking(true))?;
        Link::new(stream, &[0; 32], calls)
    };
    let mut caller = open(TcpStream::connect(listener.local_addr()?)?, true)?;
    let mut called = open(listener.accept()?.0, false)?;
    while !caller.is_open() {
        called.receive::<String>().and(caller.receive::<String>())?;
    }
    let mut time = |length: usize| {
        let (message, began) = (encode(&"x".repeat(length)), Instant::now());
        for _ in 0..1000 {
            caller.send(&message)?;
            while called.receive::<String>()?.is_empty() {}
        }
        std::io::Result::Ok(began.elapsed().as_nanos() as Nanos / 1000)
    };
    let short = time(1)?;
    Ok((short, time(30_000)?.saturating_sub(short) as f64 / 30_000.0))
}

fn main() -> std::io::Result<()> {
    let cost = socket_cost()?;
    let ms = |ns: Nanos| format!("{:.1} ms", ns as f64 / 1e6);
    println!("A message costs {:.1} µs and {:.1} ns a byte, and takes 50 µs one way.\n", cost.0 as f64 / 1e3, cost.1);
    println!(
        "| Hosts | Packets lost | Meeting | Switch, median | Switch, worst | Leader's traffic per experiment | Candidates | Totals | Leader's memory |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (hosts, loss) in [(10, 0.0), (100, 0.0), (1000, 0.0), (1000, 0.0001), (1000, 0.001)] {
        let mut network =
            Network::new(Conditions { hosts, ranks_per_host: RANKS, delay: DELAY, loss, cost, run: timed, answer });
        network.run(60 * SECOND, |network| network.missing() == 0);
        let (met, before) = (network.now, network.hosts[0].traffic.1);
        LEADER.1.store(0, Relaxed);
        let ask = |network: &mut Network, question| {
            LEADER.0.store(0, Relaxed);
            let bytes = network.hosts[0].traffic.1;
            let (answer, time) = network.ask(question);
            assert_eq!(answer.ranks, (hosts as u64 - 1) * u64::from(RANKS));
            (time, (network.hosts[0].traffic.1 - bytes) / 1000)
        };
        let experiment = |_| {
            ask(&mut network, Question::Survey { progress: None, flows: false, has_progressed: true });
            ask(&mut network, Question::Aim(Target::default(), None));
            let (switch, _) = ask(&mut network, Question::Switch { slowdown: 2.4, speedup: 50, learns: false });
            ask(&mut network, Question::Open { goes_on: false });
            network.run(48 * MILLISECOND, |_| false);
            ask(&mut network, Question::Read { warm_up: 8 * MILLISECOND, half: 28_000_000 });
            switch
        };
        let mut switches: Vec<Nanos> = (0..EXPERIMENTS).map(experiment).collect();
        switches.sort_unstable();
        let traffic = (network.hosts[0].traffic.1 - before) / EXPERIMENTS as u64 / 1000;
        let [candidates, totals] = [Question::Candidates(None), Question::Summary].map(|question| {
            let (time, kilobytes) = ask(&mut network, question);
            format!("{}, {kilobytes} kB", ms(time))
        });
        println!(
            "| {hosts} | {}% | {} | {} | {} | {traffic} kB | {candidates} | {totals} | {:.1} MB |",
            100.0 * loss,
            ms(met),
            ms(switches[EXPERIMENTS / 2]),
            ms(switches[EXPERIMENTS - 1]),
            LEADER.1.load(Relaxed) as f64 / 1e6
        );
    }
    Ok(())
}
