//! One progress point's results, and what they say in plain words.

use super::names::Names;
use crate::estimate::REFERENCE_SPEEDUP;
use crate::record::{HitCount, Inferred, Metric, TargetKind, TargetStats};
use crate::report::{Basis, CurvePoint, Finding, Part, PointReport, Ranks, Report, Shape, Verdict};
use crate::words::{self, count, duration, interval, is_named, percent};
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

pub(crate) struct Section<'a> {
    pub(crate) name: &'a str,
    pub(crate) metric: Metric,
    pub(crate) point: Option<&'a PointReport>,
    /// Best first, and never empty.
    pub(crate) findings: Vec<&'a Finding>,
    /// The results that only call those.
    pub(crate) callers: Vec<&'a Finding>,
    /// The few regions that a user should know of.
    pub(crate) limits: Vec<&'a Finding>,
    /// In a job that uses a device, the regions of each part, the best first.
    job_parts: Vec<(Part, Vec<&'a Finding>)>,
    cpu_quota: Option<f64>,
}

/// The progress points that have results, in the order of the report's list.
pub(crate) fn sections(report: &Report) -> Vec<Section<'_>> {
    let mut sections: Vec<Section> = Vec::new();
    let mut positions = HashMap::new();
    for point in &report.progress_points {
        let (name, metric) = (point.stats.name.as_str(), point.stats.metric);
        positions.insert((name, metric), sections.len());
        sections.push(Section::new(name, metric, Some(point), report));
    }
    for finding in &report.results {
        let (name, metric) = (finding.progress_point.as_str(), finding.metric);
        let position = *positions.entry((name, metric)).or_insert(sections.len());
        if position == sections.len() {
            sections.push(Section::new(name, metric, None, report));
        }
        let Section { findings, callers, .. } = &mut sections[position];
        if finding.only_calls { callers } else { findings }.push(finding);
    }
    sections.retain(|section| !section.findings.is_empty());
    sections
}

impl<'a> Section<'a> {
    fn new(name: &'a str, metric: Metric, point: Option<&'a PointReport>, report: &'a Report) -> Section<'a> {
        let limits = report.limits.iter().map(|limit| &limit.finding);
        let is_notable =
            |it: &&Finding| it.verdict == Verdict::WorthOptimising || it.share.is_some_and(|share| share >= 5.0);
        let limits = limits.filter(|it| it.progress_point == name && it.metric == metric).filter(is_notable).take(5);
        let mut job_parts: Vec<(Part, Vec<&Finding>)> = Vec::new();
        for limit in report.limits.iter().filter(|it| it.finding.progress_point == name && it.finding.metric == metric)
        {
            match job_parts.iter_mut().find(|(known, _)| Some(*known) == limit.part) {
                Some((_, regions)) => regions.push(&limit.finding),
                None => job_parts.extend(limit.part.map(|part| (part, vec![&limit.finding]))),
            }
        }
        Section {
            job_parts,
            name,
            metric,
            point,
            findings: Vec::new(),
            callers: Vec::new(),
            limits: limits.collect(),
            cpu_quota: report.health.cpu_quota,
        }
    }

    /// For each limit: its name, how busy it is, its gain and what follows that.
    pub(crate) fn limit_rows(&self) -> Vec<[String; 4]> {
        let row = |limit: &&Finding| {
            let role = if limit.in_load_generator { " (load generator)" } else { "" };
            let gain = |point: CurvePoint| {
                format!("{:>6} ({}) at {}%", words::gain(&point), interval(point.low, point.high), point.speedup)
            };
            let next = match (limit.verdict, limit.knee) {
                (Verdict::WorthOptimising, Some(knee)) => format!("the next limit takes over at {knee:.0}%"),
                (Verdict::WorthOptimising, None) if limit.shape == Shape::Linear => "no other limit is near".to_owned(),
                (Verdict::WorthOptimising, None) => String::new(),
                (verdict, _) => words::verdict(verdict).to_owned(),
            };
            let busy = limit.busy.map_or("-".to_owned(), |busy| format!("{busy:.0}%"));
            [format!("{}{role}", words::printable(&limit.target)), busy, limit.headline.map_or("-".into(), gain), next]
        };
        self.limits.iter().map(row).collect()
    }

    /// What a gain is a fall in.
    pub(crate) fn measure(&self) -> String {
        if self.point.is_some_and(|point| point.same_work_only) {
            return "time for the same work".into();
        }
        words::measure_of(self.name, self.metric, self.point.is_some_and(|point| point.busy_time_only))
    }

    /// `Time per "frame": 16.2 ms`.
    pub(crate) fn title(&self) -> String {
        let measure = words::capitalised(&self.measure());
        match self.point.and_then(|point| point.baseline_ns) {
            Some(ns) => format!("{measure}: {}", duration(ns)),
            None => measure,
        }
    }

    /// What was measured, if the profiler chose it.
    pub(crate) fn choice(&self) -> Option<String> {
        let point = self.point?;
        let choice = match () {
            () if point.latency.is_some() => return super::latency::summary(point),
            () if point.busy_time_only && point.check.is_none() => {
                return Some([words::CLIENTS_SET_THE_PACE, words::ONLY_SAMPLED].join(" "));
            }
            () if point.busy_time_only => words::CLIENTS_SET_THE_PACE,
            () if point.same_work_only => words::MAY_RUN_BY_THE_CLOCK,
            () => words::choice(point.stats.inferred()?),
        };
        Some(choice.into())
    }

    pub(crate) fn leader(&self) -> Option<&'a Finding> {
        self.findings.iter().copied().find(|it| it.verdict == Verdict::WorthOptimising && !it.in_load_generator)
    }

