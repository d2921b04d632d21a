//! Programs with no debug info, and what can be told before a run.

use crate::fixture::{Built, assert_ranges_match, list, names, scope, target, whole};
use causal_analysis::record::TargetKind;
use causal_coordinator::config::Mode;
use causal_coordinator::symbols::{Inspection, Scope, inspect};
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::BTreeSet;

fn all_names(built: &Built, scope: &Scope) -> BTreeSet<String> {
    let binary = built.open();
    built.text().flat_map(|address| names(&binary, scope, address)).collect()
}

#[test]
fn functions_come_from_the_symbol_table_with_their_clones_and_without_start_up_code() {
    for debug in ["", "-g"] {
        let built = Built::new(&format!("gcc -O2 {debug} src/clones.c -o app"));
        let mode = if debug.is_empty() { Mode::Auto } else { Mode::Function };
        assert_eq!(Vec::from_iter(all_names(&built, &whole(mode))), ["checked", "complain"]);
        let cold = built.with_elf(|elf| elf.symbol_by_name("checked.cold").unwrap().address());
        let ranges = built.open().ranges(&target(TargetKind::Function, "checked"));
        assert!(ranges.len() == 2 && ranges[0].contains(&cold), "{ranges:x?}");
        let places = built.open().locate("checked").unwrap();
        assert_eq!(places.iter().map(|place| place.address).collect::<Vec<_>>(), [ranges[1].start]);
        assert_ranges_match(&built, &whole(mode));
    }
}

#[test]
fn the_linkers_stubs_are_no_functions() {
    let built = Built::new("gcc -O2 -s src/clones.c -o app");
    let stubs = built.with_elf(|elf| elf.section_by_name(".plt").map(|it| it.address()..it.address() + it.size()));
    let (binary, stubs) = (built.open(), stubs.unwrap());
    assert!(!stubs.is_empty() && built.text().any(|address| !binary.resolve(&whole(Mode::Auto), address).is_empty()));
    assert_eq!(Vec::from_iter(stubs.flat_map(|address| binary.resolve(&whole(Mode::Auto), address))), []);
}

#[test]
fn an_internal_function_is_tried_when_asked_for() {
    let built = Built::new("gcc -O2 src/clones.c -o app");
    assert!(all_names(&built, &scope(Mode::Auto, |it| it.keep_internal_functions = true)).contains("_reserved"));
    assert_eq!(
        Vec::from_iter(all_names(&built, &scope(Mode::Auto, |it| it.function = list(&["reserved"])))),
        ["_reserved"]
    );
}

#[test]
fn rust_without_debug_info_gives_its_own_functions() {
    let built = Built::new("gcc -O2 -c src/other.c; rustc --edition 2024 -O -Clink-arg=other.o src/app.rs");
    let binary = built.open();
    assert!(!binary.has_debug_info());
    let found: BTreeSet<_> = built.text().step_by(7).flat_map(|at| names(&binary, &whole(Mode::Auto), at)).collect();
    assert!(found.contains("app::outer") && !found.contains("app::main"), "{found:?}");
    assert!(!found.iter().any(|name| name.starts_with("core::") || name.starts_with("std::")), "{found:?}");
}

#[test]
fn a_stripped_library_gives_its_exports() {
    let built = Built::new("gcc -O2 -shared -fPIC -s src/clones.c -o app");
    assert!(all_names(&built, &whole(Mode::Auto)).contains("checked"));
}

#[test]
fn a_rebuild_changes_the_build_with_or_without_a_build_id() {
    for id in ["sha1", "none"] {
        let build = |level| format!("gcc -O{level} -Wl,--build-id={id} src/clones.c -o app");
        let built = Built::new(&build(1));
        let first = built.open().build();
        assert_eq!(first, built.open().build());
        built.shell(&build(2));
        assert_ne!(first, built.open().build());
    }
}

#[test]
fn inspection_tells_what_stands_in_the_way() {
    let built = Built::new(
        r#"gcc -g src/clones.c -o full; gcc -s src/clones.c -o stripped; gcc -static-pie src/clones.c -o static
           printf '#!/bin/sh\n' > script; head -c 200 full > cut; mkfifo pipe
           cp full arm; printf '\267' | dd of=arm bs=1 seek=18 conv=notrunc status=none
           echo 'void roctxMarkA(char *); void f(void) { roctxMarkA(""); }' | gcc -xc - -shared -fPIC -o roctx
           echo 'const char *name = "_coz_get_counter";' | gcc -xc - src/clones.c -o coz"#,
    );
    let named = |name| inspect(&built.path(name)).unwrap().named_functions;
    assert!(named("full") > 0 && named("stripped") == 0);
    let of = |name| inspect(&built.path(name)).map(|found| Inspection { named_functions: 0, ..found });
    let nothing = Inspection::default();
    assert_eq!(of("full").unwrap(), Inspection { has_symbols: true, has_debug_info: true, ..nothing });
    assert_eq!(of("stripped").unwrap(), nothing);
    assert_eq!(of("static").unwrap(), Inspection { is_static: true, has_symbols: true, ..nothing });
    assert_eq!(of("script").unwrap(), Inspection { is_script: true, ..nothing });
    assert_eq!(of("arm").unwrap(), Inspection { wrong_architecture: true, ..nothing });
    assert!(of("roctx").unwrap().marks_progress && of("coz").unwrap().marks_progress);
    for unreadable in ["cut", "pipe", "src", "absent"] {
        assert!(of(unreadable).unwrap_err().to_string().contains(unreadable));
    }
}
