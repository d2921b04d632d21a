//! The command line: its grammar, and what it asks for.

use crate::settings::table::{self, Spec};
use crate::settings::value::{Arity, Speedups, Value};
use crate::settings::{self, Origin, Settings};
use anyhow::Result;
use causal_coordinator::standby::Standby;
use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The name of the launcher that this one replaces.
const UPSTREAM_NAME: &str = "rocprof-sys-causal";

const EXAMPLES: &str = "\
Each word after -s or a scope flag is a GROUP with a run of its own: `-s 0,10 50` makes two runs.
Scopes are regular expressions; separate several in one group with `;`.

Examples:
  rocprofsys-causal -- ./app
  rocprofsys-causal -n 10 -- ./short-job input
  rocprofsys-causal --together parse_line app.c:42 -- ./app
  rocprofsys-causal --progress handle_request --precision 2 -- ./server
  rocprofsys-causal report rocprofsys-app-output";

/// The names of the subcommands that the help shows.
static SUBCOMMANDS: OnceLock<Vec<String>> = OnceLock::new();

/// The whole grammar.
pub fn command(subcommands: Vec<Command>) -> Command {
    SUBCOMMANDS
        .get_or_init(|| subcommands.iter().filter(|it| !it.is_hide_set()).map(|it| it.get_name().into()).collect());
    Command::new("rocprofsys-causal")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .override_usage("rocprofsys-causal [OPTIONS] -- COMMAND [ARGUMENTS]...\n       rocprofsys-causal <SUBCOMMAND>")
        .subcommand_help_heading("Subcommands")
        .after_help(EXAMPLES)
        .arg_required_else_help(true)
        .args_conflicts_with_subcommands(true)
        .subcommand_negates_reqs(true)
        .args_override_self(true)
        .args(options())
        .arg(profiled_command().required(true))
        .subcommands(subcommands)
}

/// The words after `--`.
pub fn profiled_command() -> Arg {
    Arg::new("command")
        .value_name("COMMAND")
        .help("The program to profile, and its arguments")
        .num_args(1..)
        .last(true)
        .value_parser(value_parser!(OsString))
}

/// The flags of a profiling run.
pub fn options() -> Vec<Arg> {
    let launch = [
        Arg::new("iterations")
            .short('n')
            .value_name("N")
            .help("Repeat the whole set of runs N times")
            .allow_negative_numbers(true)
            .value_parser(value_parser!(i64)),
        Arg::new("launcher")
            .short('l')
            .value_name("REGEX")
            .help("Start the profiler before the matching word of a command such as mpirun's, on every host"),
        Arg::new("config")
            .short('c')
            .value_name("FILE")
            .help("Read settings from these files")
            .num_args(0..)
            .action(ArgAction::Append)
            .value_hint(ValueHint::FilePath),
        Arg::new("generate-configs")
            .short('g')
            .value_name("FOLDER")
            .help("Also write each run's settings to a config file in FOLDER")
            .num_args(0..=1)
            .default_missing_value("rocprof-sys-causal-config")
            .value_parser(value_parser!(PathBuf)),
        switch(Arg::new("no-defaults").value_name("BOOL"))
            .help("Start from rocprof-sys's bare defaults: time and PID in names, no Kokkos or OpenMP points")
            .value_parser(|text: &str| bool::parse(text)),
    ];
    let launch = launch.into_iter().map(|arg| {
        let long = arg.get_id().to_string();
        arg.long(long).help_heading("Runs")
    });
    table::ALL.iter().filter_map(|spec| flag(spec)).chain(launch).collect()
}

fn switch(arg: Arg) -> Arg {
    arg.num_args(0..=1).require_equals(true).default_missing_value("true")
}

fn flag(spec: &'static Spec) -> Option<Arg> {
    let flag = spec.flag.as_ref()?;
    let arg = Arg::new(spec.name).long(flag.long).value_name(flag.value).help_heading(spec.heading);
    let arg = arg.value_parser(Listed(spec.choices));
    let arg = match flag.short.as_bytes() {
        [] => arg.help(spec.help),
        &[letter] => arg.short(char::from(letter)).help(spec.help),
        _ => arg.help(format!("{} [short: -{}]", spec.help, flag.short)),
    };
    let help = arg.get_help().cloned().unwrap_or_default();
    let arg = arg.long_help(format!("{help}\n[setting: {}]", spec.variable()));
    Some(match spec.arity {
        Arity::Switch => switch(arg),
        Arity::One => arg.allow_negative_numbers(true),
        Arity::Repeated => arg.action(ArgAction::Append),
        Arity::Several => arg.action(ArgAction::Append).num_args(1..),
        Arity::Groups if spec.name == table::CAUSAL_FIXED_SPEEDUP.spec.name => {
            arg.action(ArgAction::Append).num_args(1..)
        }
        Arity::Groups => arg.action(ArgAction::Append).num_args(0..),
    })
}

