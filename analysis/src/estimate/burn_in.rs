//! Finds how long the program takes to settle after a switch, and leaves that time out.
//!
//! Queues, timers and the scheduler carry one experiment over into the next. So the bins of each *hold*, the time from one switch
//! to the next, are set against its later ones. Where holds of one sort agree that early bins differ, the burn-in covers those. A queue
//! that outlasts every hold shows only in a stage that [lags](super::Stages::lag), and a hold's burn-in lasts as long as that.

use super::math::critical_value;
use super::ratio::{ASSUMED_DEVIATION, ASSUMED_FREEDOM, LEAST_EXPOSURE, Measure};
use super::stages::LEAST_LAG;
use super::windows::{Point, Series, Sums, Treatment, Window};
use crate::record::{Metric, Target};
use crate::report::{Regime, Settling, Unrest};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// Burn-ins are this, doubled any number of times.
const SHORTEST_NS: u64 = 1_000_000;
/// A difference counts if chance would bring it about less often than this...
const FALSE_ALARM: f64 = 0.001;
/// ...and it is at least so large. One in the work for a visit must be as large as a lag.
const MATERIAL: f64 = 0.02;

/// What was in force, and at which speedup.
type Setting = (Treatment, u8);

/// The bins from one switch to the next.
struct Hold<'a> {
    bins: &'a [Window],
    before: Option<Setting>,
    /// The baselines of its series, and the first check.
    usual: (Sums, Option<Sums>),
}

/// The shortest burn-in that leaves a bin out.
fn level(bin: &Window) -> u64 {
    (bin.age_ns.unwrap_or(0) / SHORTEST_NS + 1).next_power_of_two().saturating_mul(SHORTEST_NS)
}

fn after(burn_in: u64, bins: &[Window]) -> &[Window] {
    &bins[bins.partition_point(|bin| bin.age_ns.is_some_and(|age| age < burn_in))..]
}

fn idles(sums: &Sums) -> bool {
    sums.idle_ns > MATERIAL * sums.virtual_ns
}

fn total<'a>(bins: impl IntoIterator<Item = &'a Window>) -> Sums {
    bins.into_iter().map(|bin| bin.sums).sum()
}

/// The logarithm of a measure in `first` over that in `second`, if both have one.
fn difference(measure: Measure, first: &Sums, second: &Sums) -> Option<f64> {
    Some((measure.of(first) / measure.of(second)).ln()).filter(|difference| difference.is_finite())
}

impl<'a> Hold<'a> {
    fn all_in(series: &'a Series) -> impl Iterator<Item = Hold<'a>> {
        let with = |treatment| series.windows.iter().filter(move |bin| bin.treatment == treatment);
        let opening = with(Treatment::Check).next().filter(|check| check.age_ns.is_none());
        let usual = (total(with(Treatment::Baseline)), opening.map(|check| check.sums));
        let setting = |bin: &Window| (bin.treatment, bin.speedup);
        let chunks = series.windows.chunk_by(move |earlier, later| later.goes_on && setting(earlier) == setting(later));
        chunks.scan(None, move |before, bins| Some(Hold { bins, before: before.replace(setting(&bins[0])), usual }))
    }

    fn setting(&self) -> Setting {
        (self.bins[0].treatment, self.bins[0].speedup)
    }

    fn treatment(&self) -> Treatment {
        self.bins[0].treatment
    }

    fn regime(&self) -> Regime {
        if self.treatment() == Treatment::Check { Regime::Native } else { Regime::Slowed }
    }

    /// What its switch has in common with others: a speedup unsettles the program by itself, and anything else by what it ends.
    /// The start of a speedup and its end are two causes.
    fn cause(&self) -> Option<(bool, Setting)> {
        let is_switch = self.before != Some(self.setting()) && self.bins[0].age_ns.is_some();
        let begins = self.bins[0].speedup > 0;
        Some((begins, if begins { self.setting() } else { self.before? })).filter(|_| is_switch)
    }

    /// Its age at its end.
    fn length(&self) -> u64 {
        self.bins.last().map_or(0, |last| last.age_ns.unwrap_or(0).saturating_add(last.sums.real_ns as u64))
    }

    /// Its bins that the first of two burn-ins keeps and the second leaves out, and those that both keep. Once the phase of its
    /// target is over, a speedup shows nothing more.
    fn split(&self, (shorter, longer): (u64, u64)) -> (&'a [Window], &'a [Window]) {
        let acts =
            |bin: &Window| bin.speedup == 0 || bin.target_ns >= LEAST_EXPOSURE * bin.fair_target_ns.unwrap_or(0.0);
        let kept = after(shorter, &self.bins[..self.bins.iter().rposition(acts).map_or(0, |last| last + 1)]);
        kept.split_at(kept.len() - after(longer, kept).len())
    }

    /// If it ran out of work as the baselines never do, the burn-in that leaves out the time before. A loop that is behind with its
    /// own timers shows a speedup's full gain until it has caught up.
    fn catches_up_after(&self) -> Option<u64> {
        let first = self.bins.iter().position(|bin| idles(&bin.sums)).filter(|_| !idles(&self.usual.0))?;
        Some(self.bins[..first].last().map_or(0, level))
    }

    /// Its bins after the window in which a lag ended. One that is not seen may have ended in the first.
    fn steady(&self) -> &'a [Window] {
        let lagging = self.bins.iter().rfind(|bin| bin.lag.is_some_and(|lag| lag > LEAST_LAG));
        let first = self.bins.first().filter(|bin| bin.age_ns.is_some() && self.regime() == Regime::Slowed);
        let ended = lagging.map(|last| last.position + 1).or(first.map(|first| first.position));
        &self.bins[self.bins.partition_point(|bin| Some(bin.position) <= ended)..]
    }
}

