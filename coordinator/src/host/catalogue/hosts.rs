//! Targets as the other hosts of a job know them: by the build of a binary and an address in its file.
//!
//! Names can depend on where a binary lies. A host that has another name for a target than the leader takes the leader's.

use super::{Catalogue, Step, python};
use crate::planner::Candidate;
use crate::protocol::answer::Choice;
use crate::protocol::question::Anchor;
use causal_analysis::record::{Binary, Target};
use causal_engine::shared::{Frame, Shared};
use std::path::PathBuf;

impl Catalogue<'_> {
    /// The candidates as they go to the leader. Only a run that `spans_hosts` needs to say where they are.
    pub fn offer(&self, shared: &Shared, candidates: Vec<Candidate>, spans_hosts: bool) -> Choice {
        let offer = |mut candidate: Candidate| {
            let anchor = spans_hosts.then(|| self.anchor(shared, &candidate.target)).flatten();
            [&mut candidate.target].into_iter().chain(&mut candidate.within).for_each(|target| self.rename(target));
            (candidate, anchor)
        };
        let builds = spans_hosts.then(|| self.binaries()).into_iter().flatten();
        Choice {
            candidates: candidates.into_iter().map(offer).collect(),
            members: self.found_members(),
            builds: builds.map(|Binary { path, build }| (Choice::key(&path).into(), Some(build))).collect(),
        }
    }

    pub fn anchor(&self, shared: &Shared, target: &Target) -> Option<Anchor> {
        let entry = &self.entries[*self.indices.get(target)?];
        let (frame, depth) = entry.first_met?;
        if let Some(symbol) = python::symbol_at(shared, frame) {
            let path = entry.site.file.clone()?;
            let binary = Binary { build: self.sources.get(&path)?.clone()?, path };
            return Some(Anchor { binary, address: 0, symbol: Some(symbol), depth });
        }
        let loaded = self.modules.get(&frame.module())?;
        let binary = Binary { path: loaded.path.to_string_lossy().into(), build: loaded.binary.as_ref()?.build() };
        Some(Anchor { binary, address: frame.file_address(), symbol: None, depth })
    }

    /// Gives a target of this host the name by which the leader knows it.
    pub(super) fn rename(&self, target: &mut Target) {
        if let Some(alias) = self.aliases.get(target) {
            target.clone_from(alias);
        }
    }

    /// This host's name for a target, if it has that build. The program need not have run there yet.
    pub fn adopt(&mut self, shared: &Shared, target: &Target, anchor: &Anchor) -> Option<Target> {
        let step = *match &anchor.symbol {
            Some(symbol) => self.expect_python(shared, symbol, Some(&anchor.binary.build)),
            None => self.expect_native(shared, anchor),
        }?
        .get(anchor.depth)?;
        let own = Some(self.entries[step.entry].site.target.clone()).filter(|own| own.kind == target.kind)?;
        self.aliases.insert(own.clone(), target.clone());
        Some(own)
    }

    fn expect_native(&mut self, shared: &Shared, anchor: &Anchor) -> Option<Vec<Step>> {
        let is_meant = |binary: &std::rc::Rc<crate::symbols::Binary>| binary.build() == anchor.binary.build;
        shared.modules.iter().for_each(|(index, _)| _ = self.load(shared, index));
        let loaded = self.modules.iter().filter(|(_, loaded)| loaded.binary.as_ref().is_some_and(is_meant));
        let module = loaded.map(|(&index, _)| index).min().or_else(|| {
            let paths = self.program.clone().into_iter().chain([PathBuf::from(&anchor.binary.path)]);
            let mut paths = paths.filter_map(|path| path.canonicalize().ok());
            let path = paths.find(|path| self.profiler.binary(path).as_ref().is_some_and(is_meant))?;
            self.expect_module(shared, &path)
        })?;
        Some(self.resolve(shared, Frame::new(module, anchor.address)).to_vec())
    }
}
