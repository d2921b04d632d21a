//! Where this process stands in a parallel job, as its launcher's variables tell.

use super::process::Process;
use super::program::is_bare_shell;
use causal_engine::launchers::Place;
use causal_engine::shared::Numbering;
use nix::unistd::Pid;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};

/// One rank's view of its job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    /// The same for all ranks of the job, and different for other jobs.
    pub id: String,
    /// This rank.
    pub rank: u32,
    /// Ranks on all hosts.
    pub size: u32,
    /// Ranks on this host, where the launcher says.
    pub local_size: Option<u32>,
    /// Its place among those, likewise.
    pub local_rank: Option<u32>,
}

impl Job {
    /// The job of a process with this environment and parent, if it is a rank of one.
    pub fn detect(environment: &BTreeMap<String, String>, parent: u32) -> Option<Self> {
        let place = place_in(environment).filter(|place| !is_typed(place, environment, parent))?;
        let names = place.job_variables().iter().filter_map(|name| environment.get(name.to_str().ok()?).cloned());
        let named = Some(names.collect::<Vec<_>>().join(".")).filter(|name| !name.is_empty());
        let id = named.or_else(|| hydra_of(parent)).or_else(|| slurm_step(environment));
        Some(Self {
            id: id.unwrap_or_else(|| format!("children of {parent}")),
            rank: place.rank,
            size: place.size?,
            local_size: place.local_size,
            local_rank: place.local_rank,
        })
    }

    /// Whether some of its ranks may be on other hosts.
    pub fn spans_hosts(&self) -> bool {
        self.local_size.unwrap_or(1) < self.size
    }
}

/// How the processes that such a process starts get their ranks. If it `awaits_workers`, only those have any.
pub fn numbering(environment: &BTreeMap<String, String>, parent: u32, awaits_workers: bool) -> Numbering {
    match place_in(environment) {
        Some(place) if awaits_workers || is_typed(&place, environment, parent) => Numbering::Inside(place),
        Some(place) if place.size != Some(1) => Numbering::Like(place),
        _ => Numbering::Innermost,
    }
}

/// The step, as `JOB.STEP`, if Slurm started this process or its launcher.
pub fn slurm_step(environment: &BTreeMap<String, String>) -> Option<String> {
    Some(format!("{}.{}", environment.get("SLURM_JOB_ID")?, environment.get("SLURM_STEP_ID")?.parse::<u32>().ok()?))
}

/// That in the innermost job.
fn place_in(environment: &BTreeMap<String, String>) -> Option<Place> {
    let values = environment.iter().filter_map(|(name, value)| Some((name.as_bytes(), CString::new(&**value).ok()?)));
    let values: BTreeMap<_, _> = values.collect();
    Place::all(|name: &CStr| values.get(name.to_bytes()).map(CString::as_c_str)).next()
}

fn ancestors(parent: u32) -> impl Iterator<Item = Process> {
    std::iter::successors(Process::look_up(Pid::from_raw(parent.cast_signed())), |it| Process::look_up(it.parent))
}

/// Whether the place is only that of the shell of `srun --pty`. The step's other shells get no input, and have ended.
fn is_typed(place: &Place, environment: &BTreeMap<String, String>, parent: u32) -> bool {
    let is_the_shell = |it: Process| is_bare_shell(&it.command()) && place_in(&it.environment()) == Some(*place);
    place.rank == 0 && environment.contains_key("SLURM_PTY_PORT") && ancestors(parent).any(is_the_shell)
}

/// MPICH's launcher names no job, but tells its proxy on each host where to call it.
fn hydra_of(parent: u32) -> Option<String> {
    ancestors(parent).find_map(|process| {
        let words = process.command();
        words.first().filter(|program| program.to_string_lossy().ends_with("hydra_pmi_proxy"))?;
        Some(words.iter().skip_while(|word| *word != "--control-port").nth(1)?.to_string_lossy().into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(variables: &str) -> Option<Job> {
        let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        Job::detect(&pairs.map(|(name, value)| (name.into(), value.into())).collect(), 7)
    }

    #[test]
    fn a_batch_script_is_no_rank() {
        assert_eq!(detect("SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=4"), None);
        assert_eq!(detect("FLUX_URI=local:///run/flux PALS_RANKID=0 PALS_APID=1 WORLD_SIZE=4"), None);
    }

    #[test]
    fn the_steps_of_a_slurm_job_are_different_jobs() {
        let job = detect("SLURM_JOB_ID=9 SLURM_STEP_ID=2 SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_NUM_NODES=2");
        let job = job.unwrap();
        assert_eq!((job.id.as_str(), job.rank, job.size, job.spans_hosts()), ("9.2", 3, 4, true));
    }

    #[test]
    fn the_ranks_of_a_job_with_no_name_are_known_by_their_parent() {
        let job = detect("PMI_RANK=1 PMI_SIZE=2 MPI_LOCALNRANKS=2").unwrap();
        assert_eq!((job.id.as_str(), job.spans_hosts()), ("children of 7", false));
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        let step = "SLURM_JOB_ID=9 SLURM_STEP_ID=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2";
        let pytorch = "RANK=5 WORLD_SIZE=8 LOCAL_WORLD_SIZE=4 MASTER_ADDR=a MASTER_PORT=1";
        let flux = "FLUX_JOB_ID=f2 FLUX_TASK_RANK=5 FLUX_JOB_SIZE=8 PALS_RANKID=5 PALS_APID=1 PMI_RANK=5 PMI_SIZE=8";
        let seen = |variables: String| detect(&variables).map(|job| (job.id, job.rank, job.size));
        assert_eq!(seen(format!("{step} {pytorch} TORCHELASTIC_RUN_ID=x")), Some(("x.a.1".into(), 5, 8)));
        assert_eq!(seen(format!("{step} {flux}")), Some(("f2".into(), 5, 8)));
        assert_eq!(seen(format!("{step} {pytorch}")), Some(("9.2".into(), 1, 2)));
        assert_eq!(seen(pytorch.into()), Some(("a.1".into(), 5, 8)));
        assert_eq!(seen("RANK=5 WORLD_SIZE=8".into()), None);
    }
}
