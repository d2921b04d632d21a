//! Tells the formats apart by how a file starts.

use super::{ReadError, coz, excerpt, lines, upstream};
use crate::journal;
use std::io::{self, Read};
use std::path::Path;

/// The families of formats, in the order of how much they keep of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Syntax {
    Journal,
    Upstream,
    Coz,
}

/// Enough of a file to identify it.
pub(super) fn head(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(64 << 10).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn identify(path: &Path, head: &[u8]) -> Result<Syntax, ReadError> {
    let (text, ..) = encoding_rs::UTF_8.decode(head);
    let first_key = text.trim_start().strip_prefix('{').and_then(|rest| rest.split('"').nth(1));
    // The tracer's other files have the same outermost key.
    if first_key.is_some_and(|key| upstream::ROOTS.contains(&key)) && text.contains("\"causal\"") {
        return Ok(Syntax::Upstream);
    }
    for (_, line) in lines(&text).take(20) {
        if journal::header_version(line).is_some() {
            return Ok(Syntax::Journal);
        }
        if coz::recognises(line) {
            return Ok(Syntax::Coz);
        }
    }
    // The disk may have filled before the header was whole.
    if path.extension().is_some_and(|extension| extension == journal::EXTENSION) && journal::could_start_with(&text) {
        return Ok(Syntax::Journal);
    }
    let wanted = "give a journal, an experiments.json, a Coz profile or an output folder";
    let (number, cause) = match lines(&text).next() {
        None => (1, "there is nothing in this file".to_owned()),
        Some((number, _)) if first_key == Some("schema") => (number, "this is a finished report".to_owned()),
        Some((number, _)) if head.starts_with(&[0x1f, 0x8b]) => (number, "unpack this file with gunzip".to_owned()),
        Some((number, line)) => (number, format!("no profile starts with `{}`", excerpt(line, 40))),
    };
    Err(ReadError::malformed(path, number, format!("{cause}; {wanted}")))
}
