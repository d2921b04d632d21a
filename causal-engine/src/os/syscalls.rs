//! Raw system calls.

use crate::{Nanos, SECOND};
use libc::{c_int, c_long, clockid_t, timespec};
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// A result, or an `errno` value.
pub type Outcome<T> = Result<T, c_int>;

/// The size of a page on x86-64.
pub const PAGE: usize = 4096;

/// A bit for each system call that a seccomp filter may punish.
static FORBIDDEN: [AtomicU64; 8] = [const { AtomicU64::new(0) }; 8];

/// From now on, this system call fails without being made, if it is the engine's own.
pub(crate) fn forbid(number: c_long) {
    FORBIDDEN[number as usize / 64 % 8].fetch_or(1 << (number as usize % 64), Relaxed);
}

/// Whether a seccomp filter may punish this system call.
#[inline(always)]
pub fn is_forbidden(number: c_long) -> bool {
    FORBIDDEN[number as usize / 64 % 8].load(Relaxed) >> (number as usize % 64) & 1 != 0
}

/// Makes a system call of the engine's own, with up to six arguments.
///
/// # Safety
/// The arguments must be what the call expects, and it must break no invariant of the process.
#[inline(always)]
pub unsafe fn syscall<const N: usize>(number: c_long, arguments: [usize; N]) -> Outcome<usize> {
    // SAFETY: the caller vouches for the call.
    if is_forbidden(number) { Err(libc::ENOSYS) } else { unsafe { programs_syscall(number, arguments) } }
}

/// Makes a system call that the program would have made alone.
///
/// # Safety
/// As [`syscall`].
#[inline(always)]
pub unsafe fn programs_syscall<const N: usize>(number: c_long, arguments: [usize; N]) -> Outcome<usize> {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result: isize;
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the call.
    unsafe {
        std::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    if (-4095..0).contains(&result) { Err(-result as c_int) } else { Ok(result as usize) }
}

/// Makes a system call that fills in a plain C structure.
///
/// # Safety
/// As [`syscall`]; the call must write only a `T`, and zeroes must be a valid `T`.
pub(crate) unsafe fn fetch<T, const N: usize>(
    number: c_long,
    arguments: impl FnOnce(usize) -> [usize; N],
) -> Outcome<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller vouches for both.
    unsafe { syscall(number, arguments(value.as_mut_ptr() as usize)).map(|_| value.assume_init()) }
}

/// A `timespec` in nanoseconds.
pub fn nanos(time: &timespec) -> Nanos {
    (time.tv_sec.max(0) as u64).saturating_mul(SECOND).saturating_add(time.tv_nsec.max(0) as u64)
}

/// Nanoseconds as a `timespec`.
pub fn to_timespec(time: Nanos) -> timespec {
    timespec { tv_sec: (time / SECOND) as i64, tv_nsec: (time % SECOND) as i64 }
}

/// The time on any clock, or 0 if there is no such clock.
pub fn read_clock(clock: clockid_t) -> Nanos {
    // SAFETY: the call writes one `timespec`.
    unsafe { fetch(libc::SYS_clock_gettime, |time| [clock as usize, time]) }.map_or(0, |time| nanos(&time))
}

/// How often this thread has blocked.
pub fn blocks() -> u64 {
    // SAFETY: the call writes one `rusage`.
    let usage: Outcome<libc::rusage> =
        unsafe { fetch(libc::SYS_getrusage, |usage| [libc::RUSAGE_THREAD as usize, usage]) };
    usage.map_or(0, |usage| usage.ru_nvcsw as u64)
}

/// The core that this thread is on.
#[inline]
pub fn core() -> usize {
    // SAFETY: it has no preconditions, and cannot fail on x86-64, so `errno` stays.
    unsafe { libc::sched_getcpu() as usize }
}

