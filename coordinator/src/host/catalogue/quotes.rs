//! The text of source lines, for the journal to keep.

use std::collections::HashMap;
use std::path::Path;

/// A generated file can have one line of any length.
const LONGEST: usize = 300;

/// Each file's bytes and the starts of its lines. It is read while the program runs, so once is enough.
#[derive(Default)]
pub(super) struct Quotes(HashMap<String, (Vec<u8>, Vec<usize>)>);

impl Quotes {
    /// Line `number`, from 1, unless it is blank or cannot be read.
    pub fn line(&mut self, path: &str, number: u32) -> Option<String> {
        let (text, starts) = self.0.entry(path.into()).or_insert_with(|| {
            let text = Path::new(path).is_file().then(|| std::fs::read(path).ok()).flatten().unwrap_or_default();
            let starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', &text).map(|end| end + 1)).collect();
            (text, starts)
        });
        let start = *starts.get(number.checked_sub(1)? as usize)?;
        let line = String::from_utf8_lossy(&text[start..*starts.get(number as usize).unwrap_or(&text.len())]);
        Some(line.trim().chars().take(LONGEST).collect()).filter(|line: &String| !line.is_empty())
    }
}
