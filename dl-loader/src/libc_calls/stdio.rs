//! Buffered streams, whose own reads and writes pass no wrapper. A call that the buffer can serve is left alone.

use super::io::transfer;
use causal_engine::channels::Direction;
use causal_engine::points;
use libc::{c_int, c_void};

type Pointer = *mut c_void;

/// The start of glibc's `FILE`, which `getc_unlocked` and `putc_unlocked` have made part of its ABI.
#[repr(C)]
pub(crate) struct Stream {
    flags: usize,
    read_at: usize,
    read_end: usize,
    read_base: usize,
    write_base: usize,
    write_at: usize,
    write_end: usize,
    other: [usize; 7],
    fd: c_int,
}

/// What a buffer holds, or has room for. The peek takes no lock: a stale one only times a call needlessly, or leaves a
/// wait to be guessed.
#[inline(always)]
unsafe fn available(stream: *mut Stream, direction: Direction) -> usize {
    // SAFETY: the caller passes an open stream.
    unsafe {
        let (at, end) = match direction {
            Direction::In => (&raw const (*stream).read_at, &raw const (*stream).read_end),
            Direction::Out => (&raw const (*stream).write_at, &raw const (*stream).write_end),
        };
        end.read_volatile().saturating_sub(at.read_volatile())
    }
}

/// Makes a call that reads at least `size` bytes, timed if the buffer has fewer. `taken` says how many it did read.
#[inline(always)]
unsafe fn input<T>(stream: *mut Stream, size: usize, mut call: impl FnMut() -> T, taken: impl Fn(&T) -> usize) -> T {
    if stream.is_null() {
        return call();
    }
    // SAFETY: the caller passes an open stream.
    let (fd, held) = (unsafe { (*stream).fd }, || unsafe { available(stream, Direction::In) });
    let before = held();
    let is_served = size <= before || fd < 0;
    let arrival = if is_served { points::Arrival::default() } else { points::Arrival::at(fd) };
    let result = if is_served { call() } else { transfer(fd, Direction::In, call) };
    // A line can outlast the buffer in which it began.
    if points::counts_input(fd) {
        points::received(fd, taken(&result).saturating_add(held()).saturating_sub(before) as u64, arrival);
    }
    result
}

/// Makes a call that writes `size` bytes, timed if the buffer has no room for them.
#[inline(always)]
unsafe fn output<T>(stream: *mut Stream, size: usize, mut call: impl FnMut() -> T) -> T {
    // SAFETY: the caller passes an open stream, or null.
    let fd = (!stream.is_null()).then(|| unsafe { (available(stream, Direction::Out) < size).then_some((*stream).fd) });
    let Some(fd @ 0..) = fd.flatten() else { return call() };
    let result = transfer(fd, Direction::Out, call);
    points::sent(fd);
    result
}

/// # Safety
/// `text` must be what `fgets` returned.
unsafe fn length(text: Pointer) -> usize {
    // SAFETY: by this function's contract.
    if text.is_null() { 0 } else { unsafe { libc::strlen(text.cast()) } }
}

interpose! {
    fn fread | fread_unlocked (data: Pointer, size: usize, count: usize, stream: *mut Stream) -> usize = |real|
        input(stream, size.saturating_mul(count), || real(data, size, count, stream), |items| items * size);
    fn __fread_chk(data: Pointer, room: usize, size: usize, count: usize, stream: *mut Stream) -> usize = |real|
        input(stream, size.saturating_mul(count), || real(data, room, size, count, stream), |items| items * size);
    fn fgets(text: Pointer, size: c_int, stream: *mut Stream) -> Pointer = |real|
        input(stream, 1, || real(text, size, stream), |&text| length(text));
    fn __fgets_chk(text: Pointer, room: usize, size: c_int, stream: *mut Stream) -> Pointer = |real|
        input(stream, 1, || real(text, room, size, stream), |&text| length(text));
    fn getdelim | __getdelim (text: Pointer, size: Pointer, delimiter: c_int, stream: *mut Stream) -> isize = |real|
        input(stream, 1, || real(text, size, delimiter, stream), |&bytes| bytes.max(0).cast_unsigned());
    fn getline(text: Pointer, size: Pointer, stream: *mut Stream) -> isize = |real|
        input(stream, 1, || real(text, size, stream), |&bytes| bytes.max(0).cast_unsigned());
    fn fgetc | getc (stream: *mut Stream) -> c_int = |real|
        input(stream, 1, || real(stream), |&byte| usize::from(byte != libc::EOF));
    fn fwrite | fwrite_unlocked (data: Pointer, size: usize, count: usize, stream: *mut Stream) -> usize = |real|
        output(stream, size.saturating_mul(count), || real(data, size, count, stream));
    fn fflush(stream: *mut Stream) -> c_int = |real| output(stream, usize::MAX, || real(stream));
}
