//! Which region a sample is in, and which zones and addresses make a region up.
//!
//! A region is one zone. But a thread that runs the function which another role's threads start in, as the main thread does in
//! an OpenMP loop, is one of those meanwhile: a change to that code speeds them all up, and one of them alone would gain nothing.
//! Nor are workers told apart because a compiler has unrolled the loop that starts them.

use super::{Catalogue, Step};
use crate::symbols::{Role, Site};
use causal_analysis::record::{Region, Target, TargetKind, TargetStats};
use causal_engine::Nanos;
use causal_engine::shared::{Cover, Shared, Zone};
use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering::Relaxed;

/// A role's threads start in a function if they have one part in so many of its time. A stack that is cut short can seem to start anywhere.
const AS_ROOT: Nanos = 4;

/// The ends of a region's name, after its role's key, by whether it holds a lock and whether it waits.
const ENDINGS: [(&str, bool, bool); 4] =
    [("", false, false), ("-lock", true, false), ("-wait", false, true), ("-lock-wait", true, true)];

#[derive(Default)]
pub(super) struct Regions {
    /// The entry of each.
    entries: HashMap<Zone, usize>,
    /// For each outermost function, the first role that was seen to start in it, and the time of all stacks that did.
    roots: HashMap<usize, (usize, Nanos)>,
    /// The roles that have run such a function of another's, each with that function.
    guests: BTreeSet<(usize, usize)>,
    /// The role that each one counts as.
    teams: HashMap<usize, usize>,
    /// The first role of each [kin](causal_engine::shared::Role::kin) that was seen under two outermost steps.
    openings: HashMap<(u64, Vec<usize>), usize>,
}

fn target_of(key: u64, zone: Zone) -> Target {
    let ending = ENDINGS.iter().find(|ending| (ending.1, ending.2) == (zone.is_locked, zone.is_waiting));
    Target { kind: TargetKind::Region, name: format!("{key:016x}{}", ending.map_or("", |ending| ending.0)) }
}

/// The key of a region's role, and its zone if that role's index were 0.
fn parse(target: &Target) -> Option<(u64, Zone)> {
    let (key, rest) = target.name.split_at_checked(16)?;
    let &(_, is_locked, is_waiting) = ENDINGS.iter().find(|ending| ending.0 == rest)?;
    Some((u64::from_str_radix(key, 16).ok()?, Zone { role: 0, is_locked, is_waiting }))
}

/// A stack's outermost step that is not the system's, and those inside it.
fn split_root(steps: &[Step]) -> Option<(usize, &[Step])> {
    let place = steps.iter().rposition(|step| step.role != Role::System)?;
    Some((steps[place].entry, &steps[..place]))
}

impl Regions {
    fn team(&self, role: usize) -> usize {
        self.teams.get(&role).copied().unwrap_or(role)
    }
}

