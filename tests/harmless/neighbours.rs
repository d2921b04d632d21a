//! The wrappers live beside glibc's old symbol versions, and beside other libraries that stand in for its functions.

use crate::common::{loader, run};
use crate::trial::{Trial, is_in_force};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

fn built_with(compiler: &str, flag: &str, scenario: &str) -> Trial {
    let trial = Trial::new("turns.c", scenario);
    trial.sandbox.compile_with(compiler, "harmless/turns.c", "turns", &[flag]);
    trial
}

/// The versions of each function that a library exports, by address.
fn versions(library: &Path) -> BTreeMap<String, BTreeMap<String, BTreeSet<String>>> {
    let mut functions: BTreeMap<_, BTreeMap<_, BTreeSet<_>>> = BTreeMap::new();
    for line in run(Command::new("nm").args(["-D", "--defined-only"]).arg(library)).success().stdout.lines() {
        let [address, _, symbol] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        let (name, version) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
        functions.entry(name.into()).or_default().entry(address.into()).or_default().insert(version.into());
    }
    functions
}

#[test]
fn a_wrapped_function_that_glibc_has_twice_is_wrapped_in_each_version() {
    let libc = run(Command::new("cc").arg("-print-file-name=libc.so.6")).success().stdout;
    let (theirs, ours) = (versions(Path::new(libc.trim_end())), versions(&loader()));
    let twice: Vec<_> = ours.keys().filter(|name| theirs.get(*name).is_some_and(|found| found.len() > 1)).collect();
    assert!(twice.len() >= 6, "{twice:?}");
    for name in twice {
        let [ours, theirs] = [&ours[name], &theirs[name]].map(BTreeMap::values);
        assert!(ours.clone().all(|wrapper| theirs.clone().any(|function| wrapper.is_subset(function))), "{name}");
        // Programs from before 2003 have timers of another type, and get glibc's own functions for those.
        let is_wrapped = |version: &&String| !name.starts_with("timer_") || *version != "@GLIBC_2.2.5";
        let [ours, theirs] = [ours, theirs].map(|all| all.flatten().filter(is_wrapped).collect::<BTreeSet<_>>());
        assert_eq!(ours, theirs, "{name}");
    }
}

#[test]
fn a_program_that_is_bound_to_old_versions_gets_those() {
    built_with("cc", "-DOLD", "turns").is_unharmed();
    for flag in ["-DOLD", "-DNEW"] {
        built_with("cc", flag, "spawn_a_bare_script").is_unharmed();
    }
}

#[test]
fn the_thread_sanitizers_of_gcc_and_clang_find_no_race() {
    for compiler in ["gcc", "clang"] {
        // Their shadow memory does not fit beside every random layout.
        built_with(compiler, "-fsanitize=thread", "turns").behind(&["setarch", "-R"]).is_unharmed();
    }
}

#[test]
fn nor_do_their_other_sanitizers_find_anything() {
    for compiler in ["gcc", "clang"] {
        built_with(compiler, "-fsanitize=address,undefined", "turns").behind(&["setarch", "-R"]).is_unharmed();
    }
}

#[test]
fn a_program_whose_clocks_are_shifted_is_profiled_all_the_same() {
    let in_a_namespace = &["unshare", "--time", "--fork", "--monotonic=100000"][..];
    let is_root = nix::unistd::geteuid().is_root();
    for wrapper in [&["faketime", "-f", "-400d"][..]].into_iter().chain(is_root.then_some(in_a_namespace)) {
        for run in Trial::new("turns.c", "turns").behind(wrapper).is_unharmed() {
            let mut windows = run.experiments.iter().filter(|it| is_in_force(it)).flat_map(|it| &it.points);
            assert!(windows.any(|window| window.visits > 10 && window.real_ns < 10_000_000_000), "{wrapper:?}");
        }
    }
}
