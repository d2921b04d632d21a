//! A target's time in each request.
//!
//! A short request has few samples or none. Taken at their word, they would halve one request and spare the next, and leave the
//! tail as it was. So each share is drawn towards that of all requests of about its length, as far as those are alike.

use super::stream::{Served, Stream};
use crate::estimate::response::Share;

/// A sample lengthens its request, and would sort shorter ones by whether they had one. In nanoseconds.
const SHORTEST_CLASS: u64 = 1 << 16;

/// The time that a speedup could take from one request.
#[derive(Clone, Copy, Default)]
pub struct Times {
    /// Before it was taken up.
    pub before: f64,
    /// While it was served.
    pub during: f64,
    /// The same, if what ran beside it held it up.
    pub probably: f64,
}

pub struct Saving {
    pub times: Vec<Times>,
    /// Its part of all sampled time in requests.
    pub share: Share,
}

/// The requests whose CPU times have one power of two.
#[derive(Clone, Copy, Default)]
struct Class {
    /// Sampled time, and the target's part of it.
    time: (f64, f64),
    /// Over requests with `n` samples and a share `x`: the sums of `n - 1`, and of `n x (1 - x)`.
    freedom: f64,
    within: f64,
    /// The sums of `(n - 1) x`.
    weighted: f64,
}

impl Class {
    /// The share of a request with so many `samples`, which gave it `own`. Two samples of one request are more alike than any two by a
    /// correlation, which is 1 less the variance within requests over that among all samples.
    fn share(&self, samples: f64, own: f64) -> f64 {
        let (usual, paired) = (self.time.1 / self.time.0, self.weighted / self.freedom);
        let correlation = 1.0 - self.within / self.freedom / (paired * (1.0 - paired));
        let correlation = if correlation.is_finite() { correlation.clamp(0.0, 1.0) } else { 0.0 };
        let trust = samples * correlation / (samples * correlation + 1.0 - correlation).max(f64::MIN_POSITIVE);
        usual + trust * (own - usual)
    }
}

impl Saving {
    pub fn of(stream: &Stream, place: usize) -> Saving {
        let has: Vec<bool> = stream.stacks.iter().map(|stack| stack.contains(&place)).collect();
        let split = |served: Served, parts: &[(usize, u64)]| {
            served
                .parts(parts)
                .fold((0.0, 0.0), |(all, own), (stack, time)| (all + time, own + if has[stack] { time } else { 0.0 }))
        };
        let class_of = |served: Served| served.request.cpu.max(SHORTEST_CLASS).ilog2() as usize;
        let (mut classes, mut samples) = ([Class::default(); 64], 0.0);
        let sampled: Vec<_> = stream.requests.iter().map(|&served| split(served, &served.request.own)).collect();
        for (&served, &(all, own)) in stream.requests.iter().zip(&sampled).filter(|(_, time)| time.0 > 0.0) {
            let (class, count, share) = (&mut classes[class_of(served)], served.request.own.len() as f64, own / all);
            class.time = (class.time.0 + all, class.time.1 + own);
            class.freedom += count - 1.0;
            class.within += count * share * (1.0 - share);
            class.weighted += (count - 1.0) * share;
            samples += count;
        }
        let nearest = |to: usize| (0..64usize).filter(|&it| classes[it].time.0 > 0.0).min_by_key(|it| it.abs_diff(to));
        let nearest: [_; 64] = std::array::from_fn(nearest);
        let times = |(&served, &(all, own)): (&Served, &(f64, f64))| {
            let request = served.request;
            let (count, own) = if all > 0.0 { (request.own.len() as f64, own / all) } else { (0.0, 0.0) };
            let share = nearest[class_of(served)].map_or(0.0, |class| classes[class].share(count, own));
            let during = share * request.cpu as f64 + split(served, &request.held).1;
            let crowding = request.overtaken as f64 / request.service.saturating_sub(request.overtaken).max(1) as f64;
            let probably = during * (1.0 + crowding) + split(served, &request.beside).1;
            Times { before: split(served, &request.before).1, during, probably }
        };
        let times: Vec<Times> = stream.requests.iter().zip(&sampled).map(times).collect();
        let all: f64 = classes.iter().map(|class| class.time.0).sum();
        let (own, served): (f64, f64) = times.iter().zip(&stream.requests).fold((0.0, 0.0), |sum, (times, it)| {
            (sum.0 + times.probably + times.before, sum.1 + it.request.service as f64)
        });
        Saving { times, share: Share::sampled(own, served.max(1.0), all / f64::max(samples, 1.0)) }
    }
}