impl Catalogue<'_> {
    pub(super) fn note_root(&mut self, zone: Zone, steps: &[Step], time: Nanos) {
        if let Some((root, _)) = split_root(steps) {
            let (_, sum) = self.regions.roots.entry(root).or_insert((zone.role, 0));
            *sum = sum.saturating_add(time);
        }
    }

    /// A role that is first seen to begin as one of its kin does counts as that.
    pub(super) fn note_opening(&mut self, shared: &Shared, role: usize, steps: &[Step]) {
        let kin = shared.roles.get(role).map_or(0, |role| role.kin.load(Relaxed));
        let is_function = |step: &&Step| self.entries[step.entry].site.target.kind == TargetKind::Function;
        let own = steps.iter().rev().filter(|step| step.role != Role::System).filter(is_function);
        let opening = own.take(2).map(|step| step.entry).collect();
        let team = self.regions.teams.get(&role).copied().unwrap_or(role);
        let first = if kin == 0 { role } else { *self.regions.openings.entry((kin, opening)).or_insert(team) };
        self.regions.teams.entry(role).or_insert(first);
    }

    /// The entry of the region that a stack in `zone` is in.
    pub(super) fn region_of(&mut self, shared: &Shared, zone: Zone, steps: &[Step]) -> usize {
        let (root, inner) = split_root(steps).unwrap_or_default();
        let visited = inner.iter().filter(|step| step.entry != root).find_map(|step| {
            let &(role, as_root) = self.regions.roots.get(&step.entry)?;
            (self.regions.team(role) != self.regions.team(zone.role)
                && as_root >= self.entries[step.entry].heat.total() / AS_ROOT)
                .then_some((role, step.entry))
        });
        self.regions.guests.extend(visited.map(|(_, function)| (zone.role, function)));
        self.region_entry(shared, Zone { role: self.regions.team(visited.map_or(zone.role, |(role, _)| role)), ..zone })
    }

    fn region_entry(&mut self, shared: &Shared, zone: Zone) -> usize {
        if let Some(&known) = self.regions.entries.get(&zone) {
            return known;
        }
        let target = target_of(shared.roles.get(zone.role).map_or(0, |role| role.key()), zone);
        let entry = self.entry(Site { target, function: None, file: None, line: None, role: Role::Outside });
        self.regions.entries.insert(zone, entry);
        entry
    }

    /// Makes a region of an earlier run known before the program starts.
    pub(super) fn recall_region(&mut self, shared: &Shared, region: &Region) -> Option<usize> {
        let (key, zone) = parse(&region.stats.target)?;
        let name = [region.program.as_bytes(), region.task.as_bytes()];
        let role = shared.roles.find(key).or_else(|| shared.roles.insert(key, &shared.text, &name, |_| {}))?;
        Some(self.region_entry(shared, Zone { role, ..zone }))
    }

    /// The zones that have a part in a region, and the functions whose addresses tell which part.
    pub(super) fn covers_of(&self, shared: &Shared, region: &Target) -> (Vec<(Zone, Cover)>, Vec<usize>) {
        let own = parse(region).and_then(|(key, zone)| Some(Zone { role: shared.roles.find(key)?, ..zone }));
        let Some(own) = own else { return Default::default() };
        let Regions { guests, roots, teams, .. } = &self.regions;
        let (roles, functions): (Vec<_>, Vec<_>) =
            guests.iter().copied().filter(|(_, function)| self.regions.team(roots[function].0) == own.role).unzip();
        let team = teams.iter().filter(|&(&role, &team)| team == own.role && role != team).map(|(&role, _)| role);
        let team = team.chain([own.role]).map(|role| Zone { role, ..own });
        if functions.is_empty() {
            let elsewhere: Vec<_> =
                guests.iter().filter(|(role, _)| self.regions.team(*role) == own.role).map(|&(_, at)| at).collect();
            let cover = if elsewhere.is_empty() { Cover::All } else { Cover::Without };
            return (team.map(|zone| (zone, cover)).collect(), elsewhere);
        }
        let visiting = roles.into_iter().map(|role| (Zone { role, ..own }, Cover::Within));
        (visiting.chain(team.map(|zone| (zone, Cover::All))).collect(), functions)
    }

    /// The regions, the largest first.
    pub(super) fn summarise_regions(&self, shared: &Shared) -> Vec<Region> {
        let describe = |(zone, &index): (&Zone, &usize)| {
            let (role, entry) = (shared.roles.get(zone.role)?, &self.entries[index]);
            let name = String::from_utf8_lossy(&shared.text.name_of(role)).into_owned();
            let (program, task) = name.split_once('\0')?;
            Some(Region {
                stats: TargetStats { target: entry.site.target.clone(), ..self.times_by_region(entry) },
                role: format!("{:016x}", role.key()),
                program: program.into(),
                task: task.into(),
                holds_lock: zone.is_locked,
                waits: zone.is_waiting,
                makes_progress: role.makes_progress.load(Relaxed) != 0,
                is_client: role.is_client.load(Relaxed) != 0,
                launches: role.launches.load(Relaxed) != 0,
                device_work: None,
            })
        };
        let mut regions: Vec<_> = self.regions.entries.iter().filter_map(describe).collect();
        regions.sort_by_key(|region| (std::cmp::Reverse(region.stats.time_ns()), region.stats.target.clone()));
        regions
    }
}
