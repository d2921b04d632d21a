//! A run of failed polls, which is one wait from the first of them.

use super::moment::Moment;

/// The most poll times that are kept. Past it, every other one is dropped.
const KEPT: usize = 256;

/// The polls of one thread for one thing, all answered "not ready".
#[derive(Debug)]
pub(super) struct FailedPolls {
    pub first: Moment,
    /// Real time of the last that the runtime itself refused.
    pub last_refused_ns: i64,
    /// The virtual time of every `stride`th poll.
    times: Vec<i64>,
    stride: u64,
    count: u64,
    last_ns: i64,
}

impl FailedPolls {
    pub fn new(first: Moment) -> Self {
        Self { first, last_refused_ns: i64::MIN, times: Vec::new(), stride: 1, count: 0, last_ns: 0 }
    }

    pub fn add(&mut self, virtual_ns: i64) {
        if self.count.is_multiple_of(self.stride) {
            if self.times.len() == KEPT {
                self.times = self.times.iter().copied().step_by(2).collect();
                self.stride *= 2;
            }
            self.times.push(virtual_ns);
        }
        self.count += 1;
        self.last_ns = virtual_ns;
    }

    /// The virtual time of the poll that would have succeeded had the work ended at `end_ns`, if one would have.
    ///
    /// Going back to a poll, and not to `end_ns` itself, keeps whatever the thread does between two polls.
    pub fn first_since(&self, end_ns: i64) -> Option<i64> {
        if end_ns > self.last_ns {
            return None;
        }
        let next = self.times.partition_point(|&time| time < end_ns);
        let Some(&before) = next.checked_sub(1).and_then(|index| self.times.get(index)) else {
            return self.times.first().copied();
        };
        let (after, polls) = match self.times.get(next) {
            Some(&after) => (after, self.stride),
            None => (self.last_ns, (self.count - 1) % self.stride),
        };
        let interval = ((after - before) as u64 / polls.max(1)).max(1);
        Some(after.min(before + ((end_ns - before) as u64).next_multiple_of(interval) as i64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn polls(times: impl IntoIterator<Item = i64>) -> FailedPolls {
        let mut polls = FailedPolls::new(Moment::default());
        times.into_iter().for_each(|time| polls.add(time));
        polls
    }

    #[test]
    fn work_between_two_polls_is_never_cut_short() {
        let polls = polls([0, 4000, 4005, 4010]);
        assert_eq!(polls.first_since(-5), Some(0));
        assert_eq!(polls.first_since(100), Some(4000));
        assert_eq!(polls.first_since(4011), None);
    }

    #[test]
    fn a_million_polls_are_placed_exactly_in_bounded_memory() {
        let polls = polls((0..1_000_000).map(|n| n * 10));
        assert!(polls.times.len() <= KEPT);
        assert_eq!(polls.first_since(1_234_561), Some(1_234_570));
        assert_eq!(polls.first_since(9_999_981), Some(9_999_990));
    }
}