/// The soft limit on a resource.
pub fn soft_limit(resource: u32) -> u64 {
    // SAFETY: the call writes one `rlimit`.
    let limit: Outcome<libc::rlimit> = unsafe { fetch(libc::SYS_prlimit64, |limit| [0, resource as usize, 0, limit]) };
    limit.map_or(0, |limit| limit.rlim_cur)
}

/// Sleeps for `time`. False if a signal handler cut that short.
pub fn sleep(time: Nanos) -> bool {
    let time = to_timespec(time);
    // SAFETY: the call only reads `time`.
    unsafe { syscall(libc::SYS_clock_nanosleep, [libc::CLOCK_MONOTONIC as usize, 0, &raw const time as usize]) }.is_ok()
}

/// Lets another thread have this one's core.
pub fn yield_core() {
    // SAFETY: the call has no arguments.
    let _ = unsafe { syscall(libc::SYS_sched_yield, []) };
}

/// Sleeps for at most `time` while `word` is `expected`. Works across processes.
pub fn futex_wait(word: &AtomicU32, expected: u32, time: Nanos) {
    let time = to_timespec(time);
    let arguments = [word.as_ptr() as usize, libc::FUTEX_WAIT as usize, expected as usize, &raw const time as usize];
    // SAFETY: the call only reads `word` and `time`.
    let _ = unsafe { syscall(libc::SYS_futex, arguments) };
}

/// Wakes everyone who waits on `word`.
pub fn futex_wake(word: &AtomicU32) {
    // SAFETY: the call touches no memory.
    let _ = unsafe { syscall(libc::SYS_futex, [word.as_ptr() as usize, libc::FUTEX_WAKE as usize, i32::MAX as usize]) };
}

/// This process's ID, which in a `vfork` child differs from the one that the engine remembers.
pub fn process_id() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { syscall(libc::SYS_getpid, []) }.unwrap_or(0) as u32
}

/// This thread's ID.
pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { syscall(libc::SYS_gettid, []) }.unwrap_or(0) as u32
}

/// Opens an existing file.
pub fn open(path: &CStr, flags: c_int) -> Outcome<c_int> {
    // SAFETY: the path is a C string.
    unsafe { syscall(libc::SYS_openat, [libc::AT_FDCWD as usize, path.as_ptr() as usize, flags as usize]) }
        .map(|fd| fd as c_int)
}

/// As much of the start of a file as one read gives.
pub(crate) fn read_start<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let Ok(fd) = open(path, libc::O_RDONLY | libc::O_CLOEXEC) else { return &[] };
    // SAFETY: the call writes within the buffer.
    let length = unsafe { syscall(libc::SYS_read, [fd as usize, buffer.as_mut_ptr() as usize, buffer.len()]) };
    close(fd);
    buffer.get(..length.unwrap_or(0)).unwrap_or_default()
}

/// Closes a descriptor of the engine's own.
pub(crate) fn close(fd: c_int) {
    // SAFETY: the call touches no memory.
    let _ = unsafe { syscall(libc::SYS_close, [fd as usize]) };
}

/// An `fcntl` whose argument is a number.
pub(crate) fn fcntl(fd: c_int, command: c_int, argument: usize) -> Outcome<usize> {
    // SAFETY: callers pass only commands that touch no memory.
    unsafe { syscall(libc::SYS_fcntl, [fd as usize, command as usize, argument]) }
}

/// The status of the file at `path`.
pub fn stat(path: &CStr) -> Outcome<libc::stat> {
    // SAFETY: the call reads a C string and writes one `stat`.
    unsafe { fetch(libc::SYS_newfstatat, |status| [libc::AT_FDCWD as usize, path.as_ptr() as usize, status, 0]) }
}

/// The status of an open file.
pub fn fstat(fd: c_int) -> Outcome<libc::stat> {
    // SAFETY: the call reads a C string and writes one `stat`.
    unsafe {
        fetch(libc::SYS_newfstatat, |status| [fd as usize, c"".as_ptr() as usize, status, libc::AT_EMPTY_PATH as usize])
    }
}

