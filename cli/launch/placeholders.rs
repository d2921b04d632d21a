//! Fills in `%tag%`, `%pid%`, `%env{X}%` and the rest, in output paths and binary scopes.

use super::job::Job;
use crate::settings::{Settings, table};
use nix::unistd::{Pid, getpgid, getsid};
use regex::{Captures, Regex};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs;
use std::sync::LazyLock;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let named = r"tag|arg[vts]|arg[0-9]+|pid|ppid|pgid|psid|psize|job|rank|size|nid|launch_time";
    let lookup = r"[%$](?<table>env|cfg)\{(?<key>[^{}]*)\}";
    Regex::new(&format!(r"%(?<name>{named})(?<hash>_hash)?%|{lookup}|%(?<short>[mpjrs])")).unwrap()
});

/// What placeholders stand for. They do not change between the runs of one invocation.
pub struct Facts {
    /// The program and its arguments.
    pub words: Vec<String>,
    /// The process that the user started.
    pub pid: Pid,
    /// That process's parent.
    pub parent: u32,
    /// The job that it is a rank of.
    pub job: Option<Job>,
    /// Its environment.
    pub environment: BTreeMap<String, String>,
    /// When it started, in seconds since the Unix epoch.
    pub launched: i64,
}

impl Facts {
    /// `text` with each placeholder replaced by its value, passed through `escape`. Other text is left alone.
    pub fn expand(&self, text: &str, settings: &Settings, escape: fn(&str) -> String) -> String {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some(found) = PLACEHOLDER.captures(rest) {
            let whole = found.get_match();
            expanded += &rest[..whole.start()];
            expanded += &escape(&self.value(&found, settings));
            rest = &rest[whole.end()..];
            if found.name("table").is_some() && whole.as_str().starts_with('%') {
                rest = rest.strip_prefix('%').unwrap_or(rest);
            }
        }
        expanded + rest
    }

    fn value(&self, found: &Captures, settings: &Settings) -> String {
        if let Some(key) = found.name("key").map(|key| key.as_str()) {
            let variable = || self.environment.get(key).or(settings.exported.get(key)).map(String::as_str);
            return if &found["table"] == "env" { variable() } else { settings.lookup(key) }.unwrap_or_default().into();
        }
        let (name, hashed) = match found.name("short").map(|letter| letter.as_str()) {
            Some("m") => ("argt", true),
            Some("p") => ("pid", false),
            Some("j") => ("job", false),
            Some("r") => ("rank", false),
            Some(_) => ("size", false),
            None => (&found["name"], found.name("hash").is_some()),
        };
        let value = self.named(name, settings);
        if hashed { format!("{:x}", md5::compute(value)) } else { value }
    }

    fn named(&self, name: &str, settings: &Settings) -> String {
        let joined = |words: &[String]| words.join("_").replace('/', "_");
        let tag = || self.words[0].rsplit('/').next().unwrap_or_default().to_owned();
        let variable = |name| self.environment.get(name).cloned();
        let rank = || self.job.as_ref().map(|job| job.rank.to_string()).or_else(|| variable("SLURM_PROCID"));
        let id = |id: nix::Result<Pid>| id.map_or(0, Pid::as_raw).to_string();
        match name {
            "tag" => tag(),
            "argv" => joined(&self.words),
            "argt" => joined(&[&[tag()], &self.words[1..]].concat()),
            "args" => joined(&self.words[1..]),
            "pid" => self.pid.to_string(),
            "ppid" => self.parent.to_string(),
            "pgid" => id(getpgid(Some(self.pid))),
            "psid" => id(getsid(Some(self.pid))),
            "psize" => {
                let siblings = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.parent));
                siblings.map_or(1, |list| list.split_whitespace().count().max(1)).to_string()
            }
            "job" => variable("SLURM_JOB_ID").unwrap_or_else(|| "0".into()),
            "rank" => rank().unwrap_or_else(|| "0".into()),
            "size" => self.job.as_ref().map_or(1, |job| job.size).to_string(),
            "nid" => self.job.as_ref().map_or_else(|| self.pid.to_string(), |job| job.rank.to_string()),
            "launch_time" => local_time(self.launched, &settings.get(&table::TIME_FORMAT)),
            numbered => {
                let index = numbered.strip_prefix("arg").and_then(|index| index.parse::<usize>().ok());
                index.and_then(|index| self.words.get(index)).map_or_else(String::new, |word| word.replace('/', "_"))
            }
        }
    }
}

/// Empty if the format is not one that `strftime` can follow.
fn local_time(seconds: i64, format: &str) -> String {
    let format = CString::new(format).unwrap_or_default();
    let mut text = [0u8; 256];
    // SAFETY: all zeros is a valid `tm`, and each pointer is to a live local of the size that the call is told.
    let length = unsafe {
        let mut time: libc::tm = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut time);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &time)
    };
    String::from_utf8_lossy(&text[..length]).into()
}

#[cfg(test)]
impl Facts {
    /// Rank 1 of 4, running `bin/a.out in/x 2` as process 12 in July 2001.
    pub fn example() -> Self {
        Self {
            words: ["bin/a.out", "in/x", "2"].map(String::from).into(),
            pid: Pid::from_raw(12),
            parent: 11,
            job: Some(Job { id: "j".into(), rank: 1, size: 4, local_size: Some(4), local_rank: None }),
            environment: [("WHO".into(), "%pid%".into())].into(),
            launched: 995_000_000,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(text: &str) -> String {
        Facts::example().expand(text, &Settings::default(), str::to_owned)
    }

    #[test]
    fn arguments_become_one_file_name() {
        assert_eq!(
            expand("%tag% %argv% %argt% %args% %arg1%%arg9%"),
            "a.out bin_a.out_in_x_2 a.out_in_x_2 in_x_2 in_x"
        );
    }

    #[test]
    fn a_hash_is_the_md5_of_its_twin() {
        // `printf 2 | md5sum`
        assert_eq!(expand("%arg2_hash%"), "c81e728d9d4c2f636f067f89cc14862c");
        assert_eq!(expand("%m"), expand("%argt_hash%"));
    }

    #[test]
    fn long_and_short_forms_agree() {
        assert_eq!(expand("%pid%-%job%-%rank%-%size%-%nid%-%ppid%"), "12-0-1-4-1-11");
        assert_eq!(expand("%p-%j-%r%s"), "12-0-14");
        assert!(expand("%launch_time%").starts_with("2001-07-1"));
    }

    #[test]
    fn values_and_unknown_text_are_not_expanded() {
        assert_eq!(expand("%env{WHO}%/$env{WHO}%tag%/$cfg{ROCPROFSYS_CAUSAL_FILE}"), "%pid%/%pid%a.out/experiments");
        assert_eq!(expand("%MAIN%|100%"), "%MAIN%|100%");
    }
}
