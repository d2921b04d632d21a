//! Whether two sets of runs may be pooled: they ran the same code, and neither their pace nor their samples differ.
//!
//! A difference counts only if it is proved to exceed a margin. So runs with little data agree with any others of the
//! same code, and long runs are not parted by differences that hardly move a gain.

use super::math::critical_value;
use super::windows::SPOILING_STEAL;
use crate::record::{Inferred, MOST_LISTED, Metric, Run, Summary, Target, TargetKind, TargetStats};
use crate::words::{duration, printable};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

/// Standard errors that prove a difference. There are many targets, and a series has hundreds of runs.
const PROOF: f64 = 4.0;
/// The same as a probability, for Student's t.
const PROOF_TAIL: f64 = 3e-5;
/// Windows come in phases, so however many there are, they count as no more independent ones than this.
const MOST_INDEPENDENT: f64 = 8.0;
/// The weight of a sample in a run that took none: the longest tick of any kernel.
const LONGEST_TICK_NS: f64 = 1e7;

/// How far runs may differ and still be alike.
#[derive(Clone, Copy)]
pub struct Margins {
    /// In pace, as a factor.
    pace: f64,
    /// In any target's share of the samples.
    share: f64,
}

impl Margins {
    /// A machine's own speed swings by less, and pooling over such a difference of shares moves a gain by 2.5 points.
    pub const USUAL: Margins = Margins { pace: 1.6, share: 0.1 };
    /// Nobody changed anything between the runs of one series, so what varies there is more likely the job's habit.
    pub const IN_SERIES: Margins = Margins { pace: 4.0, share: 0.2 };
}

/// Why runs are not pooled with others.
#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    /// Only one side checked its instrument.
    Instrument,
    Ranks,
    /// Of the binary at this path.
    Build(String),
    /// What the others did, as the end of a sentence.
    Behaviour(String),
}

/// What some runs add up to, as far as it tells them from others.
pub struct Traits<'a> {
    is_checked: bool,
    ranks: &'a Option<String>,
    commands: HashSet<&'a [String]>,
    builds: BTreeMap<&'a str, &'a str>,
    /// Whether all count units of work. Otherwise the unit is the run.
    counts_units: bool,
    /// Of those that were sampled to their end.
    lengths: Option<Lengths>,
    /// By progress point, and by the bits of the slowdown in force: a paced program has another pace at each.
    paces: BTreeMap<(&'a str, Metric, u64), Moments>,
    /// How many times longer than on a quiet machine the most disturbed may have taken.
    crowding: f64,
    /// By scope.
    samples: BTreeMap<Option<&'a str>, Samples<'a>>,
}

