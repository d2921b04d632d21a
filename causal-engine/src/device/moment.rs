//! Points in time on both clocks, and the rule for whatever needs both the host and earlier work before it happens.

/// One instant, in nanoseconds on the real clock and on a virtual one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// The real clock.
    pub real_ns: i64,
    /// The virtual clock.
    pub virtual_ns: i64,
}

impl Moment {
    /// When both have happened. The two clocks may disagree on which was last.
    pub(super) fn both(self, other: Self) -> Self {
        Self { real_ns: self.real_ns.max(other.real_ns), virtual_ns: self.virtual_ns.max(other.virtual_ns) }
    }

    pub(super) fn after(self, ns: i64) -> Self {
        Self { real_ns: self.real_ns + ns, virtual_ns: self.virtual_ns + ns }
    }
}

/// A stretch of real time, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Its first instant.
    pub start: i64,
    /// Its last instant.
    pub end: i64,
}

impl Span {
    pub(super) fn length(self) -> i64 {
        self.end - self.start
    }

    pub(super) fn overlap(self, other: Self) -> i64 {
        (self.end.min(other.end) - self.start.max(other.start)).max(0)
    }
}

/// The median of the latest few measurements, which a preempted thread cannot move. Zero until there is one.
#[derive(Clone, Debug, Default)]
pub(super) struct Typical {
    latest: [i64; 9],
    count: usize,
    median: i64,
}

impl Typical {
    pub(super) fn add(&mut self, value: i64) {
        self.latest[self.count % self.latest.len()] = value;
        self.count += 1;
        let mut sorted = self.latest;
        let known = self.count.min(sorted.len());
        self.median = *sorted[..known].select_nth_unstable((known - 1) / 2).1;
    }

    pub(super) fn get(&self) -> i64 {
        self.median
    }
}

/// Something that follows both a host call and earlier work: the start of a kernel, or the return of a wait.
///
/// It comes a gap after whichever was last, and the two gaps differ: waking an idle device takes longer than running
/// the next kernel of a busy one. The gap that really occurred is measured and kept unscaled. The other one may decide
/// in virtual time, so it is taken from the occasions on which it did occur.
#[derive(Clone, Debug, Default)]
pub(super) struct Handoff {
    after_host: Typical,
    after_work: Typical,
}

impl Handoff {
    /// When it would usually happen.
    pub(super) fn expect(&self, host: Moment, work: Option<Moment>) -> Moment {
        let by_host = host.after(self.after_host.get());
        work.map_or(by_host, |work| by_host.both(work.after(self.after_work.get())))
    }

    /// The virtual time of what really happened at `real_ns`. If both causes lag alike, it lags the same.
    pub(super) fn replay(&mut self, real_ns: i64, host: Moment, work: Option<Moment>) -> i64 {
        let Some(work) = work else {
            self.after_host.add(real_ns - host.real_ns);
            return host.virtual_ns + real_ns - host.real_ns;
        };
        let (by_host, by_work) = (host.after(self.after_host.get()), work.after(self.after_work.get()));
        // A gap is learnt only when the other cause was over before it began.
        if work.real_ns > by_host.real_ns {
            self.after_work.add(real_ns - work.real_ns);
        } else if host.real_ns > by_work.real_ns {
            self.after_host.add(real_ns - host.real_ns);
        }
        Self::later(real_ns, [(host, by_host), (work, by_work)])
    }

    /// The same where the work's real end is not known well enough to learn a gap from.
    pub(super) fn replay_unlearnt(&self, real_ns: i64, host: Moment, work: Moment) -> i64 {
        Self::later(real_ns, [(host, host.after(self.after_host.get())), (work, work.after(self.after_work.get()))])
    }

    /// Each cause comes with when it would usually have had its effect.
    fn later(real_ns: i64, [(host, by_host), (work, by_work)]: [(Moment, Moment); 2]) -> i64 {
        let measured = |cause: Moment| cause.virtual_ns + real_ns - cause.real_ns;
        if by_work.real_ns > by_host.real_ns {
            measured(work).max(by_host.virtual_ns.min(measured(host)))
        } else {
            measured(host).max(by_work.virtual_ns.min(measured(work)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lagging(real_ns: i64, lag: i64) -> Moment {
        Moment { real_ns, virtual_ns: real_ns - lag }
    }

    #[test]
    fn one_outlier_does_not_move_a_typical_value() {
        let mut typical = Typical::default();
        [20, 21, 9_000_000, 19, 20].into_iter().for_each(|value| typical.add(value));
        assert_eq!(typical.get(), 20);
    }

    #[test]
    fn the_gap_that_did_not_occur_comes_from_earlier_occasions() {
        let mut start = Handoff::default();
        start.replay(30, lagging(0, 0), None);
        start.replay(1002, lagging(100, 0), Some(lagging(1000, 0)));
        // Really the device was idle and took 30 to wake. Virtually it was busy until 1500, and goes on 2 later.
        assert_eq!(start.replay(2030, lagging(2000, 900), Some(lagging(1500, 0))), 1502);
        // Really it was busy. Virtually it was idle when the launch came at 3000.
        assert_eq!(start.replay(4002, lagging(3000, 0), Some(lagging(4000, 2000))), 3030);
    }
}
