//! Which of a profile's runs are analysed together, and what is said of the others.
//!
//! The runs of each series are first gathered into batches of like ones, so that short runs are judged by all their
//! samples. One batch is the subject. The others join it, newest first, if they are like all that has joined so far.

use super::likeness::{Difference, Margins, Traits};
use crate::record::{Binary, Profile, Run, Subject};
use crate::report::LeftOut;
use crate::words::{REPORT_COMMAND, command_line, count, printable, shorten};
use std::collections::HashMap;
use std::mem::discriminant;

/// A batch that did less than this part of the work of another in its series did next to nothing, as a second `make` does.
const SLIGHT: f64 = 0.1;

/// Runs of one series that are alike.
struct Batch<'a> {
    /// Their indices, newest first.
    members: Vec<usize>,
    traits: Traits<'a>,
}

/// The runs that are analysed together.
#[derive(Default)]
pub struct Pool<'a> {
    /// Oldest first.
    pub runs: Vec<&'a Run>,
    /// How many of them lead up to the subject's latest run, with that one.
    until_subject: usize,
    /// The index of that run among all.
    subject: usize,
    /// The other runs by their indices, oldest first.
    others: Vec<(usize, Difference)>,
}

impl<'a> Pool<'a> {
    /// The runs that a report on `profile` is about.
    pub fn of(profile: &'a Profile) -> Pool<'a> {
        Pool::among(&profile.runs.iter().collect::<Vec<_>>(), profile.subject)
    }

    /// Those of `runs`, which come oldest first, that are like `subject`.
    pub fn among(runs: &[&'a Run], subject: Subject) -> Pool<'a> {
        let mut batches = batches(runs);
        let Some(place) = find(&batches, runs, subject) else { return Pool::default() };
        let Batch { mut members, mut traits } = batches.remove(place);
        let (subject, mut others) = (members[0], Vec::new());
        for batch in batches {
            match traits.difference(&batch.traits, Margins::USUAL) {
                Some(difference) => others.extend(batch.members.iter().map(|&index| (index, difference.clone()))),
                None => {
                    traits.add(&batch.traits);
                    members.extend(batch.members);
                }
            }
        }
        members.sort_unstable();
        others.sort_by_key(|&(index, _)| index);
        let until_subject = members.partition_point(|&index| index <= subject);
        Pool { runs: members.into_iter().map(|index| runs[index]).collect(), until_subject, subject, others }
    }

    /// Runs that are known to be alike.
    pub(super) fn whole(runs: &'a [Run]) -> Pool<'a> {
        Pool { runs: runs.iter().collect(), until_subject: runs.len(), ..Pool::default() }
    }

    /// Its runs, ending with the subject. Later ones are of another launcher, or of another series.
    pub fn until_subject(&self) -> &[&'a Run] {
        &self.runs[..self.until_subject]
    }

    /// For each sort of difference: the runs that it keeps out, and how to see one of them.
    pub(super) fn left_out(&self, profile: &Profile) -> Vec<LeftOut> {
        let mut sorts: Vec<Vec<&(usize, Difference)>> = Vec::new();
        for other in &self.others {
            match sorts.iter_mut().find(|sort| discriminant(&sort[0].1) == discriminant(&other.1)) {
                Some(sort) => sort.push(other),
                None => sorts.push(vec![other]),
            }
        }
        let describe = |sort: Vec<&(usize, Difference)>| {
            // The report on that run points further back in turn.
            let (index, difference) = sort.iter().rfind(|(index, _)| *index < self.subject).or(sort.last())?;
            let (number, runs) = (index + 1, count(sort.len(), "run"));
            let reason = match difference {
                Difference::Instrument if profile.runs[*index].start.slowdown.is_some() => {
                    format!("The results leave out {runs} that had a check of their instrument.")
                }
                Difference::Instrument => format!(
                    "The results leave out {runs} of an earlier release or another tool, which had no check of their instrument."
                ),
                Difference::Ranks => format!("The results leave out {runs} that sped up other ranks."),
                Difference::Build(path) => format!("{} was rebuilt, so the results leave out {runs}.", printable(path)),
                Difference::Behaviour(what) => {
                    let command = command_line(&profile.runs[*index].start.command);
                    format!(
                        "The results leave out {runs} unlike this: run {number} ({}) {what}.",
                        shorten(&command, 48)
                    )
                }
            };
            let runs = sort.iter().map(|(index, _)| index + 1).collect();
            Some(LeftOut { runs, reason, command: report_command(profile, number) })
        };
        sorts.into_iter().filter_map(describe).collect()
    }
}

/// Whether a run used no other build of any of `binaries`.
pub fn has_builds(run: &Run, binaries: &[Binary]) -> bool {
    let is_other = |own: &Binary| binaries.iter().any(|now| now.path == own.path && now.build != own.build);
    !run.summary.binaries.iter().any(is_other)
}

/// Newest first.
fn batches<'a>(runs: &[&'a Run]) -> Vec<Batch<'a>> {
    let (mut batches, mut of_series) = (Vec::<Batch>::new(), HashMap::<u64, Vec<usize>>::new());
    for (index, run) in runs.iter().enumerate().rev() {
        let (traits, mut alone) = (Traits::of(run), Vec::new());
        let places = run.start.series.map_or(&mut alone, |series| of_series.entry(series).or_default());
        match places.iter().find(|&&place| batches[place].traits.difference(&traits, Margins::IN_SERIES).is_none()) {
            Some(&place) => {
                batches[place].members.push(index);
                batches[place].traits.add(&traits);
            }
            None => {
                places.push(batches.len());
                batches.push(Batch { members: vec![index], traits });
            }
        }
    }
    batches
}

/// The place of the subject's batch. Of a series that is the latest, unless it was cut short or did next to nothing.
fn find(batches: &[Batch], runs: &[&Run], subject: Subject) -> Option<usize> {
    let start = |place: usize| &runs[batches[place].members[0]].start;
    let places = || 0..batches.len();
    let named = match subject {
        Subject::Run(index) => return places().find(|&place| batches[place].members.contains(&index)),
        Subject::Series(series) => places().find(|&place| start(place).series == Some(series)),
        Subject::Latest => None,
    };
    let latest = named.or_else(|| places().find(|&place| start(place).slowdown.is_some())).or(places().next())?;
    let Some(series) = start(latest).series else { return Some(latest) };

    let members = |place: usize| batches[place].members.iter().map(|&index| runs[index]);
    let work = |place: usize| members(place).map(|run| run.summary.sampled_ns as f64).sum::<f64>();
    let rivals = || places().filter(|&place| start(place).series == Some(series));
    let most = rivals().map(work).fold(0.0, f64::max);
    rivals().filter(|&place| work(place) >= SLIGHT * most).min_by_key(|&place| !members(place).any(Run::is_whole))
}

fn report_command(profile: &Profile, number: usize) -> String {
    let paths = profile.paths.iter().map(|path| path.to_string_lossy());
    let paths = paths.map(|path| if path.starts_with('-') { format!("./{path}") } else { path.into() });
    let words: Vec<_> = paths.chain(["--run".into(), number.to_string()]).collect();
    format!("{REPORT_COMMAND}{}", command_line(&words))
}
