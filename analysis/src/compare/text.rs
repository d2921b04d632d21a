//! A comparison for a terminal.

use super::{CommonShift, Comparison, Gain, PointComparison, Standing, TargetComparison};
use crate::render::Style;
use crate::render::names::Names;
use crate::render::terminal::{Ink, Terminal, left, widest};
use crate::report::{Report, Verdict};
use crate::words::{self, count, duration, interval, percent};

const TO_BE_SURE: &str = "To be sure, time the two builds in alternating runs.";

pub(super) fn render(comparison: &Comparison, reports: &[Report; 2], style: &Style) -> String {
    let mut out = Terminal::new(style);
    let names = reports.each_ref().map(Names::new);
    if comparison.progress_points.is_empty() {
        out.paragraph(0, Ink::BOLD, "Nothing to compare: the two profiles have no progress point in common.");
    }
    for (index, point) in comparison.progress_points.iter().enumerate() {
        if index > 0 {
            out.blank();
        }
        let measure = words::capitalised(&words::measure_of(point.name, point.metric, point.busy_time_only));
        let [before, after] = [point.before_ns, point.after_ns].map(|ns| ns.map_or("unknown".to_owned(), duration));
        out.line(0, Ink::BOLD, &format!("{measure}: {before} before, {after} after"));
        let answers = [
            ("Predicted", predictions(point, &names[0])),
            ("Real gain", real(point)),
            ("Bottleneck", vec![bottleneck(point, &names)]),
        ];
        for (heading, sentences) in answers {
            out.line(2, Ink::BOLD, heading);
            sentences.iter().for_each(|sentence| out.paragraph(4, Ink::PLAIN, sentence));
        }
        table(&mut out, point, &names, if style.top == 0 { usize::MAX } else { style.top });
    }
    if !comparison.warnings.is_empty() {
        out.blank();
    }
    for warning in &comparison.warnings {
        out.warning(warning);
    }
    out.finish()
}

fn with_interval(gain: Gain) -> String {
    match gain.low.zip(gain.high) {
        Some((low, high)) if low < high && gain.gain == high => format!("≤{} ({})", percent(high), interval(low, high)),
        Some((low, high)) => format!("{} ({})", percent(gain.gain), interval(low, high)),
        None => percent(gain.gain),
    }
}

fn predictions(point: &PointComparison, names: &Names) -> Vec<String> {
    let changed = point.targets.iter().filter_map(|target| {
        let (speedup, before) = (target.real_speedup?, target.before.as_ref()?);
        let name = names.target(target.kind, before.target);
        let past =
            if target.past_curve { " That is past the end of its curve, where the gain may level off." } else { "" };
        Some(match target.predicted {
            _ if speedup < 0.0 && target.after.is_none() => {
                format!("What replaced {name} takes {:.0}% more time.", -speedup)
            }
            Some(gain) if target.after.is_none() => {
                format!("{}, since {name} is gone, and {speedup:.0}% of its time with it.{past}", with_interval(gain))
            }
            _ if speedup < 0.0 => format!("{name} now takes {:.0}% more time.", -speedup),
            Some(gain) => {
                format!("{}, for the {speedup:.0}% less time that {name} now takes.{past}", with_interval(gain))
            }
            None => format!("{name} now takes {speedup:.0}% less time; no gain was quoted for it."),
        })
    });
    let mut sentences: Vec<_> = changed.take(5).collect();
    if sentences.len() > 1 {
        sentences.push("Each prediction is for that change alone; they need not add up.".to_owned());
    }
    let leader = point.targets.iter().find(|target| is(&target.before, point.bottleneck_before));
    match leader.and_then(|leader| Some((leader, leader.before.as_ref()?))) {
        Some((leader, before)) if leader.real_speedup.is_none() => {
            let state = match leader.after {
                Some(_) => "shows no clear change in its own time",
                None => "is no longer seen: it is gone, renamed or out of scope",
            };
            sentences.push(format!(
                "{}, the leader, {state}.{}",
                names.target(leader.kind, before.target),
                promise(before)
            ));
        }
        None if sentences.is_empty() => sentences.push("No target was found worth optimising.".to_owned()),
        _ => {}
    }
    sentences
}

fn promise(before: &Standing) -> String {
    let promise = before.headline.map(|point| {
        let gain = with_interval(Gain { gain: point.gain, low: Some(point.low), high: Some(point.high) });
        format!(" Removing {}% of its time promised {gain}.", point.speedup)
    });
    promise.unwrap_or_default()
}

