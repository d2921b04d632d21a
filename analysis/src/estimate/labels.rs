//! Names that a person knows regions by, and which of them only make load for the others.

use crate::record::{DeviceWork, Region, TargetKind};
use crate::report::{Call, Part};
use std::collections::{HashMap, HashSet};

/// The program of a region, as far as it is told from others.
fn program(region: &Region) -> (&str, &str) {
    (&region.program, &region.task)
}

/// The regions of the programs that send requests and make no progress of their own, if another program does.
pub fn load_generators(regions: &[Region]) -> HashSet<String> {
    let with = |holds: fn(&Region) -> bool| regions.iter().filter(|it| holds(it)).map(program).collect::<HashSet<_>>();
    let (clients, subjects) = (with(|region| region.is_client), with(|region| region.makes_progress));
    let is_one = |region: &&Region| clients.contains(&program(region)) && !subjects.contains(&program(region));
    regions.iter().filter(is_one).filter(|_| !subjects.is_empty()).map(|it| it.stats.target.name.clone()).collect()
}

/// What a region is in a job that uses a device.
pub fn part(region: &Region) -> Part {
    match region.device_work {
        Some(DeviceWork::Kernels) => Part::Kernels,
        Some(DeviceWork::Copies) => Part::Copies,
        Some(DeviceWork::Collectives) => Part::Collectives,
        None if region.launches || region.makes_progress => Part::Host,
        None => Part::Loader,
    }
}

/// A name for each of the `regions` that have been `tried`, by its identity. `regions` come largest first.
pub fn labels<'a>(regions: &'a [Region], tried: &HashSet<&str>, calls: &[Call]) -> HashMap<&'a str, String> {
    let shown = || {
        regions.iter().filter(|region| tried.contains(&*region.stats.target.name) && !region.stats.by_region.is_empty())
    };
    let (mut labels, mut used) = (HashMap::new(), HashMap::<String, usize>::new());
    let mut numbered = |label: String| {
        let count = used.entry(label.clone()).or_default();
        *count += 1;
        if *count > 1 { format!("{label} ({count})") } else { label }
    };
    for region in shown() {
        let id = region.stats.target.name.as_str();
        if let Some(work) = region.device_work {
            let stream = match &*region.task {
                _ if shown().filter(|other| other.device_work == Some(work)).count() == 1 => "on the device".into(),
                "" => "on the default stream".into(),
                first => format!(
                    "on the stream of {}",
                    first.split(['(', '<']).next().unwrap_or(first).trim_start_matches("void ")
                ),
            };
            labels.insert(id, numbered(format!("{} {stream}", part(region).name())));
            continue;
        }
        let namesakes = || shown().filter(|other| other.program == region.program && other.role != region.role);
        let mut label = region.program.clone();
        if !region.task.is_empty() && namesakes().any(|other| other.task != region.task) {
            label = format!("{label} {}", region.task);
        }
        let of_role = regions.iter().filter(|other| other.role == region.role).map(|it| &*it.stats.target.name);
        if namesakes().any(|other| other.task == region.task)
            && let Some(function) = own_function(&of_role.collect::<Vec<_>>(), calls)
        {
            label = format!("{function} in {label}");
        }
        // A lock that its threads hardly ever give up tells nothing.
        let unlocked = regions.iter().filter(|other| other.role == region.role && !other.holds_lock);
        let is_telling =
            unlocked.map(|other| other.stats.time_ns()).fold(0, u64::saturating_add) > region.stats.time_ns() / 10;
        let state = match (region.waits, region.holds_lock && is_telling) {
            (true, true) => ", waiting with a lock held",
            (true, false) => ", waiting",
            (false, true) => ", holding a lock",
            (false, false) => "",
        };
        label += state;
        if let Some(function) = own_function(&[id], calls).filter(|_| !state.is_empty()) {
            label = format!("{label} in {function}");
        }
        labels.insert(id, numbered(label));
    }
    labels
}

/// Of the functions that most of some regions' time is under: the outermost that little else runs, or failing that the innermost.
fn own_function<'a>(regions: &[&str], calls: &'a [Call]) -> Option<&'a str> {
    let time = |call: &Call| regions.iter().filter_map(|&id| call.by_region.get(id)).map(|&ns| ns as f64).sum::<f64>();
    let all: f64 = calls.iter().filter(|call| call.parent.is_none()).map(time).sum();
    // A node comes after its parent, and only one of a node's children can have most of the time.
    let trunk = calls.iter().filter(|call| call.parent.is_some() && 2.0 * time(call) > all);
    let mut functions = trunk.filter(|call| call.target.kind == TargetKind::Function);
    let is_own = |call: &&Call| time(call) >= 0.9 * call.by_region.values().map(|&ns| ns as f64).sum::<f64>();
    functions.clone().find(is_own).or(functions.next_back()).map(|call| &*call.target.name)
}
