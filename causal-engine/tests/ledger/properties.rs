//! What holds for randomly made programs that have a core for each thread.

use crate::PROFILER;
use crate::program::Step::{self, *};
use crate::program::{Program, Trial};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::ops::Range;

const VISITS: usize = 80;
/// In microseconds: from two sampling periods up.
const RESOLVED: Range<u64> = 600..3000;
const ANY_LENGTH: Range<u64> = 10..700;

fn activity(times: Range<u64>) -> impl Strategy<Value = Step> {
    (0..6usize, times).prop_map(|(kind, time)| [Work, Work, Target, Target, Sleep, TargetSleep][kind](time))
}

fn with_cores(threads: Vec<Vec<Step>>) -> Program {
    Program { cores: threads.len(), threads }
}

/// Threads that meet after each of some phases.
fn phases(times: Range<u64>) -> impl Strategy<Value = Program> {
    (1..3usize).prop_flat_map(move |phases| vec(vec(activity(times.clone()), phases), 2..4)).prop_map(|threads| {
        let mut threads: Vec<Vec<_>> =
            threads.iter().map(|steps| steps.iter().flat_map(|&step| [step, Barrier]).collect()).collect();
        threads[0].push(Visit);
        with_cores(threads)
    })
}

fn pipeline(times: Range<u64>) -> impl Strategy<Value = Program> {
    vec(vec(activity(times), 1..3), 2..5).prop_map(|mut stages| {
        let last = stages.len() - 1;
        for (stage, steps) in stages.iter_mut().enumerate() {
            steps.splice(..0, stage.checked_sub(1).map(Pop));
            steps.push(if stage == last { Visit } else { Push(stage) });
        }
        with_cores(stages)
    })
}

fn critical_section(times: Range<u64>) -> impl Strategy<Value = Program> {
    (activity(times.clone()), activity(times), 2..4usize)
        .prop_map(|(outside, inside, threads)| with_cores(vec![vec![outside, Lock, inside, Unlock, Visit]; threads]))
}

fn any_program(times: Range<u64>) -> impl Strategy<Value = Program> {
    prop_oneof![phases(times.clone()), pipeline(times.clone()), critical_section(times)]
}

fn predicts(program: &Program, speedup: u8) -> Result<(), TestCaseError> {
    let error = program.error(PROFILER, speedup, VISITS);
    prop_assert!(error.abs() < 3.0, "off by {error:.1} points");
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 30,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_virtual_speedup_gains_what_a_real_one_does_between_barriers(program in phases(RESOLVED), speedup in 10..=70u8) {
        predicts(&program, speedup)?;
    }

    #[test]
    fn a_virtual_speedup_gains_what_a_real_one_does_in_a_pipeline(program in pipeline(RESOLVED), speedup in 10..=70u8) {
        predicts(&program, speedup)?;
    }

    #[test]
    fn a_virtual_speedup_gains_what_a_real_one_does_around_a_lock(program in critical_section(RESOLVED), speedup in 10..=70u8) {
        predicts(&program, speedup)?;
    }

    #[test]
    fn a_baseline_and_a_placebo_move_nothing(program in any_program(RESOLVED), pause in 5..=50u8) {
        for trial in [Trial::Virtual(PROFILER, 0), Trial::Placebo(PROFILER, pause)] {
            let gain = program.gain(Trial::Real(0), trial, VISITS);
            prop_assert!(gain.abs() < 2.0, "{trial:?} gains {gain:.1}%");
        }
    }

    #[test]
    fn no_virtual_clock_runs_backwards_at_any_length_speedup_or_number_of_cores(
        program in any_program(ANY_LENGTH),
        speedup in prop_oneof![1..100u8, Just(100)],
        cores in 1..5usize,
    ) {
        // The simulation checks each interaction itself.
        let period = Program { cores, ..program }.period(Trial::Virtual(PROFILER, speedup), 3 * VISITS);
        prop_assert!(period >= 0.0);
    }
}
