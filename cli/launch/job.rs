//! Where this process stands in an MPI or Slurm job, as its launcher's variables tell.

use std::collections::BTreeMap;

/// One rank's view of its job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    /// The same for all ranks of the job on one host, and different for other jobs.
    pub id: String,
    /// This rank.
    pub rank: u32,
    /// Ranks on all hosts.
    pub size: u32,
    /// Ranks on this host, where the launcher says.
    pub local_size: Option<u32>,
}

impl Job {
    /// The job of a process with this environment and parent, if it is a rank of one.
    pub fn detect(environment: &BTreeMap<String, String>, parent: u32) -> Option<Self> {
        let text = |name: &str| environment.get(name).cloned();
        let number = |names: &[&str]| names.iter().find_map(|name| text(name)?.parse::<u32>().ok());
        // A batch script has a SLURM_PROCID too, but is no step of the job.
        let step = number(&["SLURM_STEP_ID"]).and_then(|step| Some(format!("{}.{step}", text("SLURM_JOB_ID")?)));
        let under_mpi = number(&["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"]);
        let rank = under_mpi.or_else(|| step.as_ref().and(number(&["SLURM_PROCID"])))?;
        let size = number(&["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"])?;
        let on_one_host = (number(&["SLURM_STEP_NUM_NODES"]) == Some(1)).then_some(size);
        let named = ["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_JOBID"].into_iter().find_map(text);
        Some(Self {
            // MPICH's launcher names no job, but its ranks on a host are children of one proxy.
            id: named.or(step).unwrap_or_else(|| format!("children of {parent}")),
            rank,
            size,
            local_size: number(&["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PMI_LOCAL_SIZE"]).or(on_one_host),
        })
    }

    /// Whether other hosts may be writing results too.
    pub fn spans_hosts(&self) -> bool {
        self.local_size.unwrap_or(1) < self.size
    }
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
        assert_eq!(job, Some(Job { id: "9.2".into(), rank: 3, size: 4, local_size: None }));
        assert!(job.unwrap().spans_hosts());
    }

    #[test]
    fn mpichs_ranks_are_known_by_their_parent() {
        let job = detect("PMI_RANK=1 PMI_SIZE=2 MPI_LOCALNRANKS=2").unwrap();
        assert_eq!((job.id.as_str(), job.spans_hosts()), ("children of 7", false));
    }
}