/// Judges differences between windows.
struct Judge {
    /// What shows the program settling. Work comes in no bursts, and moves neither with the machine's speed nor with the size of units.
    pace: Measure,
    /// The variance of a difference, by the steps from baseline to baseline.
    variance: f64,
}

impl Judge {
    fn of(holds: &[Hold], metric: Metric) -> Judge {
        let baselines = holds.iter().filter(|hold| hold.treatment() == Treatment::Baseline);
        let baselines: Vec<_> = baselines.map(|hold| hold.bins[0].sums).collect();
        let knows_work = metric == Metric::Throughput && baselines.iter().copied().sum::<Sums>().shows_work();
        let pace = if knows_work { Measure::TIME_PER_WORK } else { Measure::COST_PER_VISIT };
        let steps = baselines.windows(2).filter_map(|pair| difference(pace, &pair[0], &pair[1]));
        let (count, squares) = steps.fold((0.0, 0.0), |(count, squares), step| (count + 1.0, squares + step * step));
        Judge { pace, variance: (ASSUMED_DEVIATION.powi(2) + squares) / (1.0 + count) }
    }

    /// The mean of `differences`, if it is proved and at least `least` in size. They have an error in `common` beside their own.
    fn proved(&self, differences: &[f64], common: f64, least: f64) -> Option<f64> {
        let count = differences.len() as f64;
        let mean = Some(differences.iter().sum::<f64>() / count).filter(|mean| mean.abs() > least)?;
        let squares: f64 = differences.iter().map(|difference| (difference - mean).powi(2)).sum();
        let freedom = count - 1.0 + ASSUMED_FREEDOM;
        let error = ((squares + ASSUMED_FREEDOM * self.variance) / freedom / count).sqrt().hypot(common);
        let is_clear = stands_out(mean, error) && mean.abs() > critical_value(FALSE_ALARM, freedom) * error;
        (count > 1.0 && is_clear).then_some(mean)
    }

    fn is_striking(&self, difference: f64) -> bool {
        difference.abs() > LEAST_LAG && stands_out(difference, self.variance.sqrt())
    }
}

/// It would be proved if its `error` were known exactly.
fn stands_out(difference: f64, error: f64) -> bool {
    difference.abs() > (-2.0 * FALSE_ALARM.ln()).sqrt() * error
}

