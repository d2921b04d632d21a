//! The records in the tables and rings, and how they are packed.

use super::crews::CREWS;
use super::roles::Zone;
use crate::Nanos;
use crate::motion::{Grain, Kind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, fence};

/// A place in the code that is the same in every process: a module and an address in its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame(pub u64);

impl Frame {
    /// Code that is in no file, such as a JIT compiler's output.
    pub const GENERATED: Frame = Frame(u64::MAX << 48);

    /// Ends each stack of a Python program. Its module is that of all Python frames.
    pub const PYTHON: Frame = Frame(0xfffe << 48);

    /// A line of the code that has this index in [`super::Shared::python_code`].
    pub fn python(code: usize, line: u32) -> Frame {
        Frame::new(Frame::PYTHON.module(), (code as u64 + 1) << 24 | u64::from(line.min(0xff_ffff)))
    }

    /// Undoes [`Frame::python`].
    pub fn python_line(self) -> Option<(usize, u32)> {
        let code = ((self.file_address() >> 24) as usize).checked_sub(1);
        code.filter(|_| self.module() == Frame::PYTHON.module()).map(|code| (code, self.0 as u32 & 0xff_ffff))
    }

    /// The frame at `file_address` in the module with this index.
    pub fn new(module: usize, file_address: u64) -> Frame {
        Frame((module as u64) << 48 | file_address & ((1 << 48) - 1))
    }

    /// The module's index.
    pub fn module(self) -> usize {
        (self.0 >> 48) as usize
    }

    /// The ELF virtual address.
    pub fn file_address(self) -> u64 {
        self.0 & ((1 << 48) - 1)
    }
}

/// An executable or library. Its name is its path.
#[repr(C)]
pub struct Module {
    /// Non-zero if it is the executable of some process.
    pub is_executable: AtomicU64,
    /// Non-zero if it is a library that passes messages.
    pub passes_messages: AtomicU32,
    /// 0, [`Module::ASKED`] or [`Module::ANSWERED`]: whether its probes are known. A futex.
    pub probes: AtomicU32,
}

impl Module {
    /// A process waits for the module's probes.
    pub const ASKED: u32 = 1;
    /// They are all in the table.
    pub const ANSWERED: u32 = 2;

    /// The key of a file, whatever path led to it.
    pub fn key(device: u64, inode: u64) -> u64 {
        crate::digest(device, &inode.to_le_bytes())
    }
}

/// What a thread was doing when it was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Running, in user mode or in the kernel.
    Computing,
    /// Waiting for the outside.
    Waiting,
    /// Spinning until a peer acts.
    Spinning,
    /// Waiting for the outside, in a thread that nobody seems to wait for.
    Idling,
}

/// A sleep in the midst of a request, which no experiment may shorten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// It has a fixed length, which the program could time.
    Fixed = 1,
    /// It ends at a given time.
    Deadline,
}

/// What precedes a sample's frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleHeader {
    /// When it was taken.
    pub time: Nanos,
    /// The ID of its thread.
    pub thread: u32,
    /// The rank of its process.
    pub rank: Option<u32>,
    /// The time that it stands for.
    pub weight: Nanos,
    /// What the thread was doing.
    pub activity: Activity,
    /// The zone that it fell in.
    pub zone: Zone,
    /// Whether it was the target's.
    pub on_target: bool,
    /// Whether it is work that each unit of progress needs, whatever the speedup.
    pub is_work: bool,
    /// What took it.
    pub grain: Grain,
    /// Whether a library that passes messages was on the stack.
    pub passes_messages: bool,
    /// Present if it matters only to the request that it fell in.
    pub pause: Option<Pause>,
    /// The stretch that it fell in, if a [`StretchEnd`] will follow; else 0.
    pub stretch: u64,
}

/// Gives the samples of a stretch their kind, which is known only when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StretchEnd {
    /// As in [`SampleHeader::stretch`].
    pub stretch: u64,
    /// Its kind, if it has one.
    pub kind: Option<Kind>,
}

impl StretchEnd {
    /// Packs it, into fewer words than any sample has.
    pub fn words(self) -> [u64; 2] {
        [self.stretch, self.kind.map_or(0, |kind| kind.0)]
    }

    /// Unpacks it.
    pub fn from_words([stretch, kind]: [u64; 2]) -> StretchEnd {
        StretchEnd { stretch, kind: (kind != 0).then_some(Kind(kind)) }
    }
}

impl SampleHeader {
    /// Its packed length.
    pub const WORDS: usize = 5;

    /// Packs it.
    pub fn words(self) -> [u64; Self::WORDS] {
        [
            self.time,
            self.weight << 7
                | u64::from(self.passes_messages) << 6
                | (self.grain as u64) << 4
                | (self.activity as u64) << 2
                | u64::from(self.on_target) << 1
                | u64::from(self.is_work),
            self.stretch,
            self.rank.map_or(0, |rank| u64::from(rank) + 1) << 32 | u64::from(self.thread),
            self.pause.map_or(0, |pause| pause as u64) << 32 | self.zone.index() as u64,
        ]
    }

