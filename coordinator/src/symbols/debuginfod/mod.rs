//! Fetches debug info by build ID from the servers in `DEBUGINFOD_URLS`, as elfutils' client does.
//!
//! Each file is fetched once, by a thread of its own. Whoever wants it waits as long as the process's [`Patience`] allows,
//! and then does without it, while the download goes on for the next run.

mod cache;
mod ima;
mod search;
mod settings;
mod transfer;

use cache::Slot;
use nix::sys::signal::{SigSet, SigmaskHow};
use settings::Settings;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// What is spent on waiting, over all files and runs. It is enough for a near server.
const BRIEFLY: Duration = Duration::from_secs(3);
/// What downloads get after the end of a run.
const GRACE: Duration = Duration::from_secs(5);

/// How long a download of debug info is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// None is started, and only the cache is used.
    None,
    /// A few seconds in all, since there are results without it.
    Brief,
    /// Until it ends.
    Full,
}

/// What has become of a file.
pub(super) enum Fetched {
    At(PathBuf),
    UnderWay,
    Absent,
}

struct State {
    patience: Patience,
    waited: Duration,
    /// When all waiting ends, once the run has been stopped.
    deadline: Option<Instant>,
    /// By build ID, the warnings of each download that has ended.
    downloads: BTreeMap<String, Option<Vec<String>>>,
}

static SETTINGS: LazyLock<Option<Settings>> = LazyLock::new(Settings::read);
static STATE: Mutex<State> =
    Mutex::new(State { patience: Patience::Full, waited: Duration::ZERO, deadline: None, downloads: BTreeMap::new() });
static CHANGED: Condvar = Condvar::new();

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Says how long downloads are waited for from now on. At first that is [`Patience::Full`].
pub fn set_patience(patience: Patience) {
    let mut state = state();
    (state.patience, state.deadline) = (patience, None);
}

/// Says that the run has ended, so that downloads get only a few seconds more.
pub(crate) fn wind_down() {
    state().deadline.get_or_insert(Instant::now() + GRACE);
    CHANGED.notify_all();
}

/// Gives the downloads that are under way what is left of those seconds.
pub fn await_downloads() {
    wind_down();
    let state = state();
    let left = state.deadline.map_or(GRACE, |deadline| deadline.saturating_duration_since(Instant::now()));
    drop(CHANGED.wait_timeout_while(state, left, |state| state.downloads.values().any(Option::is_none)));
}

/// Looks for the debug file with this build ID. `needs` gives the ID of any other that a fetched one cannot do without.
pub(super) fn fetch(id: &str, needs: fn(&Path) -> Option<String>, warnings: &mut Vec<String>) -> Fetched {
    let Some((settings, slot)) = SETTINGS.as_ref().and_then(|settings| Some((settings, Slot::of(id)?))) else {
        return Fetched::Absent;
    };
    warnings.extend(settings.mistakes.clone());
    start(settings, id, needs);
    let mut state = state();
    while let Some(None) = state.downloads.get(id) {
        let allowance = match state.patience {
            Patience::None => Duration::ZERO,
            Patience::Brief => BRIEFLY.saturating_sub(state.waited),
            Patience::Full => Duration::MAX,
        };
        let began = Instant::now();
        let left = state.deadline.map_or(allowance, |end| allowance.min(end.saturating_duration_since(began)));
        if left.is_zero() {
            return Fetched::UnderWay;
        }
        state = CHANGED.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        state.waited += began.elapsed();
    }
    warnings.extend(state.downloads.get(id).cloned().flatten().unwrap_or_default());
    if slot.is_filled() { Fetched::At(slot.path) } else { Fetched::Absent }
}

/// Starts a download, unless it is needless or has been started before.
fn start(settings: &'static Settings, id: &str, needs: fn(&Path) -> Option<String>) {
    let Some(slot) = Slot::of(id).filter(|slot| !slot.is_filled() && !slot.was_missed_lately()) else { return };
    let mut books = state();
    if books.patience == Patience::None || books.downloads.contains_key(id) {
        return;
    }
    let own = id.to_owned();
    let download = move || {
        let warnings = search::search(settings, &own, &slot);
        needs(&slot.path).into_iter().for_each(|other| start(settings, &other, |_| None));
        state().downloads.insert(own, Some(warnings));
        CHANGED.notify_all();
    };
    // The thread inherits this mask, and so takes none of the signals that the launcher waits for. A fault must get through.
    let mut all = SigSet::all();
    all.remove(nix::sys::signal::Signal::SIGBUS);
    let mask = all.thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let refusal = std::thread::Builder::new().spawn(download).err();
    let _ = mask.and_then(|mask| mask.thread_set_mask());
    let warn =
        |cause| vec![format!("No debug info could be fetched ({cause}); raise ulimit -u, or unset DEBUGINFOD_URLS.")];
    books.downloads.insert(id.into(), refusal.map(warn));
}
