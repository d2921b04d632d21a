//! What threads are for, and the zones that their time falls into. A region is made of zones.

use std::sync::atomic::{AtomicU32, AtomicU64};

/// Past this many, a new thread takes the role of its program's first.
pub const MAX_ROLES: usize = 1024;
pub(super) const ZONES: usize = 4 * MAX_ROLES;

/// The threads of one program that were started from one place. Its name is the program's, and its key is the same in
/// every run and on every host.
#[repr(C)]
pub struct Role {
    /// The same for roles whose threads may have been started by copies of one call; 0 for none.
    pub kin: AtomicU64,
    /// Non-zero once one of them has marked progress, or replied to a request.
    pub makes_progress: AtomicU32,
    /// Non-zero once one of them has had a reply on a connection that it made.
    pub is_client: AtomicU32,
    /// Non-zero once one of them has put work on a device.
    pub launches: AtomicU32,
}

/// A role's time in one state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Zone {
    /// The role's index.
    pub role: usize,
    /// The thread holds a lock.
    pub is_locked: bool,
    /// It waits for the outside.
    pub is_waiting: bool,
}

impl Zone {
    /// Its place among all zones.
    pub fn index(self) -> usize {
        (self.role << 2 | usize::from(self.is_locked) << 1 | usize::from(self.is_waiting)) % ZONES
    }

    pub(super) fn at(index: usize) -> Zone {
        Zone { role: (index % ZONES) >> 2, is_locked: index & 2 != 0, is_waiting: index & 1 != 0 }
    }
}

/// Which part of a zone is the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Cover {
    /// Whatever has one of the target's addresses on its stack.
    #[default]
    Within,
    /// Whatever has none.
    Without,
    /// All of it.
    All,
    /// None of it.
    Nothing,
}

impl Cover {
    /// Whether a stack is the target's, given whether it `has_address` of the target.
    pub fn includes(self, has_address: bool) -> bool {
        self.certain().unwrap_or(has_address == (self == Cover::Within))
    }

    /// The same for any stack, if the addresses do not matter.
    pub fn certain(self) -> Option<bool> {
        matches!(self, Cover::All | Cover::Nothing).then_some(self == Cover::All)
    }
}
