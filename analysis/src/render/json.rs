//! JSON that is safe to print: serde escapes only the control characters that JSON itself forbids.

use crate::words::is_hidden;
use serde::Serialize;
use std::fmt::Write;

/// Appends `value` on one line.
pub(crate) fn write(out: &mut Vec<u8>, value: &impl Serialize) -> serde_json::Result<()> {
    out.extend(escaped(serde_json::to_string(value)?).into_bytes());
    Ok(())
}

/// `value` as an indented document.
pub(crate) fn document(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(escaped(serde_json::to_string_pretty(value)?) + "\n")
}

fn escaped(json: String) -> String {
    let remains = |c: char| c > '~' && is_hidden(c);
    if !json.contains(remains) {
        return json;
    }
    json.chars().fold(String::new(), |mut safe, c| {
        let _ = if remains(c) { write!(safe, "\\u{:04x}", u32::from(c)) } else { safe.write_char(c) };
        safe
    })
}
