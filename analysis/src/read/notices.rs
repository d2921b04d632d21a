//! Collects what a reader left out of one file, in a few sentences however damaged the file is.

use crate::words::{count, printable};
use std::path::Path;

/// Lines that are named one by one; the rest are only counted.
const NAMED_LINES: usize = 5;

pub(super) struct Notices {
    file: String,
    sentences: Vec<String>,
    skipped_lines: usize,
    negative_durations: usize,
}

impl Notices {
    pub(super) fn new(path: &Path) -> Notices {
        let file = printable(&path.to_string_lossy()).into_owned();
        Notices { file, sentences: Vec::new(), skipped_lines: 0, negative_durations: 0 }
    }

    pub(super) fn skipped(&mut self, line: usize, cause: impl FnOnce() -> String) {
        self.skipped_lines += 1;
        if self.skipped_lines <= NAMED_LINES {
            self.sentences.push(format!("{}:{line}: skipped this line: {}.", self.file, printable(&cause())));
        }
    }

    pub(super) fn cut_off(&mut self, line: usize) {
        self.skipped(line, || "it was cut off while it was being written".into());
    }

    pub(super) fn negative_duration(&mut self) {
        self.negative_durations += 1;
    }

    pub(super) fn say(&mut self, sentence: &str) {
        self.sentences.push(format!("{}: {sentence}", self.file));
    }

    pub(super) fn finish(mut self) -> Vec<String> {
        if self.skipped_lines > NAMED_LINES {
            self.say(&format!("skipped {}.", count(self.skipped_lines - NAMED_LINES, "more unreadable line")));
        }
        if self.negative_durations > 0 {
            let dropped = count(self.negative_durations, "experiment");
            self.say(&format!("dropped {dropped} whose duration was zero or had wrapped below zero."));
        }
        self.sentences
    }
}
