//! How to patch a module so that it counts visits: the coordinator writes the recipes, and each process applies them.

use super::tallies::Frame;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// Places that one run can count.
pub const MAX_PLACES: usize = 16;
/// Copies of them, in all modules.
pub const MAX_PROBES: usize = 256;

const ORIGINAL: usize = 32;
const MOVED: usize = 64;
const LINKS: usize = 8;

/// Instructions that a jump will replace, and what runs in their place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipe {
    /// The first instruction.
    pub at: Frame,
    /// Which of the run's places it counts.
    pub place: usize,
    /// The index of that place's progress point.
    pub point: usize,
    /// The bytes that must be there.
    pub original: Vec<u8>,
    /// Code that does the same anywhere, and then jumps back.
    pub moved: Vec<u8>,
    /// The 32-bit distances in `moved`.
    pub links: Vec<Link>,
    /// Where in `moved` a visit is counted.
    pub counts_at: u8,
}

/// A distance from the end of an instruction to an address of the module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// Where it is written.
    pub field: u8,
    /// Where its instruction ends.
    pub end: u8,
    /// The ELF address that it leads to.
    pub to: u64,
}

#[repr(C)]
struct Slot {
    /// Written last.
    at: AtomicU64,
    place: AtomicU32,
    point: AtomicU32,
    lengths: [AtomicU8; 3],
    counts_at: AtomicU8,
    original: [AtomicU8; ORIGINAL],
    moved: [AtomicU8; MOVED],
    links: [AtomicU64; LINKS],
}

/// The run's recipes.
#[repr(C)]
pub struct Probes([Slot; MAX_PROBES]);

impl Probes {
    /// Adds a recipe. False if there is no room for it.
    pub fn add(&self, recipe: &Recipe) -> bool {
        let lengths = [recipe.original.len(), recipe.moved.len(), recipe.links.len()];
        let fits = lengths.iter().zip([ORIGINAL, MOVED, LINKS]).all(|(&length, most)| length <= most);
        let Some(slot) = self.0.iter().find(|slot| fits && slot.at.load(Relaxed) == 0) else { return false };
        let store = |cells: &[AtomicU8], bytes: &[u8]| {
            cells.iter().zip(bytes).for_each(|(cell, &byte)| cell.store(byte, Relaxed))
        };
        store(&slot.lengths, &lengths.map(|length| length as u8));
        store(&slot.original, &recipe.original);
        store(&slot.moved, &recipe.moved);
        for (cell, link) in slot.links.iter().zip(&recipe.links) {
            cell.store(link.to << 16 | u64::from(link.end) << 8 | u64::from(link.field), Relaxed);
        }
        slot.counts_at.store(recipe.counts_at, Relaxed);
        slot.place.store(recipe.place as u32, Relaxed);
        slot.point.store(recipe.point as u32, Relaxed);
        slot.at.store(recipe.at.0, Release);
        true
    }

    /// The recipes for the module with this index.
    pub fn of(&self, module: usize) -> Vec<Recipe> {
        let read = |(slot, at): (&Slot, Frame)| {
            let length = |index: usize| usize::from(slot.lengths[index].load(Relaxed));
            let bytes = |cells: &[AtomicU8], length| cells.iter().take(length).map(|cell| cell.load(Relaxed)).collect();
            let link = |word: u64| Link { field: word as u8, end: (word >> 8) as u8, to: word >> 16 };
            Recipe {
                at,
                place: slot.place.load(Relaxed) as usize % MAX_PLACES,
                point: slot.point.load(Relaxed) as usize,
                original: bytes(&slot.original, length(0)),
                moved: bytes(&slot.moved, length(1)),
                counts_at: slot.counts_at.load(Relaxed),
                links: slot.links.iter().take(length(2)).map(|cell| link(cell.load(Relaxed))).collect(),
            }
        };
        let used = self.0.iter().map(|slot| (slot, Frame(slot.at.load(Acquire)))).take_while(|(_, at)| at.0 != 0);
        used.filter(|(_, at)| at.module() == module).map(read).collect()
    }
}
