//! Finds the submissions that are about to go to the kernel: in liburing's structure, or in a ring that was set up through `syscall`.

use causal_engine::os;
use libc::{c_int, timespec};
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use try_lock::TryLock;

const SQPOLL: u32 = 1 << 1;
const SQE128: u32 = 1 << 10;
const NO_SQARRAY: u32 = 1 << 16;
/// Where a ring's submissions are mapped from.
const OFF_SQES: usize = 0x1000_0000;

/// The start of `struct io_uring_sqe`.
#[repr(C)]
pub struct Submission {
    pub operation: u8,
    pub options: u8,
    pub priority: u16,
    pub fd: c_int,
    /// For the update of a timeout, the new time's address.
    pub second_address: *const timespec,
    pub address: *const timespec,
    length: u32,
    pub flags: u32,
    other: [u32; 3],
    pub file_index: u32,
}

fn size_of_entry(flags: u32) -> usize {
    if flags & SQE128 != 0 { 128 } else { 64 }
}

/// liburing's `struct io_uring`, whose layout its inline functions have made part of its ABI.
#[repr(C)]
pub struct Library {
    head_and_tail: [usize; 2],
    mask: *const u32,
    other: [usize; 4],
    entries: *mut u8,
    /// Those that have been filled in, and not yet handed over.
    fresh: [u32; 2],
    rest: [usize; 15],
    flags: u32,
}

impl Library {
    /// # Safety
    /// It must be set up, and be the calling thread's to submit to.
    pub unsafe fn for_fresh(&self, visit: impl Fn(&mut Submission)) {
        let [first, end] = self.fresh;
        for place in (0..end.wrapping_sub(first)).map(|count| first.wrapping_add(count)) {
            // SAFETY: the program has filled that entry in.
            visit(unsafe {
                &mut *self.entries.add((place & *self.mask) as usize * size_of_entry(self.flags)).cast::<Submission>()
            });
        }
    }
}

/// The start of `struct io_uring_params`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Parameters {
    entries: u32,
    completions: u32,
    flags: u32,
    other: [u32; 7],
    /// Where these are in the ring.
    head: u32,
    tail: u32,
    more: [u32; 4],
    array: u32,
}

/// A second mapping of a ring, and one of its submissions.
struct Mapped {
    fd: c_int,
    of: Parameters,
    parts: [(usize, usize); 2],
}

static RINGS: [TryLock<Option<Mapped>>; 64] = [const { TryLock::new(None) }; 64];
/// How many of those have ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);

fn with_ring<T>(fd: c_int, work: impl FnOnce(&mut Option<Mapped>) -> T) -> Option<T> {
    let mut rings = RINGS.iter().take(USED.load(Relaxed)).filter_map(TryLock::try_lock);
    rings.find(|ring| ring.as_ref().is_some_and(|ring| ring.fd == fd)).map(|mut ring| work(&mut ring))
}

/// Call once `io_uring_setup` has made `fd`. The kernel's own thread takes the submissions of a ring that it polls.
pub fn set_up(fd: c_int, of: Parameters) -> Option<()> {
    closing(fd);
    (of.flags & SQPOLL == 0).then_some(())?;
    let (index, mut place) = RINGS
        .iter()
        .enumerate()
        .find_map(|(index, ring)| Some((index, ring.try_lock().filter(|ring| ring.is_none())?)))?;
    let count = of.entries as usize;
    let parts = [(0, (of.array as usize + 4 * count).max(os::PAGE)), (OFF_SQES, count * size_of_entry(of.flags))];
    let parts =
        parts.map(|(offset, size)| (os::map_shared_from(fd, offset, size).map_or(0, |start| start.addr().get()), size));
    *place = Some(Mapped { fd, of, parts });
    USED.fetch_max(index + 1, Relaxed);
    Some(())
}

/// Call before `fd` is closed. A mapping would keep its ring alive.
#[inline(always)]
pub fn closing(fd: c_int) {
    if USED.load(Relaxed) != 0 {
        for (start, size) in with_ring(fd, Option::take).flatten().into_iter().flat_map(|ring| ring.parts) {
            // SAFETY: the mapping is ours, and has just been forgotten.
            NonNull::new(start as *mut u8).into_iter().for_each(|start| unsafe { os::unmap(start, size) });
        }
    }
}

/// Visits the submissions of `fd` that are about to go to the kernel, at most `count`.
pub fn for_fresh(fd: c_int, count: u32, visit: impl Fn(&mut Submission)) {
    with_ring(fd, |ring| {
        let Some(Mapped { of, parts: [(ring @ 1.., _), (entries @ 1.., _)], .. }) = *ring else { return };
        // SAFETY: the kernel gave these offsets, and the program has filled in the entries between the head and the tail.
        unsafe {
            let word = |offset: usize| ((ring + offset) as *const u32).read_volatile();
            let (head, tail, mask) = (word(of.head as usize), word(of.tail as usize), of.entries - 1);
            for place in
                (0..tail.wrapping_sub(head).min(count).min(of.entries)).map(|count| head.wrapping_add(count) & mask)
            {
                let index = if of.flags & NO_SQARRAY != 0 {
                    place
                } else {
                    word(of.array as usize + 4 * place as usize) & mask
                };
                visit(&mut *((entries + index as usize * size_of_entry(of.flags)) as *mut Submission));
            }
        }
    });
}
