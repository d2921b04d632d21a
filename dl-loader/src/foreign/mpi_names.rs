//! Lets the hosts of a job meet through MPI's name service, if they have found no other way by the time that MPI starts.
//!
//! That service is the launcher's. It takes no collective call and sends nothing between ranks, so a rank that is not
//! profiled notices nothing.

use crate::entry::{Args, Entry, entries, out, status};
use crate::library;
use causal_engine::shared::{Errand, Job};
use causal_engine::{MILLISECOND, Nanos, os, run};
use std::ffi::{CStr, CString};

/// MPI's start is collective, so the rank that publishes is never far behind, unless it is not profiled.
const PATIENCE: Nanos = 1000 * MILLISECOND;

entries! {
    handle;
    MPI_Init MPI_Init_thread mpi_init_ mpi_init_thread_ mpi_init_f08_ mpi_init_thread_f08_ => (),
}

static PUBLISH: Entry = Entry::unwrapped(c"PMPI_Publish_name");
static LOOK_UP: Entry = Entry::unwrapped(c"PMPI_Lookup_name");
static IS_INITIALISED: Entry = Entry::unwrapped(c"PMPI_Initialized");
static GET_HANDLER: Entry = Entry::unwrapped(c"PMPI_Comm_get_errhandler");
static SET_HANDLER: Entry = Entry::unwrapped(c"PMPI_Comm_set_errhandler");
static FREE_HANDLER: Entry = Entry::unwrapped(c"PMPI_Errhandler_free");

/// The handles that the two ABIs spell differently.
struct Handles {
    no_info: usize,
    errors_return: usize,
    /// The world and the rank itself: versions of the standard differ in whose handler hears of a missing name.
    communicators: [usize; 2],
}

impl Handles {
    fn find() -> Option<Handles> {
        let object = |name: &CStr| {
            // SAFETY: the name is a C string. The executable may have a copy of the object, which is then the one in use.
            let global = unsafe { library::real_dlsym()(libc::RTLD_DEFAULT, name.as_ptr()) };
            library::find(name).map(|own| if global.is_null() { own } else { global }.addr())
        };
        let open_mpi = || {
            Some(Handles {
                no_info: object(c"ompi_mpi_info_null")?,
                errors_return: object(c"ompi_mpi_errors_return")?,
                communicators: [object(c"ompi_mpi_comm_world")?, object(c"ompi_mpi_comm_self")?],
            })
        };
        let mpich =
            Handles { no_info: 0x1c00_0000, errors_return: 0x5400_0001, communicators: [0x4400_0000, 0x4400_0001] };
        open_mpi().or_else(|| object(c"MPIR_Dup_fn").map(|_| mpich))
    }

    /// Runs `work` with errors that are returned, and are not fatal.
    fn leniently(&self, work: impl FnOnce()) {
        // SAFETY: each call gets the handles and the pointer that its signature asks for.
        unsafe {
            let handlers = self.communicators.map(|communicator| {
                let mut handler = 0usize;
                GET_HANDLER.call(&[communicator, out(&mut handler)]);
                SET_HANDLER.call(&[communicator, self.errors_return]);
                handler
            });
            work();
            for (communicator, mut handler) in self.communicators.into_iter().zip(handlers) {
                SET_HANDLER.call(&[communicator, handler]);
                FREE_HANDLER.call(&[out(&mut handler)]);
            }
        }
    }
}

fn handle(entry: &Entry, (): &(), args: &Args) -> usize {
    if entry.real().is_none() {
        return usize::MAX;
    }
    let result = entry.forward(args);
    run::shared().and_then(|shared| run_errand(&shared.job));
    result
}

fn run_errand(job: &Job) -> Option<()> {
    let errand = job.claim_errand()?;
    let (handles, mut is_initialised) = (Handles::find()?, 0i32);
    // SAFETY: it takes a pointer to an integer.
    unsafe { IS_INITIALISED.call(&[out(&mut is_initialised)]) }.filter(|_| is_initialised != 0)?;
    let name = CString::new(job.meeting.get()?.0).ok()?;
    // Longer than `MPI_MAX_PORT_NAME` in either ABI.
    let mut text = [0u8; 2048];
    text.iter_mut().zip(job.invitation.get().unwrap_or_default().0).for_each(|(slot, byte)| *slot = byte);
    let words = [name.as_ptr() as usize, handles.no_info, out(&mut text)];
    // SAFETY: both functions take a name, an info object and a port's name.
    let succeeds = |function: &Entry| unsafe { function.call(&words) }.map(status) == Some(0);
    handles.leniently(|| match errand {
        Errand::Publish => _ = succeeds(&PUBLISH),
        Errand::LookUp => {
            let give_up = os::now() + PATIENCE;
            while job.wants_errand() && os::now() < give_up && !succeeds(&LOOK_UP) {
                os::sleep(10 * MILLISECOND);
            }
        }
    });
    if errand == Errand::LookUp {
        job.invitation.set(text.into_iter().take_while(|&byte| byte != 0));
    }
    Some(())
}
