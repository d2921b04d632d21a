//! From addresses to source lines and functions, and back.
//!
//! Addresses are ELF virtual addresses, before relocation. [`Binary::resolve`] and [`Binary::ranges`] read the same
//! tables, so the code that an experiment speeds up is exactly the code whose samples named the target.

mod archive;
mod binary;
mod companions;
pub mod debuginfod;
mod dwarf;
mod elf;
mod explain;
mod inspect;
mod locate;
mod mapping;
mod names;
pub(crate) mod python;
mod scope;
mod skid;
mod sources;
mod table;
mod unnamed;

pub(crate) use binary::digest;
pub use binary::{Binary, Role, Site};
pub use elf::OpenError;
pub use inspect::{Inspection, inspect};
pub use locate::{Detour, LocateError};
pub use names::{demangle, nearest};
pub use scope::{Scope, ScopeError, is_profilers_own, is_system_library};
pub(crate) use sources::base_name as file_name;
