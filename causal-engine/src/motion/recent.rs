//! A small map with no allocation, for what a thread remembers of its latest sites.

use crate::mix;

/// Any `N` keys fit together. In a slot chosen by its hash, a key could be pushed out by another on every turn of a loop.
///
/// Past that, a key takes a place at random: dropping the oldest would leave a loop of `N + 1` keys with none.
#[derive(Clone, Debug)]
pub(super) struct Recent<V, const N: usize> {
    keys: [u64; N],
    values: [V; N],
    /// How many keys have been given a place.
    added: usize,
}

impl<V: Copy + Default, const N: usize> Default for Recent<V, N> {
    fn default() -> Self {
        Recent { keys: [0; N], values: [V::default(); N], added: 0 }
    }
}

impl<V: Default, const N: usize> Recent<V, N> {
    #[inline]
    fn place_of(&self, key: u64) -> Option<usize> {
        self.keys.iter().take(self.added).position(|&held| held == key)
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<&V> {
        self.values.get(self.place_of(key)?)
    }

    /// The value of `key`, which starts as the default.
    pub fn entry(&mut self, key: u64) -> &mut V {
        let place = self.place_of(key).unwrap_or_else(|| {
            let place = if self.added < N { self.added } else { mix(key, self.added as u64) as usize % N };
            (self.keys[place], self.values[place]) = (key, V::default());
            self.added += 1;
            place
        });
        &mut self.values[place % N]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_takes_over_from_old_keys_and_one_that_is_too_long_keeps_most() {
        let hits_in_100_turns = |length: u64| {
            let mut recent = Recent::<bool, 8>::default();
            (1000..1100).for_each(|key| *recent.entry(key) = true);
            let mut turn = || (0..length).filter(|&key| std::mem::replace(recent.entry(key), true)).count();
            assert_eq!(turn(), 0);
            (0..200).map(|_| turn()).skip(100).sum::<usize>()
        };
        assert_eq!(hits_in_100_turns(8), 800);
        assert!(hits_in_100_turns(9) > 600);
    }
}
