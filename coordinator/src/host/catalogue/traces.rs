//! Gives the stacks of a trace their lines and functions.

use super::Catalogue;
use causal_analysis::record::requests::{Parts, Trace};
use causal_engine::shared::Shared;
use std::collections::HashMap;
use std::rc::Rc;

impl Catalogue<'_> {
    /// `stacks` has the frames for the numbers that `trace` uses. Those with the same targets become one.
    pub fn name_stacks(&mut self, shared: &Shared, trace: &mut Trace, stacks: &[Rc<[u64]>]) {
        let (mut numbers, mut known, mut places) = (HashMap::new(), HashMap::new(), HashMap::new());
        let mut rename = |parts: &mut Parts| {
            for (stack, _) in parts.iter_mut() {
                *stack = *numbers.entry(*stack).or_insert_with(|| {
                    let steps = stacks.get(*stack).map(|frames| self.steps(shared, frames)).unwrap_or_default();
                    let mut path = Vec::new();
                    for entry in self.entries_of(&steps).into_iter().rev() {
                        let place = *places.entry(entry).or_insert_with(|| {
                            trace.places.push(self.entries[entry].site.target.clone());
                            trace.places.len() - 1
                        });
                        path.extend((!path.contains(&place)).then_some(place));
                    }
                    *known.entry(path).or_insert_with_key(|path| {
                        trace.stacks.push(path.clone());
                        trace.stacks.len() - 1
                    })
                });
            }
        };
        rename(&mut trace.busy);
        for request in &mut trace.requests {
            [&mut request.own, &mut request.before, &mut request.held, &mut request.beside]
                .into_iter()
                .for_each(&mut rename);
        }
    }
}
