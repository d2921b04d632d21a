//! The timeline against a simulated device: a virtual speedup must equal a real one.

mod machine;

use super::timeline::LIMIT;
use machine::{Machine, QUEUES, Step, Target};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const US: i64 = 1_000;

fn compute(line: u8, us: i64) -> Step {
    Step::Compute { line, ns: us * US }
}

fn launch(queue: usize, kernel: u8, us: i64) -> Step {
    Step::Launch { queue, kernel, ns: us * US }
}

/// The predicted and the real gain in percent. The baseline is measured both before and after the experiment.
fn gains(build: impl Fn() -> Machine, program: &[Step], target: Target, speedup: f64, rounds: usize) -> (f64, f64) {
    let mut profiled = build();
    // A run opens at native speed, which shows how deep the queues are.
    profiled.period(program, rounds);
    let slowdown = 1.2 / (1.0 - speedup.max(0.5));
    profiled.begin_experiment(Target::Nothing, 0.0, slowdown);
    let before = profiled.period(program, rounds);
    profiled.begin_experiment(target, speedup, slowdown);
    let during = profiled.period(program, rounds);
    profiled.begin_experiment(Target::Nothing, 0.0, slowdown);
    let after = profiled.period(program, rounds);

    let real_period =
        |change| Machine::period(&mut with(build(), |machine| machine.real_change = change), program, rounds);
    let real = 1.0 - real_period((target, speedup)) / real_period((Target::Nothing, 0.0));
    (100.0 * (1.0 - 2.0 * during / (before + after)), 100.0 * real)
}

fn with(mut machine: Machine, change: impl FnOnce(&mut Machine)) -> Machine {
    change(&mut machine);
    machine
}

#[track_caller]
fn assert_gain(build: impl Fn() -> Machine, program: &[Step], target: Target, expected: f64) {
    let (predicted, real) = gains(build, program, target, 0.5, 200);
    assert!((real - expected).abs() < 1.5, "the real gain is {real}");
    assert!((predicted - real).abs() < 0.5, "predicted {predicted}, real {real}");
}

fn any_step() -> impl Strategy<Value = Step> {
    let (queue, event, name, ns) = (0..QUEUES.len(), 0..3_usize, 0..3_u8, 100 * US..3000 * US);
    prop_oneof![
        4 => (name.clone(), ns.clone()).prop_map(|(line, ns)| Step::Compute { line, ns }),
        6 => (queue.clone(), name.clone(), ns.clone())
            .prop_map(|(queue, kernel, ns)| Step::Launch { queue, kernel, ns }),
        1 => (queue.clone(), name, ns).prop_map(|(queue, kernel, ns)| Step::Copy { queue, kernel, ns }),
        3 => (queue.clone(), event.clone()).prop_map(|(queue, event)| Step::Record { queue, event }),
        2 => (queue.clone(), event.clone()).prop_map(|(queue, event)| Step::Hold { queue, event }),
        1 => queue.prop_map(Step::WaitQueue),
        1 => event.clone().prop_map(Step::WaitEvent),
        1 => event.prop_map(Step::Poll),
    ]
}

fn any_program() -> impl Strategy<Value = Vec<Step>> {
    let ending = [compute(9, 1000), Step::WaitDevice(0), Step::WaitDevice(1), Step::Visit];
    prop::collection::vec(any_step(), 1..20).prop_map(move |steps| [&steps[..], &ending].concat())
}

