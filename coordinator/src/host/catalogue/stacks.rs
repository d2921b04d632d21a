//! Works sampled stacks into the catalogue: whose time each is, and whose own.

use super::{Catalogue, Step, UNKNOWN};
use crate::host::backlog::{Backlog, Heat};
use crate::symbols::{Role, Site};
use causal_analysis::record::TargetKind;
use causal_engine::shared::{Frame, Shared};
use causal_engine::{Nanos, os};
use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

fn add(sum: &mut Nanos, more: Nanos) {
    *sum = sum.saturating_add(more);
}

impl Catalogue<'_> {
    pub fn digest(&mut self, shared: &Shared, backlog: Backlog) {
        for (index, _) in shared.modules.iter().filter(|(_, module)| module.is_executable.load(Relaxed) != 0) {
            self.load(shared, index);
        }
        let now = os::now();
        let mut stacks = Vec::new();
        for ((zone, frames), heat) in backlog.stacks {
            let steps = self.steps(shared, &frames);
            // An idle thread's sleep counts only for a user who asks about it.
            let is_asked = self.scope.names_code() && steps.iter().any(|step| step.role == Role::Target);
            let heat = if is_asked { heat.0.and(heat.1) } else { heat.0 };
            if heat.samples > 0 {
                self.note_root(zone, &steps, heat.total());
                stacks.push((zone, steps, heat));
            }
        }
        stacks.sort_by_key(|(zone, _, heat)| (zone.role, Reverse(heat.total())));
        stacks.iter().for_each(|(zone, steps, _)| self.note_opening(shared, zone.role, steps));
        for (zone, steps, heat) in stacks {
            let region = self.region_of(shared, zone, &steps);
            self.count(&steps, region, heat, now);
            self.find_owners(&steps, heat.total());
            self.add_path(&steps, region, heat);
        }
        for (kind, (weight, grain, zone, frames)) in backlog.of_kinds {
            let steps = self.steps(shared, &frames);
            let mut entries = self.distinct_entries(&steps);
            entries.push(self.region_of(shared, zone, &steps));
            self.kinds.add(kind, weight, grain, &entries);
        }
        for ((rank, frames), time) in backlog.of_ranks {
            let steps = self.steps(shared, &frames);
            for entry in self.distinct_entries(&steps) {
                add(self.entries[entry].by_rank.entry(rank).or_default(), time);
            }
        }
        add(&mut self.work.1, backlog.work);
        self.digest_devices(shared);
        if backlog.progressed {
            self.note_visit();
        }
    }

    /// Counts all that has been digested so far as lying between visits.
    pub fn note_visit(&mut self) {
        self.turn += 1;
        self.devices.has_progressed = true;
        self.work = (self.work.0.saturating_add(self.work.1), 0);
        self.entries
            .iter_mut()
            .for_each(|entry| add(&mut entry.heat.active, std::mem::take(&mut entry.since_last_visit)));
    }

    /// Forgets which time lay between visits and what was tried, since other points count from now on.
    pub fn await_first_visit(&mut self) {
        (self.work, self.marks_came_late) = ((0, 0), true);
        self.devices.await_first_visit();
        for entry in &mut self.entries {
            (entry.heat.active, entry.since_last_visit, entry.as_active_root, entry.tried) = (0, 0, 0, false);
        }
        self.entries.iter_mut().for_each(|entry| entry.by_region = Default::default());
        self.calls.nodes.iter_mut().for_each(|node| node.by_region = Default::default());
    }

    /// A stack's entries, innermost first. A function with no name is a part of the named one of its binary that called
    /// it, and a target only if there is none. The libraries that MPI calls are a part of it, unless binaries were named.
    /// So is the native code that Python calls a part of the calling line.
    pub(super) fn steps(&mut self, shared: &Shared, frames: &[u64]) -> Vec<Step> {
        // The last frames of a stack may have been guessed.
        let known = frames.iter().rposition(|&frame| Frame(frame) != Frame::GENERATED).map_or(1, |last| last + 1);
        let (mut steps, mut named_in, mut is_in_mpi) = (Vec::new(), None, false);
        let mut is_in_python = false;
        for &frame in frames.iter().take(known).rev() {
            let is_python = Frame(frame).module() == Frame::PYTHON.module();
            is_in_python |= is_python;
            if is_in_python && !is_python && !self.is_opened(shared, Frame(frame)) {
                continue;
            }
            if let Some(module) =
                shared.modules.get(Frame(frame).module()).filter(|_| !self.scope.has_binary_patterns())
            {
                let was_in_mpi = is_in_mpi && module.is_executable.load(Relaxed) == 0;
                is_in_mpi = was_in_mpi || module.passes_messages.load(Relaxed) != 0;
                if was_in_mpi {
                    continue;
                }
            }
            for &step in self.resolve(shared, Frame(frame)).iter().rev() {
                named_in = named_in.filter(|&module| module == step.module);
                match step.role {
                    Role::Unnamed if named_in.is_some() => continue,
                    Role::Unnamed => steps.push(Step { role: Role::Target, ..step }),
                    _ => steps.push(step),
                }
                named_in = named_in.or((step.role == Role::Target).then_some(step.module));
            }
        }
        if steps.is_empty() && is_in_python {
            steps.push(self.native_step());
        }
        steps.reverse();
        steps
    }

    /// The entries that a stack counts for, with any group that it has a member of.
    pub(super) fn entries_of(&self, steps: &[Step]) -> Vec<usize> {
        let in_scope = |step: &&Step| self.entries[step.entry].modules.contains_key(&step.module);
        let mut entries: Vec<usize> = steps.iter().filter(in_scope).map(|step| step.entry).collect();
        let has_member = entries.iter().any(|&entry| self.entries[entry].named_by != 0);
        entries.extend(self.group.iter().filter(|_| has_member).map(|&(_, group)| group));
        entries
    }

    fn distinct_entries(&self, steps: &[Step]) -> Vec<usize> {
        let mut entries = self.entries_of(steps);
        entries.sort_unstable();
        entries.dedup();
        entries
    }

    fn count(&mut self, steps: &[Step], region: usize, heat: Heat, now: Nanos) {
        self.stacks += 1;
        add(&mut self.sampled, heat.total());
        let root = steps.iter().rfind(|step| step.role != Role::System).map(|step| step.entry);
        if let Some(root) = root {
            add(&mut self.entries[root].as_root, heat.total());
            add(&mut self.entries[root].as_active_root, heat.active);
        }
        for step in steps {
            self.entries[step.entry].modules.entry(step.module).and_modify(|time| add(time, heat.total()));
        }
        for index in self.entries_of(steps).into_iter().chain([region]) {
            let entry = &mut self.entries[index];
            if std::mem::replace(&mut entry.counted_in, self.stacks) != self.stacks {
                entry.heat = entry.heat.and(Heat { active: 0, ..heat });
                add(&mut entry.since_last_visit, heat.active);
                entry.by_region.add(region, heat.removable(), self.turn);
                entry.roots.extend(root);
                entry.sampled_at = now;
            }
        }
    }

    /// Gives a stack's time to its innermost target. A line also keeps what it spends in a library that has no lines, since
    /// the user may be able to change only the call. No function keeps the time of generated code that it only enters.
    fn find_owners(&mut self, steps: &[Step], time: Nanos) {
        let is_line = |step: &Step| self.entries[step.entry].site.target.kind == TargetKind::Line;
        let targets = || steps.iter().enumerate().filter(|(_, step)| step.role == Role::Target);
        let Some((place, innermost)) = targets().next() else { return };
        let is_entered = steps[..place].iter().any(|step| step.module == Frame::GENERATED.module());
        let function = (!is_line(innermost) && (!is_entered || self.scope.names_code())).then_some(innermost.entry);
        let line = targets()
            .find(|(_, step)| is_line(step))
            .filter(|(at, line)| *at == place || line.module != innermost.module);
        let caller = targets().map(|(_, step)| step.entry).find(|&entry| entry != innermost.entry);

        caller
            .into_iter()
            .for_each(|caller| add(self.entries[innermost.entry].callers.entry(caller).or_default(), time));
        function.into_iter().for_each(|function| add(&mut self.entries[function].own, time));
        if let Some((place, line)) = line {
            let whole = steps.get(place + 1).filter(|next| next.role == Role::Whole).map(|next| next.entry);
            add(&mut self.entries[line.entry].own, time);
            self.entries[line.entry].whole = whole;
            whole.into_iter().for_each(|whole| add(&mut self.entries[whole].of_lines, time));
        }
    }

    /// Adds a stack to the tree, under its binary. Of the system's code, only the function that the program called shows.
    fn add_path(&mut self, steps: &[Step], region: usize, heat: Heat) {
        let outermost = steps.iter().rposition(|step| step.role != Role::System).unwrap_or(0);
        let module = steps.get(outermost).map(|step| step.module);
        let other = if module == Some(Frame::PYTHON.module()) { "Python" } else { UNKNOWN };
        let name = module.and_then(|module| self.modules.get(&module)).map_or(other.into(), |loaded| loaded.name());
        let root = self.entry(Site::named(name, Role::Outside));
        let mut path: Vec<&Step> = steps.iter().take(outermost + 1).rev().collect();
        path.dedup_by(|inner, outer| {
            inner.entry == outer.entry || (inner.role, outer.role) == (Role::System, Role::System)
        });
        let path: Vec<usize> =
            [root].into_iter().chain(path.iter().map(|step| step.entry).skip_while(|&entry| entry == root)).collect();
        self.calls.add(&path, heat.total(), |parts| parts.add(region, heat.removable(), self.turn));
    }
}
