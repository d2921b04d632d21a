//! Tells whether a command is one host's part of a torchrun job on several.
//!
//! Everything else about the job is learnt from its workers, so a mistake here costs no wrong number: workers that turn out
//! to have other hosts get no gains, and those that have none make a run of their own.

use std::collections::BTreeMap;
use std::path::Path;

/// Whether the command starts torchrun, and that may have other hosts.
pub fn spans_hosts(words: &[String], environment: &BTreeMap<String, String>) -> bool {
    let is_torchrun = |word: &String| {
        Path::new(word).ends_with("torchrun")
            || ["torch.distributed.run", "torch.distributed.launch"].contains(&&**word)
    };
    let Some(start) = words.iter().position(is_torchrun) else { return false };
    let mut options = words[start..].iter().flat_map(|word| word.splitn(2, '='));
    // Its parser takes any start of an option that is not that of another.
    let given = options.find(|word| word.len() > 3 && "--nnodes".starts_with(word)).and_then(|_| options.next());
    let hosts = given.or(environment.get("PET_NNODES").map(String::as_str));
    hosts.and_then(|range| range.rsplit(':').next()?.parse::<u32>().ok()).is_some_and(|most| most > 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spans(line: &str, variable: Option<&str>) -> bool {
        let environment = variable.map(|hosts| ("PET_NNODES".into(), hosts.into())).into_iter().collect();
        spans_hosts(&line.split(' ').map(String::from).collect::<Vec<_>>(), &environment)
    }

    #[test]
    fn torchrun_has_other_hosts_however_that_is_spelt() {
        assert!(spans("uv run /opt/bin/torchrun --nnodes 2 train.py", None));
        assert!(spans("python -m torch.distributed.run --nproc-per-node=4 --nnode=1:4 train.py", None));
        assert!(spans("torchrun train.py", Some("2")));
    }

    #[test]
    fn other_commands_have_none() {
        assert!(!spans("torchrun --nnodes=1:1 train.py --nnodes 2", Some("2")));
        assert!(!spans("torchrun --nproc-per-node 2 train.py", None));
        assert!(!spans("python train.py --nnodes 2", Some("2")));
    }
}
