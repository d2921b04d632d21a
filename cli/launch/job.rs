//! Where this process stands in an MPI or Slurm job, as its launcher's variables tell.

use super::process::Process;
use nix::unistd::Pid;
use std::collections::BTreeMap;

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
    /// The step, as `JOB.STEP`, if Slurm started it or its launcher.
    pub slurm_step: Option<String>,
}

impl Job {
    /// The job of a process with this environment and parent, if it is a rank of one.
    pub fn detect(environment: &BTreeMap<String, String>, parent: u32) -> Option<Self> {
        let text = |name: &str| environment.get(name).cloned();
        let number = |names: &[&str]| names.iter().find_map(|name| text(name)?.parse::<u32>().ok());
        let (rank, size) = causal_engine::rank::place(|name| number(&[name.to_str().ok()?]))?;
        let step = number(&["SLURM_STEP_ID"]).and_then(|step| Some(format!("{}.{step}", text("SLURM_JOB_ID")?)));
        let on_one_host = (number(&["SLURM_STEP_NUM_NODES"]) == Some(1)).then_some(size);
        let named =
            ["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_JOBID", "I_MPI_HYDRA_UUID"].into_iter().find_map(text);
        Some(Self {
            id: named.or_else(|| hydra_of(parent)).or(step.clone()).unwrap_or_else(|| format!("children of {parent}")),
            rank,
            size,
            local_size: number(&["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PMI_LOCAL_SIZE"]).or(on_one_host),
            local_rank: number(&["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PMI_LOCAL_RANK", "SLURM_LOCALID"]),
            slurm_step: step,
        })
    }

    /// Whether some of its ranks may be on other hosts.
    pub fn spans_hosts(&self) -> bool {
        self.local_size.unwrap_or(1) < self.size
    }
}

/// MPICH's launcher names no job, but tells its proxy on each host where to call it.
fn hydra_of(parent: u32) -> Option<String> {
    let mut ancestors =
        std::iter::successors(Process::look_up(Pid::from_raw(parent.cast_signed())), |it| Process::look_up(it.parent));
    ancestors.find_map(|process| {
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
}
