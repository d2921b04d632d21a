//! The value of every setting, and where it came from. A flag beats the environment, which beats a file.

pub mod file;
pub mod names;
pub mod table;
pub mod value;

use anyhow::{Result, anyhow, bail, ensure};
use names::Name;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use table::{PREFIX, Setting, Spec};
use value::{Level, Value};

/// Looked for in the home folder when no config file is named.
const DEFAULT_FILES: &[&str] =
    &[".rocprofiler-systems.cfg", ".rocprofiler-systems.json", ".rocprof-sys.json", ".rocprof-sys.cfg"];

/// More config files than anyone has, and few enough that files which include each other many times are refused.
const FILE_LIMIT: usize = 100;

/// What set a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Nothing did.
    Default,
    /// A config file, at this `path:line`.
    File(String),
    /// This environment variable.
    Environment(String),
    /// This flag.
    Flag(&'static str),
}

impl Origin {
    fn strength(&self) -> u8 {
        match self {
            Origin::Default => 0,
            Origin::File(_) => 1,
            Origin::Environment(_) => 2,
            Origin::Flag(_) => 3,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Origin::Default => write!(out, "default"),
            Origin::File(place) => write!(out, "file {place}"),
            Origin::Environment(_) => write!(out, "environment"),
            Origin::Flag(long) => write!(out, "flag --{long}"),
        }
    }
}

/// The settings of one run. Every value that it holds has been checked.
#[derive(Clone, Default)]
pub struct Settings {
    values: BTreeMap<&'static str, (String, Origin)>,
    /// Variables that config files add to the program's environment.
    pub exported: BTreeMap<String, String>,
}

impl Settings {
    /// The value of a setting.
    pub fn get<T: Value>(&self, setting: &Setting<T>) -> T {
        T::parse(self.text(&setting.spec)).expect("values are checked when they are set")
    }

    /// The value as it was written.
    pub fn text(&self, spec: &Spec) -> &str {
        self.values.get(spec.name).map_or(spec.default, |(text, _)| text)
    }

    /// What set it.
    pub fn origin(&self, spec: &Spec) -> &Origin {
        self.values.get(spec.name).map_or(&Origin::Default, |(_, origin)| origin)
    }

    /// Sets a value, unless something stronger has. A blank one is ignored, but from a flag it means the default.
    pub fn set(&mut self, spec: &Spec, text: &str, origin: Origin) -> Result<()> {
        let blank = text.trim().is_empty();
        if origin.strength() < self.origin(spec).strength() || (blank && !matches!(origin, Origin::Flag(_))) {
            return Ok(());
        }
        let text = if blank { spec.default } else { text };
        (spec.check)(text).map_err(|cause| match &origin {
            Origin::Flag(long) => anyhow!("--{long} cannot be {text:?}: {cause}"),
            Origin::File(place) => anyhow!("{place}: {} cannot be {text:?}: {cause}", spec.variable()),
            Origin::Environment(variable) => anyhow!("{variable} cannot be {text:?}: {cause}"),
            Origin::Default => anyhow!("{} cannot be {text:?}: {cause}", spec.name),
        })?;
        self.values.insert(spec.name, (text.into(), origin));
        Ok(())
    }

    /// The text of the setting with this name, for `%cfg{NAME}%`.
    pub fn lookup(&self, name: &str) -> Option<&str> {
        match names::classify(name) {
            Name::Ours(spec) => Some(self.text(spec)),
            _ => None,
        }
    }

    /// How much to say. Of the settings that ask, the one with the strongest origin wins, and then the newest name.
    pub fn level(&self) -> Level {
        let by_number = |setting| {
            let level = |number: i64| [Level::Error, Level::Info, Level::Debug][(number.signum() + 1) as usize];
            self.get::<Option<i64>>(setting).map(level)
        };
        let requests = [
            (&table::VERBOSE.spec, by_number(&table::VERBOSE)),
            (&table::CAUSAL_VERBOSE.spec, by_number(&table::CAUSAL_VERBOSE)),
            (&table::DEBUG.spec, self.get(&table::DEBUG).then_some(Level::Debug)),
            (&table::CAUSAL_DEBUG.spec, self.get(&table::CAUSAL_DEBUG).then_some(Level::Debug)),
            (&table::LOG_LEVEL.spec, self.get(&table::LOG_LEVEL)),
        ];
        let made = requests.into_iter().filter_map(|(spec, level)| Some((self.origin(spec).strength(), level?)));
        made.max_by_key(|(strength, _)| *strength).map_or(Level::Info, |(_, level)| level)
    }

    /// Adds what the environment and the config files say, and returns warnings.
    pub fn load(&mut self, environment: &BTreeMap<String, String>, files: &[PathBuf]) -> Result<Vec<String>> {
        let mut loader = Loader {
            settings: self,
            environment,
            reading: Vec::new(),
            files_read: 0,
            unused: BTreeSet::new(),
            unknown: Vec::new(),
            warnings: Vec::new(),
        };
        loader.read_environment()?;
        for path in loader.standing_files().iter().chain(files) {
            loader.read_file(path)?;
        }
        loader.finish()
    }
}

