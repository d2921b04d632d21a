//! Takes one sample: weighs it, reports it, and pads what the thread has done if no wrapper will soon.

use super::{cancellation, restart};
use crate::motion::{Grain, Sample, Totals};
use crate::os::{self, objects, stack::Registers};
use crate::sampling::{Reading, Snapshot, Source};
use crate::shared::Activity;
use crate::thread::{Books, State, Thread};
use crate::{cpu_limit, run, timers};
use libc::{c_int, c_void, siginfo_t, ucontext_t};

/// A timed call with this many samples has been left by a jump that no wrapper saw.
const MOST_SAMPLES_IN_A_CALL: u32 = 200;

pub(super) unsafe extern "C-unwind" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both.
    let (source, interrupted) = unsafe {
        let Some(source) = Source::of(&*info) else { return cancellation::pass_on(signal, info, context) };
        (source, &mut *context.cast::<ucontext_t>())
    };
    restart::resume_ring_wait(interrupted);
    let Some(thread) = Thread::current().filter(|_| !run::has_forked()) else { return };
    let reading = thread.sampler.read(source, os::now());
    cpu_limit::enforce(thread.shared, os::now());
    let register = |index: c_int| interrupted.uc_mcontext.gregs[index as usize] as u64;
    let at = Registers { ip: register(libc::REG_RIP), sp: register(libc::REG_RSP), bp: register(libc::REG_RBP) };
    let state = if thread.is_in_program(at.sp) { State::Program } else { thread.state() };
    let is_abandoned = thread.shared.board.is_abandoned(os::now());
    if is_abandoned {
        // The wrappers of locks will not see it give them up.
        thread.block.locks.set(0);
    }
    if matches!(state, State::Engine | State::Device) || is_abandoned {
        // That time is padding, or is measured otherwise.
        return thread.sampler.rearm(&reading, false);
    }
    // SAFETY: the engine was not running, so the books are not lent out, and the spare stack is unused unless the handler is on it already.
    unsafe {
        os::stack::run_on(thread.block.spare_stack(), &mut || {
            let state = thread.keep_books(State::Engine, |books| {
                books.call.0 = if state == State::Call { books.call.0 + 1 } else { 0 };
                let in_call = (1..MOST_SAMPLES_IN_A_CALL).contains(&books.call.0);
                take(thread, books, &reading, in_call, at, interrupted);
                if in_call { State::Call } else { State::Program }
            });
            timers::revive(false);
            thread.set_state(state);
        });
    }
}

fn take(thread: &Thread, books: &mut Books, reading: &Reading, in_call: bool, at: Registers, context: &ucontext_t) {
    let is_slowed = books.follow();
    if is_slowed {
        if in_call {
            books.ran_in_call();
        } else {
            books.mark_accounted(false);
            books.ran();
        }
        if reading.weight > 0 { books.hide(reading.cost) } else { books.discount(reading.cost) }
    }
    let mut pads = false;
    if reading.weight > 0 {
        books.tally.grain = reading.grain;
        books.tally.synchronises = if in_call { books.tally.synchronises } else { thread.synchronises.get() };
        let spinning = look(thread, books, reading, in_call, at, context);
        let (weight, on_target, period) =
            (reading.weight, books.tally.is_on_target(Activity::Computing), books.period());
        books.tally.report(
            os::now(),
            weight,
            if spinning { Activity::Spinning } else { Activity::Computing },
            is_slowed && !spinning,
        );
        if is_slowed {
            let &Reading { cost, arrears, grain, .. } = reading;
            let sample = Sample { weight, cost, arrears, on_target, spinning, grain };
            if let Some(verdict) = books.brake.sampled(sample, period, &books.tally.shares()) {
                books.tally.conclude(verdict);
            }
            if spinning && books.tally.stack.passes_messages {
                books.brake.found_polling();
            }
            books.count_work();
            thread.sampler.wants_clock.set(books.brake.wants_fine_samples(period));
        } else if !spinning && !books.tally.synchronises {
            let work = weight as f64;
            books.add_work(Totals { work, target: if on_target { work } else { 0.0 } });
        }
        thread.block.batches.expire();
        books.poll_counters();
        // A spinning thread must notice its peer at once.
        let least = if is_slowed { books.least_padding() } else { 0 };
        pads = is_slowed && !in_call && !spinning && books.brake.padding_due() + books.brake.rest_due() > least;
    }
    if pads {
        books.pad();
    }
    thread.sampler.rearm(reading, pads);
    if is_slowed {
        books.padded();
    }
}

/// Unwinds the interrupted stack. Returns whether the thread is spinning until a peer acts.
fn look(
    thread: &Thread,
    books: &mut Books,
    reading: &Reading,
    in_call: bool,
    at: Registers,
    context: &ucontext_t,
) -> bool {
    let began = os::timer::cpu_time();
    books.tally.stack.unwind(thread.shared, at, thread.stack.clone());
    let spinning = if in_call || reading.grain == Grain::Kernel {
        // At native speed there are no stretches, so any call that looks for input is taken for polling.
        let polls =
            if books.brake.experiment().is_slowed() { books.brake.is_polling() } else { in_call && books.awaits_event };
        (in_call && books.call.1) || (polls && books.tally.stack.passes_messages)
    } else {
        spins(thread, books, reading, at, context)
    };
    if spinning {
        thread.shared.wakes.note_watching(os::now());
    } else {
        books.tally.stack.borrow_python(thread.shared);
    }
    thread.sampler.unwound_in(os::timer::cpu_time().saturating_sub(began));
    spinning
}

fn spins(thread: &Thread, books: &mut Books, reading: &Reading, at: Registers, context: &ucontext_t) -> bool {
    let snapshot = Snapshot::of(context, &thread.stack, objects::find(at.ip).is_some());
    let spinning = books.spin.observe(snapshot, books.tally.stack.in_runtime);
    thread.sampler.hurries.set(reading.grain == Grain::Fine && books.spin.wants_second_look());
    if spinning {
        books.tally.deals_with_peer();
    }
    spinning
}
