//! Keeps a sampling signal that one of the program's threads sends to another from being lost.
//!
//! The kernel drops a signal if the thread has one of that number pending, and that may be a sample. So the sender
//! leaves a note, which the signal's arrival removes. A sample that finds the note sends the signal again: if the first
//! is still pending, the two become one.

use super::is_disguised;
use crate::sampling::SIGNAL;
use crate::{SECOND, os};
use libc::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// Set in a note until the kernel has taken the signal. Thread IDs have at most 22 bits.
const SENDING: u32 = 1 << 31;

/// Each is the ID of a thread that a signal is on its way to, or 0.
static NOTES: [AtomicU32; 64] = [const { AtomicU32::new(0) }; 64];
/// Spares nearly every program the search for its note.
static EVER_SENT: AtomicBool = AtomicBool::new(false);

fn note_for(tid: u32) -> &'static AtomicU32 {
    &NOTES[tid as usize % NOTES.len()]
}

/// Runs `send`, which sends `signal` to the thread with the ID `receiver` and returns 0 on success.
pub fn send_to_thread(signal: c_int, receiver: impl FnOnce() -> Option<u32>, send: impl FnOnce() -> c_int) -> c_int {
    let tid = is_disguised(signal).then(receiver).flatten();
    let Some(tid) = tid.filter(|&tid| tid != os::thread_id()) else { return send() };
    EVER_SENT.store(true, SeqCst);
    // The receiver may wait for this to end, so no sample must pad in it.
    os::without_signals(|| {
        note_for(tid).store(tid | SENDING, SeqCst);
        let result = send();
        let _ = note_for(tid).compare_exchange(tid | SENDING, if result == 0 { tid } else { 0 }, SeqCst, SeqCst);
        result
    })
}

/// The calling thread has got the program's own signal, or is in no danger of losing it.
pub fn note_arrival() {
    if EVER_SENT.load(SeqCst) {
        let tid = os::thread_id();
        let _ = note_for(tid).fetch_update(SeqCst, SeqCst, |note| (note & !SENDING == tid).then_some(0));
    }
}

/// For the handler of a sample, which may have taken the place of the program's own signal.
pub(in crate::signal) fn send_again_if_lost() {
    if !EVER_SENT.load(SeqCst) {
        return;
    }
    let (tid, start) = (os::thread_id(), os::now());
    while note_for(tid).load(SeqCst) == tid | SENDING && os::now() - start < SECOND {
        os::sleep(1);
    }
    if note_for(tid).load(SeqCst) == tid {
        os::signal_own_thread(SIGNAL);
    }
}
