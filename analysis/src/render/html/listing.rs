//! Source lines around each result.
//!
//! A file on disk is quoted only around a line that still reads as the run recorded it. That keeps edited code from
//! being blamed, and keeps a profile from someone else from pulling private files into a page.

use super::Row;
use crate::report::Finding;
use crate::words::split_location;
use crate::words::{printable, shorten};
use std::collections::{BTreeMap, HashMap};
use std::fs;

/// Lines shown on each side of a result.
const CONTEXT: usize = 4;
/// SQLite's amalgamation is about half of this.
const LARGEST_FILE: u64 = 20 << 20;
const LONGEST_LINE: usize = 240;

pub(super) struct Listing {
    pub(super) path: String,
    /// Some result's line is shown as recorded, because the file is gone or has changed.
    pub(super) stale: bool,
    pub(super) lines: Vec<Line>,
}

pub(super) struct Line {
    pub(super) number: usize,
    pub(super) text: String,
    pub(super) after_gap: bool,
    /// The positions, among the panel's rows, of the results on this line.
    pub(super) rows: Vec<usize>,
}

/// The files read so far, since every progress point names the same ones.
#[derive(Default)]
pub(super) struct Sources(HashMap<String, Vec<String>>);

impl Sources {
    fn lines(&mut self, path: &str) -> &[String] {
        self.0.entry(path.to_owned()).or_insert_with(|| {
            let fits = fs::metadata(path).is_ok_and(|file| file.is_file() && (1..=LARGEST_FILE).contains(&file.len()));
            let bytes = if fits { fs::read(path).unwrap_or_default() } else { Vec::new() };
            encoding_rs::UTF_8.decode(&bytes).0.lines().map(str::to_owned).collect()
        })
    }
}

/// One listing per file, in the order of their best results.
pub(super) fn annotate<'a>(
    results: impl Iterator<Item = (&'a mut Row, &'a Finding)>,
    sources: &mut Sources,
) -> Vec<Listing> {
    let mut files: Vec<(Listing, BTreeMap<usize, Line>)> = Vec::new();
    for (position, (row, finding)) in results.enumerate() {
        let launch = finding.launched_from.as_deref().and_then(split_location);
        let place = finding.file.as_deref().zip(finding.line).or(launch);
        let (Some((path, number)), Some(recorded)) = (place, &finding.source) else { continue };
        let (number, shown_path) = (number as usize, printable(path));
        if number == 0 || recorded.trim().is_empty() {
            continue;
        }
        let index = files.iter().position(|(listing, _)| listing.path == shown_path).unwrap_or_else(|| {
            files.push((Listing { path: shown_path.into_owned(), stale: false, lines: Vec::new() }, BTreeMap::new()));
            files.len() - 1
        });
        let (listing, lines) = &mut files[index];
        let on_disk = sources.lines(path);
        let unchanged = on_disk.get(number - 1).is_some_and(|text| reads_as(text, recorded));
        if unchanged {
            for (near, text) in (1..).zip(on_disk).take(number + CONTEXT).skip(number.saturating_sub(CONTEXT + 1)) {
                lines.entry(near).or_insert_with(|| line(near, text));
            }
        }
        let marked = lines.entry(number).or_insert_with(|| line(number, recorded));
        if !unchanged {
            marked.text = line(number, recorded).text;
            listing.stale = true;
        }
        marked.rows.push(position);
        row.has_listing = true;
    }
    files.into_iter().map(|(listing, lines)| Listing { lines: with_gaps(lines), ..listing }).collect()
}

/// A long line is recorded only in part.
fn reads_as(text: &str, recorded: &str) -> bool {
    let (text, recorded) = (text.trim(), recorded.trim());
    text == recorded || recorded.len() >= 100 && text.starts_with(recorded.trim_end_matches('…'))
}

fn line(number: usize, text: &str) -> Line {
    let text = shorten(&printable(&text.trim_end().replace('\t', "    ")), LONGEST_LINE).into_owned();
    Line { number, text, after_gap: false, rows: Vec::new() }
}

fn with_gaps(lines: BTreeMap<usize, Line>) -> Vec<Line> {
    let mut lines: Vec<_> = lines.into_values().collect();
    for index in 1..lines.len() {
        lines[index].after_gap = lines[index].number > lines[index - 1].number + 1;
    }
    lines
}
