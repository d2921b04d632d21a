//! A function's control flow, and the instructions in it that run once for each visit to a piece of source.
//!
//! Optimised code has many starts for one line: it is scheduled between other lines, copied onto several paths, and
//! may hold a loop of its own. The line table alone cannot tell a second copy from a second piece.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};
use std::collections::{BTreeMap, BTreeSet};

type Addresses = BTreeSet<u64>;

/// The instructions that can be reached from a function's entry, each with those that can follow it.
pub struct Flow {
    entry: u64,
    successors: BTreeMap<u64, Vec<u64>>,
    predecessors: BTreeMap<u64, Vec<u64>>,
}

impl Flow {
    /// `pieces` are the function's stretches of machine code, each with its address.
    pub fn new<'a>(entry: u64, pieces: impl Iterator<Item = (u64, &'a [u8])>) -> Self {
        let mut successors = BTreeMap::new();
        let (mut switches, mut padding) = (Vec::new(), Addresses::new());
        for (address, code) in pieces {
            for instruction in Decoder::with_ip(64, code, address, DecoderOptions::NONE) {
                let (at, next, target) = (instruction.ip(), instruction.next_ip(), instruction.near_branch_target());
                let following = match instruction.flow_control() {
                    FlowControl::ConditionalBranch => vec![next, target],
                    FlowControl::UnconditionalBranch => vec![target],
                    FlowControl::Return | FlowControl::Exception | FlowControl::IndirectBranch => vec![],
                    _ => vec![next],
                };
                switches.extend((instruction.flow_control() == FlowControl::IndirectBranch).then_some(at));
                padding.extend(matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3).then_some(at));
                successors.insert(at, following);
            }
        }

        // A jump table is not read. Its cases are taken to be the blocks that nothing else leads to.
        let led_to: Addresses =
            successors.iter().filter(|(at, _)| !padding.contains(at)).flat_map(|(_, next)| next).copied().collect();
        let is_orphan = |at: &u64| *at != entry && !led_to.contains(at) && !padding.contains(at);
        let cases: Vec<_> = successors.keys().copied().filter(is_orphan).collect();
        successors.extend(switches.into_iter().map(|switch| (switch, cases.clone())));

        let reachable = spread(&successors, [entry], |_| true);
        successors.retain(|at, _| reachable.contains(at));
        let mut predecessors = BTreeMap::<_, Vec<_>>::new();
        for (&at, following) in &successors {
            following.iter().for_each(|&next| predecessors.entry(next).or_default().push(at));
        }
        Self { entry, successors, predecessors }
    }

    /// Chooses among the `starts` of one piece of source, so that each visit passes one of those chosen.
    /// `is_foreign` tells the instructions of other source. None if a loop hides the visits.
    pub fn once_per_visit(&self, starts: &Addresses, is_foreign: impl Fn(u64) -> bool) -> Option<Addresses> {
        let mut chosen = Addresses::new();
        let mut repeating = Addresses::new();
        for start in self.in_order_of_execution().into_iter().filter(|at| starts.contains(at)) {
            let is_open = |at: u64| !chosen.contains(&at);
            // The end of a line can be marked at the head of the next line's loop, which holds none of its code.
            let cycle = self.cycle(start, is_open);
            if cycle.iter().any(|&at| is_foreign(at)) && !cycle.iter().all(|&at| is_foreign(at)) {
                repeating.insert(start);
            } else if !spread(&self.successors, [self.entry], is_open).contains(&start) {
                continue;
            }
            chosen.insert(start);
        }

        // A piece that was moved onto one of the paths to the rest would count that path twice.
        for start in chosen.clone() {
            let is_open = |at: u64| at == start || !chosen.contains(&at) || repeating.contains(&at);
            let onward = spread(&self.successors, self.next(start), is_open);
            if !self.ends(start) && !onward.iter().any(|&at| at == start || repeating.contains(&at) || self.ends(at)) {
                let meets_another = onward.iter().chain([&start]).flat_map(|&at| self.next(at)).any(|at| !is_open(at));
                if meets_another {
                    chosen.remove(&start);
                }
            }
        }
        let moved: Option<Vec<_>> = chosen.into_iter().map(|start| self.outside_own_loop(start, &is_foreign)).collect();
        Some(moved?.into_iter().flatten().collect())
    }

    /// The ways into, or else out of, the loop that `start` is in, if that loop is wholly the source's own.
    fn outside_own_loop(&self, start: u64, is_foreign: impl Fn(u64) -> bool) -> Option<Addresses> {
        let own_loop = self.cycle(start, |at| at == start || !is_foreign(at));
        let beside = |edges: &BTreeMap<u64, Vec<u64>>| -> Addresses {
            own_loop
                .iter()
                .filter_map(|at| edges.get(at))
                .flatten()
                .copied()
                .filter(|at| !own_loop.contains(at))
                .collect()
        };
        let (entrances, exits) = (beside(&self.predecessors), beside(&self.successors));
        // An endless loop is visited once, so its turns are what was meant.
        if exits.is_empty() {
            return Some([start].into());
        }
        if !own_loop.contains(&self.entry) && entrances.iter().all(|&at| self.next(at).all(|at| own_loop.contains(&at)))
        {
            return Some(entrances);
        }
        let comes_from_loop = |at| self.predecessors[at].iter().all(|from| own_loop.contains(from));
        exits.iter().all(|at| self.successors.contains_key(at) && comes_from_loop(at)).then_some(exits)
    }

    /// Whether two instructions run equally often, because they can only take turns.
    pub fn run_alike(&self, one: u64, other: u64) -> bool {
        let leads = |first: u64, second: u64| {
            let between = spread(&self.successors, self.next(first), |at| at != second);
            let before_first = spread(&self.successors, self.next(second).chain([self.entry]), |at| at != first);
            let arrives = between.iter().chain([&first]).any(|&at| self.next(at).any(|next| next == second));
            arrives
                && !self.ends(first)
                && !between.iter().any(|&at| at == first || self.ends(at))
                && !before_first.contains(&second)
        };
        one == other || leads(one, other) || leads(other, one)
    }

    fn next(&self, at: u64) -> impl Iterator<Item = u64> {
        self.successors.get(&at).into_iter().flatten().copied()
    }

    /// Whether control can leave the function here.
    fn ends(&self, at: u64) -> bool {
        self.next(at).next().is_none() || self.next(at).any(|next| !self.successors.contains_key(&next))
    }

    /// The instructions on the open paths from `start` back to itself.
    fn cycle(&self, start: u64, is_open: impl Fn(u64) -> bool) -> Addresses {
        let onward = spread(&self.successors, self.next(start), &is_open);
        spread(&self.predecessors, [start], |at| onward.contains(&at))
    }

    /// Reverse post-order, in which an instruction comes after all that must run before it.
    fn in_order_of_execution(&self) -> Vec<u64> {
        let (mut finished, mut seen) = (Vec::new(), Addresses::from([self.entry]));
        let mut path = vec![self.entry];
        while let Some(&at) = path.last() {
            match self.next(at).find(|next| self.successors.contains_key(next) && !seen.contains(next)) {
                Some(next) => {
                    seen.insert(next);
                    path.push(next);
                }
                None => finished.extend(path.pop()),
            }
        }
        finished.reverse();
        finished
    }
}

