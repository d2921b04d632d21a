//! Files that are damaged, or that change while they are being read.

use crate::fixture::{Built, everything, list, names, scope, whole};
use causal_coordinator::config::Mode;
use causal_coordinator::symbols::Binary;
use object::{Object, ObjectSection};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::fs;

const BUILD: &str = "gcc -O2 -g -ffunction-sections -Wl,--gc-sections src/app.c src/other.c -o app";

#[test]
fn a_binary_that_is_replaced_is_still_read_as_it_was() {
    let built = Built::new(BUILD);
    let (binary, address) = (built.open(), built.probes()["outlined"]);
    built.shell("rm app; gcc -g src/clones.c -o app");
    assert_eq!(names(&binary, &whole(Mode::Auto), address), [built.line("app.c", "outlined")]);
}

#[test]
fn a_binary_that_is_overwritten_keeps_what_was_read_and_gives_no_wrong_line() {
    for overwrite in [": > app", "gcc -g src/clones.c -o new; cat new > app"] {
        let built = Built::new(BUILD);
        let (binary, unread, probes) = (built.open(), built.open(), built.probes());
        let before = names(&binary, &whole(Mode::Line), probes["outlined"]);
        built.shell(overwrite);
        assert_eq!(names(&binary, &whole(Mode::Line), probes["outlined"]), before);
        assert_eq!(names(&binary, &whole(Mode::Line), probes["other"]), [""; 0]);
        assert!(binary.warnings()[0].contains("overwritten"));
        assert!(probes.values().all(|&address| names(&unread, &whole(Mode::Auto), address).is_empty()));
    }
}

#[test]
fn damaged_bytes_cause_no_panic() {
    let built = Built::new(BUILD);
    let (whole_file, probes) = (fs::read(built.path("app")).unwrap(), built.probes());
    let debug_start =
        built.with_elf(|elf| elf.section_by_name(".debug_info").unwrap().file_range().unwrap().0) as usize;
    let scopes =
        [everything(Mode::Line), whole(Mode::Function), scope(Mode::Auto, |it| it.source = list(&["app.c:3"]))];
    let byte = prop_oneof![Just(0u8), Just(0xff), any::<u8>()];
    let damage = proptest::collection::vec((debug_start..whole_file.len(), byte, 1..9usize), 1..12);
    let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&damage, |damage| {
        let mut bytes = whole_file.clone();
        for (start, byte, length) in damage {
            bytes[start..].iter_mut().take(length).for_each(|old| *old = byte);
        }
        fs::write(built.path("damaged"), bytes).unwrap();
        let Ok(binary) = Binary::open(&built.path("damaged")) else { return Ok(()) };
        for scope in &scopes {
            prop_assert!(!binary.explain_no_match(scope).is_empty());
            for &address in probes.values() {
                for site in binary.resolve(scope, address) {
                    prop_assert!(binary.ranges(&site.target).iter().any(|range| range.contains(&address)), "{site:?}");
                }
            }
        }
        let _ = (binary.locate("inner"), binary.locate("app.c:12"), binary.marks_progress());
        Ok(())
    });
    result.unwrap();
}
