//! A scratch folder in which programs are built and run, natively or under a profiler.

use super::{Common, process};
use anyhow::{Context, Result};
use nix::unistd::{User, geteuid};
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// Debian's Coz reads neither DWARF 5 nor GCC's location views.
pub fn coz_flags(compiler: &str) -> &'static str {
    if compiler.contains("clang") {
        "-DWITH_COZ -gdwarf-4"
    } else {
        "-DWITH_COZ -gdwarf-4 -gno-variable-location-views"
    }
}

pub struct Workshop {
    folder: TempDir,
    /// The profiler. An ordinary user gets a copy, since the checkout may be closed to them.
    pub profiler: PathBuf,
    user: Option<User>,
}

impl Workshop {
    /// Root runs everything as `user`, if one is given. Anyone else is an ordinary user already.
    pub fn new(options: &Common, user: Option<&str>) -> Result<Self> {
        // Unlike /tmp, this is on a disk, which fsync needs.
        let folder = tempfile::Builder::new().prefix("causal-bench-").tempdir_in("/var/tmp")?;
        let mut profiler = options.profiler.canonicalize().context("cannot find the profiler")?;
        let user = match user.filter(|_| geteuid().is_root()) {
            Some(name) => Some(User::from_name(name)?.with_context(|| format!("there is no user {name}"))?),
            None => None,
        };
        if let Some(user) = &user {
            let copy = folder.path().join("rocprofsys-causal");
            std::fs::copy(std::mem::replace(&mut profiler, copy.clone()), copy)?;
            std::os::unix::fs::chown(folder.path(), Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
        }
        Ok(Self { folder, profiler, user })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A command with none of the caller's profiler settings, whose profile goes to `profile` in the folder.
    pub fn command(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.path());
        for (name, _) in std::env::vars_os() {
            let name = name.to_string_lossy();
            let belongs_to_caller = self.user.is_some() && name.starts_with("XDG_");
            // Cargo points LD_LIBRARY_PATH at its own build of the profiler's libraries.
            if name.starts_with("ROCPROFSYS_") || name == "LD_LIBRARY_PATH" || belongs_to_caller {
                command.env_remove(&*name);
            }
        }
        let outside_target =
            |folder: &PathBuf| !folder.starts_with(Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name(""));
        let libraries = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        if let Ok(kept) = std::env::join_paths(std::env::split_paths(&libraries).filter(outside_target)) {
            command.envs((!kept.is_empty()).then_some(("LD_LIBRARY_PATH", kept)));
        }
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw()).env("HOME", self.path());
        }
        command.env("ROCPROFSYS_OUTPUT_PATH", self.profile());
        command
    }

    /// The same with the right to sample the kernel, without which Coz does not start as an ordinary user.
    pub fn command_for_coz(&self, words: &[String]) -> Command {
        let Some(User { uid, gid, .. }) = &self.user else { return self.command(words) };
        let become_user = format!("setpriv --reuid={uid} --regid={gid} --clear-groups");
        let prefix = become_user.split(' ').chain(["--inh-caps=+perfmon", "--ambient-caps=+perfmon"]);
        let mut command = self.command(&prefix.chain(words.iter().map(String::as_str)).collect::<Vec<_>>());
        command.uid(0).gid(0);
        command
    }

    pub fn profile(&self) -> PathBuf {
        self.path().join("profile")
    }

    /// Removes the last run's results, which the next would add to.
    pub fn clear(&self) {
        let _ = std::fs::remove_dir_all(self.profile());
        let _ = std::fs::remove_file(self.path().join("profile.coz"));
    }

    /// Our JSON report on a profile.
    pub fn report(&self, profile: &Path) -> Result<serde_json::Value> {
        let json =
            process::build(self.command(&[&self.profiler]).arg("report").arg(profile).args(["--format", "json"]))?;
        Ok(serde_json::from_str(&json)?)
    }

    /// The compile and link flags of the profiler's annotations.
    pub fn our_flags(&self) -> Result<String> {
        Ok(process::build(self.command(&[&self.profiler]).arg("flags"))?.trim().into())
    }

    /// The words that go before a command to profile it.
    pub fn under_profiler(&self, options: &Common, more: &[&str]) -> Vec<String> {
        let arguments = more.iter().copied().chain(options.profiler_arguments.iter().map(String::as_str));
        [&*self.profiler.to_string_lossy()].into_iter().chain(arguments).chain(["--"]).map(String::from).collect()
    }

    /// The same for Coz, which writes `profile.coz` in the folder.
    pub fn under_coz(&self, more: &[&str]) -> Vec<String> {
        ["coz", "run"].iter().chain(more).chain(&["---"]).map(|word| word.to_string()).collect()
    }
}
