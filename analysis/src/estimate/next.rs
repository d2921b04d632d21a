//! Why a profile has no answer, and the command to try next.

use super::totals::distinct;
use crate::record::{Inferred, Run};
use crate::report::{Report, Verdict};
use crate::words::command_line;

const FRUITLESS: &str = "No target has both a sped-up experiment and a baseline. Run for longer.";

/// Fills in `problems` and `next_command`.
pub fn advise(report: &mut Report, runs: &[&Run]) {
    // Once there are results, what went wrong in earlier runs is past.
    let relevant = &runs[if report.results.is_empty() { 0 } else { runs.len().saturating_sub(1) }..];
    let repeats = relevant.iter().rev().filter(|run| run.start.command == report.command);
    report.problems = distinct(repeats.flat_map(|run| run.summary.problems.iter().cloned()).collect());
    if report.results.is_empty() && report.problems.is_empty() {
        report.problems.push(FRUITLESS.into());
    }
    report.next_command = runs.last().filter(|_| !report.has_answer()).and_then(|run| next_command(report, run));
}

fn next_command(report: &Report, Run { start, summary, .. }: &Run) -> Option<String> {
    let owned = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect::<Vec<_>>();
    let needs_more = report.has(Verdict::NotEnoughData) || (report.results.is_empty() && summary.problems.is_empty());
    let is_whole_run = report.results.iter().any(|finding| finding.progress_point == Inferred::WholeRun.name());
    let words = if let Some(process) = start.attached_to {
        let seconds = (3 * summary.elapsed_ns.div_ceil(10_000_000_000) * 10).to_string();
        needs_more.then(|| owned(&["attach", &process.to_string(), "-d", &seconds]))?
    } else {
        // Of two like flags, the later counts. A reset would throw away what the next runs are to add to.
        let own = || start.options.iter().filter(|word| !["-r", "--reset"].contains(&word.as_str())).cloned();
        let options = match &summary.next_options {
            _ if !summary.left_running.is_empty() => return None,
            Some(options) => options.clone(),
            None if needs_more => own().chain(owned(&["-n", &(3 * report.runs).to_string()])).collect(),
            None if is_whole_run && report.has(Verdict::Withheld) => own().chain(owned(&["-e", "-n", "30"])).collect(),
            None => return None,
        };
        [options, owned(&["--"]), start.command.clone()].concat()
    };
    (!start.command.is_empty()).then(|| format!("rocprofsys-causal {}", command_line(&words)))
}
