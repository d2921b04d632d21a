//! A thread's running between two interactions, and how much of it was the target's.
//!
//! Most stretches are far shorter than a sampling period. But those that run between the same two calls are alike, so
//! each is given the target's share of all samples in its kind. One that is long enough goes by its own samples.

use crate::{MICROSECOND, Nanos, mix};

/// A place where a thread interacts: a call, told apart by its return address and the depth of the stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Site(pub u64);

impl Site {
    /// The other end of the call that began here.
    pub fn returning(self) -> Site {
        Site(mix(self.0, 1))
    }
}

/// Stands for the two sites between which a stretch ran, and for its length if that is long. Never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind(pub u64);

impl Kind {
    /// The kind of the stretches from one site to another.
    pub fn between(from: Site, to: Site) -> Kind {
        Kind(mix(mix(0, from.0), to.0).max(1))
    }

    /// The part of it whose stretches take about `time`. A pool's thread runs all manner of tasks between the same two
    /// calls, and only their lengths tell them apart.
    fn lasting(self, time: f64) -> Kind {
        // The exponent and two more bits, so four steps to a doubling.
        if time < 4.0 * NARROWEST_STEP { self } else { Kind(mix(self.0, time.to_bits() >> 50).max(1)) }
    }
}

/// What the run's samples say about kinds of stretch.
pub trait Shares {
    /// The target's share of a kind that has been sampled.
    fn of(&self, kind: Kind) -> Option<f64>;
    /// Its share of the kind's fine samples, which see no time in the kernel.
    fn of_fine(&self, kind: Kind) -> Option<f64>;
    /// Its likely share of a kind that has not been sampled.
    fn of_unsampled(&self) -> f64;
}

/// What took a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grain {
    /// The perf clock, which sees only user mode.
    #[default]
    Fine,
    /// The kernel's tick, which is too rare to follow a thread closely, and stands for all of its running.
    Coarse,
    /// The tick beside that clock, which stands for the time in the kernel.
    Kernel,
}

/// One look at a running thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    /// The running time that it stands for.
    pub weight: Nanos,
    /// What taking it cost outside its handler, which seemed to be the program's time.
    pub cost: Nanos,
    /// The part of that which was spread over earlier stretches.
    pub arrears: Nanos,
    /// Whether the target was on the stack.
    pub on_target: bool,
    /// Whether the thread was spinning until a peer acts.
    pub spinning: bool,
    /// What took it.
    pub grain: Grain,
}

/// What some samples found.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Evidence {
    /// The time that they stand for.
    pub all: f64,
    /// The part of it that was the target's.
    pub target: f64,
    pub(super) count: u32,
}

impl Evidence {
    pub(super) fn and(self, other: Evidence) -> Evidence {
        Evidence { all: self.all + other.all, target: self.target + other.target, count: self.count + other.count }
    }

    pub(super) fn share(self) -> Option<f64> {
        (self.all > 0.0).then(|| self.target / self.all)
    }
}

/// What a stretch came to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Verdict {
    /// Its kind, unless one of its ends is unknown.
    pub kind: Option<Kind>,
    /// What its own samples found, if it had any.
    pub evidence: Option<Evidence>,
    /// The part of that which fine samples found.
    pub fine: Evidence,
}

/// No step in a kind's length is narrower, so that a sample's own cost moves a stretch by one at most.
const NARROWEST_STEP: f64 = (1 << 15) as f64;
/// A stretch's own samples count for as much as its kind's once it has this many.
const SAMPLES_WORTH_A_KIND: f64 = 8.0;
/// A stretch that no interaction ends is cut after this many samples.
const MOST_SAMPLES: u32 = 64;
/// Between two calls that yield, a spin runs for less than this.
const LONGEST_TURN_OF_A_SPIN: f64 = 20.0 * MICROSECOND as f64;

/// Running time, with the part of it that was the target's.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    pub time: f64,
    pub target: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Stretch {
    /// Unknown if an experiment, or a cut, began it.
    from: Option<Site>,
    /// Without the profiler's own, which is taken off afterwards and so can make it negative.
    pub time: f64,
    spun: f64,
    samples: u32,
    /// What has been taken off `time` for earlier stretches. It must not change the kind, or no tick would count in its own.
    arrears: f64,
    /// By [`Grain`].
    evidence: [Evidence; 3],
    /// What has been handed out for padding before the end.
    released: Work,
    follows_spin: bool,
    /// Its end will come too late for padding, so each sample pads for all the time that it stands for, even the first.
    pads_ahead: bool,
}

impl Stretch {
    pub fn starting_at(from: Option<Site>) -> Stretch {
        Stretch { from, ..Stretch::default() }
    }

