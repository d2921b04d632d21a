//! Builds a program in a scratch folder, runs it under the real binary, and reads what was recorded.
//!
//! ```ignore
//! let sandbox = Sandbox::new();
//! let program = sandbox.compile("steady.c", &[]);
//! let finished = sandbox.profile(&["-m", "line"], &program, &["0.5"]).success();
//! let (json, profile) = (sandbox.report(), sandbox.journal());
//! ```

// Each test binary compiles this module, and uses only a part of it.
#![allow(dead_code)]

pub mod background;
pub mod spinners;

use causal_analysis::record::Profile;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// The binary under test.
pub const BINARY: &str = env!("CARGO_BIN_EXE_rocprofsys-causal");

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The output of `rocprofsys-causal flags`, word by word.
pub fn flags() -> &'static [String] {
    static FLAGS: OnceLock<Vec<String>> = OnceLock::new();
    FLAGS.get_or_init(|| {
        let printed = run(Sandbox::new().profiler().arg("flags")).success().stdout;
        printed.split_whitespace().map(String::from).collect()
    })
}

/// The library that the launcher preloads.
pub fn loader() -> PathBuf {
    run(Sandbox::new().profiler().args(["flags", "--loader"])).success().stdout.trim_end().into()
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Finished {
    command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")).into()
}

/// Polls until `condition` holds. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    const PAUSE: Duration = Duration::from_millis(20);
    let start = Instant::now();
    for _ in 0..6000 {
        if condition() {
            return;
        }
        std::thread::sleep(PAUSE);
    }
    panic!("waited {:?} until {what}", start.elapsed());
}

/// A command that has ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit status as a shell reports it: 128 + N after signal N.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Finished {
    /// Asserts an exit status of 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that stderr contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        // A report breaks its lines wherever they are full.
        let is_said = self.stderr.contains(text) || self.stderr.replace('\n', " ").contains(text);
        assert!(is_said, "{text:?} is not in stderr:\n{}", self.stderr);
        self
    }
}

/// A scratch folder, which is the working directory and the home of every command that it makes.
pub struct Sandbox {
    folder: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    /// A path in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The output folder of runs.
    pub fn output(&self) -> PathBuf {
        self.path("output")
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A command that none of the user's own settings reach.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if ["ROCPROFSYS_", "OMNITRACE_", "SLURM_"].iter().any(|ours| name.to_string_lossy().starts_with(ours)) {
                command.env_remove(name);
            }
        }
        // One unpacked copy serves all sandboxes, so that `flags` outlives each of them.
        let data = std::env::temp_dir().join(format!("rocprofsys-causal-tests-{}", nix::unistd::geteuid()));
        command.current_dir(self.folder.path()).env("HOME", self.folder.path()).env("XDG_DATA_HOME", data);
        command.env("ROCPROFSYS_OUTPUT_PATH", self.output()).stdin(Stdio::null());
        command
    }

    /// The binary under test, with no arguments yet.
    pub fn profiler(&self) -> Command {
        self.command(BINARY)
    }

    /// Builds `tests/programs/<source>` with `cc` or `c++`, optimised, with debug info, threads and [`flags`].
    pub fn compile(&self, source: &str, extra: &[&str]) -> PathBuf {
        let compiler = if source.ends_with(".c") { "cc" } else { "c++" };
        let name = Path::new(source).file_stem().unwrap().to_str().unwrap();
        self.compile_with(compiler, source, name, extra)
    }

    /// The same with a given compiler and output name. `source` may be absolute; `extra` comes last, so it overrides.
    pub fn compile_with(&self, compiler: &str, source: impl AsRef<Path>, name: &str, extra: &[&str]) -> PathBuf {
        let built = self.path(name);
        let mut command = self.command(compiler);
        command.args(["-O2", "-g", "-pthread"]).arg(repository("tests/programs").join(source));
        run(command.args(flags()).arg("-o").arg(&built).args(extra)).success();
        built
    }

    /// Builds `tests/programs/<source>` with cgo and [`flags`].
    pub fn compile_go(&self, source: &str) -> PathBuf {
        let (built, source) = (self.path("program"), repository("tests/programs").join(source));
        let (compile, link): (Vec<_>, Vec<_>) = flags().iter().cloned().partition(|flag| flag.starts_with("-I"));
        let mut go = self.command("go");
        go.env("CGO_CFLAGS", compile.join(" ")).env("CGO_LDFLAGS", link.join(" ")).env("CGO_ENABLED", "1");
        run(go.env("GOCACHE", self.path("cache")).args(["build", "-o"]).arg(&built).arg(source)).success();
        built
    }

    /// Runs `rocprofsys-causal <options> -- <program> <arguments>`.
    pub fn profile(&self, options: &[&str], program: impl AsRef<OsStr>, arguments: &[&str]) -> Finished {
        run(self.profiler().args(options).arg("--").arg(program).args(arguments))
    }

    /// The JSON report on the output folder.
    pub fn report(&self) -> serde_json::Value {
        let printed = run(self.profiler().arg("report").arg(self.output()).args(["--format", "json"])).success();
        serde_json::from_str(&printed.stdout).unwrap()
    }

    /// What the journals in the output folder hold.
    pub fn journal(&self) -> Profile {
        causal_analysis::read::read_paths(&[self.output()]).unwrap()
    }
}

/// The `file:line` of the one line of `tests/programs/<source>` that contains `marker`.
pub fn line_of(source: &str, marker: &str) -> String {
    let text = fs::read_to_string(repository("tests/programs").join(source)).unwrap();
    let found: Vec<_> = (1..).zip(text.lines()).filter(|(_, line)| line.contains(marker)).collect();
    assert_eq!(found.len(), 1, "{marker:?} must be on exactly one line of {source}");
    format!("{source}:{}", found[0].0)
}
