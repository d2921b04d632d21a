//! A time, by region. Only what lies between two visits to a progress point counts. Arithmetic only.

use causal_engine::Nanos;

/// Regions are entries of the catalogue. A `turn` is a number that grows whenever a visit has been seen.
#[derive(Default)]
pub(super) struct Parts {
    /// Each region with its time before `turn`, and since.
    times: Vec<(usize, Nanos, Nanos)>,
    turn: u64,
}

impl Parts {
    pub fn add(&mut self, region: usize, time: Nanos, turn: u64) {
        if std::mem::replace(&mut self.turn, turn) != turn {
            self.times.iter_mut().for_each(|(_, before, since)| *before = before.saturating_add(std::mem::take(since)));
        }
        match self.times.iter_mut().find(|(known, ..)| *known == region) {
            Some((.., since)) => *since = since.saturating_add(time),
            None => self.times.push((region, 0, time)),
        }
    }

    /// The regions with the time that counts in `turn`.
    pub fn counted(&self, turn: u64) -> impl Iterator<Item = (usize, Nanos)> {
        let count = move |&(region, before, since): &(usize, Nanos, Nanos)| {
            (region, before.saturating_add(if turn == self.turn { 0 } else { since }))
        };
        self.times.iter().map(count).filter(|&(_, time)| time > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_counts_once_a_visit_has_followed_it() {
        let mut parts = Parts::default();
        [(7, 10, 0), (8, 1, 0), (7, 100, 1)].into_iter().for_each(|(region, time, turn)| parts.add(region, time, turn));
        assert_eq!([1, 2].map(|turn| Vec::from_iter(parts.counted(turn))), [[(7, 10), (8, 1)], [(7, 110), (8, 1)]]);
    }
}
