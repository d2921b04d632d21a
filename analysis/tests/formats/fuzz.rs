//! Seeded mutations of every input format: each is read or refused, and what is read renders without a panic.
//!
//! `CAUSAL_FUZZ_ROUNDS` sets the number of mutants of each sample, for a longer search.

use crate::readers::SAMPLES;
use crate::reports::TEXTUAL;
use crate::support::*;
use causal_analysis::estimate::analyse;
use causal_analysis::read::{ReadError, read_paths};
use causal_analysis::record::requests::{Request, Trace};
use causal_analysis::record::{Metric, Percentile, Run};
use causal_analysis::render::{Format, Style, render};
use causal_analysis::{compare, export};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::fs;

const NUMBERS: [&str; 10] =
    ["0", "1", "-1", "100", "255", "9223372036854775807", "18446744073709551615", "1e308", "0.999", "4294967295"];
const PIECES: [&str; 12] = ["\n", "\t", "\r", "\0", "\"", "{", "}", "=", ":", "é", "\\u001b", "startup\ttime="];

fn mutate(bytes: &mut Vec<u8>, random: &mut Xoshiro256PlusPlus) {
    let at = random.random_range(0..bytes.len());
    let end = bytes.len().min(at + random.random_range(1..200));
    let (range, replacement) = match random.random_range(0..10) {
        0 => (at..at + 1, vec![random.random()]),
        1 => (at.max(1)..end, Vec::new()),
        2 => (at..at, bytes[at..end].to_vec()),
        3 => (at.max(1)..bytes.len(), Vec::new()),
        4 => (at..at, PIECES.choose(random).unwrap().as_bytes().to_vec()),
        // An extreme number keeps the syntax whole, so it reaches the arithmetic.
        _ => {
            let start = at + bytes[at..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
            let length = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (start..start + length, NUMBERS.choose(random).unwrap().as_bytes().to_vec())
        }
    };
    bytes.splice(range, replacement);
}

/// The same program as a server, with enough requests for a median.
fn served(run: Run) -> Run {
    let request = |number: u64| Request {
        at: 900 * number,
        wait: 100 * number,
        service: 1000,
        behind: 1,
        cpu: 600,
        own: vec![(0, 300), (1, 300)],
        before: vec![(0, 50)],
        held: vec![(1, 200)],
        beside: vec![(0, 100)],
        overtaken: 50,
    };
    let trace = Trace {
        run: run.start.run,
        is_from_outside: true,
        places: run.summary.targets.iter().map(|stats| stats.target.clone()).collect(),
        stacks: vec![vec![0], vec![]],
        busy: vec![(0, 9000), (1, 9000)],
        samples: 40,
        requests: (0..20).map(request).collect(),
        ..Trace::default()
    };
    let mut run = Run { experiments: Vec::new(), traces: vec![trace], ..run };
    (run.start.percentile, run.summary.health.has_clients) = (Some(Percentile::MEDIAN), true);
    assert!(analyse(&profile_of([run.clone()])).results.iter().any(|it| it.metric == Metric::Tail(Percentile::MEDIAN)));
    run
}

#[test]
fn mutated_profiles_are_read_or_refused_and_never_panic() {
    let rounds = std::env::var("CAUSAL_FUZZ_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let (path, journal) = (folder.path().join("mutant"), folder.path().join("seed.journal"));
    let mut run = run(1, &pipeline("/src/app.c")[..1], 2e6);
    run.experiments.truncate(10);
    store(&journal, &run);
    store(&folder.path().join("served.journal"), &served(run.clone()));
    let original = profile_of([run]);
    let mut seeds = SAMPLES.map(|name| fs::read(fixture(name)).unwrap()).to_vec();
    seeds.extend([fs::read(journal).unwrap(), rendered(&original, Format::Coz).into_bytes()]);

    seeds.push(fs::read(folder.path().join("served.journal")).unwrap());

    let mut random = Xoshiro256PlusPlus::seed_from_u64(7);
    for seed in &seeds {
        let mut accepted = 0;
        for round in 0..rounds {
            let mut mutant = seed.clone();
            (0..random.random_range(1..6)).for_each(|_| mutate(&mut mutant, &mut random));
            fs::write(&path, &mutant).unwrap();
            let profile = match read_paths(std::slice::from_ref(&path)) {
                Ok(profile) => profile,
                Err(error) => {
                    assert!(matches!(error, ReadError::Malformed { .. } | ReadError::Newer { .. }), "{error}");
                    assert!(error.to_string().contains("mutant:") && !error.to_string().contains(char::is_control));
                    continue;
                }
            };
            accepted += 1;
            let report = analyse(&profile);
            for format in TEXTUAL {
                render(&profile, &report, format, &Style::default()).unwrap();
            }
            assert_eq!(export::write_all(folder.path(), "out", &profile, &report, false).unwrap().written.len(), 4);
            compare::render(&original, &profile, round % 2 == 0, &Style::default());
        }
        assert!(accepted > rounds / 20, "the mutations are too harsh to reach the renderers");
    }
}
