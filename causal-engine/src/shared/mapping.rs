//! Creates the shared region, and finds it from another process.
//!
//! The region is a sealed memfd that only the coordinator holds open. Others reach it through `/proc/PID/fd`, which
//! the kernel allows only to the same user, and it goes away with its last mapping.

use super::region::{SIZE, Shared, identity};
use crate::os;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

/// The environment variable that carries [`Mapping::address`].
pub const ADDRESS_VARIABLE: &CStr = c"ROCPROFSYS_CAUSAL_RUN";

/// The coordinator's handle on the region.
pub struct Mapping {
    /// Absent for a standby's region, which outlives its coordinators.
    file: Option<File>,
    shared: NonNull<Shared>,
    token: u64,
}

// SAFETY: `Shared` holds only atomics, and the mapping lives as long as the handle.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Makes a zeroed region. `token` should be random: it keeps a stale address from reaching another run.
    pub fn create(token: u64) -> io::Result<Mapping> {
        // SAFETY: the name is a C string.
        let fd =
            unsafe { libc::memfd_create(c"rocprofsys-causal".as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(fd) };
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        file.set_len(SIZE as u64)?;
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        os::fcntl(fd, libc::F_ADD_SEALS, seals as usize).map_err(io::Error::from_raw_os_error)?;
        let shared = os::map_shared(fd, SIZE).map_err(io::Error::from_raw_os_error)?.cast();
        let mapping = Mapping { file: Some(file), shared, token };
        mapping.guards().iter().for_each(|guard| guard.store(identity(token), Relaxed));
        mapping.counters.tried_filters.store(os::filters::count().unwrap_or(0), Relaxed);
        Ok(mapping)
    }

    /// Takes over the region of a [standby](super::standby), unless it is no such thing or is another build's.
    pub fn of_standby(segment: i32, token: u64) -> Option<Mapping> {
        Some(Mapping { file: None, shared: super::standby::map(segment, token, None)?.into(), token })
    }

    /// Ends the run. A standby's processes stay ready for another.
    pub fn release(&self) {
        if self.file.is_some() {
            return self.board.close();
        }
        let settings = &self.settings;
        if settings.coordinator.load(Relaxed) == std::process::id() {
            self.board.suspend();
            settings.inferred.iter().for_each(|point| point.store(0, Relaxed));
            settings.use_perf.store((settings.perf_is_forbidden.load(Relaxed) == 0).into(), Relaxed);
            settings.coordinator.store(0, Relaxed);
        }
    }

    /// False once a process has written over a part of the region.
    pub fn is_intact(&self) -> bool {
        let expected = identity(self.token);
        self.guards().iter().all(|guard| guard.load(Relaxed) == expected)
    }

    /// What [`attach`] needs, as `TOKEN:PATH`.
    pub fn address(&self) -> String {
        format!(
            "{:016x}:/proc/{}/fd/{}",
            self.token,
            std::process::id(),
            self.file.as_ref().map_or(-1, File::as_raw_fd)
        )
    }
}

impl std::ops::Deref for Mapping {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        // SAFETY: the region is mapped until `drop`, cannot shrink, and any bytes are a valid `Shared`.
        unsafe { self.shared.as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.release();
        // SAFETY: no reference outlives the handle.
        unsafe { os::unmap(self.shared.cast(), SIZE) };
    }
}

/// The token in `address` and its path, if that may still lead to the region.
pub(crate) fn locate(address: &CStr) -> Option<(u64, &CStr)> {
    let (token, path) = address.to_bytes_with_nul().split_at_checked(16)?;
    let token = u64::from_str_radix(str::from_utf8(token).ok()?, 16).ok()?;
    let path = CStr::from_bytes_with_nul(path.strip_prefix(b":")?).ok()?;
    // A stale address may name any file of an unrelated process, which must not even be opened.
    os::stat(path).ok().filter(|status| status.st_size as usize == SIZE && status.st_nlink == 0)?;
    Some((token, path))
}

/// Maps the region at `address` for the rest of this process's life. Keeps no descriptor, and does not allocate.
pub fn attach(address: &CStr) -> Option<&'static Shared> {
    let (token, path) = locate(address)?;
    let fd = os::open(path, libc::O_RDWR | libc::O_CLOEXEC).ok()?;
    let region = os::map_shared(fd, SIZE);
    os::close(fd);
    let region = region.ok()?;
    // SAFETY: the file is as long as `Shared`, for which any bytes are valid.
    let shared = unsafe { region.cast::<Shared>().as_ref() };
    if shared.identity.load(Relaxed) != identity(token) {
        // SAFETY: `shared` is not used again.
        unsafe { os::unmap(region, SIZE) };
        return None;
    }
    Some(shared)
}
