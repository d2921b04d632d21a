//! The work on sockets that a program submits to an io_uring. Its completions are not seen, so a reply counts as it is submitted.

use super::super::io::note_destination;
use super::queues::Submission;
use causal_engine::channels::{self, Direction, Origin};
use causal_engine::points;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};

/// The numbers of `enum io_uring_op`.
mod op {
    pub const READV: u8 = 1;
    pub const WRITEV: u8 = 2;
    pub const READ_FIXED: u8 = 4;
    pub const WRITE_FIXED: u8 = 5;
    pub const SENDMSG: u8 = 9;
    pub const RECVMSG: u8 = 10;
    pub const ACCEPT: u8 = 13;
    pub const CONNECT: u8 = 16;
    pub const CLOSE: u8 = 19;
    pub const READ: u8 = 22;
    pub const WRITE: u8 = 23;
    pub const SEND: u8 = 26;
    pub const RECV: u8 = 27;
    pub const SEND_ZC: u8 = 47;
    pub const SENDMSG_ZC: u8 = 48;
}

const FIXED_FILE: u8 = 1;
const RECV_MULTISHOT: u16 = 2;

/// The socket that was last accepted from. It stands for the connections that only a ring has a number for.
static LISTENER: AtomicI32 = AtomicI32::new(-1);
/// Whether one submission has asked for all the requests of a connection.
static READS_FOR_GOOD: AtomicBool = AtomicBool::new(false);

pub fn note(submission: &Submission) {
    let &Submission { operation, fd, .. } = submission;
    let is_send = matches!(operation, op::SEND | op::SENDMSG | op::SEND_ZC | op::SENDMSG_ZC);
    if submission.options & FIXED_FILE != 0 {
        if is_send {
            points::submitted_send(LISTENER.load(Relaxed), true);
        }
        return;
    }
    let is_used = |direction| channels::proves_a_socket(fd).then(|| channels::using(fd, direction)).is_some();
    match operation {
        op::ACCEPT if is_used(Direction::In) => LISTENER.store(fd, Relaxed),
        op::CONNECT => {
            // SAFETY: those fields hold the address and its length.
            unsafe { note_destination(submission.address.cast(), submission.second_address.addr() as _) };
            channels::connected(fd);
        }
        op::CLOSE if submission.file_index == 0 => channels::reset(fd, Origin::Unknown),
        op::RECV | op::RECVMSG | op::READ | op::READV | op::READ_FIXED if is_used(Direction::In) => {
            if matches!(operation, op::RECV | op::RECVMSG) && submission.priority & RECV_MULTISHOT != 0 {
                READS_FOR_GOOD.store(true, Relaxed);
            }
            points::submitted_read(fd);
        }
        _ if (is_send || matches!(operation, op::WRITE | op::WRITEV | op::WRITE_FIXED)) && is_used(Direction::Out) => {
            points::submitted_send(fd, READS_FOR_GOOD.load(Relaxed));
        }
        _ => {}
    }
}
