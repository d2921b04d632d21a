//! Counts the calling thread's seccomp filters. What they hold cannot be read.

use super::{close, open, read_at};

/// Whether the thread has a filter, and from Linux 5.9 on, how many. Nothing without `/proc`.
#[inline(never)]
pub(crate) fn in_force() -> Option<(bool, Option<u64>)> {
    const FIELDS: [&[u8]; 2] = [b"\nSeccomp:\t", b"\nSeccomp_filters:\t"];
    let fd = open(c"/proc/thread-self/status", libc::O_RDONLY | libc::O_CLOEXEC).ok()?;
    // In parts, because this may run on a small stack, and the list of groups before the fields may be long.
    let (mut buffer, mut offset, mut found) = ([0; 256], 0, [(0, None); 2]);
    while let part @ [_, ..] = read_at(fd, None, &mut buffer) {
        offset += part.len();
        for &byte in part {
            for (field, (matched, value)) in FIELDS.iter().zip(&mut found) {
                match field.get(*matched) {
                    None if byte.is_ascii_digit() => *value = Some(10 * value.unwrap_or(0) + u64::from(byte - b'0')),
                    Some(&next) if byte == next => *matched += 1,
                    _ => *matched = usize::from(byte == b'\n'),
                }
            }
        }
    }
    close(fd);
    let [(_, mode), (_, count)] = found;
    (offset > 0).then_some((mode.is_some_and(|mode| mode != 0), count))
}

/// How many it has. Before Linux 5.9, any number counts as one.
pub(crate) fn count() -> Option<u64> {
    in_force().map(|(has_any, count)| count.unwrap_or(has_any.into()))
}
