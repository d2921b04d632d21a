//! The variables of debuginfod-client-config(7).

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};
use ureq::http::{HeaderName, HeaderValue};

const USUAL_TIMEOUT: i64 = 90;
const USUAL_RETRIES: i64 = 2;
/// Where Fedora and RHEL keep their certificates.
const USUAL_CERTIFICATES: &str = "/etc/keys/ima";
/// Keeps an answer without end from filling the disk.
const LARGEST: u64 = 16 << 30;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Server {
    /// With no slash at its end.
    pub url: String,
    /// Whether its files need a valid IMA signature.
    pub must_sign: bool,
}

pub(super) struct Settings {
    pub servers: Vec<Server>,
    /// The longest wait for an answer, and for each further 100 KB.
    pub timeout: Option<Duration>,
    /// The longest that a whole download may take.
    pub longest: Option<Duration>,
    pub largest: u64,
    pub retries: u64,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub certificate_folders: Vec<PathBuf>,
    /// What is wrong with the variables, as sentences.
    pub mistakes: Vec<String>,
}

impl Settings {
    /// Nothing unless a server is named.
    pub fn read() -> Option<Settings> {
        let mut mistakes = Vec::new();
        let servers = Some(servers(&env::var("DEBUGINFOD_URLS").ok()?, &mut mistakes)).filter(|all| !all.is_empty())?;
        let mut positive = |name, usual| u64::try_from(number(name, usual, &mut mistakes)).ok().filter(|&it| it > 0);
        // Longer times would overflow a clock.
        let seconds = |count: u64| Duration::from_secs(count.min(u32::MAX.into()));
        let timeout = positive("DEBUGINFOD_TIMEOUT", USUAL_TIMEOUT).map(seconds);
        let longest = positive("DEBUGINFOD_MAXTIME", 0).map(seconds);
        let largest = positive("DEBUGINFOD_MAXSIZE", 0);
        let retries = positive("DEBUGINFOD_RETRY_LIMIT", USUAL_RETRIES).unwrap_or(0);
        let file = path_in("DEBUGINFOD_HEADERS_FILE");
        let mut headers = file.map(|file| headers(&file, &mut mistakes)).unwrap_or_default();
        headers.extend(largest.map(|bytes| (HeaderName::from_static("x-debuginfod-maxsize"), bytes.into())));
        let folders = path_in("DEBUGINFOD_IMA_CERT_PATH").unwrap_or_else(|| USUAL_CERTIFICATES.into());
        let certificate_folders = env::split_paths(&folders).collect();
        let largest = largest.unwrap_or(LARGEST);
        Some(Settings { servers, timeout, longest, largest, retries, headers, certificate_folders, mistakes })
    }
}

/// The value of a variable, unless it is empty.
pub(super) fn path_in(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn number(name: &str, usual: i64, mistakes: &mut Vec<String>) -> i64 {
    let Some(text) = env::var(name).ok().filter(|text| !text.trim().is_empty()) else { return usual };
    text.trim().parse().unwrap_or_else(|_| {
        mistakes.push(format!("{name} is {text:?}, and was ignored; set it to a whole number."));
        usual
    })
}

/// A tag holds for the servers that follow it.
fn servers(list: &str, mistakes: &mut Vec<String>) -> Vec<Server> {
    let (mut servers, mut must_sign) = (Vec::<Server>::new(), false);
    for word in list.split_whitespace() {
        match word.strip_prefix("ima:") {
            Some("ignore") => must_sign = false,
            Some("enforcing") => must_sign = true,
            Some(_) => {
                must_sign = true;
                mistakes.push(format!(
                    "DEBUGINFOD_URLS has the unknown tag {word}, which was taken for ima:enforcing; write that or ima:ignore."
                ));
            }
            None => {
                let scheme = if word.contains("://") { "" } else { "http://" };
                let url = format!("{scheme}{}", word.trim_end_matches('/'));
                if servers.iter().all(|earlier| earlier.url != url) {
                    servers.push(Server { url, must_sign });
                }
            }
        }
    }
    servers
}

fn headers(file: &Path, mistakes: &mut Vec<String>) -> Vec<(HeaderName, HeaderValue)> {
    let text = fs::read_to_string(file).unwrap_or_else(|cause| {
        mistakes.push(format!("{} cannot be read ({cause}); check DEBUGINFOD_HEADERS_FILE.", file.display()));
        String::new()
    });
    let parse = |line: &str| {
        let (name, value) = line.split_once(':')?;
        name.trim().parse().ok().zip(value.trim().parse().ok())
    };
    let mut headers = Vec::new();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        match parse(line) {
            Some(header) => headers.push(header),
            // The line may hold a secret, so it is not quoted.
            None => mistakes.push(format!(
                "Line {number} of DEBUGINFOD_HEADERS_FILE is no header, and was left out; write it as `Name: value`."
            )),
        }
    }
    headers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_holds_until_the_next_and_an_unknown_one_enforces() {
        let mut mistakes = Vec::new();
        let found = servers("a ima:enforcing https://b/ ima:ignore https://b c:80 ima:enforce d", &mut mistakes);
        let expected = [("http://a", false), ("https://b", true), ("http://c:80", false), ("http://d", true)];
        assert_eq!(found, expected.map(|(url, must_sign)| Server { url: url.into(), must_sign }));
        assert!(matches!(&mistakes[..], [only] if only.contains("ima:enforce,")));
    }
}