    /// Unpacks it.
    pub fn from_words([time, rest, stretch, thread, zone]: [u64; Self::WORDS]) -> SampleHeader {
        let activity = match rest >> 2 & 3 {
            0 => Activity::Computing,
            1 => Activity::Waiting,
            2 => Activity::Spinning,
            _ => Activity::Idling,
        };
        SampleHeader {
            time,
            thread: thread as u32,
            rank: ((thread >> 32) as u32).checked_sub(1),
            weight: rest >> 7,
            passes_messages: rest & 64 != 0,
            grain: match rest >> 4 & 3 {
                0 => Grain::Fine,
                1 => Grain::Coarse,
                _ => Grain::Kernel,
            },
            activity,
            zone: Zone::at(zone as u32 as usize),
            pause: [None, Some(Pause::Fixed), Some(Pause::Deadline), None][(zone >> 32) as usize % 4],
            on_target: rest & 2 != 0,
            is_work: rest & 1 != 0,
            stretch,
        }
    }
}

/// Bits of [`Point::flight`] that count requests; the others sum times.
const FLIGHT_BITS: u32 = 20;

/// Laid out as `coz_counter_t`, which programs increment themselves.
#[repr(C)]
pub struct CozCounter {
    /// The count.
    pub count: AtomicU64,
    backoff: AtomicU64,
}

/// A progress point. Its name is its label.
#[repr(C, align(64))]
pub struct Point {
    /// Non-zero for a latency point.
    pub is_latency: AtomicU64,
    /// Non-zero if a runtime supplied it.
    pub is_automatic: AtomicU64,
    /// Visits, or requests begun.
    pub visits: AtomicU64,
    /// The sum of end times less the sum of begin times, above the number of requests in flight. One word, so that
    /// the two always agree.
    flight: AtomicU64,
    /// When it was last stamped.
    pub stamped: AtomicU64,
    /// Non-zero if its visits are found a little after they were made.
    pub is_polled: AtomicU64,
    /// Requests that `coz.h` has begun and ended. The coordinator looks at them at random times.
    pub coz_requests: [CozCounter; 2],
}

impl Point {
    /// Begins `count` requests at a virtual time.
    pub fn begin(&self, count: u64, virtual_time: Nanos) {
        self.visits.fetch_add(count, Relaxed);
        let change = |flight: u64| {
            let count = count.min((1 << FLIGHT_BITS) - 1 - Self::in_flight(flight));
            Some(flight.wrapping_add(count).wrapping_sub(count.wrapping_mul(virtual_time) << FLIGHT_BITS))
        };
        let _ = self.flight.fetch_update(Relaxed, Relaxed, change);
    }

    /// Ends up to `count` requests. Returns how many are left in flight and the integral of that number so far.
    pub fn end(&self, count: u64, virtual_time: Nanos) -> Option<(u64, u64)> {
        let change = |flight: u64| {
            let count = count.min(Self::in_flight(flight));
            (count > 0).then(|| (flight - count).wrapping_add(count.wrapping_mul(virtual_time) << FLIGHT_BITS))
        };
        let flight = change(self.flight.fetch_update(Relaxed, Relaxed, change).ok()?)?;
        let left = Self::in_flight(flight);
        Some((left, (flight >> FLIGHT_BITS).wrapping_add(left.wrapping_mul(virtual_time))))
    }

    /// How many requests have begun and not ended.
    pub fn under_way(&self) -> u64 {
        Self::in_flight(self.flight.load(Relaxed))
    }

    fn in_flight(flight: u64) -> u64 {
        flight & ((1 << FLIGHT_BITS) - 1)
    }
}

/// What the threads that take part in progress have done, in nanoseconds at native speed. The totals wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Running, and waits that count as work.
    pub work: Nanos,
    /// The time of all threads that was taken for the target's.
    pub target: Nanos,
    /// Waiting for the outside, idle or not.
    pub waiting: Nanos,
    /// The part of that in which only a deadline or a stranger could give the thread more to do.
    pub idle: Nanos,
}

/// The state of a progress point at one of its visits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The point's index.
    pub point: usize,
    /// Real time.
    pub time: Nanos,
    /// The visitor's virtual time.
    pub virtual_time: Nanos,
    /// Visits, or requests begun, so far.
    pub visits: u64,
    /// Requests in flight.
    pub in_flight: u64,
    /// The integral of requests in flight. It wraps: use [`Stamp::area_since`].
    pub area: u64,
    /// The run's totals.
    pub progress: Progress,
    /// The work of each crew, unless there are too many points for their stamps to hold it.
    pub crews: Option<[Nanos; CREWS]>,
}