/// The process's environment as text.
pub fn environment() -> BTreeMap<String, String> {
    std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into())).collect()
}

/// The files in a list such as `CONFIG_FILE`.
pub fn file_list(text: &str) -> Vec<PathBuf> {
    if Path::new(text).is_file() {
        return vec![text.into()];
    }
    value::split(text, &[':', ';', ',']).map(|path| path.trim().into()).collect()
}

struct Loader<'a> {
    settings: &'a mut Settings,
    environment: &'a BTreeMap<String, String>,
    /// The files that are being read, outermost first.
    reading: Vec<PathBuf>,
    files_read: usize,
    unused: BTreeSet<String>,
    /// Names in files, with their value and a complaint. Whether they are fatal is known only after the last file.
    unknown: Vec<(String, String, String)>,
    warnings: Vec<String>,
}

impl Loader<'_> {
    fn read_environment(&mut self) -> Result<()> {
        for prefix in [names::OLD_PREFIX, PREFIX] {
            for (name, value) in self.environment.iter().filter(|(name, _)| name.starts_with(prefix)) {
                match names::classify(name) {
                    Name::Ours(spec) => {
                        ensure!(!value.contains('\u{fffd}'), "{name} is not UTF-8 text");
                        self.settings.set(spec, value, Origin::Environment(name.clone()))?;
                    }
                    Name::Internal => {}
                    Name::Unused => drop(self.unused.insert(name.clone())),
                    Name::Unknown(meant) => {
                        self.warnings.push(format!("{name} is no setting; {}", names::advice(meant)))
                    }
                }
            }
        }
        Ok(())
    }

    /// The files that are read without `-c`.
    fn standing_files(&self) -> Vec<PathBuf> {
        let named = self.settings.text(&table::CONFIG_FILE.spec);
        if self.settings.get(&table::SUPPRESS_CONFIG) {
            Vec::new()
        } else if named.is_empty() {
            DEFAULT_FILES
                .iter()
                .map(|name| self.in_home(&Path::new("~").join(name)))
                .filter(|path| path.is_file())
                .collect()
        } else {
            file_list(named).iter().map(|path| self.in_home(path)).collect()
        }
    }

    /// No shell sees a config file, so `~` is still there.
    fn in_home(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.environment.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => path.into(),
        }
    }

    fn read_file(&mut self, path: &Path) -> Result<()> {
        let identity = path.canonicalize().unwrap_or_else(|_| path.into());
        // A file that rocprof-sys generated may name itself.
        if self.reading.contains(&identity) {
            return Ok(());
        }
        self.files_read += 1;
        ensure!(self.files_read <= FILE_LIMIT, "{} is past the limit of {FILE_LIMIT} config files", path.display());
        self.reading.push(identity);
        let variable = |name: &str| self.environment.get(name).or(self.settings.exported.get(name)).cloned();
        for entry in file::read(path, &variable)? {
            self.apply(entry, path)?;
        }
        self.reading.pop();
        Ok(())
    }

    fn apply(&mut self, entry: file::Entry, path: &Path) -> Result<()> {
        let file::Entry { line, name, mut value, exported } = entry;
        let place = format!("{}{}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default());
        if exported && !name.starts_with(PREFIX) {
            self.settings.exported.entry(name).or_insert(value);
            return Ok(());
        }
        match names::classify(&name) {
            Name::Ours(spec) if spec.name == table::CONFIG_FILE.spec.name => {
                for included in file_list(&value) {
                    let included = self.in_home(&included);
                    let beside = path.with_file_name(&included);
                    let found = if included.exists() { included } else { beside };
                    // Generated files list the default files, whether or not those exist.
                    if found.exists() || !DEFAULT_FILES.iter().any(|name| found.ends_with(name)) {
                        self.read_file(&found)?;
                    }
                }
            }
            Name::Ours(spec) => {
                if value.starts_with("~/") {
                    value = self.in_home(Path::new(&value)).to_string_lossy().into();
                }
                self.settings.set(spec, &value, Origin::File(place))?;
            }
            Name::Internal => {}
            Name::Unused => drop(self.unused.insert(name.to_uppercase())),
            Name::Unknown(meant) => {
                let complaint = format!("{place}: {name:.60} is no setting; {}", names::advice(meant));
                self.unknown.push((name, value, complaint));
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<String>> {
        for (name, value, complaint) in self.unknown {
            if self.settings.get(&table::STRICT_CONFIG) {
                bail!(complaint);
            }
            self.warnings.push(complaint);
            if name.starts_with(PREFIX) {
                self.settings.exported.insert(name, value);
            }
        }
        if self.settings.get(&table::MODE) == Some(value::Tool::Other) && !self.settings.get(&table::USE_CAUSAL) {
            self.unused.insert(format!("{PREFIX}MODE={}", self.settings.text(&table::MODE.spec)));
        }
        if !self.unused.is_empty() {
            let names = Vec::from_iter(self.unused).join(", ");
            self.warnings.push(format!("ignoring settings of rocprof-sys's tracer and sampler: {names}"));
        }
        Ok(self.warnings)
    }
}
