//! Picks how far to slow a run down, and how far to speed a target up.

use causal_analysis::estimate::REFERENCE_SPEEDUP;

/// Even at the greatest speedup, the target takes this many times its native time. That much padding hides the
/// profiler's own work, which would otherwise count against the speedup.
const HEADROOM: f64 = 1.2;
/// At a round slowdown, a program's timers would keep in step with the kernel's tick, and be sampled always at the same places.
const OUT_OF_STEP: f64 = 1.0137;
/// Listed speedups make the slowdown greater up to this one. Past it, the user has to ask.
const GREATEST_UNASKED: u8 = 80;
/// The speedups that fill in a curve, in percent of the greatest, coarse before fine. Each comes twice, so that a stall
/// in one can be told.
const FILLING: [u16; 8] = [50, 20, 50, 20, 80, 35, 80, 35];
/// Filling starts after this many experiments at the reference speedup: sooner for a leader.
const LEADER_FILLS_AFTER: usize = 6;
const OTHERS_FILL_AFTER: usize = 14;

/// How many times slower a run's experiments are: as `asked`, or else as the listed speedups need. Baselines alone
/// need none, unless other runs are to be compared with them.
pub fn slowdown(asked: Option<f64>, listed: &[u8], end_to_end: bool) -> f64 {
    let greatest = listed.iter().copied().max();
    let needed =
        || HEADROOM * 100.0 / f64::from(100 - greatest.unwrap_or(0).clamp(REFERENCE_SPEEDUP, GREATEST_UNASKED));
    if greatest == Some(0) && !end_to_end { 1.0 } else { asked.unwrap_or_else(|| OUT_OF_STEP * needed()) }
}

/// The greatest speedup that a slowdown can reach.
pub fn reach(slowdown: f64) -> u8 {
    (100.0 - 100.0 * HEADROOM / slowdown + 1e-9) as u8
}

/// The user's list of speedups, if there is one.
pub struct Speedups {
    /// Those above 0, nearest the reference first, so that targets are first compared on equal terms.
    listed: Vec<u8>,
    zeros: usize,
    reach: u8,
}

impl Speedups {
    pub fn new(list: &[u8], slowdown: f64) -> Speedups {
        let reach = reach(slowdown);
        let mut listed: Vec<u8> =
            list.iter().filter(|&&speedup| speedup > 0).map(|&speedup| speedup.min(reach)).collect();
        listed.sort_by_key(|&speedup| (speedup.abs_diff(REFERENCE_SPEEDUP), u8::MAX - speedup));
        Speedups { zeros: list.len() - listed.len(), listed, reach }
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

    /// The speedup for a region. Its targets are read off the low end of its curve, which is flat unless the high end `moves`.
    pub fn for_region(&self, made: usize, moves: bool) -> u8 {
        let reference = u16::from(REFERENCE_SPEEDUP.min(self.reach));
        match made % 5 {
            1 | 4 if moves || made == 1 => (2 * reference).div_ceil(5) as u8,
            3 if moves => reference.div_ceil(5) as u8,
            2 => self.reach,
            _ => reference as u8,
        }
    }

    /// The speedup for a target that has had `made` experiments.
    pub fn choose(&self, made: usize, leading: bool) -> u8 {
        if !self.listed.is_empty() {
            return self.listed[made % self.listed.len()];
        }
        let filling = |turn: usize| match turn % (FILLING.len() + 2) {
            turn @ 2.. => ((FILLING[turn - 2] * u16::from(self.reach) + 50) / 100).max(1) as u8,
            _ => self.reach,
        };
        match made.checked_sub(if leading { LEADER_FILLS_AFTER } else { OTHERS_FILL_AFTER }) {
            // The reference has had its turns, unless the curve goes further.
            Some(since) if since % 2 == 0 => filling(since / 2 + if self.reach > REFERENCE_SPEEDUP { 0 } else { 2 }),
            _ => REFERENCE_SPEEDUP.min(self.reach),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How far the ticks of two seconds can misjudge the first fifth of a usual timer's period. Times are in milliseconds.
    fn worst_error(slowdown: f64) -> f64 {
        let error = |tick: f64, period: f64, start: f64| {
            let (period, count) = (period * slowdown, (2000.0 / tick) as u32);
            let hits = (0..count).filter(|&turn| ((start + f64::from(turn) * tick) / period).fract() < 0.2).count();
            (hits as f64 / f64::from(count) - 0.2).abs()
        };
        let pairs =
            [1.0, 4.0].into_iter().flat_map(|tick| [1.0, 5.0, 10.0, 1000.0 / 60.0].map(|period| (tick, period)));
        pairs.flat_map(|(tick, period)| [0.1, 0.9, 2.6].map(|start| error(tick, period, start))).fold(0.0, f64::max)
    }

    #[test]
    fn the_default_slowdown_keeps_timers_out_of_step_with_the_tick() {
        assert!(worst_error(slowdown(None, &[], false)) < 0.02 && worst_error(2.4) > 0.15);
    }
}
