//! Merges the runs' trees of calls, and finds the usual way to a target.

use crate::record::{ByRegion, Calls, Run, Target, TargetKind, add_by_region};
use crate::report::Call;
use std::collections::HashMap;

/// The calls of all runs.
#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Call>,
    /// Each target's nodes, without those that it reaches from itself.
    outermost: HashMap<Target, Vec<usize>>,
}

/// Several trees as one, in which a node comes after its parent.
pub fn merge_calls<'a>(trees: impl IntoIterator<Item = &'a Calls>) -> Vec<Call> {
    let (mut nodes, mut known) = (Vec::new(), HashMap::new());
    for calls in trees {
        let mut merged: Vec<usize> = Vec::new();
        for &(parent, place, total_ns, own_ns) in &calls.nodes {
            // The numbers come from a file.
            let Some(target) = calls.places.get(place).filter(|_| parent <= merged.len()) else { break };
            let parent = parent.checked_sub(1).map(|index| merged[index]);
            let index = *known.entry((parent, target)).or_insert_with(|| {
                nodes.push(Call { parent, target: target.clone(), ..Call::default() });
                nodes.len() - 1
            });
            let node = &mut nodes[index];
            (node.total_ns, node.own_ns) = (node.total_ns.saturating_add(total_ns), node.own_ns.saturating_add(own_ns));
            calls.by_region.get(merged.len()).inspect(|more| add_by_region(&mut node.by_region, more));
            merged.push(index);
        }
    }
    nodes
}

/// A node and its callers, as far as a stack can be deep. A file may claim any depth.
fn lineage(nodes: &[Call], from: Option<usize>) -> impl Iterator<Item = &Call> {
    std::iter::successors(from.map(|index| &nodes[index]), |node| Some(&nodes[node.parent?])).take(256)
}

impl Tree {
    pub fn of(runs: &[&Run]) -> Tree {
        let mut tree = Tree { nodes: merge_calls(runs.iter().map(|run| &run.summary.calls)), ..Tree::default() };
        for (index, node) in tree.nodes.iter().enumerate() {
            if !lineage(&tree.nodes, node.parent).any(|caller| caller.target == node.target) {
                tree.outermost.entry(node.target.clone()).or_default().push(index);
            }
        }
        tree
    }

    pub fn outermost(&self, target: &Target) -> &[usize] {
        self.outermost.get(target).map_or(&[], |nodes| nodes)
    }

    /// For each node, the part of its time in which `target` was on the stack too.
    pub fn in_common_with(&self, target: &Target) -> Vec<ByRegion> {
        let mut common = vec![ByRegion::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            if node.target == *target || node.parent.is_some_and(|parent| !common[parent].is_empty()) {
                common[index].clone_from(&node.by_region);
            }
        }
        for node in self.outermost(target).iter().map(|&index| &self.nodes[index]) {
            for caller in std::iter::successors(node.parent, |&index| self.nodes[index].parent) {
                add_by_region(&mut common[caller], &node.by_region);
            }
        }
        common
    }

    /// The binary and the functions on the heaviest path to `target`, outermost first. A function is its own last.
    pub fn path_to(&self, target: &Target) -> Vec<String> {
        let heaviest = self.outermost(target).iter().copied().rev().max_by_key(|&index| self.nodes[index].total_ns);
        let functions =
            lineage(&self.nodes, heaviest).map(|node| &node.target).filter(|place| place.kind == TargetKind::Function);
        let mut path: Vec<String> = functions.map(|place| place.name.clone()).collect();
        path.reverse();
        path
    }
}
