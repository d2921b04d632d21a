//! Has the engine count all sorts of progress that it can find, in a program that marks none.

use causal_analysis::record::{Crew, Inferred};
use causal_engine::shared::{self, Shared};
use causal_engine::{MILLISECOND, Nanos};
use std::sync::atomic::Ordering::Relaxed;

/// The engine's names for [`Inferred::ALL`].
const SOURCES: [shared::Inferred; 4] =
    [shared::Inferred::Reply, shared::Inferred::Launch, shared::Inferred::PipedByte, shared::Inferred::Work];
/// A crew that worked this shortly before the last one did works to the end.
const TO_THE_END: Nanos = 50 * MILLISECOND;

pub(super) fn start(shared: &Shared) {
    for (inferred, source) in Inferred::ALL.into_iter().zip(SOURCES) {
        let name = inferred.name().as_bytes();
        let mark = |point: &shared::Point| point.is_automatic.store(1, Relaxed);
        let index = shared.intern(&shared.points, causal_engine::digest(u64::MAX - 1, name), &[name], mark);
        shared.settings.inferred[source as usize].store(index.map_or(0, |index| index as u64 + 1), Relaxed);
    }
}

pub(super) fn stop(shared: &Shared) {
    shared.settings.inferred.iter().for_each(|point| point.store(0, Relaxed));
}

/// What the analysis needs to know of each crew. A program that `goes_on` has cut no thread off.
pub(super) fn crews(shared: &Shared, goes_on: bool) -> Vec<Crew> {
    let end = shared.crews.iter().map(|crew| crew.worked_at.load(Relaxed)).max().unwrap_or(0);
    let describe = |crew: &shared::Crew| {
        let half = crew.work.load(Relaxed) / 2;
        Crew {
            is_alone: crew.alone.load(Relaxed) > half,
            is_main: crew.main.load(Relaxed) > half,
            works_to_the_end: end.saturating_sub(crew.worked_at.load(Relaxed)) < TO_THE_END,
            makes_progress: crew.makes_progress.load(Relaxed) != 0,
            is_client: crew.is_client.load(Relaxed) != 0,
            is_cut_off: !goes_on && crew.unfinished.load(Relaxed) > 0,
        }
    };
    shared.crews.iter().map(describe).collect()
}
