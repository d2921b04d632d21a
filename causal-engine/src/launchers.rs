//! What the launchers of parallel jobs tell a process through its environment.
//!
//! The engine and the profiler's own launcher both read it here, so they agree. Nothing here allocates.

use crate::{digest, mix, os};
use std::ffi::CStr;

/// Variables, of which the first that is set counts.
type Names = &'static [&'static CStr];

/// The variables of one launcher.
struct Launcher {
    /// One of these must be set as well as the rank, if there are any.
    signs: Names,
    /// If one of these is set, the others were left by a job that started another scheduler.
    unless: Names,
    rank: Names,
    size: Names,
    /// A PALS file that has the size. A launcher that has one runs a job even if the size cannot be found.
    size_file: Option<&'static CStr>,
    local_rank: Names,
    local_size: Names,
    hosts: Names,
    /// Together, those of these that are set tell the job from others.
    job: Names,
}

const NONE: Launcher = Launcher {
    signs: &[],
    unless: &[],
    rank: &[],
    size: &[],
    size_file: None,
    local_rank: &[],
    local_size: &[],
    hosts: &[],
    job: &[],
};

/// What PyTorch's `env://` reads, whoever has set it.
const PYTORCH: Launcher = Launcher {
    signs: &[c"MASTER_ADDR"],
    rank: &[c"RANK"],
    size: &[c"WORLD_SIZE"],
    local_rank: &[c"LOCAL_RANK"],
    local_size: &[c"LOCAL_WORLD_SIZE"],
    job: &[c"TORCHELASTIC_RUN_ID", c"MASTER_ADDR", c"MASTER_PORT"],
    ..NONE
};

const PMI: Launcher = Launcher {
    rank: &[c"PMI_RANK", c"PMIX_RANK"],
    size: &[c"PMI_SIZE", c"SLURM_STEP_NUM_TASKS"],
    local_rank: &[c"MPI_LOCALRANKID", c"PMI_LOCAL_RANK", c"SLURM_LOCALID"],
    local_size: &[c"MPI_LOCALNRANKS", c"PMI_LOCAL_SIZE"],
    hosts: &[c"SLURM_STEP_NUM_NODES"],
    job: &[c"PMIX_NAMESPACE", c"PMI_JOBID"],
    ..NONE
};

/// A launcher comes before those that may have started it, whose variables its ranks inherit.
static LAUNCHERS: [Launcher; 8] = [
    // torchrun
    Launcher { signs: &[c"TORCHELASTIC_RUN_ID"], ..PYTORCH },
    // Open MPI
    Launcher {
        rank: &[c"OMPI_COMM_WORLD_RANK"],
        size: &[c"OMPI_COMM_WORLD_SIZE"],
        local_rank: &[c"OMPI_COMM_WORLD_LOCAL_RANK"],
        local_size: &[c"OMPI_COMM_WORLD_LOCAL_SIZE"],
        job: &[c"PMIX_NAMESPACE", c"OMPI_MCA_ess_base_jobid"],
        ..NONE
    },
    // Hydra
    Launcher { signs: &[c"MPI_LOCALNRANKS"], hosts: &[], job: &[c"PMI_JOBID", c"I_MPI_HYDRA_UUID"], ..PMI },
    // Flux, whose job IDs are unique only in one instance.
    Launcher {
        rank: &[c"FLUX_TASK_RANK"],
        size: &[c"FLUX_JOB_SIZE"],
        local_rank: &[c"FLUX_TASK_LOCAL_ID"],
        hosts: &[c"FLUX_JOB_NNODES"],
        job: &[c"FLUX_JOB_ID_PATH", c"FLUX_JOB_ID"],
        ..NONE
    },
    // PALS, which Slurm and Flux can stand in for. Flux does not take its variables away from a batch script.
    Launcher {
        unless: &[c"FLUX_URI"],
        rank: &[c"PALS_RANKID"],
        size: &[c"PMI_SIZE", c"SLURM_STEP_NUM_TASKS", c"WORLD_SIZE"],
        size_file: Some(c"PALS_APINFO"),
        local_rank: &[c"PALS_LOCAL_RANKID"],
        local_size: &[c"PALS_LOCAL_SIZE", c"PMI_LOCAL_SIZE"],
        job: &[c"PALS_APID"],
        ..PMI
    },
    PMI,
    // Slurm. A batch script has a SLURM_PROCID too, but is no step of the job.
    Launcher {
        signs: &[c"SLURM_STEP_ID"],
        rank: &[c"SLURM_PROCID"],
        size: &[c"SLURM_STEP_NUM_TASKS"],
        local_rank: &[c"SLURM_LOCALID"],
        hosts: &[c"SLURM_STEP_NUM_NODES"],
        job: &[c"SLURM_JOB_ID", c"SLURM_STEP_ID"],
        ..NONE
    },
    PYTORCH,
];

