//! The syntax of config files: `NAME = value` lines, or rocprof-sys's JSON.

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::{Captures, Regex};
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

/// The most that a config file, or its values once expanded, may hold.
const SIZE_LIMIT: usize = 1 << 20;

/// `$env{X}` and `$cfg{X}` are placeholders, which are filled in later.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let name = "[A-Za-z_][A-Za-z0-9_]*";
    Regex::new(&format!(r"\$(?:(?:env|cfg)\{{|env:(?<env>{name})|\{{(?<braced>{name})\}}|(?<plain>{name}))")).unwrap()
});

/// One thing that a file sets.
#[derive(Debug, PartialEq)]
pub struct Entry {
    /// Its line; JSON has none.
    pub line: Option<usize>,
    /// The name as it was typed.
    pub name: String,
    /// The value, unquoted and expanded.
    pub value: String,
    /// It was written `$env:NAME`, so it is for the program's environment.
    pub exported: bool,
}

/// Looks up an environment variable.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Reads a file in either syntax.
pub fn read(path: &Path, environment: Lookup) -> Result<Vec<Entry>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the config file {}", path.display()))?;
    ensure!(bytes.len() <= SIZE_LIMIT, "{} is past the limit of 1 MiB for a config file", path.display());
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    parse(&text, environment).map_err(|(line, cause)| anyhow!("{}:{line}: {cause}", path.display()))
}

/// An error comes with its line.
pub fn parse(text: &str, environment: Lookup) -> Result<Vec<Entry>, (usize, anyhow::Error)> {
    match text.trim_start().chars().next() {
        Some('{') => parse_json(text),
        Some('<') => Err((1, anyhow!("XML config files are not supported; write one NAME = value per line"))),
        _ => parse_lines(text, environment),
    }
}

fn parse_json(text: &str) -> Result<Vec<Entry>, (usize, anyhow::Error)> {
    use serde_json::Value;
    let root: Value = serde_json::from_str(text).map_err(|error| (error.line(), anyhow!("bad JSON: {error}")))?;
    // The root key is the tool's name, which has changed more than once.
    let tools = root.as_object().into_iter().flat_map(|tools| tools.values());
    let settings = tools.chain([&root]).find_map(|tool| tool.get("settings")?.as_object());
    let settings =
        settings.ok_or((1, anyhow!(r#"expected {{"rocprof-sys": {{"settings": {{NAME: {{"value": ...}}}}}}}}"#)))?;
    let entry = |(name, setting): (&String, &Value)| {
        let value = match setting.get("value").unwrap_or(setting) {
            Value::String(text) => text.trim().into(),
            plain @ (Value::Bool(_) | Value::Number(_)) => plain.to_string(),
            _ => return Err((1, anyhow!("the value of {name} must be text, a number, true or false"))),
        };
        Ok(Entry { line: None, name: name.clone(), value, exported: false })
    };
    settings.iter().filter(|(name, _)| *name != "cereal_class_version").map(entry).collect()
}

fn parse_lines(text: &str, environment: Lookup) -> Result<Vec<Entry>, (usize, anyhow::Error)> {
    let mut scope = Variables { environment, defined: HashMap::new(), room: SIZE_LIMIT };
    let mut entries = Vec::new();
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'))) {
        // Files that were joined keep a byte-order mark at each seam; DOS ends a file with Ctrl-Z.
        let line = line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}'));
        if line.is_empty() || ["#", ";", "//"].iter().any(|comment| line.starts_with(comment)) {
            continue;
        }
        let (name, value) = assignment(line, &mut scope).map_err(|cause| (number, cause))?;
        if let Some(variable) = name.strip_prefix('$') {
            let exported = variable.strip_prefix("env:");
            let value = exported.and_then(environment).unwrap_or(value);
            scope.defined.insert(variable.trim_matches(['{', '}']).into(), value.clone());
            entries.extend(exported.map(|name| Entry { line: Some(number), name: name.into(), value, exported: true }));
        } else {
            entries.push(Entry { line: Some(number), name: name.into(), value, exported: false });
        }
    }
    Ok(entries)
}

fn assignment<'a>(line: &'a str, scope: &mut Variables) -> Result<(&'a str, String)> {
    let line = line.strip_prefix("export ").unwrap_or(line).trim_start();
    let (name, rest) = line.split_at(line.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(line.len()));
    let name = name.trim_end_matches(':');
    ensure!(!name.is_empty() && !rest.is_empty(), "expected NAME = value, and found {line:.60}");
    let rest = rest.trim_start();
    let (value, quote) = unquote(rest.strip_prefix('=').unwrap_or(rest).trim_start())?;
    ensure!(!value.contains(['\u{fffd}', '\0']), "the value of {name:.60} is not UTF-8 text; save the file as UTF-8");
    Ok((name, if quote == Some('\'') { value.into() } else { scope.expand(value)? }))
}