fn grouped<K: Ord, V>(values: impl Iterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    values.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

/// The burn-in that the `holds` of one cause prove, and any of them that alone suggests a longer one.
fn profile(holds: &[&Hold], judge: &Judge) -> (u64, Option<Setting>) {
    let (mut burn_in, mut seen_once) = (0, None);
    let levels: BTreeSet<u64> = holds.iter().flat_map(|hold| hold.bins).map(level).collect();
    for longer in levels {
        let parts: Vec<_> = holds.iter().map(|hold| hold.split((burn_in, longer))).collect();
        let early = total(parts.iter().flat_map(|(early, _)| *early));
        // A hold that has only just outlasted the early bins says little.
        let late: Vec<_> =
            parts.iter().filter(|(early, late)| 2 * late.len() >= early.len().max(1)).map(|(_, late)| *late).collect();
        let steps: Vec<_> = late.iter().filter_map(|late| difference(judge.pace, &early, &total(*late))).collect();
        let heads = parts.iter().filter(|(own, _)| !own.is_empty()).map(|(own, _)| total(*own));
        let common = heads.map(|own| judge.pace.pull(&own, &early).powi(2)).sum::<f64>().sqrt();
        // Where waiting passes for work, a queue shows in the work for a visit. Units vary, so each hold is its own control.
        let own = parts
            .iter()
            .filter(|_| early.shows_work())
            .filter_map(|it| difference(Measure::WORK_PER_VISIT, &total(it.0), &total(it.1)));
        let proved = judge.proved(&steps, common, MATERIAL).or(judge.proved(&own.collect::<Vec<_>>(), 0.0, LEAST_LAG));
        match (&steps[..], &late[..]) {
            _ if proved.is_some() => (burn_in, seen_once) = (longer, None),
            // One long hold may have met a change of phase.
            (&[step], [[first, _, ..]]) if judge.is_striking(step) => {
                seen_once = Some((first.treatment, first.speedup))
            }
            _ => {}
        }
    }
    (burn_in, seen_once)
}

/// What the `holds` of one regime show. Where a stage `has_lag`, that tells when they have settled.
fn examine(holds: &[&Hold], judge: &Judge, has_lag: bool, targets: &[&Target]) -> Settling {
    let causes = grouped(holds.iter().filter(|_| !has_lag).filter_map(|&hold| Some((hold.cause()?, hold))));
    let profiles: Vec<_> = causes.values().map(|holds| profile(holds, judge)).collect();
    // A lesser speedup can take for ever over the same backlog.
    let greatest = holds.iter().map(|hold| hold.setting().1).max().filter(|&speedup| speedup > 0);
    let sped_up = causes.values().flatten().filter(|hold| Some(hold.setting().1) == greatest);
    let mut backlogs: Vec<_> = sped_up.filter_map(|hold| Some((hold.catches_up_after()?, hold.setting()))).collect();
    backlogs.sort_unstable();
    let (longest_backlog, next) = (backlogs.pop(), backlogs.pop().map_or(0, |(age, _)| age));
    let burn_in_ns = profiles.iter().map(|&(burn_in, _)| burn_in).fold(next, u64::max);
    let backlog = longest_backlog.filter(|&(age, _)| age > 2 * burn_in_ns).map(|(_, setting)| setting);
    let mut steps = profiles.iter().filter_map(|&(_, setting)| setting);
    let seen_once = backlog.or_else(|| steps.find(|&(treatment, _)| treatment != Treatment::Baseline));
    let against = |measure, usual: fn(&Hold) -> Option<Sums>| {
        grouped(holds.iter().filter_map(|it| Some((it.setting(), difference(measure, &usual(it)?, &total(it.bins))?))))
    };
    let saves = |differences: &Vec<f64>| judge.proved(differences, 0.0, LEAST_LAG).is_some_and(|mean| mean > 0.0);
    // A speedup that lessens the work for a visit may live on a queue. So may checks that outrun one which had time to spare.
    let idle_opening = |hold: &Hold| hold.usual.1.filter(idles);
    let hints = match holds.first().map(|hold| hold.regime()) {
        Some(Regime::Slowed) if !has_lag => against(Measure::WORK_PER_VISIT, |hold| Some(hold.usual.0)),
        Some(Regime::Native) => against(Measure::COST_PER_VISIT, idle_opening),
        _ => BTreeMap::new(),
    };
    let is_hinted = |setting: &Setting| hints.get(setting).is_some_and(saves);
    let gains = against(Measure::COST_PER_VISIT, |hold| Some(hold.usual.0));
    let merit = |(setting, gains): (Setting, Vec<f64>)| {
        (is_hinted(&setting), gains.iter().sum::<f64>() / (gains.len() + 1) as f64, setting)
    };
    let best = gains
        .into_iter()
        .filter(|(setting, _)| setting.0 != Treatment::Baseline)
        .map(merit)
        .max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let (unrest, setting) = match (seen_once, best) {
        (Some(setting), _) => (Unrest::SeenOnce, Some(setting)),
        (None, Some((true, _, setting))) => (Unrest::Hinted, Some(setting)),
        (None, best) => (Unrest::Unseen, best.map(|(.., setting)| setting)),
    };
    let suspect = match setting {
        Some((Treatment::Speedup(target), speedup)) => Some((targets[target].clone(), speedup)),
        _ => None,
    };
    Settling { burn_in_ns, has_lag, unrest, suspect }
}

fn settled<'a>(
    &Point { ref series, metric, .. }: &'a Point,
    targets: &[&Target],
    left_out: &mut HashSet<usize>,
) -> (Vec<Vec<Window>>, [Settling; 2]) {
    let holds: Vec<Vec<Hold>> = series.iter().map(|series| Hold::all_in(series).collect()).collect();
    let all = || holds.iter().flatten();
    let judge = Judge::of(holds.iter().max_by_key(|holds| holds.len()).map_or(&[], Vec::as_slice), metric);
    let lags = grouped(all().filter_map(|hold| Some((hold.setting(), hold.bins[0].lag?))));
    // Baselines that live on a queue differ far more than lags do.
    let has_lag =
        lags.values().any(|lags| Judge::of(&[], metric).proved(lags, 0.0, LEAST_LAG).is_some_and(|lag| lag > 0.0));
    let of_regime = |regime| all().filter(|hold| hold.regime() == regime).collect::<Vec<_>>();
    let settling = Regime::ALL.map(|regime| examine(&of_regime(regime), &judge, has_lag, targets));

    // Until there are long baselines, short ones are better than none.
    let is_long =
        |hold: &&Hold<'a>| hold.bins[0].age_ns.is_some() && !after(settling[0].burn_in_ns, hold.bins).is_empty();
    let has_baselines = all().filter(|hold| hold.treatment() == Treatment::Baseline).filter(is_long).count() > 1;
    let aged = |hold: &Hold, bins: &'a [Window]| match hold.treatment() {
        Treatment::Baseline if !has_baselines => bins,
        _ => after(settling[hold.regime() as usize].burn_in_ns, bins),
    };
    // A treatment that has never come to rest keeps its windows, whose lag then widens its interval.
    let comes_to_rest = |hold: &&Hold<'a>| has_lag && !aged(hold, hold.steady()).is_empty();
    let resting: BTreeSet<Treatment> = all().filter(comes_to_rest).map(|hold| hold.treatment()).collect();
    let mut merge = |hold: &Hold<'a>| {
        let bins = aged(hold, if resting.contains(&hold.treatment()) { hold.steady() } else { hold.bins });
        left_out.extend(hold.bins[..hold.bins.len() - bins.len()].iter().map(|bin| bin.position));
        let last = bins.last()?.position;
        // Of a long hold, the later half is the steadier. It shares its baselines, so it weighs no more than one window.
        let late =
            bins.iter().filter(|bin| bin.position == last || bin.age_ns.is_none_or(|age| age >= hold.length() / 2));
        let window = late.copied().reduce(Window::and)?;
        let usual = total(hold.bins.iter().filter(|bin| bin.position == last)).real_ns;
        Some(Window { lag: window.lag.filter(|_| has_lag), ..window.scaled((usual / window.sums.real_ns).min(1.0)) })
    };
    let windows = holds.iter().map(|holds| holds.iter().filter_map(&mut merge).collect()).collect();
    (windows, settling)
}

/// Turns the bins of a point's series into one window for each hold, without what came before the program had settled. Adds to
/// `left_out` the positions of the experiments that have lost any.
pub fn settle(point: &mut Point, targets: &[&Target], left_out: &mut HashSet<usize>) {
    let (windows, settling) = settled(point, targets, left_out);
    point.series.iter_mut().zip(windows).for_each(|(series, windows)| series.windows = windows);
    point.settling = settling;
}
