//! The formats of Coz and rocprof-sys-causal.

pub(crate) mod coz;
pub(crate) mod pairing;
pub(crate) mod upstream;

use crate::record::Profile;
use crate::report::Report;
use std::io;

/// The content of a `.coz` file.
pub(crate) fn coz(profile: &Profile, report: &Report) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    coz::write(&mut bytes, &pairing::windows(profile, report))?;
    Ok(bytes)
}
