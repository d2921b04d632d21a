//! Notices a thread that waits for a message by making wrapped calls in a loop, as MPI does over TCP.
//!
//! Each turn is a stretch or two of a microsecond, which few samples find. So the sites are remembered, and what is brief
//! and begins at one is no work.

use super::recent::Recent;
use super::stretch::Site;

/// The latest sites that such loops came back to.
#[derive(Clone, Debug, Default)]
pub(super) struct Polls(Recent<(), 16>);

impl Polls {
    pub fn add(&mut self, site: Site) {
        self.0.entry(site.0);
    }

    /// Whether a loop makes a call at `site`, or comes back to it.
    #[inline]
    pub fn include(&self, site: Site) -> bool {
        [site, site.returning()].into_iter().any(|site| self.0.get(site.0).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_site_of_a_loop_is_kept() {
        for stride in 1..100 {
            let (mut polls, sites) = (Polls::default(), [1, 2, 3, 4].map(|call| Site(call * stride)));
            sites.into_iter().for_each(|site| polls.add(site));
            assert!(sites.into_iter().all(|site| polls.include(site)) && !polls.include(Site(0)), "{stride}");
        }
    }
}
