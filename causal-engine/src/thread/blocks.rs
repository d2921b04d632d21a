//! Threads' memory: a private mapping for each, which later threads reuse.

use crate::counts::Batches;
use crate::os::{self, descriptors::Parked, timer::CpuTimer};
use crate::sampling::Frames;
use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// Only the pages in use cost memory. The program's own `SA_ONSTACK` handlers may run here too.
const SPARE_STACK: usize = 256 << 10;
/// A profiled thread has two mappings of ours, and by default the kernel allows a process 65,530 in all.
const MOST_BLOCKS: u32 = 6000;

/// Where a limit on the program's memory cannot be raised for them, the blocks and the shared memory may each take one
/// part in so many.
pub(crate) const MOST_OF_A_LIMIT: u64 = 16;
const SIZE: usize = SPARE_STACK + size_of::<Block>();

/// The program has asked for its mappings to be locked in memory.
pub(crate) static MAY_BE_LOCKED: AtomicBool = AtomicBool::new(false);

/// Room for a thread's state.
pub(crate) type Room = MaybeUninit<[u64; 384]>;

/// What follows the spare stack in a thread's mapping. Zeroes are valid. Other threads use only the atomics.
#[repr(C)]
pub(crate) struct Block {
    pub room: UnsafeCell<Room>,
    pub parked: Parked,
    pub timer: CpuTimer,
    /// The ID of the thread that has it, or 0.
    pub tid: AtomicU32,
    /// The index of that thread's role, and how many locks it holds.
    pub role: Cell<usize>,
    pub locks: Cell<u32>,
    /// The padding of all threads that have had it, and of those before this one.
    pub padding: [AtomicU64; 2],
    next: AtomicU64,
    next_free: AtomicU64,
    pub batches: Batches,
    pub frames: Frames,
}

/// Every block, linked through `next`.
static ALL: AtomicU64 = AtomicU64::new(0);
static BLOCKS: AtomicU32 = AtomicU32::new(0);
/// The unused blocks. The top 16 bits count changes, so that a stale link is never installed.
static FREE: AtomicU64 = AtomicU64::new(0);
const ADDRESS: u64 = (1 << 48) - 1;

fn block_at(address: u64) -> Option<&'static Block> {
    // SAFETY: callers pass null or the address of a block, and blocks are never unmapped.
    unsafe { ((address & ADDRESS) as *const Block).as_ref() }
}

fn retagged(top: u64, address: u64) -> u64 {
    (top | ADDRESS).wrapping_add(1) | address & ADDRESS
}

/// Every block, in use or not.
pub(crate) fn all() -> impl Iterator<Item = &'static Block> {
    std::iter::successors(block_at(ALL.load(Acquire)), |block| block_at(block.next.load(Relaxed)))
}

impl Block {
    pub fn take() -> Option<&'static Block> {
        let pop = |top| block_at(top).map(|block| retagged(top, block.next_free.load(Relaxed)));
        if let Ok(top) = FREE.fetch_update(AcqRel, Acquire, pop) {
            return block_at(top);
        }
        let claim = |count: i64| os::limits::claim(count * SIZE as i64, count * (SIZE - os::PAGE) as i64);
        let limit = || os::soft_limit(libc::RLIMIT_AS).min(os::soft_limit(libc::RLIMIT_DATA));
        let most = if claim(1) { u64::MAX } else { limit() / MOST_OF_A_LIMIT / SIZE as u64 };
        let most = most.min(MOST_BLOCKS.into()) as u32;
        let counted = BLOCKS.fetch_update(Relaxed, Relaxed, |count| (count < most).then_some(count + 1));
        let Some(mapping) = counted.ok().and_then(|_| os::map_guarded(SIZE).ok()) else {
            claim(-1);
            return None;
        };
        let address = mapping.as_ptr() as u64 + SPARE_STACK as u64;
        let block = block_at(address)?;
        if MAY_BE_LOCKED.load(Relaxed) {
            os::unlock(block.mapping());
        }
        let _ = ALL.fetch_update(AcqRel, Acquire, |first| {
            block.next.store(first, Relaxed);
            Some(address)
        });
        Some(block)
    }

    pub fn give_back(&self) {
        let _ = FREE.fetch_update(AcqRel, Acquire, |top| {
            self.next_free.store(top, Relaxed);
            Some(retagged(top, self.address()))
        });
    }

    pub fn address(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    /// All of its mapping.
    pub fn mapping(&self) -> Range<u64> {
        self.address() - SPARE_STACK as u64..self.address() + size_of::<Block>() as u64
    }

    /// The stack for signals and unwinding.
    pub fn spare_stack(&self) -> Range<u64> {
        self.address() - (SPARE_STACK - os::PAGE) as u64..self.address()
    }

    /// The padding of the thread that has it.
    pub fn own_padding(&self) -> u64 {
        self.padding[0].load(Relaxed).saturating_sub(self.padding[1].load(Relaxed))
    }
}