/// Where a process stands in its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Which launcher says so, from 1.
    pub launcher: u32,
    /// A digest of the job's names.
    pub job: u64,
    /// The process's rank.
    pub rank: u32,
    /// The ranks on all hosts, where that can be found.
    pub size: Option<u32>,
    /// The ranks on this host, likewise.
    pub local_size: Option<u32>,
    /// Its place among those, likewise.
    pub local_rank: Option<u32>,
    /// Whether some ranks are known to be on other hosts.
    pub has_other_hosts: bool,
}

impl Place {
    /// The places of a process with these variables, from that in the innermost job outwards.
    pub fn all<'a>(variable: impl Fn(&CStr) -> Option<&'a CStr>) -> impl Iterator<Item = Place> {
        (1..).zip(&LAUNCHERS).filter_map(move |(number, launcher)| launcher.place(number, &variable))
    }

    /// The variables that name its job.
    pub fn job_variables(&self) -> Names {
        LAUNCHERS[self.launcher as usize - 1].job
    }

    /// What stands for it. Never 0.
    pub fn key(&self) -> u64 {
        let numbers = [self.launcher, self.rank, self.size.unwrap_or(0)];
        numbers.into_iter().fold(self.job, |key, number| mix(key, number.into())).max(1)
    }
}

impl Launcher {
    fn place<'a>(&self, launcher: u32, variable: &impl Fn(&CStr) -> Option<&'a CStr>) -> Option<Place> {
        let number = |names: Names| names.iter().find_map(|name| variable(name)?.to_str().ok()?.parse::<u32>().ok());
        let rank = number(self.rank)?;
        let has_any = |names: Names| names.iter().any(|name| variable(name).is_some());
        ((self.signs.is_empty() || has_any(self.signs)) && !has_any(self.unless)).then_some(())?;
        let size = self.size_file.and_then(variable).and_then(size_in_pals_file).or_else(|| number(self.size));
        let size = size.filter(|&size| rank < size);
        (size.is_some() || self.size_file.is_some()).then_some(())?;
        let hosts = number(self.hosts);
        let local_size = number(self.local_size).or(match hosts {
            Some(1) => size,
            _ => (hosts.is_some() && hosts == size).then_some(1),
        });
        Some(Place {
            launcher,
            job: self.job.iter().filter_map(|name| variable(name)).fold(0, |job, name| digest(job, name.to_bytes())),
            rank,
            size,
            local_size,
            local_rank: number(self.local_rank),
            has_other_hosts: local_size.zip(size).map_or(hosts > Some(1), |(local, all)| local < all),
        })
    }
}

/// `npes` in the `pals_header_t` that starts the file. Versions 1 and 5 have it at the same offset.
fn size_in_pals_file(path: &CStr) -> Option<u32> {
    let mut header = [0; 84];
    let header = os::read_start(path, &mut header);
    let number = |offset: usize| Some(u32::from_ne_bytes(*header.get(offset..)?.first_chunk()?));
    number(0).filter(|version| (1..=5).contains(version)).and(number(80)).filter(|&size| size > 0)
}