fn any_target() -> impl Strategy<Value = Target> {
    prop_oneof![(0..3_u8).prop_map(Target::Line), (0..3_u8).prop_map(Target::Kernel)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn at_native_speed_nobody_is_held(program in any_program(), serial: bool, depth in 8..12_usize) {
        let mut machine = with(Machine::new(), |machine| (machine.serial, machine.depth) = (serial, depth));
        machine.run(&program, 5);
        // Without the closing waits, queues fill up.
        machine.run(&program[..program.len() - 3], 20);
        prop_assert_eq!(machine.thread.idled_ns.get(), 0);
    }

    #[test]
    fn a_virtual_speedup_equals_a_real_one(program in any_program(), target in any_target(), percent in 1..=95) {
        let build = || with(Machine::new(), |machine| machine.own_cost_ns = 7 * US);
        let (predicted, real) = gains(build, &program, target, f64::from(percent) / 100.0, 8);
        // Only gaps of a kind that never really occurred are unknown.
        prop_assert!((predicted - real).abs() < 1.0, "predicted {}, real {}", predicted, real);
    }

    #[test]
    fn slow_motion_alone_changes_nothing_on_the_virtual_clock(program in any_program(), slowdown in 1.3..6.0) {
        let mut machine = Machine::new();
        let native = machine.period(&program, 8);
        machine.begin_experiment(Target::Nothing, 0.0, slowdown);
        let slowed = machine.period(&program, 8);
        prop_assert!((slowed / native - 1.0).abs() < 0.005, "{} for {}", slowed, native);
    }
}

#[test]
fn host_work_pays_only_until_it_is_as_short_as_the_kernel() {
    for (host_us, gain) in [(4000, 0.0), (6000, 16.0), (12_000, 50.0)] {
        assert_gain(
            Machine::new,
            &[launch(1, 0, 5000), compute(0, host_us), Step::WaitQueue(1), Step::Visit],
            Target::Line(0),
            gain,
        );
    }
}

#[test]
fn a_device_that_changes_its_pace_when_slow_motion_leaves_it_idle_is_replayed_at_its_native_one() {
    // One kernel comes in two sizes, and only the first finds the device idle.
    let program = [launch(1, 0, 2500), launch(1, 0, 600), compute(0, 4000), Step::WaitQueue(1), Step::Visit];
    for after_idling in [1.15, 0.7] {
        let build = || {
            let mut machine = with(Machine::new(), |machine| machine.after_idling = after_idling);
            for slowdown in [2.4, 1.0].repeat(3) {
                machine.run(&program, 6);
                machine.begin_experiment(Target::Nothing, 0.0, slowdown);
            }
            machine
        };
        assert_gain(build, &program, Target::Line(0), 22.0);
    }
}

#[test]
fn polling_an_event_that_was_recorded_late_waits_only_for_the_kernel() {
    let record = Step::Record { queue: 1, event: 0 };
    let program = [launch(1, 0, 4000), compute(0, 5000), record, Step::Poll(0), Step::Visit];
    assert_gain(Machine::new, &program, Target::Line(0), 20.0);
}

#[test]
fn gaps_are_not_sped_up_with_a_short_kernel() {
    assert_gain(Machine::new, &[launch(1, 0, 40), Step::WaitQueue(1), Step::Visit], Target::Kernel(0), 25.0);
}

#[test]
fn work_that_waited_for_a_busy_device_follows_what_kept_it_busy() {
    let program = [launch(1, 0, 2000), launch(2, 1, 2000), Step::WaitDevice(0), Step::Visit];
    assert_gain(|| with(Machine::new(), |machine| machine.serial = true), &program, Target::Kernel(0), 25.0);
    assert_gain(Machine::new, &program, Target::Kernel(0), 0.0);
}

#[test]
fn a_host_that_fills_the_queue_goes_at_the_slower_pace_of_the_two() {
    let build = || with(Machine::new(), |machine| machine.depth = 8);
    let program = [compute(0, 400), launch(1, 0, 500), Step::Visit];
    assert_gain(build, &program, Target::Line(0), 0.0);
    assert_gain(build, &program, Target::Kernel(0), 20.0);
    assert_gain(build, &[compute(0, 10), launch(1, 0, 500), Step::Visit], Target::Kernel(0), 50.0);
}

#[test]
fn a_deep_queue_carries_nothing_from_one_experiment_into_the_next() {
    let mut machine = with(Machine::new(), |machine| machine.depth = 200);
    let program = [compute(0, 300), launch(1, 0, 500), Step::Visit];
    machine.run(&program, 1000);
    for (target, period_us) in [(Target::Kernel(0), 303), (Target::Nothing, 502), (Target::Line(0), 502)].repeat(3) {
        machine.begin_experiment(target, 0.5, 2.0);
        assert_eq!(machine.period(&program, 100).round() as i64, period_us * US, "{target:?}");
    }
}

#[test]
fn a_host_that_never_waits_goes_at_the_slower_pace_of_the_two() {
    let ahead = [compute(0, 400), launch(1, 0, 500), Step::Visit];
    assert_gain(Machine::new, &ahead, Target::Line(0), 0.0);
    assert_gain(Machine::new, &ahead, Target::Kernel(0), 20.0);
    assert_gain(Machine::new, &[compute(0, 600), launch(1, 0, 500), Step::Visit], Target::Line(0), 17.0);
}

#[test]
fn visits_in_a_burst_of_launches_are_spaced_by_the_device() {
    let mut program = [launch(1, 0, 500), Step::Visit].repeat(50);
    program.push(Step::WaitQueue(1));
    let mut machine = Machine::new();
    machine.run(&program, 3);
    let visits = machine.thread.visits.borrow();
    assert!(visits[100..].windows(2).all(|pair| (490 * US..550 * US).contains(&(pair[1] - pair[0]))), "{visits:?}");
}

#[test]
fn a_kernel_in_the_background_does_not_hold_back_visits() {
    let mut program = vec![launch(1, 0, 4000), launch(1, 0, 4000)];
    program.extend([compute(0, 1000), Step::Visit].repeat(10));
    let mut machine = Machine::new();
    machine.run(&program, 5);
    assert!(machine.thread.visits.borrow().windows(2).all(|pair| pair[1] - pair[0] < 1010 * US));
}

#[test]
fn a_poll_is_refused_until_the_virtual_end_unless_the_program_knows_better() {
    let mut machine = Machine::new();
    machine.begin_experiment(Target::Line(0), 0.9, 10.0);
    machine.run(&[launch(1, 0, 1000), Step::Record { queue: 1, event: 0 }, compute(0, 2000)], 1);
    assert!(!machine.poll(0));
    machine.tracker.books().show_finished_work();
    assert!(machine.poll(0));
    assert_eq!(machine.thread.idled_ns.get(), (10 * (25 + 1000 - 200) - 3) * US);
}

#[test]
fn a_wait_is_shared_among_the_kernels_that_caused_it() {
    let mut machine = Machine::new();
    let (record, hold) = (Step::Record { queue: 1, event: 0 }, Step::Hold { queue: 2, event: 0 });
    machine.run(&[launch(1, 0, 1000), record, hold, launch(2, 1, 300), launch(3, 2, 900), compute(0, 416)], 1);
    machine.run(&[Step::WaitDevice(0)], 1);
    assert_eq!(*machine.thread.waited_ns.borrow(), [(0, 600 * US), (1, 300 * US)].into());
}

#[test]
fn a_hundred_thousand_queued_kernels_take_bounded_memory() {
    let mut machine = Machine::new();
    for event in 0..100_000 {
        machine.run(&[launch(1, 0, 1000), Step::Record { queue: 1, event: event % 3 }], 1);
    }
    assert!(machine.tracker.books().timer.held <= LIMIT);
    assert!(machine.thread.warnings.borrow()[0].contains("More than 8192"));
    machine.run(&[Step::WaitQueue(1)], 1);
    let books = machine.tracker.books();
    assert_eq!((books.timer.held, books.timeline.pending.len(), books.timeline.replayed.len()), (0, 0, LIMIT));
    assert_eq!(machine.thread.idled_ns.get(), 0);
}

/// One on which short kernels go untimed, and whose events take as long as the gap between kernels.
fn estimating() -> Machine {
    with(Machine::new(), |machine| {
        (machine.estimates, machine.event_gap_ns, machine.own_cost_ns) = (true, 2 * US, 7 * US)
    })
}

#[test]
fn short_kernels_are_seldom_timed_and_gain_what_they_would_with_no_events() {
    for (host_us, kernel_us) in [(0, 6), (2, 10), (7, 3), (7, 12), (20, 60)] {
        let step = [compute(0, host_us), launch(1, 0, kernel_us), compute(1, host_us / 2), launch(1, 1, 4)].repeat(100);
        let program = [&step[..], &[Step::WaitQueue(1), Step::Visit]].concat();
        for target in [Target::Kernel(0), Target::Line(0)] {
            let (predicted, real) =
                (gains(estimating, &program, target, 0.5, 60).0, gains(Machine::new, &program, target, 0.5, 4).1);
            assert!(
                (predicted - real).abs() < 1.5,
                "{host_us} {kernel_us} {target:?}: predicted {predicted}, real {real}"
            );
        }
        let slowed_by = estimating().period(&program, 60) / Machine::new().period(&program, 4);
        assert!(slowed_by < 1.04, "{host_us} {kernel_us}: {slowed_by}");
    }
}

#[test]
fn two_lines_that_launch_the_same_kernels_each_gain_their_own() {
    let program =
        [[launch(1, 0, 40)].repeat(20), [launch(1, 100, 60)].repeat(20), vec![Step::WaitQueue(1), Step::Visit]]
            .concat();
    let target = Target::Kernel(100);
    let (predicted, real) =
        (gains(estimating, &program, target, 0.5, 2000).0, gains(Machine::new, &program, target, 0.5, 4).1);
    // Runs so unlike do not show what events add, which is a fifteenth of the target.
    assert!((predicted - real).abs() < 2.0, "predicted {predicted}, real {real}");
}