impl<'a> Traits<'a> {
    pub fn of(run: &'a Run) -> Traits<'a> {
        let Run { start, summary, .. } = run;
        let mut traits = Traits {
            is_checked: start.slowdown.is_some(),
            ranks: &start.ranks,
            commands: [&start.command[..]].into(),
            builds: summary.binaries.iter().map(|binary| (&*binary.path, &*binary.build)).collect(),
            counts_units: !start.end_to_end
                && summary.points.iter().any(|point| point.inferred() != Some(Inferred::WholeRun)),
            lengths: None,
            paces: BTreeMap::new(),
            crowding: (1.0 + summary.health.preempted.max(0.0)) / (1.0 - summary.health.steal.clamp(0.0, 0.9)),
            samples: BTreeMap::new(),
        };
        // Other tools and version 1 kept no totals that could be compared.
        let Some(slowdown) = start.slowdown else { return traits };
        let samples = Samples::of(summary);
        traits.lengths = run.is_whole().then(|| Lengths::of(summary, samples.weight()));
        traits.samples.insert(start.scope.as_deref(), samples);
        let controls = run.experiments.iter().filter(|made| made.speedup == 0 && made.steal <= SPOILING_STEAL);
        for made in controls.filter(|_| !start.end_to_end) {
            let slowdown = if made.check { 1.0 } else { slowdown };
            for seen in made.points.iter().filter(|seen| seen.visits > 0 && seen.virtual_ns > 0 && run.counts(seen)) {
                let pace = (seen.virtual_ns as f64 / seen.visits as f64).ln();
                let moments = traits.paces.entry((&seen.name, seen.metric, slowdown.to_bits())).or_default();
                moments.add(Moments { count: 1.0, sum: pace, squares: pace * pace });
            }
        }
        traits
    }

    pub fn add(&mut self, more: &Traits<'a>) {
        self.commands.extend(&more.commands);
        self.builds.extend(&more.builds);
        self.counts_units &= more.counts_units;
        self.lengths = [self.lengths.take(), more.lengths.clone()].into_iter().flatten().reduce(Lengths::spanning);
        more.paces.iter().for_each(|(&key, &moments)| self.paces.entry(key).or_default().add(moments));
        self.crowding = self.crowding.max(more.crowding);
        more.samples.iter().for_each(|(&scope, samples)| self.samples.entry(scope).or_default().add(samples));
    }

    /// What keeps `others` from joining these runs, if anything.
    pub fn difference(&self, others: &Traits, margins: Margins) -> Option<Difference> {
        if self.is_checked != others.is_checked {
            return Some(Difference::Instrument);
        }
        if self.ranks != others.ranks {
            return Some(Difference::Ranks);
        }
        let other_code = || Difference::Behaviour("ran other code".into());
        let is_rebuilt = |(path, build): &(&&str, &&str)| self.builds.get(**path).is_some_and(|own| own != *build);
        if let Some((&path, _)) = others.builds.iter().find(is_rebuilt) {
            // Code that was typed in, as after `python -c`, is in no file.
            return Some(if path.starts_with('<') { other_code() } else { Difference::Build(path.into()) });
        }
        let is_same_command = others.commands.iter().all(|command| self.commands.contains(command));
        if self.is_checked && !is_same_command && self.shares_no_code_with(others) {
            return Some(other_code());
        }
        self.other_length(others, margins)
            .or_else(|| self.other_pace(others, margins))
            .or_else(|| self.other_samples(others, is_same_command, margins))
            .map(Difference::Behaviour)
    }

    fn shares_no_code_with(&self, others: &Traits) -> bool {
        let own: HashSet<_> = self.builds.values().collect();
        !own.is_empty() && !others.builds.is_empty() && !others.builds.values().any(|build| own.contains(build))
    }

    /// Time alone also changes with speedups, pacing and other programs, and samples alone with the scope and backend.
    fn other_length(&self, others: &Traits, margins: Margins) -> Option<String> {
        let (own, other) = (self.lengths.as_ref()?, others.lengths.as_ref()?);
        let exceeds = |long: &Lengths, crowding: f64, short: &Lengths| {
            long.sampled.start > margins.pace * short.sampled.end
                && long.time.start > margins.pace * crowding * short.time.end
        };
        let is_apart = exceeds(own, self.crowding, other) || exceeds(other, others.crowding, own);
        (is_apart && !(self.counts_units && others.counts_units))
            .then(|| format!("took {}, against {} here", duration(other.time.end), duration(own.time.end)))
    }

    /// A t-test on the point that both sides measured most. The variance is pooled, since one side may have one window.
    fn other_pace(&self, others: &Traits, margins: Margins) -> Option<String> {
        let common = others.paces.iter().filter_map(|(key, other)| Some((self.paces.get(key)?, other)));
        let (own, other) = common.max_by_key(|(own, other)| own.count.min(other.count) as u64)?;
        let slower = other.mean() - own.mean();
        let crowding = if slower > 0.0 { others.crowding } else { self.crowding };
        let excess = slower.abs() - (margins.pace * crowding).ln();
        let [first, second] = [own, other].map(|moments| moments.count.min(MOST_INDEPENDENT));
        let variance = (own.scatter() + other.scatter()) / (own.count + other.count - 2.0);
        let error = (variance * (1.0 / first + 1.0 / second)).sqrt();
        let freedom = first + second - 2.0;
        (excess > 0.0 && freedom > 0.0 && excess > critical_value(PROOF_TAIL, freedom) * error)
            .then(|| format!("went {:.1} times {}", slower.abs().exp(), if slower > 0.0 { "slower" } else { "faster" }))
    }

    fn other_samples(&self, others: &Traits, is_same_command: bool, margins: Margins) -> Option<String> {
        // How long start-up is beside the units depends on their number, and it bears on no gain.
        let skips_start_up = self.counts_units && others.counts_units;
        let mut pairs = self.samples.iter().flat_map(|own| others.samples.iter().map(move |other| (own, other)));
        let (target, own, other) = pairs.find_map(|((own_scope, own), (other_scope, other))| {
            let is_same_scope = own_scope.is_some() && own_scope == other_scope;
            own.shifted(other, skips_start_up, is_same_command && !is_same_scope, margins.share)
        })?;
        let name = if target.kind == TargetKind::Line { target.name.rsplit('/').next()? } else { &target.name };
        Some(format!(
            "had {:.0}% of the samples in {}, against {:.0}% here",
            100.0 * other,
            printable(name),
            100.0 * own
        ))
    }
}

/// From the shortest run to the longest.
#[derive(Clone)]
struct Lengths {
    /// Virtual time.
    time: Range<f64>,
    /// The sampled time of all threads, with its sampling error.
    sampled: Range<f64>,
}

impl Lengths {
    fn of(summary: &Summary, weight: f64) -> Lengths {
        let time = summary.virtual_ns as f64 + summary.unwatched_ns as f64;
        // The root of a Poisson count has a standard error of a half.
        let bound =
            |errors: f64| ((summary.sampled_ns as f64 / weight).sqrt() + errors / 2.0).max(0.0).powi(2) * weight;
        Lengths { time: time..time, sampled: bound(-PROOF)..bound(PROOF) }
    }

