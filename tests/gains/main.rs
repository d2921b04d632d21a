//! Gains through the real binary, within bounds that a noisy machine keeps and a broken instrument does not.
//!
//! The tests take turns, and each goes by the median of its runs, which a stall of the machine in one does not move.

#[path = "../common/mod.rs"]
mod common;
mod hosts;
mod marked;
mod outside;
mod python;
mod scope;
mod unmarked;

use common::Sandbox;
use common::spinners::Spinners;
use serde_json::{Value, json};
use std::ops::{Deref, Range};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Around a real gain of about 36%.
const ABOUT_A_THIRD: Range<f64> = 27.0..45.0;
/// Runs are made until most of them, and at least two, are right; or until this many are wrong.
const MOST_WRONG: usize = 4;

/// A sandbox that has the machine to itself. No other test compiles or runs meanwhile, so a test holds one at a time.
struct Turn {
    sandbox: Sandbox,
    spinners: Option<Spinners>,
    _machine: MutexGuard<'static, ()>,
}

impl Turn {
    /// With every core kept awake.
    fn take() -> Turn {
        let mut turn = Turn::without_spinners();
        turn.spinners = Some(Spinners::in_this_session().unwrap());
        turn
    }

    /// For programs that would lose their cores to spinners: those whose runtime yields, and those that start sessions of their own, as
    /// the launchers of jobs do.
    fn without_spinners() -> Turn {
        static MACHINE: Mutex<()> = Mutex::new(());
        let machine = MACHINE.lock().unwrap_or_else(PoisonError::into_inner);
        Turn { sandbox: Sandbox::new(), spinners: None, _machine: machine }
    }
}

impl Deref for Turn {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// Asserts that the report on the median run satisfies `holds`.
#[track_caller]
fn assert_report(sandbox: &Turn, profile: impl Fn(), holds: impl Fn(&Value) -> bool) {
    let caller = std::panic::Location::caller();
    let passes = |attempt| {
        let _ = std::fs::remove_dir_all(sandbox.output());
        profile();
        let report = sandbox.report();
        holds(&report) || {
            eprintln!("{caller}, run {attempt}: {}", outline(&report));
            false
        }
    };
    let (mut right, mut wrong) = (0, 0);
    while right < 2 || right <= wrong {
        *if passes(right + wrong + 1) { &mut right } else { &mut wrong } += 1;
        assert!(wrong < MOST_WRONG, "{:#}", sandbox.report()["health"]);
    }
}

/// The first results and the check, on one line.
fn outline(report: &Value) -> Value {
    let brief = |result: &Value| json!([result["target"], result["verdict"], result["headline"]]);
    let results: Vec<_> = report["results"].as_array().unwrap().iter().take(4).map(brief).collect();
    json!([results, report["progress_points"][0]["check"], report["problems"]])
}

/// The result whose target ends so, or null.
fn result_of<'a>(report: &'a Value, target: &str) -> &'a Value {
    let is_it = |result: &&Value| result["target"].as_str().unwrap().ends_with(target);
    report["results"].as_array().unwrap().iter().find(is_it).unwrap_or(&Value::Null)
}

fn gain_of(report: &Value, target: &str) -> f64 {
    result_of(report, target)["headline"]["gain"].as_f64().unwrap_or(f64::NAN)
}

/// Whether a target is the answer, with such a gain.
fn leads(report: &Value, target: &str, gain: Range<f64>) -> bool {
    let result = result_of(report, target);
    *result == report["results"][0]
        && result["verdict"] == "worth-optimising"
        && gain.contains(&gain_of(report, target))
}
