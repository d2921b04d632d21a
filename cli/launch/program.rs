//! Which executable a command is about, and what can be told of it before it runs.

use anyhow::{Context, Result};
use causal_coordinator::symbols::{self, Inspection};
use causal_engine::os::linking::Linking;
use nix::unistd::{AccessFlags, access};
use regex::Regex;
use std::env;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

/// Commands that start the program on a job's processors. Their names may have a suffix, as in `mpirun.openmpi`.
const JOB_LAUNCHERS: &[&str] = &["mpirun", "mpiexec", "orterun", "prterun", "oshrun", "srun", "jsrun", "aprun"];

/// Commands that start the program with another environment, placement or limit.
const WRAPPERS: &[&str] = &[
    "chrt",
    "env",
    "hwloc-bind",
    "ionice",
    "nice",
    "nohup",
    "numactl",
    "prlimit",
    "setarch",
    "stdbuf",
    "taskset",
    "time",
    "timeout",
];

/// Commands whose script decides what the program is.
const SHELLS: &[&str] = &["sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "fish"];

/// Whether the command is a shell with neither a script nor a command, which therefore runs what is typed.
pub fn is_bare_shell(command: &[OsString]) -> bool {
    let mut words = command.iter().map(|word| word.to_string_lossy());
    // A login shell has a dash before its name.
    words
        .next()
        .is_some_and(|first| SHELLS.iter().any(|shell| Path::new(first.trim_start_matches('-')).ends_with(shell)))
        && words.all(|word| word.starts_with('-'))
}

/// The command could not be started.
#[derive(Debug, thiserror::Error)]
#[error("cannot run {}: {cause}; {remedy}", .word.display())]
pub struct NotRunnable {
    word: OsString,
    cause: io::Error,
    remedy: String,
}

impl NotRunnable {
    /// Explains why `word` did not start.
    pub fn new(word: &OsStr, cause: io::Error) -> Self {
        let name = word.to_string_lossy();
        let remedy = if cause.kind() != io::ErrorKind::NotFound {
            "it must be a program or a script that you may execute".into()
        } else if Path::new(word).is_file() {
            if name.contains('/') { "its interpreter is missing".into() } else { format!("did you mean ./{name}?") }
        } else if let Some(subcommand) = crate::arguments::nearest_subcommand(&name) {
            format!("did you mean `rocprofsys-causal {subcommand}`?")
        } else {
            "check its name, and PATH".into()
        };
        Self { word: word.into(), cause, remedy }
    }

    /// The exit status that a shell would give.
    pub fn status(&self) -> u8 {
        if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

/// The executable that `word` names, found as a shell finds it.
pub fn find(word: &OsStr) -> Result<PathBuf, NotRunnable> {
    let places = if word.as_encoded_bytes().contains(&b'/') {
        vec![word.into()]
    } else {
        let folders = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
        env::split_paths(&folders).map(|folder| folder.join(word)).filter(|path| path.is_file()).collect()
    };
    let runnable = |path: &&PathBuf| path.is_file() && access(*path, AccessFlags::X_OK).is_ok();
    places.iter().find(runnable).cloned().ok_or_else(|| {
        let errno = if places.iter().any(|path| path.exists()) { libc::EACCES } else { libc::ENOENT };
        NotRunnable::new(word, io::Error::from_raw_os_error(errno))
    })
}

/// The part of a command that is the user's own: its program and that program's arguments.
pub struct Program {
    /// The program's word, and the words after it.
    pub words: Vec<String>,
    /// Its executable, if that could be found and is no shell.
    pub path: Option<PathBuf>,
}

impl Program {
    /// Picks the first word that `pattern` matches, an executable if there is one. With no pattern, it looks past the
    /// words of job launchers and wrappers.
    pub fn of(command: &[OsString], pattern: Option<&str>) -> Result<Self> {
        let words: Vec<String> = command.iter().map(|word| word.to_string_lossy().into()).collect();
        let index = match pattern {
            Some(pattern) => {
                let regex = Regex::new(pattern).context("--launcher needs a regular expression")?;
                let mut matching = (0..words.len()).filter(|&index| regex.is_match(&words[index]));
                let found = matching.clone().find(|&index| find(&command[index]).is_ok()).or_else(|| matching.next());
                found.with_context(|| {
                    format!("--launcher {pattern:?} matches no word of the command; give the program's name")
                })?
            }
            None => std::iter::successors(Some(0), |&at| Some(at + past_launcher(&words[at..])?)).last().unwrap_or(0),
        };
        let is_shell = |path: &PathBuf| SHELLS.iter().any(|shell| path.ends_with(shell));
        Ok(Self { words: words[index..].to_vec(), path: find(&command[index]).ok().filter(|path| !is_shell(path)) })
    }
}

fn past_launcher(words: &[String]) -> Option<usize> {
    let first = Path::new(words.first()?);
    let is_job_launcher = JOB_LAUNCHERS.iter().any(|launcher| first.file_stem() == Some(launcher.as_ref()));
    if !is_job_launcher && !WRAPPERS.iter().any(|wrapper| first.ends_with(wrapper)) {
        return None;
    }
    // The value of an option can be the name of some program too, as in `--map-by node`.
    let is_value = |index: usize| words[index - 1].starts_with('-') && !words[index - 1].contains('=');
    let mut runnable = (1..words.len()).filter(|&index| find(words[index].as_ref()).is_ok());
    runnable.clone().find(|&index| words[index].contains('/') || !is_value(index)).or_else(|| runnable.next())
}

/// Whether the dynamic loader of the executable or script at `path` would fail to load the profiler's library.
pub fn is_foreign(path: &Path) -> bool {
    CString::new(path.as_os_str().as_encoded_bytes())
        .is_ok_and(|path| Linking::of_path(&path) == Some(Linking::Foreign))
}

/// Why the profiler cannot get into the executable at `path`, with the remedy.
pub fn obstacle(path: &Path, inspection: &Inspection) -> Option<String> {
    let (is_foreign, path) = (is_foreign(path), path.display());
    if inspection.wrong_architecture {
        Some(format!("{path} is not an x86-64 program, so the profiler cannot be loaded into it; build it for x86-64"))
    } else if inspection.is_static && inspection.is_go {
        Some(format!(
            "{path} is statically linked, as Go's programs are by default, so the profiler cannot be loaded into it; \
             add a file with `import \"C\"` to its main package, and build it with CGO_ENABLED=1"
        ))
    } else if inspection.is_static {
        Some(format!("{path} is statically linked, so the profiler cannot be loaded into it; link it without -static"))
    } else if is_foreign {
        Some(format!(
            "{path} runs on musl or 32 bits, so the profiler cannot be loaded into it; build it for x86-64 and glibc"
        ))
    } else if inspection.is_setuid {
        Some(format!(
            "{path} is setuid or setgid, so the profiler cannot be loaded into it; profile a plain copy of it"
        ))
    } else {
        None
    }
}

/// What the executable at `path` lacks for results by line, with the remedy.
pub fn missing_debug_info(path: &Path, inspection: &Inspection) -> Option<String> {
    let consequence = match inspection.named_functions {
        _ if inspection.has_symbols => "no debug info, so results can name functions but not lines".into(),
        0..10 => "no debug info and no symbols, so results can give its functions only by their addresses".into(),
        exported => {
            format!("no debug info, so results can name the {exported} functions that it exports, and no lines")
        }
    };
    (!inspection.is_script && !inspection.is_python && !inspection.has_debug_info && !inspection.awaits_debug_info)
        .then(|| format!("{} has {consequence}; build it with -g, or install its debug package", path.display()))
}

/// What to say before a run. Shells and wrappers have no debug info either, so that is left to the end of the run.
/// So it is if `names_sources`, since the user's may be ones that are out of scope by default.
pub fn warning(path: &Path, names_sources: bool) -> Option<String> {
    let inspection = symbols::inspect(path).ok()?;
    obstacle(path, &inspection)
        .or_else(|| missing_debug_info(path, &inspection).filter(|_| inspection.marks_progress && !names_sources))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(line: &str, pattern: Option<&str>) -> Result<String> {
        let command: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        Ok(Program::of(&command, pattern)?.words.join(" "))
    }

    #[test]
    fn the_program_is_found_behind_mpirun() {
        assert_eq!(program("/usr/bin/mpirun.openmpi --map-by cat -n 2 sh -c x", None).unwrap(), "sh -c x");
        assert_eq!(program("mpirun -n 2 --oversubscribe /bin/sh cat", None).unwrap(), "/bin/sh cat");
        assert_eq!(program("make sh", None).unwrap(), "make sh");
    }

    #[test]
    fn the_program_is_found_behind_wrappers() {
        assert_eq!(program("mpirun -n 2 env A=1 nice -n 5 cat sh", None).unwrap(), "cat sh");
        assert_eq!(program("env -0", None).unwrap(), "env -0");
    }

    #[test]
    fn a_shell_is_not_taken_for_the_programs_executable() {
        assert_eq!(Program::of(&["sh", "-c", "./app"].map(OsString::from), None).unwrap().path, None);
    }

    #[test]
    fn a_launcher_pattern_must_match() {
        assert_eq!(program("wrap -n 2 ./foo foo.in", Some("fo+")).unwrap(), "./foo foo.in");
        assert_eq!(program("wrap --log=cat.txt cat", Some("cat")).unwrap(), "cat");
        assert!(program("wrap ./foo", Some("bar")).is_err());
        assert!(program("wrap ./foo", Some("(")).is_err());
    }
}
