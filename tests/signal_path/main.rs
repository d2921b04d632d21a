//! The sampling signal's handler never allocates, locks or panics: no path in its machine code leads there.

#[path = "../common/mod.rs"]
mod common;

mod graph;

use common::{repository, run};
use graph::{Graph, Reached};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

const HANDLER: &str = "causal_engine::signal::handler::on_signal";

/// All that the handler may call in the C library. Each is safe in a signal handler.
const SAFE_IMPORTS: &[&str] =
    &["__errno_location", "bcmp", "getauxval", "memcpy", "memmove", "memset", "sched_getcpu", "strlen"];

/// Parts of the names of Rust's own functions that panic.
const PANICS: &[&str] = &["panic", "_fail"];

/// The same for those that allocate, lock or use thread-local storage.
const UNSAFE_IN_A_HANDLER: &[&str] = &["alloc::", "__rust_", "std::sync::", "std::sys::sync::", "std::thread::"];

/// The loader as it is shipped, but with its symbols.
static LOADER: LazyLock<Graph> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("symbolic");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository("")).args(["build", "--locked", "--profile", "injected", "--package", "dl-loader"]);
    cargo.arg("--target-dir").arg(&folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    cargo.env("CARGO_PROFILE_INJECTED_STRIP", "false").env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    run(&mut cargo).success();
    Graph::of(&folder.join("injected/librocprof_sys_dl.so"))
});

fn has_any(name: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| name.contains(part))
}

fn is_forbidden(name: &str) -> bool {
    has_any(name, PANICS) || has_any(name, UNSAFE_IN_A_HANDLER)
}

/// Two kinds of panic are in the machine code, but cannot happen.
fn is_excused(reached: &Reached) -> bool {
    // Only landing pads call it, and the loader tells the unwinder that it has none.
    let is_landing_pad = reached.name == "core::panicking::panic_cannot_unwind";
    // `gimli` asserts its own invariants. The engine's tests feed it damaged tables.
    let is_in_gimli = reached.chain.iter().nth_back(1).is_some_and(|caller| caller.contains("gimli::"));
    is_landing_pad || (is_in_gimli && has_any(&reached.name, PANICS))
}

/// A chain of calls from `root` to each thing that a signal handler must not do.
fn violations(root: &str) -> String {
    let is_bad = |it: &Reached| if it.is_import { !SAFE_IMPORTS.contains(&&*it.name) } else { is_forbidden(&it.name) };
    // The loader's constructor looks up every real function, so no handler has to.
    let reached = LOADER.reach(root, |name| is_forbidden(name) || name.contains("Next::look_up")).into_iter();
    reached.filter(|it| is_bad(it) && !is_excused(it)).map(|it| it.chain.join("\n  -> ") + "\n").collect()
}

#[test]
fn the_handler_never_allocates_locks_or_panics() {
    let found = violations(HANDLER);
    assert!(found.is_empty(), "\n{found}");
}

#[test]
fn nor_do_the_wrappers_of_calls_that_the_programs_own_handlers_may_make() {
    let wrappers = "read write send recv poll select pselect accept connect close dup2 fsync nanosleep sleep sem_post \
        kill waitpid execv execve execvp fexecve getrlimit setrlimit signal sigaction sigsuspend siglongjmp";
    for wrapper in wrappers.split_whitespace() {
        let found = violations(wrapper);
        assert!(found.is_empty(), "\n{found}");
    }
}

#[test]
fn the_walk_sees_through_closures_and_finds_what_it_looks_for() {
    let reached = LOADER.reach(HANDLER, is_forbidden);
    for name in ["causal_engine::sampling::cfi::rule_at", "causal_engine::sampling::modules::register_library"] {
        assert!(reached.iter().any(|it| it.name == name), "{name} was not reached");
    }
    let at_start = violations("rocprof_sys_dl::start::start");
    for name in ["alloc", "panic", "dl_iterate_phdr"] {
        assert!(at_start.contains(name), "{name} is not in {at_start}");
    }
}

#[test]
fn no_shipped_library_can_unwind_into_the_program() {
    let loader = common::loader();
    for name in ["librocprof-sys-dl.so", "librocprof-sys-causal-api.so.1", "librocprof-sys-user.so.1"] {
        let imports = run(Command::new("nm").arg("-Du").arg(loader.with_file_name(name))).success().stdout;
        assert!(!imports.contains("_Unwind_") && !imports.contains("__cxa_throw"), "{name}:\n{imports}");
    }
}