    pub(crate) fn hottest(&self) -> Option<&'a Finding> {
        let sampled = self
            .findings
            .iter()
            .filter(|finding| finding.kind != TargetKind::Group)
            .filter_map(|&finding| Some((finding.share.filter(|&s| s > 0.0)?, finding)));
        sampled.rev().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, finding)| finding)
    }

    /// The best `limit` results with their ranks. The hottest is always among them, since the contrast is the point.
    pub(crate) fn top(&self, limit: usize) -> Vec<(usize, &'a Finding)> {
        let hottest = self.hottest().filter(|_| limit > 1);
        let is_hottest = |finding: &Finding| hottest.is_some_and(|hottest| std::ptr::eq(finding, hottest));
        let beyond = self.findings.iter().skip(limit).any(|finding| is_hottest(finding));
        let last = if limit == 0 { usize::MAX } else { limit - usize::from(beyond) };
        (1..)
            .zip(self.findings.iter().copied())
            .filter(|&(rank, finding)| rank <= last || is_hottest(finding))
            .collect()
    }

    /// The answer as a short sentence, and the sentences that support it.
    pub(crate) fn conclusion(&self, names: &Names) -> (String, Vec<String>) {
        let measure = self.measure();
        let with = |verdict| self.findings.iter().copied().filter(move |finding| finding.verdict == verdict);
        let undecided = with(Verdict::NotEnoughData).count();
        let mut details = Vec::new();
        let answer = if let Some(leader) = self.leader() {
            if let Some(point @ CurvePoint { speedup, low, high, .. }) =
                leader.headline.filter(|_| leader.kind != TargetKind::Group)
            {
                let cut =
                    format!("cut the {measure} by {} (95% interval {})", words::gain(&point), interval(low, high));
                details.push(match self.point.filter(|point| point.is_capacity) {
                    Some(served) => format!(
                        "With {speedup}% of its time removed, the program could take {:.0}% more {}, if it is given them: that would {cut}.",
                        100.0 * point.gain / (100.0 - point.gain).max(1.0),
                        if served.stats.inferred() == Some(Inferred::Replies) { "requests" } else { "bytes a second" }
                    ),
                    None => format!("Removing {speedup}% of its time would {cut}."),
                });
            }
            details.extend(caveats(leader));
            details.extend(self.parts(leader, names));
            details.extend(self.contrast(leader, names));
            format!("Optimise {}.", names.of(leader))
        } else if with(Verdict::Paced).next().is_some() {
            details.push(format!(
                "If a deadline or a fixed-rate client sets the {measure}, faster code cannot cut it: run without the \
                 limit, or measure latency with a begin and an end."
            ));
            "Real time seems to set the pace.".to_owned()
        } else if let Some(withheld) = self.findings.first().filter(|best| best.verdict == Verdict::Withheld) {
            details.push(words::printable(&withheld.advice).into_owned());
            "No gain is quoted: the measurements cannot be trusted on this program.".to_owned()
        } else if let Some(best) = self.findings.first().filter(|best| best.verdict == Verdict::SmallGain) {
            let gain = best.headline.map(|point| format!("{} at {}%", words::gain(&point), point.speedup));
            details.push(format!("The best is {}, with {}.", names.of(best), gain.unwrap_or_default()));
            "The time that matters is spread thin: no one target gains much.".to_owned()
        } else if undecided > 0 {
            details.push(format!(
                "{undecided} of {} still lack{} the data for a verdict. Run again, or for longer: runs add up.",
                count(self.findings.len(), "target"),
                if undecided == 1 { "s" } else { "" }
            ));
            let hopeful = with(Verdict::NotEnoughData).next().filter(|f| f.headline.is_some_and(|p| p.gain > 0.0));
            details.extend(hopeful.map(|finding| format!("The most promising so far is {}.", names.of(finding))));
            "No clear answer yet.".to_owned()
        } else {
            if with(Verdict::NoEffect).next().is_some() {
                details.push(format!(
                    "Speeding up any one target leaves the {measure} no better. Either several hold the program \
                     back at once, or the limit is outside the profiled code."
                ));
            }
            "Nothing that was tried is worth optimising alone.".to_owned()
        };
        let answer = match self.limit_of_job() {
            Some((limit, others)) => {
                details.extend(others);
                format!("{limit} {answer}")
            }
            None => answer,
        };
        details.extend(self.together(names));
        details.extend(self.outer_limits());
        let is_limit = |limit: &&&Finding| limit.in_load_generator && limit.verdict == Verdict::WorthOptimising;
        details.extend(self.limits.iter().find(is_limit).map(|generator| {
            let (name, how) = (words::printable(&generator.target), if *generator == self.limits[0] { "the" } else { "a" });
            format!("The load generator, {name}, is {how} limit here: with a faster one, the server's code would matter more.")
        }));
        if let Some(harmful) = with(Verdict::Harmful).next() {
            details.push(format!("Speeding up {} makes things worse, which points to contention.", names.of(harmful)));
        }
        (answer, details)
    }

    /// Which part limits a job that uses a device, and what the others gain. Each region's gain is quoted, as they need not add up.
    fn limit_of_job(&self) -> Option<(String, Option<String>)> {
        let speedup = self.job_parts.first()?.1[0].headline?.speedup;
        let at_speedup = |region: &&Finding| region.headline.filter(|point| point.speedup == speedup);
        let sum_up = |(part, regions): &(Part, Vec<&Finding>)| {
            let worthy = regions.iter().filter(|region| region.verdict == Verdict::WorthOptimising);
            let gains: Vec<_> = worthy.filter_map(at_speedup).collect();
            let sum: f64 = gains.iter().map(|point| point.gain).sum();
            let shown = if gains.is_empty() { vec![at_speedup(&regions[0])?] } else { gains };
            Some((part.name(), sum, shown.iter().map(words::gain).collect::<Vec<_>>().join(" + ")))
        };
        let mut parts: Vec<_> = self.job_parts.iter().filter_map(sum_up).collect();
        parts.sort_by(|first, second| second.1.total_cmp(&first.1));
        let ((name, _, gain), others) = parts.split_first().filter(|(best, _)| best.1 > 0.0)?;
        let limit = format!("The limit is the {name}: {speedup}% faster would cut the {} by {gain}.", self.measure());
        let others: Vec<_> = others.iter().map(|(name, _, gain)| format!("the {name} {gain}")).collect();
        Some((
            limit,
            (!others.is_empty()).then(|| format!("The other parts of the job would gain: {}.", others.join(", "))),
        ))
    }

    /// What holds the program back from outside, or would.
    fn outer_limits(&self) -> impl Iterator<Item = String> {
        let limit = self.point.and_then(|point| point.next_limit.as_ref());
        let neighbour = limit.filter(|limit| limit.room() < REFERENCE_SPEEDUP.into()).map(|limit| {
            let (name, busy, room) = (words::printable(&limit.name), limit.busy, limit.room());
            format!("The next limit is {name}: it is busy for {busy:.0}% of the time, so no change to the program gains more than {room:.0}%.")
        });
        let quota = self.cpu_quota.map(|cores| {
            format!("A CPU quota of {cores:.2} cores throttles the program, so CPU time that is saved in any thread counts. Raising the quota would help too.")
        });
        neighbour.into_iter().chain(quota)
    }

    /// The lines in and under a function that are worth the most.
    fn parts(&self, leader: &Finding, names: &Names) -> Option<String> {
        let is_part = |finding: &&&Finding| {
            (leader.kind, finding.kind) == (TargetKind::Function, TargetKind::Line)
                && finding.headline.is_some_and(|point| point.low > 0.0)
                && (finding.function.as_ref() == Some(&leader.target) || finding.call_path.contains(&leader.target))
        };
        let describe =
            |finding: &&Finding| Some(format!("{} ({})", names.of(finding), words::gain(&finding.headline?)));
        let parts: Vec<_> = self.findings.iter().filter(is_part).filter_map(describe).take(3).collect();
        (!parts.is_empty()).then(|| format!("Within it, start with {}.", parts.join(", ")))
    }

    /// A group's gain beside the sum of its members'.
    fn together(&self, names: &Names) -> Option<String> {
        let group = self.findings.iter().find(|finding| finding.kind == TargetKind::Group)?;
        let point = group.headline?;
        let members = self
            .findings
            .iter()
            .filter(|finding| group.target.split(" + ").any(|word| is_named(finding.kind, &finding.target, word)));
        let alone = members.filter_map(|member| {
            let same = member.curve.iter().find(|other| other.speedup == point.speedup)?;
            Some(format!("{} gains {}", names.of(member), words::gain(same)))
        });
        let alone: Vec<_> = alone.take(6).collect();
        let alone = if alone.is_empty() { String::new() } else { format!(" Alone, {}.", alone.join(", ")) };
        Some(format!(
            "Removing {}% of the time of {} together gains {} ({}).{alone}",
            point.speedup,
            names.of(group),
            words::gain(&point),
            interval(point.low, point.high)
        ))
    }

    fn contrast(&self, leader: &Finding, names: &Names) -> Option<String> {
        let hottest = self.hottest().filter(|hottest| hottest.share > leader.share)?;
        let outcome = match hottest.verdict {
            Verdict::NoEffect => "speeding it up has no effect",
            Verdict::Harmful => "it is not worth optimising",
            Verdict::NotEnoughData => "it needs more data for a verdict",
            Verdict::WorthOptimising | Verdict::SmallGain | Verdict::Paced | Verdict::Withheld => "it ranks lower",
        };
        let (name, share) = (names.of(hottest), percent(hottest.share?));
        Some(format!("{name} is hotter, with {share} of the samples, but {outcome}."))
    }
}