    fn spanning(self, other: Lengths) -> Lengths {
        let span = |a: Range<f64>, b: Range<f64>| a.start.min(b.start)..a.end.max(b.end);
        Lengths { time: span(self.time, other.time), sampled: span(self.sampled, other.sampled) }
    }
}

/// Of the logarithms of windows' times per visit.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn add(&mut self, more: Moments) {
        *self =
            Moments { count: self.count + more.count, sum: self.sum + more.sum, squares: self.squares + more.squares };
    }

    fn mean(&self) -> f64 {
        self.sum / self.count
    }

    fn scatter(&self) -> f64 {
        (self.squares - self.sum * self.mean()).max(0.0)
    }
}

/// Sampled time.
#[derive(Clone, Copy, Default)]
struct Time {
    all: f64,
    /// The part between the first progress visit and the last.
    active: f64,
}

impl Time {
    fn add(&mut self, more: Time) {
        *self = Time { all: self.all + more.all, active: self.active + more.active };
    }
}

/// Where the time went in runs with one scope.
#[derive(Default)]
struct Samples<'a> {
    total: Time,
    /// With what each calls, so that a change which is spread over many lines shows in their caller.
    targets: HashMap<&'a Target, Time>,
    /// The number of equal samples that would be as precise.
    count: f64,
    /// The most that any target spun, which depends on the machine.
    spinning: f64,
    /// The most that any target waited, which for an idle thread counts only in some scopes.
    waiting: f64,
    /// The most that a target can have had without being listed.
    unlisted: f64,
}

