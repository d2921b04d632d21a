//! Tells our exports from results that another tool wrote, or has added to since.

use serde::Deserialize;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

/// Our name, as each run in an export carries it. Other tools' readers ignore fields that they do not know.
pub(crate) const MARK: &str = "rocprofsys-causal";

/// The field of a Coz `startup` record that holds [`MARK`].
pub(crate) const COZ_MARK_KEY: &str = "exported-by";

/// The comment near the top of our HTML and SVG.
pub(crate) const MARKUP_MARK: &str = "<!-- Written by rocprofsys-causal -->";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    rocprofsys: Root,
}

#[derive(Deserialize)]
struct Root {
    causal: Causal,
}

#[derive(Deserialize)]
struct Causal {
    records: Vec<Record>,
}

#[derive(Deserialize)]
struct Record {
    exported_by: String,
}

/// Whether replacing the file at `path` would lose nothing but what we wrote.
pub(crate) fn is_ours(path: &Path) -> bool {
    let Ok(metadata) = path.symlink_metadata() else { return false };
    if !metadata.is_file() || metadata.len() > crate::read::SIZE_LIMIT {
        return false;
    }
    if metadata.len() == 0 {
        return true;
    }
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("json") => fs::read(path).is_ok_and(|bytes| {
            serde_json::from_slice::<Document>(&bytes)
                .is_ok_and(|document| document.rocprofsys.causal.records.iter().all(|run| run.exported_by == MARK))
        }),
        Some("coz") => fs::read_to_string(path).is_ok_and(|text| {
            let mark = format!("\t{COZ_MARK_KEY}={MARK}");
            let opens_a_run = |line: &&str| line.starts_with("startup") || line.starts_with('{');
            text.starts_with("startup\t") && text.lines().filter(opens_a_run).all(|line| line.ends_with(&mark))
        }),
        _ => {
            let mut head = Vec::new();
            File::open(path).and_then(|file| file.take(512).read_to_end(&mut head)).is_ok()
                && String::from_utf8_lossy(&head).contains(MARKUP_MARK)
        }
    }
}