/// Offers a setting's choices to help and completions, and leaves the checking to the setting.
#[derive(Clone)]
struct Listed(fn() -> Vec<&'static str>);

impl TypedValueParser for Listed {
    type Value = String;

    fn parse_ref(&self, command: &Command, arg: Option<&Arg>, value: &OsStr) -> Result<String, clap::Error> {
        StringValueParser::new().parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let choices = self.0();
        (!choices.is_empty()).then(|| Box::new(choices.into_iter().map(PossibleValue::new)) as _)
    }
}

/// Parses the command line, program name included.
pub fn parse(grammar: Command, words: Vec<OsString>) -> Result<ArgMatches, clap::Error> {
    let words = normalise(words, &grammar);
    grammar.try_get_matches_from(words)
}

/// Rewrites what clap cannot parse: `-BE`, `-?`, `-e true`, a bare `--log-level`, Coz's `---`, and a command with no
/// `--` before it.
fn normalise(mut words: Vec<OsString>, grammar: &Command) -> Vec<OsString> {
    let Some(first) = words.get(1) else { return words };
    let is_subcommand = first == "help" || grammar.find_subcommand(first).is_some();
    if !is_subcommand && !first.as_encoded_bytes().starts_with(b"-") {
        words.insert(1, "--".into());
    }
    let is_switch = |word: &str| {
        let spells = |arg: &Arg| {
            word.strip_prefix("--") == arg.get_long()
                || arg.get_short().is_some_and(|short| word == format!("-{short}"))
        };
        grammar.get_arguments().filter(|arg| arg.is_require_equals_set()).any(spells)
    };
    let mut rest = words.into_iter().peekable();
    let mut rewritten = Vec::from_iter(rest.next());
    while let Some(word) = rest.next_if(|word| word != "--") {
        let text = word.to_str().unwrap_or_default();
        let (name, value) = text.split_at(text.find('=').unwrap_or(text.len()));
        let mut flags = table::ALL.iter().filter_map(|spec| spec.flag.as_ref());
        if let Some(flag) = flags.find(|flag| flag.short.len() == 2 && name.strip_prefix('-') == Some(flag.short)) {
            rewritten.push(format!("--{}{value}", flag.long).into());
        } else if text == "---" {
            rewritten.push("--".into());
            break;
        } else if text == "--log-level" && rest.peek().is_some_and(|next| next.as_encoded_bytes().starts_with(b"-")) {
            // rocprof-sys-causal takes this flag with no value, and then changes nothing.
        } else if text == "-?" {
            rewritten.push("--help".into());
        } else if is_switch(text)
            && let Some(value) = rest.next_if(|next| bool::parse(&next.to_string_lossy()).is_ok())
        {
            rewritten.push(format!("{text}={}", value.display()).into());
        } else {
            rewritten.push(word);
        }
    }
    rewritten.extend(rest);
    rewritten
}

/// What to run, and how.
pub struct Invocation {
    /// The profiled command.
    pub command: Vec<OsString>,
    /// The options, as they were typed.
    pub options: Vec<String>,
    /// The running program to profile, in place of starting the command.
    pub standby: Option<Standby>,
    /// The settings that all runs share.
    pub settings: Settings,
    /// The groups of each list flag that was given, from the slowest-changing to the fastest.
    pub groups: Vec<(&'static Spec, Vec<String>)>,
    /// How often to repeat the whole set of runs.
    pub iterations: u64,
    /// The pattern of `-l`.
    pub launcher: Option<String>,
    /// The folder of `-g`.
    pub config_folder: Option<PathBuf>,
    /// What was odd about the settings.
    pub warnings: Vec<String>,
}

impl Invocation {
    /// Combines the flags with the environment and the config files. `name` is what the binary was called as.
    pub fn new(matches: &ArgMatches, name: &OsStr, environment: &BTreeMap<String, String>) -> Result<Self> {
        let words = |id| matches.get_many::<String>(id).into_iter().flatten().cloned().collect::<Vec<_>>();
        let mut settings = Settings::default();
        if Path::new(name).ends_with(UPSTREAM_NAME) {
            settings.set(&table::CAUSAL_MODE.spec, "function", Origin::Default)?;
        }
        if matches.get_one("no-defaults") == Some(&true) {
            table::BARE_DEFAULTS.iter().try_for_each(|(spec, value)| settings.set(spec, value, Origin::Default))?;
        }

        let mut warnings = Vec::new();
        let mut given = BTreeMap::new();
        for (spec, flag) in table::ALL.iter().filter_map(|spec| Some((spec, spec.flag.as_ref()?))) {
            let values = if matches!(spec.arity, Arity::Repeated | Arity::Several) && matches.contains_id(spec.name) {
                vec![words(spec.name).join(";")]
            } else {
                words(spec.name)
            };
            values.iter().rev().try_for_each(|value| settings.set(spec, value, Origin::Flag(flag.long)))?;
            given.insert(spec.name, values);
        }
        let files: Vec<_> = words("config").iter().flat_map(|list| settings::file_list(list)).collect();
        warnings.extend(settings.load(environment, &files)?);

        let mut groups: Vec<_> = table::GROUPED.iter().map(|&spec| (spec, given[spec.name].clone())).collect();
        let speedups = &table::CAUSAL_FIXED_SPEEDUP.spec;
        let pools = match given[speedups.name].as_slice() {
            [] => vec![settings.get(&table::CAUSAL_FIXED_SPEEDUP)],
            flagged => flagged.iter().flat_map(|group| Speedups::parse(group)).collect(),
        };
        for item in pools.iter().flat_map(|pool| &pool.skipped) {
            warnings.push(format!("skipping the speedup {item:?}, which is neither N, LOW-HIGH nor LOW-HIGH:STEP"));
        }
        let end_to_end = &table::CAUSAL_END_TO_END;
        if settings.get(end_to_end) && matches!(settings.origin(&end_to_end.spec), Origin::Flag(_)) {
            for (_, values) in
                groups.iter_mut().filter(|(spec, values)| spec.name == speedups.name && !values.is_empty())
            {
                *values = pools.iter().flat_map(|pool| &pool.values).map(u8::to_string).collect();
            }
        }
        groups.retain(|(_, values)| !values.is_empty());

        Ok(Self {
            command: matches.try_get_many("command").ok().flatten().into_iter().flatten().cloned().collect(),
            options: Vec::new(),
            standby: None,
            settings,
            groups,
            iterations: matches.get_one::<i64>("iterations").map_or(1, |&count| count.max(1).unsigned_abs()),
            launcher: matches.get_one("launcher").cloned(),
            config_folder: matches.get_one("generate-configs").cloned(),
            warnings,
        })
    }

    /// How many runs it asks for.
    pub fn runs(&self) -> u64 {
        self.groups.iter().fold(self.iterations, |runs, (_, values)| runs.saturating_mul(values.len() as u64))
    }

    /// The settings of one run, counted from 0.
    pub fn settings_of(&self, run: u64) -> Result<Settings> {
        let mut settings = self.settings.clone();
        let mut rest = run;
        for (spec, values) in self.groups.iter().rev() {
            let count = values.len() as u64;
            settings.set(spec, &values[(rest % count) as usize], self.settings.origin(spec).clone())?;
            rest /= count;
        }
        Ok(settings)
    }
}

/// The subcommand that `word` may be a slip for.
pub fn nearest_subcommand(word: &str) -> Option<&'static String> {
    SUBCOMMANDS.get()?.iter().find(|name| strsim::osa_distance(word, name) <= name.len() / 3)
}

#[cfg(test)]
mod tests {
    use super::*;
    use causal_coordinator::config::Mode;

    fn invoke(line: &str) -> Invocation {
        let words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        Invocation::new(&parse(crate::commands::grammar(), words.clone()).unwrap(), &words[0], &BTreeMap::new())
            .unwrap()
    }

    fn series(line: &str) -> Vec<String> {
        let invocation = invoke(line);
        let run = |run| {
            let settings = invocation.settings_of(run).unwrap();
            invocation.groups.iter().map(|(spec, _)| settings.text(spec)).collect::<Vec<_>>().join(" ")
        };
        (0..invocation.runs()).map(run).collect()
    }

    #[test]
    fn the_grammar_is_consistent() {
        crate::commands::grammar().debug_assert();
    }

    #[test]
    fn groups_multiply_with_speedups_changing_slowest() {
        let once = ["0,5 f a", "0,5 f b", "0,5 g a", "0,5 g b", "50 f a", "50 f b", "50 g a", "50 g b"];
        assert_eq!(series("x -BE a b -F f g -s 0,5 50 -n 2 -- app"), [once, once].concat());
    }

    #[test]
    fn end_to_end_gives_each_speedup_a_run() {
        assert_eq!(series("x -s 0 10-20 -- app"), ["0", "10-20"]);
        assert_eq!(series("x -s 0 10-20 -e -- app"), ["0", "10", "15", "20"]);
        assert_eq!(series("x -s 0 10-20 -e false -- app").len(), 2);
    }

    #[test]
    fn fewer_than_one_iteration_is_one() {
        assert_eq!(invoke("x -n -3 -S -- app").runs(), 1);
    }

    #[test]
    fn the_commands_own_words_are_left_alone() {
        assert_eq!(invoke("x -r -- app -BE -e true -- -?").command, ["app", "-BE", "-e", "true", "--", "-?"]);
        assert_eq!(invoke("x ./app -BE --help").command, ["./app", "-BE", "--help"]);
        assert_eq!(invoke("x -- report").command, ["report"]);
        assert_eq!(invoke("x --log-level -s 50 --- app --- -BE").command, ["app", "---", "-BE"]);
    }

    #[test]
    fn upstreams_name_defaults_to_functions() {
        let mode = |line| invoke(line).settings.get(&table::CAUSAL_MODE);
        assert_eq!(mode("/bin/rocprof-sys-causal -- app"), Mode::Function);
        assert_eq!(mode("/bin/rocprof-sys-causal -m LINE -- app"), Mode::Line);
        assert_eq!(mode("/bin/rocprofsys-causal -- app"), Mode::Auto);
    }
}