impl<'a> Samples<'a> {
    fn of(summary: &'a Summary) -> Samples<'a> {
        let each = |value: fn(&TargetStats) -> u64| summary.targets.iter().map(move |stats| value(stats) as f64);
        let (all, squares) = (summary.sampled_ns as f64, each(|stats| stats.squares).sum::<f64>() * 1e6);
        let weight = match summary.health.samples {
            0 => LONGEST_TICK_NS,
            count => (all / count as f64).max(squares / each(TargetStats::time_ns).sum::<f64>()),
        };
        let time = |stats: &TargetStats| Time { all: stats.time_ns() as f64, active: stats.active_ns as f64 };
        Samples {
            total: Time { all, active: summary.work_ns as f64 },
            targets: summary.targets.iter().map(|stats| (&stats.target, time(stats))).collect(),
            count: if all > 0.0 { all / weight } else { 0.0 },
            spinning: each(|stats| stats.spinning_ns).fold(0.0, f64::max),
            waiting: each(|stats| stats.waiting_ns).fold(0.0, f64::max),
            unlisted: each(TargetStats::time_ns).nth(MOST_LISTED - 1).unwrap_or(0.0),
        }
    }

    fn add(&mut self, more: &Samples<'a>) {
        self.total.add(more.total);
        more.targets.iter().for_each(|(&target, &time)| self.targets.entry(target).or_default().add(time));
        self.count += more.count;
        self.spinning += more.spinning;
        self.waiting += more.waiting;
        self.unlisted += more.unlisted;
    }

    /// The time that one sample stands for.
    fn weight(&self) -> f64 {
        if self.count > 0.0 { self.total.all / self.count } else { LONGEST_TICK_NS }
    }

    /// The target whose share is most clearly proved to differ by over `margin`, with its share here and in `other`.
    ///
    /// With `is_other_view`, the two may have looked at different code, so a target that one lacks proves nothing.
    fn shifted<'b>(
        &'b self,
        other: &'b Samples<'b>,
        skips_start_up: bool,
        is_other_view: bool,
        margin: f64,
    ) -> Option<(&'b Target, f64, f64)> {
        let sides: [&Samples; 2] = [self, other];
        sides.iter().all(|side| side.count > 0.0).then_some(())?;
        let parts = |time: fn(&Samples) -> f64| sides.map(|side| time(side) / side.total.all);
        let (spinning, waiting, unlisted) = (parts(|it| it.spinning), parts(|it| it.waiting), parts(|it| it.unlisted));
        let idling = if is_other_view { waiting[0].max(waiting[1]) } else { 0.0 };
        let margin = margin + (spinning[0] - spinning[1]).abs() + unlisted[0].max(unlisted[1]) + idling;
        let skips_start_up = skips_start_up && sides.iter().all(|side| side.total.active > 0.0);

        let judge = |target: &'b Target| {
            let times = sides.map(|side| side.targets.get(target).copied());
            (!is_other_view || times.iter().all(Option::is_some)).then_some(())?;
            // A kernel's time is no part of the host's work.
            let is_active = skips_start_up && !target.is_on_device();
            let part = |time: Time| if is_active { time.active } else { time.all };
            let [own, other] = [0, 1].map(|at| (part(times[at].unwrap_or_default()) / part(sides[at].total)).min(1.0));
            let (low, high) = (own.min(other) + margin / 2.0, own.max(other) - margin / 2.0);
            (low < high).then_some(())?;
            // After the arcsine transformation (Fisher's), a share of n samples has a variance of 1/n, whatever it is.
            let angle = |share: f64| 2.0 * share.sqrt().asin();
            let variance: f64 = sides.iter().map(|side| side.weight() / part(side.total)).sum();
            let errors = (angle(high) - angle(low)) / variance.sqrt();
            (errors > PROOF).then_some((errors, target, own, other))
        };
        let proved = self.targets.keys().chain(other.targets.keys()).filter_map(|&target| judge(target));
        let clearest = proved.max_by(|a, b| a.0.total_cmp(&b.0).then_with(|| b.1.cmp(a.1)));
        clearest.map(|(_, target, own, other)| (target, own, other))
    }
}