/// Everything that can be reached from `from` through open instructions.
fn spread(
    edges: &BTreeMap<u64, Vec<u64>>,
    from: impl IntoIterator<Item = u64>,
    is_open: impl Fn(u64) -> bool,
) -> Addresses {
    let (mut reached, mut pending) = (Addresses::new(), Vec::from_iter(from));
    while let Some(at) = pending.pop() {
        if is_open(at) && reached.insert(at) {
            pending.extend(edges.get(&at).into_iter().flatten());
        }
    }
    reached
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    /// Two bytes: a branch, a jump, an indirect jump, a return, padding, an addition, or anything at all.
    fn instruction() -> impl Strategy<Value = [u8; 2]> {
        let near = || (-12..12i8).prop_map(|steps| (2 * steps).cast_unsigned());
        prop_oneof![
            4 => near().prop_map(|offset| [0x74, offset]),
            1 => near().prop_map(|offset| [0xeb, offset]),
            1 => proptest::sample::select(&[[0xff, 0xe0], [0xf3, 0xc3], [0x66, 0x90]][..]),
            8 => Just([0x01, 0xc0]),
            1 => any::<[u8; 2]>(),
        ]
    }

    proptest! {
        #![proptest_config(Config {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn in_any_code_only_reachable_instructions_are_chosen(
            entry in prop_oneof![Just(0), Just(0x1000), Just(u64::MAX - 21)],
            code in vec(instruction(), 0..32),
            starts in vec(0..64u64, 0..6),
            foreign in any::<u64>(),
        ) {
            let flow = Flow::new(entry, [(entry, code.as_flattened())].into_iter());
            let starts = starts.into_iter().map(|offset| entry.wrapping_add(offset & !1)).collect();
            let chosen = flow.once_per_visit(&starts, |at| foreign >> (at % 64) & 1 == 1).unwrap_or_default();
            prop_assert!(chosen.iter().all(|at| *at == entry || flow.successors.contains_key(at)), "{chosen:?}");
        }
    }
}
