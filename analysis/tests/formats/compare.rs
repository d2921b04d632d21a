//! Before and after a change.

use crate::support::*;
use causal_analysis::compare::render;
use causal_analysis::record::{Profile, TargetStats};
use causal_analysis::render::Style;
use serde_json::Value;

/// The pipeline with line 7 rewritten to take `left` of its time, and two lines added above it.
fn optimised(left: f64) -> Profile {
    let unit = 1.0 - 0.6 * (1.0 - left);
    let truths: [Truth; 3] = [
        (line("/new/app.c", 9, "decode", "checksum = crc32_simd(block, size);"), 0.25 * left / unit, |_| 0.0),
        (line("/new/app.c", 14, "prefetch", "warm(cache, next);"), 0.45 / unit, |s| 0.5 * s),
        (line("/new/app.c", 21, "other", "unrelated();"), 0.05, |_| 0.0),
    ];
    profile_of([run(2, &truths, 2e6 * unit)])
}

fn compared(before: &Profile, after: &Profile) -> (Value, String) {
    let json: Value = serde_json::from_str(&render(before, after, true, &Style::default()).text).unwrap();
    let text = render(before, after, false, &Style::default()).text;
    (json["progress_points"][0].clone(), text.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn assert_near(value: &Value, truth: f64) {
    assert!(value.as_f64().is_some_and(|value| (value - truth).abs() < 1.0), "{value} is not {truth}");
}

#[test]
fn the_prediction_is_read_off_the_old_curve_at_the_speedup_that_was_achieved() {
    let (point, text) = compared(&profile(), &optimised(0.3));
    let changed = &point["targets"][0];
    assert_eq!(changed["after"]["target"], "/new/app.c:9");
    assert_near(&changed["real_speedup"], 70.0);
    assert_near(&changed["predicted"]["gain"], 42.0);
    assert_near(&point["real"]["gain"], 42.0);
    assert!(point["real"]["low"].as_f64() < point["real"]["high"].as_f64());
    assert!(text.contains("for the 70% less time that app.c:7 now takes"), "{text}");
    assert!(text.contains("It moved from app.c:7 to app.c:14.") && text.contains("app.c:12 → app.c:14"), "{text}");
}

#[test]
fn a_line_that_only_moved_is_unchanged_and_a_reused_number_is_another_line() {
    let (point, _) = compared(&profile(), &optimised(0.3));
    let was = |name: &str| point["targets"].as_array().unwrap().iter().find(|t| t["before"]["target"] == name).unwrap();
    assert_eq!(was("/src/app.c:12")["after"]["target"], "/new/app.c:14");
    assert!(was("/src/app.c:12")["real_speedup"].is_null() && was("/src/app.c:21")["after"].is_null());
}

#[test]
fn past_the_end_of_a_curve_the_prediction_spans_all_that_it_could_do() {
    let mut before = profile();
    before.runs[0].experiments.retain(|experiment| experiment.speedup <= 50);
    let (point, text) = compared(&before, &optimised(0.1));
    let changed = &point["targets"][0];
    assert!(changed["past_curve"] == true && text.contains("90% less time"), "{text}");
    // The curve might have stopped rising at its end, or gone straight on.
    assert_near(&changed["predicted"]["low"], 29.5);
    assert_near(&changed["predicted"]["high"], 54.5);
}

/// Five lines in a row, of which the second is rewritten as `parts` of its time, in a function that keeps its name.
fn rewritten(parts: &[f64], is_old: bool) -> Profile {
    let unit = 0.8 + 0.2 * parts.iter().sum::<f64>();
    let truth = |number: u32, text: &str, part: f64| -> Truth {
        (line("/src/app.c", number, "step", &format!("{text}({number});")), 0.2 * part / unit, |s| 0.2 * s)
    };
    let new = (20..)
        .zip(parts)
        .map(|(number, &part)| if is_old { truth(2, "search", part) } else { truth(number, "look_up", part) });
    let truths: Vec<_> = [1, 3, 4, 5].map(|number| truth(number, "part", 1.0)).into_iter().chain(new).collect();
    profile_of([run(1, &truths, 2e6 * unit)])
}

#[test]
fn a_line_that_was_replaced_or_deleted_is_checked_by_what_its_function_lost() {
    for (parts, speedup) in [(&[0.1, 0.3][..], 60.0), (&[], 100.0)] {
        let (point, _) = compared(&rewritten(&[1.0], true), &rewritten(parts, false));
        let gone =
            point["targets"].as_array().unwrap().iter().find(|t| t["before"]["target"] == "/src/app.c:2").unwrap();
        assert_near(&gone["real_speedup"], speedup);
        assert_near(&gone["predicted"]["gain"], speedup / 5.0);
        assert_near(&point["real"]["gain"], speedup / 5.0);
    }
}

#[test]
fn the_interval_holds_the_true_gain_however_the_machine_drifted() {
    for (machine, waiting_ns) in
        [0.8, 0.94, 0.98, 1.0, 1.03, 1.25].into_iter().flat_map(|machine| [(machine, 0), (machine, 1)])
    {
        let (point, _) = compared(&on_machine(1.0, 1.0, waiting_ns), &on_machine(machine, 0.5, waiting_ns));
        let [low, high] = ["low", "high"].map(|end| point["real"][end].as_f64().unwrap());
        assert!((low..high).contains(&10.0), "{machine}: {}", point["real"]);
    }
}

#[test]
fn a_loss_is_proved_only_beyond_what_the_machine_may_have_done() {
    let proved = |machine, left| {
        render(&on_machine(1.0, 1.0, 0), &on_machine(machine, left, 0), true, &Style::default()).proved_loss
    };
    assert!(proved(1.0, 2.0).is_some_and(|loss| (15.0..20.0).contains(&loss)), "{:?}", proved(1.0, 2.0));
    assert!([proved(1.2, 1.0), proved(1.0, 0.5)].into_iter().flatten().all(|loss| loss <= 0.0));
}

#[test]
fn two_runs_of_one_build_show_no_change() {
    let (point, text) = compared(&profile(), &profile_of([run(2, &pipeline("/src/app.c"), 2e6)]));
    assert_near(&point["real"]["gain"], 0.0);
    assert_eq!(point["bottleneck_moved"], false);
    assert!(text.contains("It is still app.c:7.") && text.contains("no clear change in its own time"), "{text}");
}

#[test]
fn a_slower_program_is_called_slower() {
    assert!(compared(&optimised(0.3), &profile()).1.contains("the program got slower"));
}

#[test]
fn renamed_or_missing_progress_points_are_named() {
    let (point, text) = compared(&profile(), &hostile_profile());
    assert!(point["real"].is_object() && text.contains("is taken to be the same progress point as \"frame\""));
    assert!(!text.contains(char::is_control));
    let (_, text) = compared(&profile(), &Profile::default());
    assert!(text.contains("Nothing to compare") && text.contains("Only the first profile has the time per \"frame\""));
}

/// Five lines in a row, of which the first takes `left` of its time, on a machine that takes `machine` times as long.
fn on_machine(machine: f64, left: f64, waiting_ns: u64) -> Profile {
    let unit = 0.8 + 0.2 * left;
    let truth = |number: u32| -> Truth {
        let stats = TargetStats { waiting_ns, ..line("/src/app.c", number, "step", &format!("part({number});")) };
        (stats, 0.2 * if number == 1 { left } else { 1.0 } / unit, |s| 0.2 * s)
    };
    profile_of([run(1, &[1, 2, 3, 4, 5].map(truth), 2e6 * unit * machine)])
}

#[test]
fn a_shift_that_most_targets_share_is_named_and_taken_out() {
    for (machine, words) in [(0.8, "20% less time"), (1.25, "25% more time")] {
        let (point, text) = compared(&on_machine(1.0, 1.0, 0), &on_machine(machine, 0.5, 0));
        assert_near(&point["real"]["gain"], 100.0 - 90.0 * machine);
        assert_near(&point["common_shift"]["gain_without"]["gain"], 10.0);
        assert!(text.contains(&format!("4 targets all take about {words}")), "{text}");
        let targets = point["targets"].as_array().unwrap();
        let changed: Vec<_> = targets.iter().filter(|target| !target["real_speedup"].is_null()).collect();
        assert_eq!(changed.len(), 1);
        assert_near(&changed[0]["real_speedup"], 50.0);
    }
}

#[test]
fn a_steady_machine_shows_no_shift() {
    let (point, _) = compared(&on_machine(1.0, 1.0, 0), &on_machine(1.0, 0.5, 0));
    assert!(point["common_shift"].is_null() && point["unexplained"] == false);
}

#[test]
fn a_gain_that_no_target_explains_is_doubted() {
    let mut crowded = on_machine(1.0, 1.0, 0);
    crowded.runs[0]
        .experiments
        .iter_mut()
        .flat_map(|experiment| &mut experiment.points)
        .for_each(|w| w.virtual_ns *= 2);
    for left in [1.0, 0.5] {
        let (point, text) = compared(&crowded, &on_machine(1.0, left, 0));
        assert!(point["unexplained"] == true && text.contains("other programs took the processors"), "{text}");
    }
}

#[test]
fn visits_after_sampling_has_stopped_are_no_change() {
    let mut stopped = on_machine(1.0, 1.0, 0);
    let run = &mut stopped.runs[0];
    run.experiments.iter_mut().flat_map(|experiment| &mut experiment.points).for_each(|w| w.work_ns = 100_000_000);
    run.summary.work_ns = run.summary.sampled_ns;
    run.summary.elapsed_ns *= 3;
    run.summary.points.iter_mut().for_each(|point| point.visits *= 3);
    let (point, text) = compared(&stopped, &on_machine(1.0, 0.5, 0));
    assert!(point["common_shift"].is_null() && text.contains("the 50% less time that app.c:1 now takes"), "{text}");
}

#[test]
fn a_shift_is_not_taken_out_of_a_program_that_waits() {
    let (point, text) = compared(&on_machine(1.0, 1.0, 1), &on_machine(0.8, 0.5, 1));
    assert!(point["common_shift"]["gain_without"].is_null() && text.contains("shift included"), "{text}");
}

#[test]
fn a_small_change_in_a_target_that_does_not_matter_is_not_mentioned() {
    let with_read = |share| {
        let mut truths = pipeline("/src/app.c");
        truths.push((line("/src/io.c", 3, "fill", "read(file);"), share, |_| 0.0));
        profile_of([run(1, &truths, 2e7)])
    };
    assert!(!compared(&with_read(0.02), &with_read(0.03)).1.contains("more time"));
    assert!(compared(&with_read(0.02), &with_read(0.08)).1.contains("io.c:3 now takes 300% more time"));
}

#[test]
fn a_warning_of_both_profiles_is_given_once() {
    let warned = |own: &str| Profile { notices: vec!["Shared.".into(), own.into()], ..profile() };
    let (_, text) = compared(&warned("Old."), &warned("New."));
    for warning in ["Both: Shared.", "Before: Old.", "After: New."] {
        assert!(text.contains(&format!("Warning: {warning}")), "{text}");
    }
    assert_eq!(text.matches("Shared.").count(), 1);
}

#[test]
fn a_leader_that_the_second_profile_left_out_is_not_written_off() {
    let (_, text) = compared(&profile(), &profile_of([run(2, &pipeline("/src/app.c")[1..], 2e6)]));
    assert!(text.contains("the second profile has no verdict on app.c:7"), "{text}");
}
