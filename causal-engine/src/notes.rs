//! Small messages for the report: warnings, names, annotations and hit counts. Texts are cut to about 200 bytes.

use crate::shared::{Note, NoteKind, Shared};
use crate::{os, run};
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;

/// The value of an annotation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// A string.
    Text(&'a [u8]),
    /// A signed integer.
    Signed(i64),
    /// An unsigned integer.
    Unsigned(u64),
    /// A floating-point number.
    Float(f64),
    /// A pointer, which is shown and never followed.
    Pointer(usize),
}

impl<'a> Value<'a> {
    /// Reads what [`annotate`] stored.
    pub fn decode(bytes: &'a [u8]) -> Option<Value<'a>> {
        let (tag, rest) = bytes.split_first()?;
        let word = || rest.try_into().ok().map(u64::from_le_bytes);
        Some(match tag {
            b't' => Value::Text(rest),
            b'i' => Value::Signed(word()? as i64),
            b'u' => Value::Unsigned(word()?),
            b'f' => Value::Float(f64::from_bits(word()?)),
            b'p' => Value::Pointer(word()? as usize),
            _ => return None,
        })
    }
}

fn note(name: &[&[u8]]) -> Option<&'static Note> {
    note_in(run::shared()?, name)
}

fn note_in<'a>(shared: &'a Shared, name: &[&[u8]]) -> Option<&'a Note> {
    let key = name.iter().fold(0, |key, part| crate::digest(key, part));
    shared.notes.get(shared.intern(&shared.notes, key, name, |_| {})?).map(|entry| &**entry)
}

/// Puts a sentence in the report's warnings, once however often it is said. It is not cut.
pub fn warn(text: &str) {
    note(&[&[NoteKind::Warning as u8], text.as_bytes()]);
}

/// Withholds every gain of the run, for this reason and with this remedy.
pub fn withhold(text: &str) {
    note(&[&[NoteKind::Withheld as u8], text.as_bytes()]);
}

/// Says why this process is not profiled from here on. `reason` completes a sentence, and gives the remedy.
pub(crate) fn stood_down(shared: &Shared, reason: &str) {
    let mut buffer = [0; 256];
    let name = os::read_start(c"/proc/self/comm", &mut buffer).trim_ascii_end();
    let name = if name.is_empty() { name_at_start() } else { name };
    note_in(shared, &[&[NoteKind::StoodDown as u8], name, reason.as_bytes()]);
    shared.counters.stand_downs.fetch_add(1, Relaxed);
}

/// For a process that has no `/proc`: the last part of the path that its program was started by.
fn name_at_start() -> &'static [u8] {
    // SAFETY: the auxiliary vector has this entry, which is a C string on the first stack.
    let path =
        unsafe { (libc::getauxval(libc::AT_EXECFN) as *const libc::c_char).as_ref().map(|it| CStr::from_ptr(it)) };
    path.and_then(|path| path.to_bytes().rsplit(|&byte| byte == b'/').next()).unwrap_or_default()
}

/// Says why a program that this process starts is not profiled, in the same form.
pub fn leaves_out(reason: &str) {
    run::shared().inspect(|shared| stood_down(shared, reason));
}

/// The note of a place of `--progress`.
pub fn place_in<'a>(shared: &'a Shared, name: &[u8]) -> Option<&'a Note> {
    note_in(shared, &[&[NoteKind::Place as u8], name])
}

/// The names of all those, with a NUL between each two. It allocates.
pub fn places() -> Vec<u8> {
    let names =
        run::shared().into_iter().flat_map(|shared| shared.notes.iter().map(|(_, note)| shared.text.name_of(note)));
    let places = names.filter_map(|name| Some(name.strip_prefix(&[NoteKind::Place as u8, 0])?.to_vec()));
    places.collect::<Vec<_>>().join(&0)
}

/// Says that a Python file has one of them.
pub fn found_place(name: &[u8]) {
    run::shared().and_then(|shared| place_in(shared, name)).inspect(|note| _ = note.count.fetch_add(1, Relaxed));
}

/// Records the name that the program gave to `what`, such as `thread 412`.
pub fn name(what: &str, name: &[u8]) {
    if let Some(note) = note(&[&[NoteKind::Name as u8], what.as_bytes()]) {
        note.set(name.iter().copied());
    }
}

/// Records the latest value of one annotation of the throughput or latency point `label`.
pub fn annotate(label: &[u8], name: &[u8], value: Value) {
    let Some(note) = note(&[&[NoteKind::Annotation as u8], label, name]) else { return };
    let (tag, word) = match value {
        Value::Text(text) => return note.set(b"t".iter().chain(text).copied()),
        Value::Signed(number) => (b'i', number as u64),
        Value::Unsigned(number) => (b'u', number),
        Value::Float(number) => (b'f', number.to_bits()),
        Value::Pointer(address) => (b'p', address as u64),
    };
    note.set([tag].into_iter().chain(word.to_le_bytes()));
}

fn place(file: &[u8], function: &[u8], address: usize) -> Option<&'static Note> {
    note(&[&[NoteKind::HitCount as u8], file, function, &address.to_le_bytes()])
}

/// Describes a place whose hits are counted.
pub fn register_source(file: &[u8], function: &[u8], line: usize, address: usize, source: &[u8]) {
    if let Some(note) = place(file, function, address) {
        note.line.store(line as u64, Relaxed);
        note.set(source.iter().copied());
    }
}

/// Counts one hit of a place.
pub fn count_hit(file: &[u8], function: &[u8], address: usize) {
    if let Some(note) = place(file, function, address) {
        note.count.fetch_add(1, Relaxed);
    }
}
