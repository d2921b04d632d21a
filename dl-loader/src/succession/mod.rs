//! Prepares for the next program. Where this library cannot be loaded into it, the dynamic loader must not be told to:
//! it would complain on the program's stderr. And a program without the library gets its own limits on memory.
//!
//! Nothing here allocates, and but for the lag's digits only [`before_shell`] changes the caller's memory, which may be
//! a `vfork` parent's.

mod environment;
mod program;

pub use environment::{Environment, own_environment};
pub use program::Program;

use causal_engine::os::{self, limits, linking::Linking, objects};
use causal_engine::{notes, process};
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

const OTHER_USER: &str = "it starts a program after a change of user, and other users are kept out of the run. To profile that program, start the profiler as its user: runuser -u USER -- rocprofsys-causal -- COMMAND";
const OUT_OF_REACH: &str = "it starts a program where the profiler's library has been deleted, or is hidden by a chroot, a mount or a sandbox. To profile that program, start the profiler inside its sandbox, and keep the library's folder.";
const OTHER_LIBC: &str =
    "it starts a program for 32 bits or for musl. To profile that program, build it for x86-64 and glibc.";

/// The path that this library was loaded by.
static LIBRARY: AtomicPtr<c_char> = AtomicPtr::new(std::ptr::null_mut());

/// Call as the library is loaded.
pub fn start(library: &objects::Object) {
    LIBRARY.store(library.name().as_ptr().cast_mut(), Relaxed);
}

fn library() -> Option<&'static CStr> {
    // SAFETY: the dynamic loader keeps the name, and never unloads this library.
    Some(LIBRARY.load(Relaxed)).filter(|name| !name.is_null()).map(|name| unsafe { CStr::from_ptr(name) })
}

/// What will become of the library in the next program.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Prospect {
    Loaded,
    /// Nothing will try to load it.
    Ignored,
    /// An attempt would fail aloud.
    Refused(&'static CStr),
}

/// Also puts a refusal in the report.
unsafe fn prospect(program: Program, environment: Environment) -> Prospect {
    // SAFETY: these are the program's arguments to an `exec`.
    let (library, linking) = unsafe {
        let Some(library) = library().filter(|library| environment::names(environment, library)) else {
            return Prospect::Ignored;
        };
        environment::note_lag(environment);
        (library, program.linking())
    };
    match obstacle(library).or((linking == Linking::Foreign).then_some(OTHER_LIBC)) {
        Some(reason) => {
            notes::leaves_out(reason);
            Prospect::Refused(library)
        }
        None if linking == Linking::Closed => Prospect::Ignored,
        None => Prospect::Loaded,
    }
}

/// Why no program that is started now could load the library and join the run.
fn obstacle(library: &CStr) -> Option<&'static str> {
    // `access` goes by the user that the program will be, and `open` by sandboxes such as Landlock too.
    let owner = os::with_file(library, |_, status| (status.st_uid, status.st_mode & libc::S_IXUSR != 0)).and_then(
        // The right to execute is lacking where a file system is mounted noexec.
        |(owner, is_executable)| {
            os::access(library, libc::R_OK | if is_executable { libc::X_OK } else { 0 }).map(|()| owner)
        },
    );
    // SAFETY: `getauxval` only reads the auxiliary vector, which always has this entry.
    let first = unsafe { libc::getauxval(libc::AT_UID) } as u32;
    // In a new user namespace the same user has another number, and so has the library's owner.
    if os::users().is_some_and(|users| users.iter().any(|&user| user != first && Ok(user) != owner)) {
        return Some(OTHER_USER);
    }
    matches!(owner, Err(libc::ENOENT | libc::EACCES | libc::ENOTDIR | libc::ELOOP | libc::ESTALE))
        .then_some(OUT_OF_REACH)
}

/// Runs `call` with the environment that suits the prospect.
unsafe fn with_environment<T>(prospect: Prospect, environment: Environment, call: impl FnOnce(Environment) -> T) -> T {
    match prospect {
        // SAFETY: it has been read as an environment.
        Prospect::Refused(library) => unsafe { environment::without(environment, library, call) },
        _ => call(environment),
    }
}

/// Makes `call`, which replaces this program with `program` unless it fails.
pub unsafe fn replace<T>(program: Program, environment: Environment, call: impl FnOnce(Environment) -> T) -> T {
    // SAFETY: these are the program's arguments to an `exec`.
    unsafe {
        let prospect = prospect(program, environment);
        with_environment(prospect, environment, |environment| {
            process::replace_program(|| {
                if prospect != Prospect::Loaded {
                    limits::withdraw(0);
                }
                let result = call(environment);
                limits::claim(0, 0);
                result
            })
        })
    }
}

/// Makes `call`, which starts `program` and returns its ID.
pub unsafe fn spawn(program: Program, environment: Environment, call: impl FnOnce(Environment) -> Option<u32>) {
    // SAFETY: these are the program's arguments to `posix_spawn`.
    unsafe {
        let prospect = prospect(program, environment);
        with_environment(prospect, environment, call).filter(|_| prospect != Prospect::Loaded).map(limits::withdraw)
    };
}

/// Call before an `exec` whose environment was made for it alone, and may be changed.
pub unsafe fn before_bare_exec(program: Program, environment: Environment) {
    // SAFETY: these are the program's arguments to an `exec`.
    match unsafe { prospect(program, environment) } {
        Prospect::Loaded => return,
        Prospect::Ignored => {}
        // SAFETY: by this function's contract.
        Prospect::Refused(library) => unsafe { environment::erase(environment, library) },
    }
    limits::withdraw(0);
}

/// Call before the C library starts a shell. It passes the process's own environment, so that is what must change.
pub fn before_shell() {
    // SAFETY: the variables that name the library were made by `exec` or by `setenv`, and so are writable.
    unsafe {
        // A process whose two users differ may change back, and meanwhile the dynamic loader ignores all preloads.
        if let Prospect::Refused(library) = prospect(Program::Path(c"/bin/sh".as_ptr()), own_environment())
            && os::users().is_none_or(|[real, effective]| real == effective)
        {
            environment::erase(own_environment(), library);
        }
    }
}