/// Takes off a trailing comment and the quotes, and says which quote was used.
fn unquote(text: &str) -> Result<(&str, Option<char>)> {
    let ends_value = |rest: &str| rest.is_empty() || rest.trim_start().starts_with('#');
    let quotes = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
    let Some((open, close)) = quotes.into_iter().find(|(open, _)| text.starts_with(*open)) else {
        let starts_comment = |&at: &usize| at == 0 || text[..at].ends_with(char::is_whitespace);
        let comment = text.match_indices('#').map(|(at, _)| at).find(starts_comment);
        return Ok((text[..comment.unwrap_or(text.len())].trim_end(), None));
    };
    let inner = &text[open.len_utf8()..];
    match inner.match_indices(close).find(|(at, _)| ends_value(&inner[at + close.len_utf8()..])) {
        Some((at, _)) => Ok((&inner[..at], Some(open))),
        None => bail!("the value starts with {open} and does not end with {close}"),
    }
}

/// `value` as a file must spell it to read the same.
pub fn quote(value: &str, always: bool) -> String {
    if REFERENCE.is_match(value) {
        format!("'{value}'")
    } else if always || value.is_empty() || value.contains(|c: char| c.is_whitespace() || "#\"'“‘".contains(c)) {
        format!("\"{value}\"")
    } else {
        value.into()
    }
}

struct Variables<'a> {
    environment: Lookup<'a>,
    defined: HashMap<String, String>,
    /// Bytes that expansion may still add; variables that repeat each other would otherwise double without end.
    room: usize,
}

impl Variables<'_> {
    fn expand(&mut self, text: &str) -> Result<String> {
        let mut failure = None;
        let expanded = REFERENCE.replace_all(text, |reference: &Captures| {
            self.resolve(reference).unwrap_or_else(|cause| {
                failure.get_or_insert(cause);
                String::new()
            })
        });
        failure.map_or(Ok(expanded.into_owned()), Err)
    }

    fn resolve(&mut self, reference: &Captures) -> Result<String> {
        ensure!(self.room > 0, "the variables expand past the limit of 1 MiB");
        let whole = &reference[0];
        let value = if let Some(name) = reference.name("env") {
            self.defined.get(&whole[1..]).cloned().or_else(|| (self.environment)(name.as_str())).unwrap_or_default()
        } else if let Some(name) = reference.name("braced").or(reference.name("plain")) {
            let value = self.defined.get(name.as_str()).cloned().or_else(|| (self.environment)(name.as_str()));
            value.with_context(|| {
                format!("{whole} is not defined; define it above, or put the value in 'single quotes'")
            })?
        } else {
            whole.into()
        };
        self.room = self.room.saturating_sub(value.len());
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(name: &str) -> Option<String> {
        (name == "USER").then(|| "kim".into())
    }

    fn pairs(text: &str) -> Vec<String> {
        parse(text, &environment).unwrap().iter().map(|entry| format!("{}={}", entry.name, entry.value)).collect()
    }

    fn refusal(text: &str) -> String {
        let (line, cause) = parse(text, &environment).unwrap_err();
        format!("{line}: {cause}")
    }

    #[test]
    fn the_ways_that_people_type_a_line_agree() {
        for line in ["A = b c", "A=b c", "A b c", "A: b c", "\tA\t=\t\"b c\" \r\n", "export A='b c' # why", "A = “b c”"]
        {
            assert_eq!(pairs(&format!("# title\r\n; more\r\n// more\r\n\r\n{line}")), ["A=b c"], "{line}");
        }
    }

    #[test]
    fn a_value_keeps_its_separators_and_anchors() {
        assert_eq!(pairs("A = f(int, int);g$|h#1\nB = \"x # y\""), ["A=f(int, int);g$|h#1", "B=x # y"]);
    }

    #[test]
    fn variables_come_from_the_file_and_the_environment() {
        let text = "$X = 1\n$env:USER = other\n$env:NEW = n\nA = ${X}0 $X $env:USER $env:NEW $env{LATER}\nB = '$X'";
        assert_eq!(pairs(text), ["USER=kim", "NEW=n", "A=10 1 kim n $env{LATER}", "B=$X"]);
    }

    #[test]
    fn json_holds_the_same_settings() {
        let text = r#"{"rocprof-sys": {"settings": {"A": {"value": true}, "B": {"value": "x"}, "C": {"value": 2.5}}}}"#;
        assert_eq!(pairs(text), ["A=true", "B=x", "C=2.5"]);
    }

    #[test]
    fn a_fault_is_reported_with_its_line() {
        assert!(refusal("A = 1\nB = \"open").starts_with("2: the value starts with \""));
        assert!(refusal("\n\nA = $NOPE").starts_with("3: $NOPE is not defined"));
        assert!(refusal("ALONE").starts_with("1: expected NAME = value"));
    }

    #[test]
    fn variables_cannot_grow_without_end() {
        assert!(refusal(&format!("$A = aaaa\n{}", "$A = $A$A$A$A\n".repeat(40))).contains("past the limit"));
    }
}
