//! The sampled stacks as a tree of the catalogue's entries. Arithmetic only.

use super::parts::Parts;
use causal_engine::Nanos;
use std::collections::HashMap;

/// Past this, new paths end at their last known node.
const MOST_NODES: usize = 300_000;
/// A longer path loses its middle.
const ENDS: (usize, usize) = (40, 60);

/// An entry, as it was reached by one path.
pub(super) struct Node {
    pub parent: Option<usize>,
    pub entry: usize,
    pub total: Nanos,
    pub own: Nanos,
    pub by_region: Parts,
}

/// A node comes after its parent.
#[derive(Default)]
pub(super) struct CallTree {
    pub nodes: Vec<Node>,
    children: HashMap<(Option<usize>, usize), usize>,
}

impl CallTree {
    /// Adds a path, outermost first, and has `divide` add to each node's time by region.
    pub fn add(&mut self, path: &[usize], time: Nanos, divide: impl Fn(&mut Parts)) {
        let (outer, inner) = path.split_at(path.len().min(ENDS.0));
        let mut parent = None;
        for &entry in outer.iter().chain(&inner[inner.len().saturating_sub(ENDS.1)..]) {
            if self.nodes.len() >= MOST_NODES && !self.children.contains_key(&(parent, entry)) {
                break;
            }
            let index = *self.children.entry((parent, entry)).or_insert(self.nodes.len());
            if index == self.nodes.len() {
                self.nodes.push(Node { parent, entry, total: 0, own: 0, by_region: Parts::default() });
            }
            self.nodes[index].total = self.nodes[index].total.saturating_add(time);
            divide(&mut self.nodes[index].by_region);
            parent = Some(index);
        }
        parent.into_iter().for_each(|leaf| self.nodes[leaf].own = self.nodes[leaf].own.saturating_add(time));
    }

    /// The heaviest `most` nodes at most, each with the place of its parent among them.
    pub fn heaviest(&self, most: usize) -> Vec<(Option<usize>, &Node)> {
        let mut order: Vec<usize> = (0..self.nodes.len()).collect();
        // No node outweighs its parent, and the sort is stable.
        order.sort_by_key(|&index| std::cmp::Reverse(self.nodes[index].total));
        order.truncate(most);
        let places: HashMap<usize, usize> = order.iter().enumerate().map(|(place, &index)| (index, place)).collect();
        order
            .iter()
            .map(|&index| &self.nodes[index])
            .map(|node| (node.parent.map(|parent| places[&parent]), node))
            .collect()
    }

    /// The nodes with neither a `covering` entry nor an ancestor that has one.
    pub fn uncovered(&self, covering: impl Fn(usize) -> bool) -> impl Iterator<Item = &Node> {
        let mut covered: Vec<bool> = Vec::with_capacity(self.nodes.len());
        self.nodes.iter().filter(move |node| {
            covered.push(node.parent.is_some_and(|parent| covered[parent]) || covering(node.entry));
            covered.last() == Some(&false)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree() -> CallTree {
        let mut tree = CallTree::default();
        [(&[0, 1][..], 1), (&[0, 2, 3], 5), (&[0, 2], 2), (&[0], 4)]
            .iter()
            .for_each(|&(path, time)| tree.add(path, time, |_| {}));
        tree
    }

    #[test]
    fn the_heaviest_nodes_keep_their_parents() {
        let kept: Vec<_> =
            tree().heaviest(3).iter().map(|(parent, node)| (*parent, node.entry, node.total, node.own)).collect();
        assert_eq!(kept, [(None, 0, 12, 4), (Some(0), 2, 7, 2), (Some(1), 3, 5, 5)]);
    }

    #[test]
    fn a_target_covers_what_it_calls_and_not_its_callers() {
        assert_eq!(tree().uncovered(|entry| entry == 2).map(|node| node.entry).collect::<Vec<_>>(), [0, 1]);
    }
}
