//! Takes back the `EINTR` that a tick has caused in a wait on an io_uring, which alone runs timers while it waits.
//!
//! The wrappers hold samples back during such a wait. This is for a program that makes the system call itself.

use crate::os;
use libc::{REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RIP, ucontext_t};
use std::ffi::CStr;

const SYSCALL: [u8; 2] = [0x0f, 0x05];
const IORING_ENTER_GETEVENTS: i64 = 1;
const IORING_ENTER_REGISTERED_RING: i64 = 16;

/// Has the thread make its call again, if that was such a wait. It fails so only if it has submitted nothing.
#[inline(always)]
pub(super) fn resume_ring_wait(context: &mut ucontext_t) {
    let open = !*os::mask_bits(&mut context.uc_sigmask) & !os::bit(os::SIGNAL);
    let registers = &mut context.uc_mcontext.gregs;
    let [result, ip, fd, least, flags] = [REG_RAX, REG_RIP, REG_RDI, REG_RDX, REG_R10].map(|at| registers[at as usize]);
    // The instruction leaves its return address in `rcx`, so the two bytes before that have just been executed.
    let has_failed = result == -i64::from(libc::EINTR) && registers[libc::REG_RCX as usize] == ip;
    // SAFETY: see above.
    if has_failed && unsafe { ((ip - 2) as *const [u8; 2]).read_volatile() } == SYSCALL {
        // `io_uring_register` has an address where a wait has its count.
        let is_wait = flags & IORING_ENTER_GETEVENTS != 0
            && least >> 20 == 0
            && match flags & IORING_ENTER_REGISTERED_RING {
                0 => is_ring(fd as u32),
                // An index may also be the number of any descriptor, but most other waits on one take an address next.
                _ => registers[libc::REG_RSI as usize] >> 16 == 0 && flags >> 8 == 0 && is_registered_ring(fd as u32),
            };
        // A signal of the program's own is to end the wait.
        if is_wait && os::pending_signals() & open == 0 {
            (registers[REG_RAX as usize], registers[REG_RIP as usize]) = (libc::SYS_io_uring_enter, ip - 2);
        }
    }
}

/// Only a call can tell. It is not made under a seccomp filter, which might punish it.
#[cold]
fn is_registered_ring(index: u32) -> bool {
    const MOST_RINGS: u32 = 16;
    let nothing = [index as usize, 0, 0, IORING_ENTER_REGISTERED_RING as usize, 0, 0];
    // SAFETY: the call submits nothing, waits for nothing and touches no memory.
    index < MOST_RINGS
        && os::filters::count() == Some(0)
        && unsafe { os::syscall(libc::SYS_io_uring_enter, nothing) }.is_ok()
}

#[cold]
fn is_ring(fd: u32) -> bool {
    let (mut path, mut link) = (*b"/proc/self/fd/\0\0\0\0\0\0\0\0\0\0\0", [0; 32]);
    let digits = std::iter::successors(Some(fd), |rest| Some(rest / 10).filter(|&rest| rest > 0));
    let places = path.iter_mut().skip(14).take(digits.clone().count()).rev();
    places.zip(digits).for_each(|(place, rest)| *place = b'0' + (rest % 10) as u8);
    CStr::from_bytes_until_nul(&path).is_ok_and(|path| os::read_link(path, &mut link) == Some(b"anon_inode:[io_uring]"))
}
