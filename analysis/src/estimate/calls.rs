//! Merges the runs' trees of calls, and finds the usual way to a target.

use crate::record::{Calls, Run, Target, TargetKind};
use crate::report::Call;
use std::collections::HashMap;

/// The calls of all runs.
#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Call>,
    /// Each target's node with the most time.
    heaviest: HashMap<Target, usize>,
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
                nodes.push(Call { parent, target: target.clone(), total_ns: 0, own_ns: 0 });
                nodes.len() - 1
            });
            let node = &mut nodes[index];
            (node.total_ns, node.own_ns) = (node.total_ns.saturating_add(total_ns), node.own_ns.saturating_add(own_ns));
            merged.push(index);
        }
    }
    nodes
}

impl Tree {
    pub fn of(runs: &[&Run]) -> Tree {
        let mut tree = Tree { nodes: merge_calls(runs.iter().map(|run| &run.summary.calls)), ..Tree::default() };
        for (index, node) in tree.nodes.iter().enumerate() {
            let best = tree.heaviest.entry(node.target.clone()).or_insert(index);
            if node.total_ns > tree.nodes[*best].total_ns {
                *best = index;
            }
        }
        tree
    }

    /// The binary and the functions on the heaviest path to `target`, outermost first. A function is its own last.
    pub fn path_to(&self, target: &Target) -> Vec<String> {
        let nodes = std::iter::successors(self.heaviest.get(target).copied(), |&index| self.nodes[index].parent);
        let functions = nodes.map(|index| &self.nodes[index].target).filter(|place| place.kind == TargetKind::Function);
        let mut path: Vec<String> = functions.map(|place| place.name.clone()).collect();
        path.reverse();
        path
    }
}