impl Stamp {
    /// Its packed length.
    pub fn length(&self) -> usize {
        10 + self.crews.map_or(0, |crews| crews.len())
    }

    /// Packs it.
    pub fn words(self) -> impl Iterator<Item = u64> {
        let Stamp { point, time, virtual_time, visits, in_flight, area, progress, crews } = self;
        let Progress { work, target, waiting, idle } = progress;
        let head = [point as u64, time, virtual_time, visits, in_flight, area, work, target, waiting, idle];
        head.into_iter().chain(crews.into_iter().flatten())
    }

    /// Unpacks it.
    pub fn from_words(words: &[u64]) -> Option<Stamp> {
        let (&[point, time, virtual_time, visits, in_flight, area, work, target, waiting, idle], crews) =
            words.split_first_chunk()?;
        let (progress, crews) = (Progress { work, target, waiting, idle }, crews.try_into().ok());
        Some(Stamp { point: point as usize, time, virtual_time, visits, in_flight, area, progress, crews })
    }

    /// The integral of requests in flight since an earlier stamp, up to two hours of requests' time apart.
    pub fn area_since(&self, earlier: &Stamp) -> i64 {
        (self.area.wrapping_sub(earlier.area) << FLIGHT_BITS) as i64 >> FLIGHT_BITS
    }
}

/// What a device is given to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Sort {
    /// A kernel, a graph or a fill.
    Kernel,
    /// A copy.
    Copy,
    /// A kernel that waits for other devices.
    Collective,
}

/// The launches of a kernel or copy in one region, and from one stack of Python lines. Its name is the runtime's, mangled or not.
#[repr(C)]
pub struct KernelTally {
    /// What a target can name it by: its [name](Self::name_key), its region, and its line once the coordinator has found
    /// that. All are zero in the entry that only holds a name.
    pub keys: [AtomicU64; 3],
    /// The index of that entry.
    pub name: AtomicU32,
    /// The same plus one for the first work of its sort on its stream; 0 on the default stream.
    pub first: AtomicU32,
    /// Its [`Sort`].
    pub sort: AtomicU32,
    /// Finished launches.
    pub runs: AtomicU64,
    /// Their total duration.
    pub device_time: AtomicU64,
    /// How long host threads waited for them.
    pub host_wait: AtomicU64,
    /// The Python lines that launch it, or else the stack of its first launch. A zero ends them.
    pub launch_site: [AtomicU64; 29],
}

impl KernelTally {
    /// The key of the runtime's name for a kernel.
    pub fn name_key(name: &[u8]) -> u64 {
        crate::digest(0, name)
    }

    /// Whether `key` is one of its own.
    pub fn has_key(&self, key: u64) -> bool {
        self.keys.iter().any(|own| own.load(std::sync::atomic::Ordering::Relaxed) == key)
    }
}

/// The first part of a note's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum NoteKind {
    /// Then the warning's text.
    Warning = b'w',
    /// Then why no gain can be quoted.
    Withheld = b'o',
    /// Then what is named. The value is the name.
    Name = b'n',
    /// Then a point's label and an annotation's name. The value is a tag and the datum.
    Annotation = b'a',
    /// Then a file, a function and an address. The value is the source text.
    HitCount = b'h',
    /// Then the name of a process that is not profiled, and the reason.
    StoodDown = b's',
    /// Then a place of `--progress`. The count is of the Python files that were found to have it.
    Place = b'p',
}

/// A small message to the coordinator.
#[repr(C)]
pub struct Note {
    /// Hits.
    pub count: AtomicU64,
    /// A source line.
    pub line: AtomicU64,
    /// Odd while the value changes.
    version: AtomicU64,
    length: AtomicU8,
    value: [AtomicU8; 199],
}

impl Note {
    /// Replaces the value, cut to fit, unless another thread is doing so.
    pub fn set(&self, value: impl Iterator<Item = u8>) {
        let idle = |version: u64| version.is_multiple_of(2).then(|| version.wrapping_add(1));
        if self.version.fetch_update(Acquire, Relaxed, idle).is_ok() {
            fence(Release);
            let mut length = 0;
            for (cell, byte) in self.value.iter().zip(value) {
                cell.store(byte, Relaxed);
                length += 1;
            }
            self.length.store(length, Relaxed);
            self.version.fetch_add(1, Release);
        }
    }

    /// The value and a number that changes with it, if it was ever set and is not changing just now.
    pub fn get(&self) -> Option<(Vec<u8>, u64)> {
        (0..8).find_map(|_| {
            let version = self.version.load(Acquire);
            let value =
                self.value.iter().take(self.length.load(Relaxed).into()).map(|byte| byte.load(Relaxed)).collect();
            fence(Acquire);
            (version != 0 && version.is_multiple_of(2) && version == self.version.load(Relaxed))
                .then_some((value, version))
        })
    }
}
