//! Notices a thread that waits for a message by making wrapped calls in a loop, as MPI does over TCP.
//!
//! Each turn is a stretch or two of a microsecond, which few samples find. So the sites are remembered, and what is brief
//! and begins at one is no work.

use super::stretch::Site;

const SLOTS: usize = 16;

/// The latest sites that such loops came back to.
#[derive(Clone, Debug, Default)]
pub(super) struct Polls([Option<Site>; SLOTS]);

impl Polls {
    pub fn add(&mut self, site: Site) {
        self.0[site.0 as usize % SLOTS] = Some(site);
    }

    /// Whether a loop makes a call at `site`, or comes back to it.
    #[inline]
    pub fn include(&self, site: Site) -> bool {
        [site, site.returning()].into_iter().any(|site| self.0[site.0 as usize % SLOTS] == Some(site))
    }
}
