//! Asks the servers in turn for one file, until one has it.

use super::cache::Slot;
use super::settings::{Server, Settings};
use super::transfer::{self, Failure};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// The servers that could not be reached at any try. They are not asked for other files.
static DOWN: Mutex<BTreeMap<String, Failure>> = Mutex::new(BTreeMap::new());

/// Fills `slot` if it can. Otherwise says what went wrong, in sentences. That no server has the file is no fault.
pub(super) fn search(settings: &Settings, id: &str, slot: &Slot) -> Vec<String> {
    let down = || DOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let known = down().clone();
    let mut failures: Vec<(&Server, Option<Failure>)> =
        settings.servers.iter().map(|server| (server, known.get(&server.url).cloned())).collect();
    for _ in 0..=settings.retries {
        let mut worth_asking = failures
            .iter_mut()
            .filter(|(server, last)| !known.contains_key(&server.url) && last.as_ref().is_none_or(Failure::may_pass))
            .peekable();
        if worth_asking.peek().is_none() {
            break;
        }
        for (server, last) in worth_asking {
            *last = fill_from(settings, server, id, slot).err();
            if last.is_none() {
                return Vec::new();
            }
        }
    }
    let mut warnings = Vec::new();
    for (server, failure) in failures.into_iter().filter_map(|(server, failure)| Some((server, failure?))) {
        match failure {
            Failure::Missing => continue,
            Failure::Unreachable(_) => _ = down().insert(server.url.clone(), failure.clone()),
            _ => {}
        }
        warnings.push(format!("No debug info could be fetched from {}: {failure}.", server.url));
    }
    // A server that failed may yet have it, and a remembered miss would keep gdb from asking too.
    if warnings.is_empty() {
        let _ = slot.note_miss();
    }
    warnings
}

fn fill_from(settings: &Settings, server: &Server, id: &str, slot: &Slot) -> Result<(), Failure> {
    let mut file = slot.scratch().map_err(Failure::of_cache)?;
    transfer::download(settings, server, id, &mut file)?;
    slot.fill(file).map_err(Failure::of_cache)
}