/// What a result's advice adds to its figures, which its first sentence repeats: the knee, or how much data it lacks.
pub(crate) fn caveats(finding: &Finding) -> Option<String> {
    if finding.verdict == Verdict::Withheld {
        return Some(words::printable(&finding.advice).into_owned());
    }
    let unexplained = finding.verdict == Verdict::NotEnoughData;
    let rest = finding.advice.split_once(". ").map(|(_, rest)| rest).or(unexplained.then_some(&finding.advice))?;
    Some(words::printable(rest).into_owned())
}

/// Where a result's figures come from, and how much of the time removed reaches the result.
pub(crate) fn basis(finding: &Finding) -> String {
    let own = count(finding.experiments, "experiment");
    let basis = match finding.basis {
        Basis::Measured => format!("From {own} that sped it up."),
        Basis::WorkedOut => "Worked out from its samples.".to_owned(),
        Basis::Confirmed => format!("Worked out from its samples, and confirmed by {own}."),
        Basis::Replayed => "From a replay of the requests without that time.".to_owned(),
        Basis::Split => format!("From {own} that sped it up: it matters more or less than the code around it."),
    };
    basis
        + &finding
            .reach
            .map(|reach| format!(" {reach:.0}% of the time removed reaches the result."))
            .unwrap_or_default()
}

