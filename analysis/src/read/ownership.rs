//! Tells our exports from results that another tool wrote, or has added to since.

use crate::marks::{COZ_MARK_KEY, MARK, MARKUP_MARK};
use serde::Deserialize;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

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
    if !metadata.is_file() || metadata.len() > super::SIZE_LIMIT {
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
