//! Signal handlers, masks and stacks stay the program's own.

use crate::trial::Trial;

#[test]
fn a_program_finds_every_signal_as_it_would_alone() {
    Trial::new("signals.c", "untouched").is_unharmed();
}

#[test]
fn every_action_reads_back_as_it_was_set() {
    Trial::new("signals.c", "actions").is_unharmed();
}

#[test]
fn masks_are_kept_restored_and_inherited() {
    Trial::new("signals.c", "masks").is_unharmed();
}

#[test]
fn the_programs_own_sigurg_reaches_handlers_other_threads_sigwait_and_signalfd() {
    Trial::new("signals.c", "own_sigurg").is_unharmed();
}

#[test]
fn every_signal_from_another_thread_arrives_exactly_once_however_it_is_sent() {
    Trial::new("signals.c", "directed").is_unharmed();
}

#[test]
fn a_full_queue_of_signals_does_not_end_the_program() {
    Trial::new("signals.c", "full_queue").is_unharmed();
}

#[test]
fn no_sample_reaches_a_default_action_or_the_next_program() {
    Trial::new("signals.c", "raw_reset_and_exec").is_unharmed();
}

#[test]
fn sigio_still_ends_it() {
    Trial::new("signals.c", "default_sigio").is_unharmed();
}

#[test]
fn a_thread_that_jumps_out_of_a_handler_can_still_be_cancelled() {
    Trial::new("signals.c", "cancel_after_a_jump").is_unharmed();
}

#[test]
fn no_wait_on_an_io_uring_is_interrupted() {
    for scenario in ["wrapped", "unwrapped", "registered"] {
        Trial::new("rings.c", scenario).is_unharmed();
    }
}

#[test]
fn the_program_keeps_its_own_sigprof() {
    Trial::new("signals.c", "own_sigprof").is_unharmed();
}

#[test]
fn the_program_handles_its_own_faults_and_stack_overflows() {
    Trial::new("signals.c", "own_sigsegv").is_unharmed();
}

#[test]
fn a_small_alternate_stack_is_enough() {
    Trial::new("signals.c", "small_sigaltstack").is_unharmed();
}

#[test]
fn a_nearly_full_16_kib_stack_is_enough() {
    Trial::new("signals.c", "tiny_stacks").is_unharmed();
}

#[test]
fn coroutines_move_between_threads() {
    Trial::new("signals.c", "coroutines").is_unharmed();
}

#[test]
fn a_thread_that_jumps_out_of_a_wait_is_sampled_again() {
    for run in Trial::new("signals.c", "jump_out_of_a_wait").is_unharmed() {
        let mut functions = run.summary.targets.iter().filter_map(|stats| stats.function.as_deref());
        assert!(functions.any(|name| name == "after_the_jump"), "{:#?}", run.summary.targets);
    }
}