fn real(point: &PointComparison) -> Vec<String> {
    let Some(gain) = point.real else {
        return vec!["Unknown: one of the profiles has no baseline experiment. Run it for longer.".to_owned()];
    };
    let Some(CommonShift { speedup, targets, gain_without }) = point.common_shift else {
        let doubt = "The targets' own times do not explain this. Either the change did more than they show, or other \
                     programs took the processors during one profile.";
        let doubts = [doubt, TO_BE_SURE].into_iter().filter(|_| point.unexplained).map(str::to_owned);
        return [judged(gain)].into_iter().chain(doubts).collect();
    };
    let (less, faster) = if speedup > 0.0 { ("less", "faster") } else { ("more", "slower") };
    let mut sentences = vec![format!(
        "Uncertain: {targets} targets all take about {:.0}% {less} time. Unless the change touched them all, as a \
         compiler flag does, the machine was {faster} during the second profile.",
        speedup.abs()
    )];
    sentences.push(format!("As measured, shift included: {} The interval holds either way.", judged(gain)));
    sentences.extend(
        gain_without.map(|gain| format!("If the shift was the machine's, the gain is about {}.", percent(gain.gain))),
    );
    sentences.push(TO_BE_SURE.to_owned());
    sentences
}

fn judged(gain: Gain) -> String {
    let remark = match gain.low.zip(gain.high) {
        None => ", from too few baselines for an interval",
        Some((_, high)) if high < 0.0 => ": the program got slower",
        Some((low, _)) if low <= 0.0 => ": no clear change",
        Some(_) => "",
    };
    format!("{}{remark}.", with_interval(gain))
}

fn is(standing: &Option<Standing>, target: Option<&str>) -> bool {
    standing.as_ref().is_some_and(|standing| Some(standing.target) == target)
}

fn bottleneck(point: &PointComparison, [old_names, new_names]: &[Names; 2]) -> String {
    let was = point.targets.iter().find(|target| is(&target.before, point.bottleneck_before));
    let verdict_now = was.and_then(|target| target.after.as_ref()?.verdict);
    let is_undecided = matches!(verdict_now, None | Some(Verdict::NotEnoughData | Verdict::Withheld));
    let was = was.zip(point.bottleneck_before).map(|(target, name)| old_names.target(target.kind, name));
    let now = point.targets.iter().find(|target| is(&target.after, point.bottleneck_after));
    let now = now.zip(point.bottleneck_after).map(|(target, name)| new_names.target(target.kind, name));
    match (was, now) {
        (Some(was), Some(now)) if point.bottleneck_moved && is_undecided => {
            format!("It moved from {was} to {now}, but the second profile has no verdict on {was}.")
        }
        (Some(was), Some(now)) if point.bottleneck_moved => format!("It moved from {was} to {now}."),
        (Some(_), Some(now)) => format!("It is still {now}."),
        (Some(was), None) => format!("It was {was}. Now no target is found worth optimising."),
        (None, Some(now)) => format!("None was found before. Now it is {now}."),
        (None, None) => "Neither profile found a target worth optimising.".to_owned(),
    }
}

fn table(out: &mut Terminal, point: &PointComparison, names: &[Names; 2], limit: usize) {
    let matters = |side: &Option<Standing>| side.as_ref().is_some_and(|s| s.verdict == Some(Verdict::WorthOptimising));
    let mut targets: Vec<&TargetComparison> = point.targets.iter().collect();
    targets.sort_by_key(|target| !(matters(&target.before) || matters(&target.after)));
    let cells = |target: &&TargetComparison| {
        let sides = [&target.before, &target.after].into_iter().zip(names);
        let mut known: Vec<_> =
            sides.filter_map(|(side, names)| Some(names.target(target.kind, side.as_ref()?.target))).collect();
        known.dedup();
        [known.join(" → "), standing(&target.before), standing(&target.after)]
    };
    let heading = ["Target", "Before: hot, matters", "After: hot, matters"].map(String::from);
    let rows: Vec<_> = [heading].into_iter().chain(targets.iter().take(limit).map(cells)).collect();
    if rows.len() == 1 {
        return;
    }
    out.blank();
    let [name, before, after] = [0, 1, 2].map(|column| widest(rows.iter().map(|row| row[column].as_str())));
    let name = name.min(out.width.saturating_sub(before + after + 6)).max(6);
    for (index, [target, old, new]) in rows.iter().enumerate() {
        let ink = if index == 0 { Ink::FAINT } else { Ink::PLAIN };
        out.row(&[(ink, &format!("  {}{}{new}", left(target, name), left(old, before)))]);
    }
    if targets.len() > limit {
        out.line(2, Ink::FAINT, &format!("{} not shown.", count(targets.len() - limit, "more target")));
    }
}

fn standing(standing: &Option<Standing>) -> String {
    let Some(standing) = standing else { return format!("{:>6}  not seen", "-") };
    let matters = match (standing.verdict, standing.headline) {
        (Some(Verdict::WorthOptimising), Some(point)) => format!("{} at {}%", words::gain(&point), point.speedup),
        (Some(verdict), _) => words::verdict(verdict).to_owned(),
        (None, _) => "not tried".to_owned(),
    };
    format!("{:>6}  {matters}", standing.share.map_or("-".to_owned(), percent))
}
