//! Keeps apart the runs that must not be pooled: those of different builds, where a line number names other code,
//! those that sped up different ranks, and those that were checked from those that were not.

use crate::record::{Binary, Profile, Run};
use std::collections::HashMap;

/// The runs that used no other build of any of `binaries`.
pub fn same_builds(profile: &Profile, binaries: &[Binary]) -> Profile {
    let builds = binaries.iter().map(|binary| (binary.path.as_str(), binary.build.as_str())).collect();
    let runs = profile.runs.iter().filter(|run| rebuilt(run, &builds).is_none()).cloned().collect();
    Profile { runs, notices: profile.notices.clone() }
}

/// The runs that agree with the newest build of each binary, oldest first.
pub(super) fn newest<'a>(profile: &'a Profile, warnings: &mut Vec<String>) -> Vec<&'a Run> {
    let mut builds = HashMap::new();
    let mut kept = Vec::new();
    let mut changed = None;
    let is_checked = |run: &Run| run.start.slowdown.is_some();
    let any_checked = profile.runs.iter().any(is_checked);
    let mut comparable: Vec<&Run> = profile.runs.iter().filter(|run| is_checked(run) == any_checked).collect();
    if comparable.len() < profile.runs.len() {
        warnings.push(format!(
            "The results leave out {} of an earlier release or another tool, which had no check of their instrument. To see those, report on a file that holds nothing newer, such as the lines of a journal before its first header of version 2.",
            crate::words::count(profile.runs.len() - comparable.len(), "run")
        ));
    } else if !any_checked && profile.runs.iter().any(|run| !run.experiments.is_empty()) {
        warnings.push(
            "This profile is from an earlier release or another tool, which did not check its instrument on the program. Its intervals cover only noise, and its gains can be far off. Profile the program again for checked ones.".into(),
        );
    }
    let (ranks, before) = (comparable.last().map(|run| &run.start.ranks), comparable.len());
    comparable.retain(|run| Some(&run.start.ranks) == ranks);
    if comparable.len() < before {
        warnings.push(format!(
            "The results leave out {} that sped up other ranks. To keep the answers for several --ranks, give each its own --output-name.",
            crate::words::count(before - comparable.len(), "earlier run")
        ));
    }
    for &run in comparable.iter().rev() {
        if let Some(binary) = rebuilt(run, &builds) {
            changed.get_or_insert(&binary.path);
        } else {
            builds.extend(run.summary.binaries.iter().map(|binary| (binary.path.as_str(), binary.build.as_str())));
            kept.push(run);
        }
    }
    if let Some(path) = changed {
        warnings.push(format!(
            "{path} was rebuilt, so the results leave out {}. To compare builds, profile each into its own folder.",
            crate::words::count(comparable.len() - kept.len(), "earlier run")
        ));
    }
    kept.reverse();
    kept
}

fn rebuilt<'a>(run: &'a Run, builds: &HashMap<&str, &str>) -> Option<&'a Binary> {
    run.summary.binaries.iter().find(|binary| builds.get(binary.path.as_str()).is_some_and(|&now| now != binary.build))
}
