//! A set of ranks, and how it is written.

use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// Ranks, written as in `0,4-7`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RankSet(RangeInclusiveSet<u32>);

impl RankSet {
    /// Its runs of ranks, ascending.
    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<u32>> {
        self.0.iter().cloned()
    }

    /// How many it has.
    pub fn count(&self) -> u64 {
        self.ranges().map(|range| u64::from(range.end() - range.start()) + 1).sum()
    }

    /// Adds those of another.
    pub fn add(&mut self, more: &RankSet) {
        self.0.extend(more.ranges());
    }

    /// The ranks of a job of this size that it lacks.
    pub fn missing(&self, size: u32) -> RankSet {
        RankSet(size.checked_sub(1).map(|last| self.0.gaps(&(0..=last)).collect()).unwrap_or_default())
    }

    /// `rank 3` or `ranks 0,4-7`, cut short if it is long.
    pub fn in_words(&self) -> String {
        const MOST_RANGES: usize = 8;
        let shown = RankSet(self.ranges().take(MOST_RANGES).collect());
        match (self.count(), self.count() - shown.count()) {
            (1, _) => format!("rank {shown}"),
            (_, 0) => format!("ranks {shown}"),
            (_, more) => format!("ranks {shown} and {more} more"),
        }
    }
}

impl FromIterator<u32> for RankSet {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> RankSet {
        RankSet(ranks.into_iter().map(|rank| rank..=rank).collect())
    }
}

impl FromStr for RankSet {
    type Err = String;

    fn from_str(text: &str) -> Result<RankSet, String> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (!range.is_empty()).then_some(range)
        };
        let ranges = text.split([',', ';']).filter(|item| !item.trim().is_empty()).map(range);
        ranges.collect::<Option<_>>().map(RankSet).ok_or_else(|| "expected ranks and ranges, such as 0,4-7".into())
    }
}

impl TryFrom<String> for RankSet {
    type Error = String;

    fn try_from(text: String) -> Result<RankSet, String> {
        text.parse()
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let item = |range: RangeInclusive<u32>| match range.into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        out.write_str(&self.ranges().map(item).collect::<Vec<_>>().join(","))
    }
}

impl From<RankSet> for String {
    fn from(ranks: RankSet) -> String {
        ranks.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_spelling_of_a_set_gives_the_same_text() {
        let ranks: RankSet = " 7, 4 - 6;0,5,".parse().unwrap();
        assert_eq!((ranks.to_string().as_str(), ranks.count()), ("0,4-7", 5));
        assert_eq!(ranks.missing(9).in_words(), "ranks 1-3,8");
        for text in ["-1", "3-1", "a", "1 2", "4294967296"] {
            assert!(text.parse::<RankSet>().is_err(), "{text}");
        }
    }
}
