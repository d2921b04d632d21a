//! The device adapters' tables, against the vendors' own headers and libraries.

mod common;

use common::{Sandbox, loader, repository, run};
use regex::Regex;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Names that suggest work on a device, or a wait for it.
const SUSPECT: &str = "Memcpy|Memset|Launch|Synchronize|Wait|Prefetch|Async|BeginCapture|Recapture|EndCapture|EventRecord|RecordEvent|\
                       StreamQuery|EventQuery|WriteValue|MemOp|Callback|GraphAdd|MapResources|UnmapResources|ProcAddress";
/// Those of them that neither take a device's time nor order it. A graph's plain nodes are timed with its launch.
const HARMLESS: &str = "(Get|Set)Params|Node(Get|Set)Event|Params1D|ParamsFromSymbol|ParamsToSymbol|AsyncNotification|Logs|Coredump|\
                        RegisterTracerCallback|GraphAdd(Kernel|Memcpy|Memset|ChildGraph|Empty|MemAlloc|MemFree)Node|GraphAddDependencies|\
                        (Alloc|alloc)(FromPool)?Async|FreeAsync|AttachMemAsync|DiscardBatchAsync|MemMapArrayAsync|CallConfiguration";

fn vendor_file(path: &str) -> PathBuf {
    // Not in a sandbox's environment, as fetching needs the user's own configuration.
    Path::new(run(&mut Command::new(repository("tests/simulators/vendor-files"))).success().stdout.trim_end())
        .join(path)
}

fn exports(library: &Path) -> BTreeSet<String> {
    let printed = run(Command::new("nm").args(["-D", "--defined-only", "-j"]).arg(library)).success().stdout;
    printed.lines().filter_map(|line| line.split('@').next()).map(String::from).collect()
}

/// Each function that `cuGetProcAddress` knows, with each version that brought a new form of it.
fn cuda_forms() -> BTreeSet<(String, u32)> {
    let header = std::fs::read_to_string(vendor_file("include/cudaTypedefs.h")).unwrap();
    let forms = Regex::new(r"\*\s*PFN_([A-Za-z0-9]+)_v(\d+)").unwrap();
    forms.captures_iter(&header).map(|form| (form[1].to_owned(), form[2].parse().unwrap())).collect()
}

fn wrapped_cuda_names() -> BTreeSet<String> {
    exports(&loader()).iter().filter_map(|name| name.split('_').next()).map(String::from).collect()
}

#[track_caller]
fn assert_covered(names: impl IntoIterator<Item = String>, wrapped: &BTreeSet<String>) {
    let [suspect, harmless] = [SUSPECT, HARMLESS].map(|pattern| Regex::new(pattern).unwrap());
    let names: BTreeSet<_> =
        names.into_iter().filter(|name| suspect.is_match(name) && !harmless.is_match(name)).collect();
    assert!(names.len() > 80, "{names:?}");
    assert_eq!(Vec::from_iter(names.difference(wrapped)), [""; 0], "these are neither followed nor warned of");
}

#[test]
fn every_cuda_function_that_queues_work_or_waits_is_wrapped() {
    assert_covered(cuda_forms().into_iter().map(|(name, _)| name), &wrapped_cuda_names());
}

#[test]
fn so_is_every_such_function_of_hip() {
    let names = exports(&vendor_file("conda/lib/libamdhip64.so")).into_iter().filter(|name| name.starts_with("hip"));
    assert_covered(names, &exports(&loader()));
}

#[test]
fn nvidias_driver_gives_out_no_form_that_the_table_does_not_know() {
    /// Forms from before this version have 32-bit pointers, and no runtime asks for them.
    const OLDEST: u32 = 10020;
    let (sandbox, wrapped) = (Sandbox::new(), wrapped_cuda_names());
    let forms = cuda_forms().into_iter().filter(|(name, _)| wrapped.contains(name));
    let forms: BTreeSet<_> = forms.map(|(name, version)| (name, version.max(OLDEST))).collect();
    let driver = vendor_file("conda/cuda-compat/libcuda.so.1").to_str().unwrap().to_owned();
    let words: Vec<_> =
        [driver].into_iter().chain(forms.into_iter().flat_map(|(name, version)| [name, version.to_string()])).collect();
    let program = sandbox.compile("devices/real_driver.c", &["-ldl"]);
    let printed = sandbox.profile(&[], program, &Vec::from_iter(words.iter().map(String::as_str))).success().stdout;
    assert_eq!(Vec::from_iter(printed.lines().filter(|line| line.starts_with("missed"))), [""; 0]);
    assert!(printed.lines().count() > 200, "{printed}");
}