/// What there is to say of where a target's time goes.
pub(crate) fn splits(finding: &Finding) -> impl Iterator<Item = String> {
    time_split(finding).into_iter().chain(rank_split(finding))
}

/// How a target's time divides, and what the host saw of a kernel.
fn time_split(finding: &Finding) -> Option<String> {
    if let Some(ns) = finding.host_wait_ns {
        return Some(match ns {
            0 => "The host never waited for it.".to_owned(),
            _ => format!("The host waited {} for it in all.", duration(ns as f64)),
        });
    }
    let waiting = finding.waiting_share.filter(|&share| share >= 0.5)?.round();
    Some(format!("Its time is {}% computing and {waiting}% waiting.", 100.0 - waiting))
}

/// How a target's time is spread over the ranks: all of a few, or the ends of many.
fn rank_split(finding: &Finding) -> Option<String> {
    const ENDS: usize = 3;
    let describe = |&(rank, share): &(u32, f64)| format!("{share:.0}% in {rank}");
    let mut parts: Vec<_> = finding.by_rank.iter().map(describe).collect();
    if parts.len() > 2 * ENDS {
        parts.splice(ENDS..parts.len() - ENDS, ["…".to_owned()]);
    }
    (!parts.is_empty()).then(|| format!("Its time by rank: {}.", parts.join(", ")))
}

