//! Picks how far to speed a target up.

use causal_analysis::estimate::REFERENCE_SPEEDUP;

/// The speedups that fill in a curve, coarse before fine. Each comes twice, so that a stall in one can be told.
const FILLING: [u8; 12] = [25, 75, 25, 75, 90, 10, 90, 10, 35, 65, 35, 65];
/// Filling starts after this many experiments at the reference speedup: sooner for a leader.
const LEADER_FILLS_AFTER: usize = 6;
const OTHERS_FILL_AFTER: usize = 14;

/// The user's list of speedups, if there is one.
pub struct Speedups {
    /// Those above 0, nearest the reference first, so that targets are first compared on equal terms.
    listed: Vec<u8>,
    zeros: usize,
}

impl Speedups {
    pub fn new(list: &[u8]) -> Speedups {
        let mut listed: Vec<u8> = list.iter().copied().filter(|&speedup| speedup > 0).collect();
        listed.sort_by_key(|&speedup| (speedup.abs_diff(REFERENCE_SPEEDUP), u8::MAX - speedup));
        Speedups { zeros: list.len() - listed.len(), listed }
    }

    pub fn is_only_baseline(&self) -> bool {
        self.zeros > 0 && self.listed.is_empty()
    }

    pub fn is_one_fixed(&self) -> bool {
        self.zeros == 0 && !self.listed.is_empty() && self.listed.first() == self.listed.last()
    }

    /// Speedups per baseline, where the list asks for more baselines than the planner would make anyway.
    pub fn per_baseline(&self) -> Option<f64> {
        (self.zeros > self.listed.len()).then(|| self.listed.len() as f64 / self.zeros as f64)
    }

    /// The speedup for a target that has had `made` experiments.
    pub fn choose(&self, made: usize, leading: bool) -> u8 {
        if !self.listed.is_empty() {
            return self.listed[made % self.listed.len()];
        }
        match made.checked_sub(if leading { LEADER_FILLS_AFTER } else { OTHERS_FILL_AFTER }) {
            Some(since) if since % 2 == 0 => FILLING[since / 2 % FILLING.len()],
            _ => REFERENCE_SPEEDUP,
        }
    }
}
