//! Takes one sample: weighs it, earns, and settles.

use super::sampler::{Reading, Source};
use super::spin::Snapshot;
use crate::os::{self, objects, stack::Registers};
use crate::shared::Activity;
use crate::thread::{Books, LONGEST_INTERRUPT, State, Thread};
use crate::{Nanos, process};
use libc::{c_int, c_void, siginfo_t, ucontext_t};

/// `si_code` of a signal from a descriptor.
const POLL_IN: c_int = 1;

/// What raised a signal, unless it is the program's own.
pub(super) fn source_of(info: &siginfo_t) -> Option<Source> {
    match info.si_code {
        POLL_IN => Some(Source::Perf),
        // SAFETY: a timer's signal carries a value.
        libc::SI_TIMER if unsafe { info.si_value() }.sival_ptr as usize == os::timer::COOKIE => Some(Source::Timer),
        _ => None,
    }
}

pub(super) unsafe extern "C-unwind" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both.
    let (source, interrupted) = unsafe {
        let Some(source) = source_of(&*info) else { return super::disguise::deliver(signal, info, context) };
        (source, &*context.cast::<ucontext_t>())
    };
    let Some(thread) = Thread::current().filter(|_| !process::has_forked()) else { return };
    super::disguise::send_again_if_lost();
    let entry = os::now();
    let register = |index: c_int| interrupted.uc_mcontext.gregs[index as usize] as u64;
    let registers = Registers { ip: register(libc::REG_RIP), sp: register(libc::REG_RSP), bp: register(libc::REG_RBP) };
    if !thread.is_in_program(registers.sp) && !thread.sampler.has_left_call(thread, source) {
        return pass(thread, source, entry);
    }
    // SAFETY: the engine was not running, so the spare stack is unused unless the handler is on it already.
    unsafe {
        os::stack::run_on(thread.spare_stack.clone(), &mut || {
            thread.keep_books(State::Program, |books| sample(thread, books, source, entry, registers, interrupted));
        });
    }
}

/// A signal inside a wrapper stands for time that is measured otherwise, or that is a pause.
#[inline(never)]
fn pass(thread: &Thread, source: Source, entry: Nanos) {
    let reading = thread.sampler.read(thread, source, entry);
    let exit = thread.sampler.rearm(thread, &reading);
    if thread.state() != State::Engine {
        let handling = exit.saturating_sub(entry).min(LONGEST_INTERRUPT);
        thread.interruptions.set(thread.interruptions.get() + reading.cost + handling);
    }
}

fn sample(thread: &Thread, books: &mut Books, source: Source, entry: Nanos, at: Registers, context: &ucontext_t) {
    let reading = thread.sampler.read(thread, source, entry);
    if thread.shared.delay.is_abandoned(entry) {
        thread.sampler.rearm(thread, &reading);
        return;
    }
    books.calls.abandon(&thread.shared.delay);
    books.follow_round();
    let mut spinning = false;
    if reading.weight > 0 {
        thread.batches.expire();
        books.account_for_gaps(entry);
        books.unwind(thread, at);
        if thread.was_refused.take() {
            books.met_peer();
        }
        let snapshot = Snapshot::of(context, &thread.stack, objects::find(at.ip).is_some());
        spinning = !reading.in_kernel && follow_spin(books, &reading, entry, snapshot);
        thread.sampler.hurries.set(!reading.in_kernel && books.spin.wants_second_look());
    }
    // Time that a spinning thread loses is no loss to the program, and is credited with the rest of the spin.
    let own_cost = |time: Nanos| if spinning { 0 } else { time };
    books.account.pay(own_cost(reading.cost));
    if reading.weight > 0 {
        // First, so that what this sample earns comes off the requests that it found in flight.
        crate::points::poll_counters(books, entry);
        if books.stack.on_target {
            books.account.earn_by_sample(reading.weight);
        }
        books.account.ran_until(entry);
        books.report(entry, reading.weight, if spinning { Activity::Spinning } else { Activity::Computing });
        if thread.sampler.has_outlived_first_period() {
            books.gaps.start_log();
        }
    }
    let now = os::now();
    books.pay_own_cost(own_cost(now.saturating_sub(entry)), now);
    let now = if reading.weight > 0 { books.settle_in_sample(now) } else { now };
    let exit = thread.sampler.rearm(thread, &reading);
    books.pay_own_cost(own_cost(exit.saturating_sub(now)), exit);
    books.publish(exit);
}

/// Credits the part of a sample's time in which the thread spun. Returns whether it is spinning now.
fn follow_spin(books: &mut Books, reading: &Reading, now: Nanos, snapshot: Snapshot) -> bool {
    // The target earns even where it only spins. That is a placebo at worst: the peer pauses, and it spins on.
    let (was, is) = books.spin.observe(snapshot, books.stack.in_runtime, books.stack.on_target, now);
    // A spin began or ended at some time between two samples; the middle is the best guess.
    let since = now.saturating_sub(reading.weight + reading.cost);
    let middle = since + (now - since) / 2;
    match (was, is) {
        (Some(from), true) => books.credit_spin(from, now),
        (Some(from), false) => books.credit_spin(from, middle.max(from)),
        (None, true) => {
            books.met_peer();
            books.credit_spin(middle, now);
        }
        (None, false) => {}
    }
    is
}
