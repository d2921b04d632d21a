//! The engine knows which system calls it makes, and whether a filter allows them.

use causal_engine::seccomp::{CALLS, Call, OPTIONAL_CALLS, PERF_CALLS, allows};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, sock_filter};
use std::collections::BTreeSet;
use std::path::Path;

const fn step(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}

const ALLOW: sock_filter = step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
const REFUSE: sock_filter = step(BPF_RET, libc::SECCOMP_RET_ERRNO | 1, 0, 0);

#[test]
fn a_call_is_allowed_only_if_every_value_of_its_unknown_arguments_is() {
    let no_executable_memory = [
        step(BPF_LD | BPF_ABS, 0, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_mmap as u32, 0, 3),
        step(BPF_LD | BPF_ABS, 32, 0, 0),
        step(BPF_JMP | BPF_JSET, libc::PROT_EXEC as u32, 0, 1),
        REFUSE,
        ALLOW,
    ];
    let verdict = |number, known| allows(&no_executable_memory, &Call { number, known });
    assert!(verdict(libc::SYS_read, &[]) && verdict(libc::SYS_mmap, &[(2, libc::PROT_READ)]));
    assert!(!verdict(libc::SYS_mmap, &[]) && !verdict(libc::SYS_mmap, &[(2, libc::PROT_EXEC)]));
}

#[test]
fn a_filter_that_has_no_end_or_too_many_paths_allows_nothing() {
    let forks = [vec![step(BPF_JMP | BPF_JEQ, 1, 0, 0); 4000], vec![ALLOW]].concat();
    for filter in [&[][..], &[step(BPF_JMP, 9, 0, 0), ALLOW], &forks] {
        assert!(!allows(filter, &CALLS[0]));
    }
}

fn calls_named_in(path: &Path) -> BTreeSet<String> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| calls_named_in(&entry.unwrap().path())).collect();
    }
    let name = |rest: &str| rest.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    std::fs::read_to_string(path).unwrap().split("libc::SYS_").skip(1).map(name).collect()
}

#[test]
fn every_system_call_of_the_engine_is_listed() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let listed = calls_named_in(&source.join("seccomp"));
    let numbers: BTreeSet<_> = CALLS.iter().chain(PERF_CALLS).chain(OPTIONAL_CALLS).map(|call| call.number).collect();
    assert_eq!(listed.len(), numbers.len());
    // The coordinator alone makes the first, and the second is the program's own. A standby makes the rest only as a
    // program starts, and under no filter but those that the launcher tried them with.
    let unlisted = ["clock_getres", "io_uring_enter", "shmat", "shmctl", "shmget"];
    assert_eq!(Vec::from_iter(calls_named_in(&source).difference(&listed)), unlisted);
}
