//! Before and after a change.

use crate::support::*;
use causal_analysis::compare::render;
use causal_analysis::record::Profile;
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
    let json: Value = serde_json::from_str(&render(before, after, true, &Style::default())).unwrap();
    let text = render(before, after, false, &Style::default());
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
fn nothing_is_predicted_past_the_end_of_the_curve() {
    let mut before = profile();
    before.runs[0].experiments.retain(|experiment| experiment.speedup <= 50);
    let (point, text) = compared(&before, &optimised(0.1));
    assert!(point["targets"][0]["predicted"].is_null());
    assert!(text.contains("90% less time, which its curve did not reach"), "{text}");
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
