//! Reads the small messages that the program left: warnings, names, hit counts and annotations.

use causal_analysis::record::{HitCount, PointWindow, Summary};
use causal_engine::notes::Value;
use causal_engine::shared::{NoteKind, Shared};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// What follows the kind in a note's name, if it is of that kind.
fn body(name: &[u8], kind: NoteKind) -> Option<&[u8]> {
    name.strip_prefix(&[kind as u8, 0])
}

/// Why each process that stood down had to. Many may have, so only the first few are given.
pub(super) fn stand_downs(shared: &Shared) -> impl Iterator<Item = String> {
    let describe = |name: Vec<u8>| {
        let note = text(body(&name, NoteKind::StoodDown)?);
        let (process, reason) = note.split_once('\0')?;
        Some(format!("Profiling stopped in the process \"{process}\", because {reason}"))
    };
    let notes = (shared.counters.stand_downs.load(Relaxed) > 0).then(|| shared.notes.iter()).into_iter().flatten();
    notes.filter_map(move |(_, note)| describe(shared.text.name_of(note))).take(4)
}

pub(super) fn summarise(shared: &Shared, summary: &mut Summary) {
    for (_, note) in shared.notes.iter() {
        let name = shared.text.name_of(note);
        let value = || note.get().map(|(value, _)| text(&value)).unwrap_or_default();
        if let Some(warning) = body(&name, NoteKind::Warning) {
            summary.health.warnings.push(text(warning));
        } else if let Some(reason) = body(&name, NoteKind::Withheld) {
            summary.health.withheld.push(text(reason));
        } else if let Some(what) = body(&name, NoteKind::Name) {
            summary.names.insert(text(what), value());
        } else if let Some(place) = body(&name, NoteKind::HitCount)
            && let [file, function, address] = place.splitn(3, |&byte| byte == 0).collect::<Vec<_>>()[..]
        {
            summary.hit_counts.push(HitCount {
                file: text(file),
                function: text(function),
                line: note.line.load(Relaxed),
                address: address.try_into().map_or(0, u64::from_le_bytes),
                source: value(),
                hits: note.count.load(Relaxed),
            });
        }
    }
}

/// The annotations seen so far.
#[derive(Default)]
pub(super) struct Annotations {
    scanned: usize,
    /// By point: each annotation's note, name and the version last recorded.
    by_point: HashMap<String, Vec<(usize, String, u64)>>,
}

impl Annotations {
    /// Each experiment's record must stay small.
    const MOST_PER_POINT: usize = 32;

    /// Gives each window the annotations that were set since the last call.
    pub fn attach(&mut self, shared: &Shared, windows: &mut [PointWindow]) {
        for index in std::mem::replace(&mut self.scanned, shared.notes.used())..self.scanned {
            let name = shared.notes.get(index).map(|note| shared.text.name_of(note)).unwrap_or_default();
            if let Some(mut parts) =
                body(&name, NoteKind::Annotation).map(|rest| rest.splitn(2, |&byte| byte == 0).map(text))
            {
                let known = self.by_point.entry(parts.next().unwrap_or_default()).or_default();
                known.extend(parts.next().filter(|_| known.len() < Self::MOST_PER_POINT).map(|name| (index, name, 0)));
            }
        }
        for window in windows {
            for (index, name, seen) in self.by_point.get_mut(&window.name).into_iter().flatten() {
                let Some((bytes, version)) = shared.notes.get(*index).and_then(|note| note.get()) else { continue };
                let value = match Value::decode(&bytes).filter(|_| std::mem::replace(seen, version) != version) {
                    Some(Value::Text(bytes)) => text(bytes).into(),
                    Some(Value::Signed(number)) => number.into(),
                    Some(Value::Unsigned(number)) => number.into(),
                    Some(Value::Float(number)) if number.is_finite() => number.into(),
                    Some(Value::Float(number)) => number.to_string().into(),
                    Some(Value::Pointer(address)) => format!("{address:#x}").into(),
                    None => continue,
                };
                window.annotations.insert(name.clone(), value);
            }
        }
    }
}