    pub fn after_spin(from: Site, pads_ahead: bool) -> Stretch {
        Stretch { follows_spin: true, pads_ahead, ..Stretch::starting_at(Some(from)) }
    }

    pub fn follow_spin(&mut self) {
        self.follows_spin = true;
    }

    pub fn worked_since_spin(&self) -> Option<bool> {
        self.follows_spin.then_some(self.time - self.spun > LONGEST_TURN_OF_A_SPIN)
    }

    /// Where it began, if it is brief enough to be one turn of a spin.
    pub fn turn_from(&self) -> Option<Site> {
        self.from.filter(|_| self.time < LONGEST_TURN_OF_A_SPIN)
    }

    pub fn is_overlong(&self) -> bool {
        self.samples >= MOST_SAMPLES
    }

    /// The running so far that has not been handed out, at the share that its samples show.
    pub fn unreleased(&self) -> Work {
        let time = self.time - self.spun - self.released.time;
        Work { time, target: time * self.own_share().unwrap_or(0.0) }
    }

    /// Takes in a sample. Returns the work to pad now, in case the thread interacts where no wrapper sees it.
    pub fn sampled(&mut self, sample: Sample) -> Work {
        let weight = sample.weight as f64;
        let is_tick = sample.grain != Grain::Fine;
        self.samples += 1;
        self.arrears += sample.arrears as f64;
        if sample.spinning {
            // The peer that it waits for was slowed.
            self.spun += weight;
            return Work::default();
        }
        let evidence = &mut self.evidence[sample.grain as usize];
        let share = f64::from(u8::from(sample.on_target));
        *evidence = evidence.and(Evidence { all: weight, target: share * weight, count: 1 });
        // Padding cannot be taken back, and a tick says little about the time before it, so one tick's worth is kept.
        let kept = if is_tick { weight } else { 0.0 };
        let is_ahead = self.pads_ahead && !is_tick && self.worked_since_spin() == Some(true);
        let time = if is_ahead { weight } else { (self.unreleased().time - kept).min(weight).max(0.0) };
        self.released = Work { time: self.released.time + time, target: self.released.target + share * time };
        Work { time, target: share * time }
    }

    /// Ends it. Returns the work that is still to be padded, which corrects what was handed out before.
    pub fn end(&self, to: Option<Site>, shares: &impl Shares) -> (Work, Verdict) {
        let time = self.time - self.spun;
        let lasting = |time| self.from.zip(to).map(|(from, to)| Kind::between(from, to).lasting(time + self.arrears));
        let (kind, sampled) = (lasting(time), |kind: Option<Kind>| Some((kind?, shares.of(kind?)?)));
        // An interrupt lengthens the stretch that it samples, so those just short of a step have all their samples in the next.
        let if_interrupted = || sampled(lasting(time + NARROWEST_STEP)).filter(|_| self.samples == 0);
        let target = match sampled(kind).or_else(if_interrupted) {
            Some((kind, share)) => share * time + self.correction(time, share, || shares.of_fine(kind)),
            None => time * self.own_share().unwrap_or_else(|| shares.of_unsampled()),
        };
        let target = target.min(time.max(0.0)).max(time.min(0.0));
        let rest = Work { time: time - self.released.time, target: target - self.released.target };
        (rest, Verdict { kind, evidence: (self.samples > 0).then(|| self.total()), fine: self.evidence[0] })
    }

    /// How much more of its time was the target's than is usual in its kind. Samples are set against others of their
    /// grain, and count linearly, so this adds noise and no bias, however few they are.
    fn correction(&self, time: f64, share: f64, fine_share: impl FnOnce() -> Option<f64>) -> f64 {
        let beyond = |usual: f64, evidence: Evidence| {
            let trust = time / (time + SAMPLES_WORTH_A_KIND * evidence.all / f64::from(evidence.count));
            if time > 0.0 { trust * (evidence.target - usual * evidence.all) } else { 0.0 }
        };
        let [fine, coarse, kernel] = self.evidence;
        let by_fine = if fine.count > 0 { beyond(fine_share().unwrap_or(share), fine) } else { 0.0 };
        let ticks = if fine.count > 0 { coarse } else { coarse.and(kernel) };
        // Ticks are regular. A short stretch whose length depended on where one fell would lock onto them.
        let spans_ticks = time * f64::from(ticks.count) > 2.0 * ticks.all;
        by_fine + if spans_ticks { beyond(share, ticks) } else { 0.0 }
    }

    /// What its coarse samples found.
    pub fn coarse(&self) -> Evidence {
        self.evidence[Grain::Coarse as usize]
    }

    fn total(&self) -> Evidence {
        self.evidence.into_iter().fold(Evidence::default(), Evidence::and)
    }

    fn own_share(&self) -> Option<f64> {
        self.total().share()
    }
}
