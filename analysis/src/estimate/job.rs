//! What the experiments on a job, whose work is its progress, say of the whole of it.

use super::math::low_median;
use super::pairing::Contrast;
use super::stalls::Paired;
use super::whole_run::WholeRuns;
use super::windows::{Sums, Treatment};

/// Whether a speedup lets some threads run ahead of the others, so that their work is no measure of the job's.
///
/// Threads that wait for one another need `is_proved`, since their shares are noisy. Of those that do not, it is expected.
pub fn runs_ahead(contrasts: &[Contrast], is_proved: bool) -> bool {
    /// A smaller change in the busiest crew's share of the work moves no gain by much.
    const UNEVEN: f64 = 0.04;
    let share = |sums: &Sums| Some(sums.crew_ns / sums.visits).filter(|share| (0.02..0.98).contains(share));
    let suspects = contrasts.iter().filter(|contrast| is_proved || contrast.window.is_loose);
    let mut changes: Vec<f64> =
        suspects.filter_map(|contrast| Some(share(&contrast.window.sums)? / share(&contrast.base)? - 1.0)).collect();
    low_median(&mut changes).is_some_and(|change| change.abs() > UNEVEN) && changes.len() > 1
}

impl WholeRuns<'_> {
    /// How many times longer the runs would have been with nothing sped up.
    pub fn lengthening(&self, paired: &Paired) -> f64 {
        let sped_up = paired.contrasts.iter().filter(|(treatment, _)| matches!(treatment, Treatment::Speedup(_)));
        let add = |(before, after), Contrast { window, base, .. }: &Contrast| {
            (before + base.virtual_ns, after + window.sums.virtual_ns)
        };
        let (before, after): (f64, f64) = sped_up.flat_map(|(_, contrasts)| contrasts).fold((0.0, 0.0), add);
        // Noise in a few windows must not undo the run's own length.
        (1.0 + self.sped_up / self.total * (before / after - 1.0)).max(1.0)
    }

    /// The length of a run at native speed, and its standard error.
    pub fn length(&self, paired: &Paired) -> (Option<f64>, Option<f64>) {
        let (count, scale) = (self.lengths.len() as f64, self.lengthening(paired));
        let mean = self.lengths.iter().sum::<f64>() / count;
        let variance = self.lengths.iter().map(|length| (length - mean).powi(2)).sum::<f64>() / (count - 1.0);
        // A single run has no spread, but a part of its length is worked out from noisy windows.
        let error = if count > 1.0 { (variance / count).sqrt() } else { 0.0 }.hypot(mean * (scale - 1.0) / 10.0);
        ((mean > 0.0).then_some(mean * scale), (mean > 0.0).then_some(error))
    }
}