/// Whom a job waits for, and which of its ranks were sped up.
pub(crate) fn balance(report: &Report) -> Option<String> {
    let Ranks { count: all, awaited, excess, sped_up, .. } = report.ranks.as_ref()?;
    let names = awaited.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
    let who = match awaited.len() {
        0 => format!("All {all} ranks work for about as long."),
        1 => format!(
            "The other ranks wait for rank {names}, which works {excess:.0}% longer than the mean of all {all}."
        ),
        _ => format!(
            "The other ranks wait for ranks {names}, which work up to {excess:.0}% longer than the mean of all {all}."
        ),
    };
    let only = sped_up
        .as_ref()
        .map(|ranks| format!(" Gains and shares are those of --ranks {} alone.", words::printable(ranks)));
    Some(who + &only.unwrap_or_default())
}

/// The targets with at least 1% of the time on which no experiment was made, hottest first, with their shares.
pub(crate) fn untried(report: &Report) -> Vec<(&TargetStats, f64)> {
    let tried: HashSet<_> = report.results.iter().map(|finding| (finding.kind, &finding.target)).collect();
    let share = |stats: &TargetStats| 100.0 * stats.time_ns() as f64 / report.sampled_ns as f64;
    let left = report.hot.iter().filter(|stats| {
        stats.target.kind != TargetKind::Group && !tried.contains(&(stats.target.kind, &stats.target.name))
    });
    left.map(|stats| (stats, share(stats))).filter(|(_, share)| share.is_finite() && *share >= 1.0).collect()
}

/// `120 experiments in 2 runs`.
pub(crate) fn extent(report: &Report) -> String {
    format!("{} in {}", count(report.experiments, "experiment"), count(report.runs, "run"))
}

/// What share of the time the targets cover, and where the rest is.
pub(crate) fn coverage(report: &Report) -> Option<String> {
    let coverage = report.coverage.as_ref()?;
    let places = coverage.rest.iter().filter(|(_, share)| *share >= 1.0).take(4);
    let places: Vec<_> = places.map(|(place, share)| format!("{} ({share:.0}%)", words::printable(place))).collect();
    let rest = if places.is_empty() { String::new() } else { format!(" The rest is in {}.", places.join(", ")) };
    Some(format!("The targets cover {:.0}% of the sampled time.{rest}", coverage.share))
}

/// Where the time went, hottest first, with shares: in the targets or, if there are none, wherever it was.
pub(crate) fn hot_places(report: &Report, names: &Names) -> Vec<(String, f64)> {
    let targets =
        untried(report).into_iter().map(|(stats, share)| (names.target(stats.target.kind, &stats.target.name), share));
    let rest = report.coverage.iter().flat_map(|coverage| &coverage.rest).filter(|(_, share)| *share >= 1.0);
    let mut places: Vec<_> =
        targets.chain(rest.map(|(place, share)| (words::printable(place).into_owned(), *share))).collect();
    places.sort_by(|a, b| b.1.total_cmp(&a.1));
    places
}

/// The hit counts, highest first.
pub(crate) fn busiest_places(report: &Report) -> Vec<&HitCount> {
    let mut places: Vec<_> = report.hit_counts.iter().collect();
    places.sort_by_key(|place| Reverse(place.hits));
    places
}

/// Where a hit count was taken, as far as the program said.
pub(crate) fn place(place: &HitCount) -> String {
    match place.line {
        0 => format!("{} {:#x}", place.file, place.address).trim_start().to_owned(),
        line => format!("{}:{line}", place.file),
    }
}
