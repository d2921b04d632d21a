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

/// Makes `call`, timed if `size` bytes are more than the buffer has, or has room for. The peek takes no lock: a
/// stale one only times a call needlessly, or leaves a wait to be guessed.
#[inline(always)]
unsafe fn buffered<T>(stream: *mut Stream, direction: Direction, size: usize, mut call: impl FnMut() -> T) -> T {
    if stream.is_null() {
        return call();
    }
    // SAFETY: the caller passes an open stream.
    let (fd, available) = unsafe {
        let (at, end) = match direction {
            Direction::In => (&raw const (*stream).read_at, &raw const (*stream).read_end),
            Direction::Out => (&raw const (*stream).write_at, &raw const (*stream).write_end),
        };
        ((*stream).fd, end.read_volatile().saturating_sub(at.read_volatile()))
    };
    if size <= available || fd < 0 {
        return call();
    }
    let result = transfer(fd, direction, call);
    if direction == Direction::Out {
        points::sent(fd);
    } else {
        // SAFETY: as above.
        let (base, end) = unsafe {
            ((&raw const (*stream).read_base).read_volatile(), (&raw const (*stream).read_end).read_volatile())
        };
        // What does not fill the buffer goes past it.
        let refill = end.saturating_sub(base);
        points::received(fd, (size - available).checked_next_multiple_of(refill).unwrap_or(size - available) as u64);
    }
    result
}

interpose! {
    fn fread | fread_unlocked (data: Pointer, size: usize, count: usize, stream: *mut Stream) -> usize = |real|
        buffered(stream, Direction::In, size.saturating_mul(count), || real(data, size, count, stream));
    fn __fread_chk(data: Pointer, room: usize, size: usize, count: usize, stream: *mut Stream) -> usize = |real|
        buffered(stream, Direction::In, size.saturating_mul(count), || real(data, room, size, count, stream));
    fn fgets(text: Pointer, size: c_int, stream: *mut Stream) -> Pointer = |real|
        buffered(stream, Direction::In, 1, || real(text, size, stream));
    fn __fgets_chk(text: Pointer, room: usize, size: c_int, stream: *mut Stream) -> Pointer = |real|
        buffered(stream, Direction::In, 1, || real(text, room, size, stream));
    fn getdelim | __getdelim (text: Pointer, size: Pointer, delimiter: c_int, stream: *mut Stream) -> isize = |real|
        buffered(stream, Direction::In, 1, || real(text, size, delimiter, stream));
    fn getline(text: Pointer, size: Pointer, stream: *mut Stream) -> isize = |real|
        buffered(stream, Direction::In, 1, || real(text, size, stream));
    fn fgetc | getc (stream: *mut Stream) -> c_int = |real| buffered(stream, Direction::In, 1, || real(stream));
    fn fwrite | fwrite_unlocked (data: Pointer, size: usize, count: usize, stream: *mut Stream) -> usize = |real|
        buffered(stream, Direction::Out, size.saturating_mul(count), || real(data, size, count, stream));
    fn fflush(stream: *mut Stream) -> c_int = |real| buffered(stream, Direction::Out, usize::MAX, || real(stream));
}
