//! Progress points in unmodified binaries: `--progress`, counted with hardware breakpoints.

use super::catalogue::Catalogue;
use super::monitor::Monitor;
use super::procfs;
use crate::breakpoints::{self, Breakpoint};
use crate::config::Config;
use crate::profiler::{Error, Profiler};
use crate::symbols::{self, Scope};
use causal_engine::{MILLISECOND, Nanos};
use object::{Object, ObjectSegment};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// x86-64 has this many debug registers.
const MOST_BREAKPOINTS: usize = 4;
/// A point that takes more of a core than this changes the program that it measures.
const TOO_HOT: f64 = 0.05;
/// Slowed code that takes more of a core than this can move a gain at 50% by more than a point.
const TOO_SLOWED: f64 = 0.02;

struct Place {
    name: String,
    breakpoints: Vec<Breakpoint>,
    /// Where they are: a binary, and an address in it.
    addresses: BTreeSet<(PathBuf, u64)>,
    visits: u64,
    /// Those that the last reading found.
    latest: u64,
}

impl Place {
    /// Whether an instruction is beside a breakpoint. The time at the breakpoint's own is that of its hits.
    fn has_neighbour(&self, binary: &Path, instruction: u64) -> bool {
        self.addresses.iter().any(|(path, address)| {
            instruction != *address && breakpoints::neighbourhood(*address).contains(&instruction) && path == binary
        })
    }
}

/// The places whose visits are counted.
#[derive(Default)]
pub(super) struct Counted {
    places: Vec<Place>,
    hit_cost: Nanos,
    slows_neighbours: bool,
    refusals: BTreeSet<String>,
}

impl Counted {
    /// Fails at once for a place that the program lacks, unless it may be in another program or a library.
    pub fn new(config: &Config, scope: &Scope, profiler: &mut Profiler) -> Result<Counted, Error> {
        if config.breakpoints.is_empty() {
            return Ok(Counted::default());
        }
        let program = config.program.as_ref().and_then(|path| path.canonicalize().ok());
        let is_final = |path: &_| symbols::inspect(Path::new(path)).is_ok_and(|program| !program.is_script);
        if let Some(binary) =
            program.filter(is_final).and_then(|path| profiler.binary(&path)).filter(|_| !scope.has_binary_patterns())
        {
            let mut needed = 0;
            for name in &config.breakpoints {
                needed += binary.locate(name)?.len();
            }
            if needed > MOST_BREAKPOINTS {
                return Err(Error::TooManyBreakpoints(needed));
            }
        }
        let places = config.breakpoints.iter().map(|name| Place {
            name: name.clone(),
            breakpoints: Vec::new(),
            addresses: BTreeSet::new(),
            visits: 0,
            latest: 0,
        });
        Ok(Counted {
            places: places.collect(),
            hit_cost: breakpoints::hit_cost()?.as_nanos() as Nanos,
            slows_neighbours: breakpoints::slows_neighbours()?,
            refusals: BTreeSet::new(),
        })
    }

    /// Visits can be stamped only as finely as the counters are read, but each reading interrupts the program. One
    /// that finds several visits is off by less than a visit, however long ago the last one was.
    pub fn longest_sleep(&self) -> Nanos {
        match () {
            () if self.places.is_empty() => 50 * MILLISECOND,
            () if self.places.iter().all(|place| place.latest > 1) => 8 * MILLISECOND,
            () => 3 * MILLISECOND,
        }
    }

    /// Sets breakpoints in programs that have just started, and stamps new visits.
    pub fn attend(&mut self, monitor: &mut Monitor, catalogue: &mut Catalogue) {
        if self.places.is_empty() {
            return;
        }
        monitor.shared().processes.release_held(|pid| self.attach(pid, catalogue));
        for place in &mut self.places {
            let visits = place.breakpoints.iter().map(Breakpoint::count).sum::<u64>();
            let new = visits.saturating_sub(std::mem::replace(&mut place.visits, visits));
            place.latest = new;
            if new > 0 {
                monitor.count_visits(&place.name, new, new.saturating_mul(self.hit_cost));
            }
        }
    }

    fn attach(&mut self, pid: u32, catalogue: &mut Catalogue) {
        let executable = procfs::executable(pid);
        for (path, start) in procfs::mapped_files(pid) {
            let is_executable = Some(&path) == executable.as_ref();
            let in_scope = is_executable || catalogue.scope.includes_binary(&path, false);
            let Some(binary) = in_scope.then(|| catalogue.profiler.binary(&path)).flatten() else { continue };
            for place in &mut self.places {
                let Ok(addresses) = binary.locate(&place.name) else { continue };
                let Some(bias) = first_address(&path).map(|first| start.wrapping_sub(first)) else { continue };
                for address in addresses {
                    match Breakpoint::attach(pid as i32, address.wrapping_add(bias)) {
                        Ok(breakpoint) => {
                            place.breakpoints.push(breakpoint);
                            place.addresses.insert((path.clone(), address));
                        }
                        Err(error) => {
                            _ = self.refusals.insert(format!("Visits to {} were not all counted: {error}.", place.name))
                        }
                    }
                }
            }
        }
    }

    pub fn warnings(&self, monitor: &Monitor, catalogue: &Catalogue) -> Vec<String> {
        let of_a_core = |time: Nanos, span: Nanos| time as f64 / span.max(1) as f64;
        let about = |place: &Place| {
            let name = &place.name;
            let hits = of_a_core(place.visits.saturating_mul(self.hit_cost), monitor.elapsed());
            let beside = catalogue.time_at(|binary, address| place.has_neighbour(binary, address));
            let neighbours = of_a_core(beside, monitor.sampled_span());
            if place.breakpoints.is_empty() {
                Some(format!(
                    "No program of this run had code for --progress {name}. If it is in a library, name that with -B."
                ))
            } else if hits > TOO_HOT {
                Some(format!(
                    "--progress {name} is too hot: counting its {} visits took {:.0}% of a core, which is only roughly corrected for. Name a place that is reached less often.",
                    place.visits,
                    100.0 * hits
                ))
            } else if self.slows_neighbours && neighbours > TOO_SLOWED {
                Some(format!(
                    "--progress {name} distorts these results: on this processor a breakpoint makes the code beside it several times slower, and that code took {:.0}% of a core. Run again with -r and a place further from any tight loop, such as a line that calls this one, or mark progress in the source.",
                    100.0 * neighbours
                ))
            } else {
                None
            }
        };
        self.refusals.iter().cloned().chain(self.places.iter().filter_map(about)).collect()
    }
}

/// The ELF address at which a binary's first byte is loaded.
fn first_address(path: &Path) -> Option<u64> {
    let file = object::ReadCache::new(std::fs::File::open(path).ok()?);
    object::File::parse(&file)
        .ok()?
        .segments()
        .next()
        .map(|segment| segment.address().wrapping_sub(segment.file_range().0))
}