/// Where a symbolic link points.
pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    // SAFETY: the call reads a C string and writes within the buffer.
    let length =
        unsafe { syscall(libc::SYS_readlink, [path.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len()]) };
    buffer.get(..length.ok()?)
}

fn map(length: usize, flags: c_int, fd: c_int, offset: usize) -> Outcome<NonNull<u8>> {
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    let address = unsafe { syscall(libc::SYS_mmap, [0, length, protection, flags as usize, fd as usize, offset]) }?;
    NonNull::new(address as *mut u8).ok_or(libc::ENOMEM)
}

/// Maps a file for reading and writing.
pub fn map_shared(fd: c_int, length: usize) -> Outcome<NonNull<u8>> {
    map_shared_from(fd, 0, length)
}

/// The same from an offset.
pub fn map_shared_from(fd: c_int, offset: usize, length: usize) -> Outcome<NonNull<u8>> {
    map(length, libc::MAP_SHARED, fd, offset)
}

/// Maps zeroed memory whose first page faults.
pub fn map_guarded(length: usize) -> Outcome<NonNull<u8>> {
    let region = map(length, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK, -1, 0)?;
    // SAFETY: the page is ours and unused.
    let _ = unsafe { syscall(libc::SYS_mprotect, [region.as_ptr() as usize, PAGE, libc::PROT_NONE as usize]) };
    Ok(region)
}

/// Maps zeroed memory at `address`, unless anything is there.
pub(crate) fn map_at(address: u64, length: usize) -> bool {
    let (rights, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE);
    // SAFETY: the flag keeps the kernel from replacing a mapping.
    let mapped =
        unsafe { syscall(libc::SYS_mmap, [address as usize, length, rights as usize, flags as usize, usize::MAX, 0]) };
    address != 0 && mapped == Ok(address as usize)
}

/// Changes what may be done with the pages that hold `range`.
///
/// # Safety
/// Nothing may need a right that this takes away.
pub unsafe fn protect(range: std::ops::Range<u64>, rights: c_int) -> Outcome<()> {
    let start = range.start as usize / PAGE * PAGE;
    // SAFETY: the caller vouches for it.
    unsafe { syscall(libc::SYS_mprotect, [start, range.end as usize - start, rights as usize]) }.map(drop)
}

/// Lets the pages of `range` be swapped out.
pub(crate) fn unlock(range: std::ops::Range<u64>) {
    // SAFETY: the call changes no memory.
    let _ = unsafe { syscall(libc::SYS_munlock, [range.start as usize, range.end.wrapping_sub(range.start) as usize]) };
}

/// Removes a mapping.
///
/// # Safety
/// Nothing may refer to it any more.
pub unsafe fn unmap(region: NonNull<u8>, length: usize) {
    // SAFETY: the caller vouches for it.
    let _ = unsafe { syscall(libc::SYS_munmap, [region.as_ptr() as usize, length]) };
}

/// Has the kernel read the eight bytes at `address`.
fn probe(address: u64) -> Outcome<usize> {
    if address == 0 {
        return Err(libc::EFAULT);
    }
    // SAFETY: the kernel copies the set in before it rejects the invalid `how`, and changes nothing.
    unsafe { syscall(libc::SYS_rt_sigprocmask, [usize::MAX, address as usize, 0, 8]) }
}

/// Whether those are known to be readable.
pub fn is_readable(address: u64) -> bool {
    probe(address) == Err(libc::EINVAL)
}

/// Whether the byte at `address` is known not to be.
pub fn faults(address: u64) -> bool {
    probe(address & !7) == Err(libc::EFAULT)
}

/// The calling thread's `errno`.
#[inline]
pub fn errno() -> c_int {
    // SAFETY: glibc returns the address of this thread's `errno`.
    unsafe { *libc::__errno_location() }
}

/// Sets the calling thread's `errno`.
#[inline]
pub fn set_errno(value: c_int) {
    // SAFETY: as in `errno`.
    unsafe { *libc::__errno_location() = value };
}
