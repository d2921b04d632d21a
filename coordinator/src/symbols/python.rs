//! Python's lines and functions, from what the engine has read of a code object.

use super::dwarf::Place;
use super::sources::{SourceFile, without_dots};
use super::{Role, Scope, Site};
use crate::config::Mode;
use causal_analysis::record::{Target, TargetKind};
use regex::bytes::Regex;
use std::path::Path;
use std::rc::Rc;
use std::sync::LazyLock;

/// A function, a class's body or a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code {
    /// As the interpreter has it.
    pub file: String,
    /// Qualified by its classes and functions, except before Python 3.11.
    pub name: String,
    /// Where it begins.
    pub first_line: u32,
}

/// What stands for the build of a source file.
pub fn source_build(path: &Path) -> Option<String> {
    if path.is_file() { Some(super::digest(&std::fs::read(path).ok()?)) } else { super::archive::member_build(path) }
}

/// The same for the code after `python -c`, if the command has that.
pub fn typed_in_build(command: &[String]) -> Option<String> {
    let at = command.iter().position(|word| super::file_name(word).starts_with("python"))?;
    let flag = command[at + 1..].iter().take_while(|word| word.starts_with('-')).position(|word| word == "-c")?;
    Some(super::digest(command.get(at + flag + 2)?.as_bytes()))
}

/// Whether a `--progress` place can only be Python's.
pub fn is_python_place(place: &str) -> bool {
    match super::sources::split_line(place) {
        Some((file, _)) => file.ends_with(".py"),
        None => place.contains('.') && !place.contains([':', '<']),
    }
}

impl Code {
    /// Whether it is of the standard library or an installed package, or was made up by one, as a dataclass's methods are.
    fn is_system(&self) -> bool {
        static INSTALLED: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"/(site|dist)-packages/|/lib(64)?/python3[.\d]+(t|\.zip)?/").ok());
        let is_typed_in = matches!(&*self.file, "<string>" | "<stdin>") || self.file.contains("python-input-");
        INSTALLED.as_ref().is_some_and(|installed| installed.is_match(self.file.as_bytes()))
            || self.file.ends_with("/rocprofsys_causal/__init__.py")
            || (self.file.starts_with('<') && (!is_typed_in || self.name.contains("__")))
    }

    /// Its file, with one spelling.
    pub fn path(&self) -> String {
        without_dots(Path::new(&self.file)).to_string_lossy().into()
    }

    /// As in `train.Model.step()`. Where that would name several functions, its line is added.
    fn title(&self) -> String {
        let path = Path::new(&self.file);
        let stem = path.file_stem().filter(|stem| *stem != "__init__").or_else(|| path.parent()?.file_name());
        let (module, Code { name, first_line, .. }) = (stem.unwrap_or_default().to_string_lossy(), self);
        let is_defined_twice = || {
            let text = path.is_file().then(|| std::fs::read(path).ok()).flatten().unwrap_or_default();
            memchr::memmem::find_iter(&text, &format!("def {name}(")).nth(1).is_some()
        };
        let is_ambiguous = name.ends_with('>') || (!name.contains('.') && !self.is_system() && is_defined_twice());
        match () {
            () if name == "<module>" => format!("{module}.{name}"),
            () if is_ambiguous => format!("{module}.{name}() at line {first_line}"),
            () => format!("{module}.{name}()"),
        }
    }

    fn place(&self, line: u32) -> Place {
        Place { file: Rc::new(SourceFile { path: self.path(), is_system: self.is_system() }), line }
    }

    /// One of its lines, whatever the scope, unless it is the system's.
    pub fn line(&self, line: u32) -> Option<Site> {
        (!self.is_system()).then(|| self.site(TargetKind::Line, format!("{}:{line}", self.path()), line))
    }

    fn site(&self, kind: TargetKind, name: String, line: u32) -> Site {
        let (function, file) = (Some(self.name.clone()), Some(self.path()));
        Site { target: Target { kind, name }, function, file, line: Some(line), role: Role::Target }
    }

    /// The line if it is in scope, and then the function.
    pub fn resolve(&self, scope: &Scope, line: u32) -> Vec<Site> {
        let (title, place) = (self.title(), self.place(line));
        let includes = |place: &Place| scope.includes_host() && scope.includes_python(place, &self.name, &title);
        let role = match scope.mode {
            Mode::Function if includes(&place) || includes(&self.place(self.first_line)) => Role::Target,
            Mode::Auto if includes(&place) && scope.source.is_empty() && scope.source_exclude.is_empty() => Role::Whole,
            _ if self.is_system() => Role::System,
            _ => Role::Outside,
        };
        let own = self.site(TargetKind::Line, format!("{}:{line}", self.path()), line);
        let own = (scope.mode != Mode::Function && includes(&place)).then_some(own);
        own.into_iter().chain([Site { role, ..self.site(TargetKind::Function, title, self.first_line) }]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ScopePatterns;

    fn targets(file: &str, mode: Mode, patterns: &ScopePatterns) -> Vec<String> {
        let code = Code { file: file.into(), name: "Net.forward".into(), first_line: 4 };
        let sites = code.resolve(&Scope::new(patterns, mode).unwrap(), 7).into_iter();
        sites.filter(|site| matches!(site.role, Role::Target | Role::Whole)).map(|site| site.target.name).collect()
    }

    #[test]
    fn only_the_interpreters_own_flag_gives_code() {
        let build = |line: &str| typed_in_build(&line.split(' ').map(String::from).collect::<Vec<_>>());
        assert_eq!(build("env /bin/python3 -u -c pass 7"), Some(super::super::digest(b"pass")));
        assert_eq!(["python train.py -c a.yaml", "sh -c true", "python -c"].map(build), [None, None, None]);
    }

    #[test]
    fn what_is_installed_is_out_of_scope_until_it_is_named() {
        let named = |source: &[&str], function: &[&str]| ScopePatterns {
            source: source.iter().map(|&text| text.into()).collect(),
            function: function.iter().map(|&text| text.into()).collect(),
            ..ScopePatterns::default()
        };
        assert_eq!(
            targets("/app/./model.py", Mode::Auto, &named(&[], &[])),
            ["/app/model.py:7", "model.Net.forward()"]
        );
        for file in ["/v/lib/python3.12/site-packages/nn/__init__.py", "/usr/lib/python3.11/nn/__init__.py"] {
            assert_eq!(targets(file, Mode::Auto, &named(&[".*"], &[".*"])), [""; 0]);
            assert_eq!(targets(file, Mode::Line, &named(&["nn/"], &[])), [format!("{file}:7")]);
            for name in ["^forward$", r"^Net\.forward$", "nn.Net.forward()"] {
                assert_eq!(targets(file, Mode::Function, &named(&[], &[name])), ["nn.Net.forward()"], "{name}");
            }
        }
    }
}
