//! Finds the processes that are not profiled at the other ends of the run's pipes, and at the other ends of theirs.

use super::Source;
use crate::host::procfs;
use crate::symbols::is_profilers_own;
use causal_engine::shared::Shared;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::PathBuf;

/// What a descriptor's link in `/proc` says, and whether it is open for writing.
type End = (PathBuf, bool);

#[derive(Default)]
pub(super) struct Pipes {
    /// The processes that are known to be profiled, with their executables.
    members: BTreeSet<(u32, PathBuf)>,
    /// The loose ends of the latest search, and those whose other ends have been looked for.
    loose: BTreeSet<End>,
    followed: BTreeSet<End>,
    /// Whether the run's input comes from a process that cannot be seen, or that gets it from a socket.
    pub is_fed_from_afar: bool,
}

/// With their paths in `/proc`.
fn ends(process: u32) -> impl Iterator<Item = (End, PathBuf)> {
    fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten().filter_map(|entry| {
        let writes = entry.metadata().ok()?.permissions().mode() & 0o200 != 0;
        Some(((fs::read_link(entry.path()).ok()?, writes), entry.path()))
    })
}

fn pipes_of(process: u32) -> impl Iterator<Item = End> {
    ends(process).filter(|(_, path)| fs::metadata(path).is_ok_and(|it| it.file_type().is_fifo())).map(|(end, _)| end)
}

/// A process that has joined the run may since have become a program that cannot, such as a static one.
fn is_profiled(process: u32) -> bool {
    let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().any(|line| is_profilers_own(line.as_ref()))
}

fn other((pipe, writes): &End) -> End {
    (pipe.clone(), !writes)
}

fn is_connected(process: u32) -> bool {
    let is_socket = |(link, _): &End| link.as_os_str().as_encoded_bytes().starts_with(b"socket:");
    // Its standard error may be a socket, as under systemd.
    ends(process).any(|(end, path)| is_socket(&end) && !path.ends_with("2"))
}

impl Pipes {
    /// The new neighbours, with their names. A pipe is followed once it has lasted from one search to the next.
    pub fn search(&mut self, shared: &Shared) -> Vec<(String, Source)> {
        let programs =
            shared.processes.ids().filter_map(|it| Some((it, fs::read_link(format!("/proc/{it}/exe")).ok()?)));
        self.members = programs.filter(|program| self.members.contains(program) || is_profiled(program.0)).collect();
        let members: BTreeSet<u32> = self.members.iter().map(|it| it.0).collect();
        let own: BTreeSet<End> = members.iter().copied().flat_map(pipes_of).collect();
        let loose: BTreeSet<End> = own.iter().filter(|end| !own.contains(&other(end))).cloned().collect();
        let lasting = std::mem::replace(&mut self.loose, loose);
        self.followed.retain(|end| self.loose.contains(end));
        let mut wanted: Vec<End> = self.loose.intersection(&lasting).cloned().collect();
        wanted.retain(|end| self.followed.insert(end.clone()));
        if wanted.is_empty() {
            return Vec::new();
        }
        let launchers: Vec<u32> = std::iter::successors(Some(std::process::id()), |&it| procfs::parent(it)).collect();
        let strangers = procfs::processes().filter(|&it| it != launchers[0] && !members.contains(&it));
        let held: Vec<(End, u32)> = strangers.flat_map(|it| ends(it).map(move |(end, _)| (end, it))).collect();

        let (mut found, mut met) = (Vec::new(), BTreeSet::new());
        while let Some(end @ (_, writes)) = wanted.pop() {
            let holders: Vec<u32> = held.iter().filter(|it| it.0 == other(&end)).map(|it| it.1).collect();
            self.is_fed_from_afar |= !writes && (holders.is_empty() || holders.iter().any(|&it| is_connected(it)));
            for process in holders.into_iter().filter(|&it| met.insert(it)) {
                let part = if writes { "reads its output" } else { "writes its input" };
                let name = |process| format!("{}, which {part}", procfs::name(process));
                found.extend(procfs::threads_of(process).map(|thread| (name(process), Source::Thread(thread))));
                // What started the profiler has the program among its children, and other business on its other pipes.
                if !launchers.contains(&process) {
                    let child = procfs::children(process).and_then(|children| children.first().copied());
                    found.push((name(child.unwrap_or(process)), Source::Children(process)));
                    wanted.extend(pipes_of(process).filter(|further| further.1 == writes));
                }
            }
        }
        found
    }
}
