//! What a run knows of the parallel job that it is a part of.

use super::table::{Table, TextArena};
use super::tallies::Note;
use crate::launchers::Place;
use crate::{Nanos, digest, mix};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// The most ranges in a choice of ranks.
pub const MAX_RANK_RANGES: usize = 64;

/// What a rank is asked to do with its MPI's name service, because the hosts have not met by other means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    /// Publish the invitation.
    Publish = 1,
    /// Look it up.
    LookUp = 2,
}

/// Which of a process's [places](Place) gives its rank, where jobs are nested.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Numbering {
    /// That in the innermost job.
    #[default]
    Innermost,
    /// That which this place's launcher gives, since the hosts meet by its ranks.
    Like(Place),
    /// That in the innermost job, unless it is this place, which all processes of the run inherit.
    Inside(Place),
}

/// Added to an errand that a rank has taken on.
const CLAIMED: u32 = 4;

#[repr(C)]
struct DeviceTime {
    rank: AtomicU32,
    kernel: AtomicU32,
    time: AtomicU64,
}

/// This host's ranks, and the other hosts.
#[repr(C)]
pub struct Job {
    size: AtomicU32,
    /// The only launcher whose ranks count, or 0.
    launcher: AtomicU32,
    /// The key of the place that is no rank, or 0.
    inherited: AtomicU64,
    /// The digest of its names, and the ranks that this host is to have, as the latest rank says.
    name: AtomicU64,
    local_size: AtomicU32,
    /// Non-zero once a rank has known of ranks on other hosts.
    pub has_other_hosts: AtomicU32,
    /// Non-zero once a rank has not known how many there are.
    pub lacks_size: AtomicU32,
    /// Non-zero once a library that passes messages has been sampled.
    pub passes_messages: AtomicU32,
    errand: AtomicU32,
    /// The name under which the invitation is published.
    pub meeting: Note,
    /// Where the other hosts find the one that leads.
    pub invitation: Note,
    /// The first rank of each chosen range, and one past its last. With none, all are chosen.
    chosen: [(AtomicU32, AtomicU32); MAX_RANK_RANGES],
    ranks: Table<AtomicU32, 4096, 8192>,
    device_times: Table<DeviceTime, 16384, 32768>,
    hosts: Table<(), 65536, 131072>,
}

impl Job {
    /// Says how the processes that join from now on get their ranks.
    pub fn number(&self, numbering: Numbering) {
        let (launcher, inherited) = match numbering {
            Numbering::Innermost => (0, 0),
            Numbering::Like(place) => (place.launcher, 0),
            Numbering::Inside(place) => (0, place.key()),
        };
        self.launcher.store(launcher, Relaxed);
        self.inherited.store(inherited, Relaxed);
    }

    /// The one of a process's places that gives its rank.
    pub(crate) fn pick(&self, mut places: impl Iterator<Item = Place>) -> Option<Place> {
        let place = places.find(|place| [0, place.launcher].contains(&self.launcher.load(Relaxed)));
        place.filter(|place| place.key() != self.inherited.load(Relaxed))
    }

    pub(crate) fn add_rank(&self, text: &TextArena, place: &Place) {
        let (rank, key) = (place.rank, mix(0, place.rank.into()).max(1));
        self.size.fetch_max(place.size.unwrap_or(0), Relaxed);
        self.name.store(place.job, Relaxed);
        self.local_size.store(place.local_size.unwrap_or(1), Relaxed);
        self.has_other_hosts.fetch_or(place.has_other_hosts.into(), Relaxed);
        self.lacks_size.fetch_or(place.size.is_none().into(), Relaxed);
        self.ranks.find(key).or_else(|| self.ranks.insert(key, text, &[], |number| number.store(rank, Relaxed)));
    }

    /// The ranks that have joined here.
    pub fn ranks(&self) -> impl Iterator<Item = u32> {
        self.ranks.iter().map(|(_, rank)| rank.load(Relaxed))
    }

    /// Once all of this host's ranks have joined, the digest of the job's names.
    pub fn name_once_all_joined(&self) -> Option<u64> {
        (self.ranks().count() >= self.local_size.load(Relaxed).max(1) as usize).then(|| self.name.load(Relaxed))
    }

    /// The number of ranks on all hosts, as those say; 0 if none has joined.
    pub fn size(&self) -> u32 {
        self.size.load(Relaxed)
    }

    /// Has the processes that join from now on sped up only if they have one of these ranks.
    pub fn choose(&self, ranks: impl Iterator<Item = RangeInclusive<u32>>) {
        for (range, (start, end)) in ranks.zip(&self.chosen) {
            start.store(*range.start(), Relaxed);
            end.store(range.end().saturating_add(1), Relaxed);
        }
    }

    /// Whether a process with this rank, or with none, is sped up.
    pub fn is_chosen(&self, rank: Option<u32>) -> bool {
        let mut ranges = self.chosen.iter().map(|(start, end)| start.load(Relaxed)..end.load(Relaxed));
        self.chosen[0].1.load(Relaxed) == 0 || rank.is_some_and(|rank| ranges.any(|range| range.contains(&rank)))
    }

    pub(crate) fn add_device_time(&self, text: &TextArena, rank: u32, kernel: usize, time: Nanos) {
        let key = mix(u64::from(rank) << 32, kernel as u64).max(1);
        let name = |new: &DeviceTime| {
            new.rank.store(rank, Relaxed);
            new.kernel.store(kernel as u32, Relaxed);
        };
        let index = self.device_times.find(key).or_else(|| self.device_times.insert(key, text, &[], name));
        if let Some(entry) = index.and_then(|index| self.device_times.get(index)) {
            entry.time.fetch_add(time, Relaxed);
        }
    }

    /// Each kernel's index with a rank, and its time there.
    pub fn device_times(&self) -> impl Iterator<Item = (usize, u32, Nanos)> {
        let entries = self.device_times.iter().map(|(_, entry)| entry);
        entries.map(|entry| (entry.kernel.load(Relaxed) as usize, entry.rank.load(Relaxed), entry.time.load(Relaxed)))
    }

    /// What stands for an address. Never 0.
    pub fn key(address: IpAddr) -> u64 {
        match address {
            IpAddr::V4(address) => digest(0, &address.to_ipv6_mapped().octets()),
            IpAddr::V6(address) => digest(0, &address.octets()),
        }
    }

    /// Notes an address of another host of the job.
    pub fn add_host(&self, text: &TextArena, address: IpAddr) {
        self.hosts.find(Job::key(address)).or_else(|| self.hosts.insert(Job::key(address), text, &[], |()| {}));
    }

    pub(crate) fn has_host(&self, key: u64) -> bool {
        self.hosts.used() > 0 && self.hosts.find(key).is_some()
    }

    /// Asks for an errand, or calls it off.
    pub fn set_errand(&self, errand: Option<Errand>) {
        self.errand.store(errand.map_or(0, |errand| errand as u32), Release);
    }

    /// Takes the errand on, unless there is none or another rank has.
    pub fn claim_errand(&self) -> Option<Errand> {
        let claim = |&errand: &Errand| {
            self.errand.compare_exchange(errand as u32, errand as u32 + CLAIMED, Acquire, Relaxed).is_ok()
        };
        [Errand::Publish, Errand::LookUp].into_iter().find(claim)
    }

    /// Whether the errand has not been called off.
    pub fn wants_errand(&self) -> bool {
        self.errand.load(Relaxed) != 0
    }
}
