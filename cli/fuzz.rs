//! Seeded random input for everything that parses what users type.

use crate::arguments::{self, Invocation};
use crate::launch::destination::Destination;
use crate::launch::placeholders::Facts;
use crate::settings::{Origin, Settings, file, table};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

const PIECES: &[&str] = &[
    "ROCPROFSYS_",
    "CAUSAL_MODE",
    "OUTPUT_PATH",
    "A",
    "line",
    "true",
    " ",
    " ",
    "\t",
    "\n",
    "\r",
    "=",
    " = ",
    ":",
    ";",
    ",",
    "-",
    "#",
    "\"",
    "'",
    "“",
    "”",
    "$",
    "$A",
    "${",
    "}",
    "{",
    "$env:",
    "%env{",
    "$cfg{",
    "%",
    "%arg",
    "%tag%",
    "_hash",
    "%p",
    "%launch_time%",
    "0",
    "5",
    "100",
    "256",
    "1e308",
    "18446744073709551615",
    "nan",
    ".",
    "/",
    "é",
    "\u{feff}",
    "\0",
    "export ",
    "\"settings\"",
    "<",
];

const WORDS: &[&str] = &[
    "-s",
    "-e",
    "-r",
    "-n",
    "-m",
    "-BE",
    "-SE=",
    "-F",
    "-o",
    "-v",
    "-w",
    "-l",
    "-g",
    "--",
    "-?",
    "--progress",
    "-er",
    "--precision",
    "--no-defaults",
    "true",
    "0",
    "-1",
    "10-20",
    "line",
    "",
    "é",
    "app",
];

fn text() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 0..10).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_file_is_read_or_refused_at_one_of_its_lines(lines in prop::collection::vec(text(), 1..4)) {
        let text = lines.join("\n");
        match file::parse(&text, &|_| None) {
            Ok(entries) => entries.iter().for_each(|entry| _ = crate::settings::names::classify(&entry.name)),
            Err((line, _)) => prop_assert!((1..=text.split(['\n', '\r']).count()).contains(&line)),
        }
    }

    #[test]
    fn a_quoted_value_reads_back_the_same(value in text(), always: bool) {
        let value = value.replace(['\n', '\r', '\0', '\u{feff}', '"', '\''], "");
        let entries = file::parse(&format!("A = {}", file::quote(&value, always)), &|_| None).unwrap();
        prop_assert_eq!(&entries[0].value, &value);
    }

    #[test]
    fn any_values_that_are_accepted_name_a_journal_in_a_causal_folder(values in prop::collection::vec(text(), 7)) {
        let mut settings = Settings::default();
        for (spec, value) in table::ALL.iter().zip(values.iter().cycle()) {
            let _ = settings.set(spec, value, Origin::Default);
        }
        let journal = Destination::new(&settings, &Facts::example()).journal();
        prop_assert!(journal.parent().unwrap().ends_with("causal"), "{journal:?}");
    }

    #[test]
    fn any_options_leave_the_command_as_it_was(options in prop::collection::vec(prop::sample::select(WORDS), 0..6)) {
        let command = ["app", "-BE", "-e", "true"];
        let words = ["x"].iter().chain(&options).chain(&["--"]).chain(&command).map(OsString::from);
        if let Ok(matches) = arguments::parse(crate::commands::grammar(), words.collect())
            && let Ok(invocation) = Invocation::new(&matches, OsStr::new("x"), &BTreeMap::new())
        {
            prop_assert!(invocation.command.ends_with(&command.map(OsString::from)));
            prop_assert!(invocation.settings_of(invocation.runs() - 1).is_ok());
        }
    }
}
