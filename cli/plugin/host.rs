//! The process that loads a plugin and calls it. Its standard input is a socket to the launcher.

use causal_analysis::record::{Experiment, Metric, Record};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use nix::sys::signal::{SigSet, Signal};
use std::error::Error;
use std::ffi::{CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::ptr;

/// The `argv[0]` that makes this executable a host.
pub const NAME: &str = "rocprofsys-causal-plugin-host";

const VERSION_MAJOR: u32 = 2;
const VERSION_MINOR: u32 = 0;

const KIND_RUN: u64 = 0x1000;
const KIND_EXPERIMENT: u64 = 0x1001;
const KIND_SUMMARY: u64 = 0x1002;

/// If this process was started as a plugin's host, serves the launcher and exits. Otherwise returns at once.
pub fn serve_if_host() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_some_and(|name| name == NAME) {
        let path = PathBuf::from(arguments.next().unwrap_or_default());
        std::process::exit(i32::from(serve(&path).is_err()));
    }
}

fn serve(path: &Path) -> io::Result<()> {
    // Signals for the whole job must not cut the plugin short: it ends when the launcher closes the socket.
    SigSet::from_iter([Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP]).thread_block()?;
    let socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;

    let outcome = feed(path, &socket);
    // SAFETY: a null stream means every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
    let answer = outcome.err().map_or_else(String::new, |error| error.to_string().replace('\n', " "));
    writeln!(&socket, "{answer}")
}

/// Answers the loading and each record. The caller gives the last answer, after the plugin has been finalised.
fn feed(path: &Path, mut socket: &File) -> Result<(), Box<dyn Error>> {
    let mut plugin = Loaded::open(path)?;
    writeln!(socket)?;
    for line in BufReader::new(socket).lines() {
        plugin.write(line?)?;
        writeln!(socket)?;
    }
    Ok(())
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("cannot load it: {0}; give the path of a shared library")]
    Load(String),
    #[error("it does not export {0}; a plugin defines all four functions of rocprofiler_plugin.h, with C linkage")]
    Missing(&'static str),
    #[error(
        "rocprofiler_plugin_initialize returned {0} for interface version {VERSION_MAJOR}.{VERSION_MINOR}: the plugin \
         could not start, or was built for another version; rebuild it with this profiler's rocprofiler_plugin.h"
    )]
    Initialize(c_int),
    #[error("{0} returned {1}, so it gets no more records")]
    Write(&'static str, c_int),
}

const WRITE_BATCH: &str = "rocprofiler_plugin_write_buffer_records";
const WRITE_RECORD: &str = "rocprofiler_plugin_write_record";

/// An initialised plugin, finalised on drop.
struct Loaded {
    write_batch: unsafe extern "C" fn(u64, u64, *mut *mut Header, usize) -> c_int,
    write_record: unsafe extern "C" fn(Header) -> c_int,
    finalize: unsafe extern "C" fn(),
    batches: u64,
    _library: Library,
}

impl Loaded {
    fn open(path: &Path) -> Result<Self, Refusal> {
        // A bare name means the file here if there is one; dlopen alone would look only in the library path.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        // SAFETY: the user asked to run this library's code, and the types are those of `rocprofiler_plugin.h`.
        unsafe {
            let library = Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL)
                .map_err(|error| Refusal::Load(error.source().unwrap_or(&error).to_string()))?;
            let initialize: unsafe extern "C" fn(u32, u32, *mut c_void) -> c_int =
                symbol(&library, "rocprofiler_plugin_initialize")?;
            let write_batch = symbol(&library, WRITE_BATCH)?;
            let write_record = symbol(&library, WRITE_RECORD)?;
            let finalize = symbol(&library, "rocprofiler_plugin_finalize")?;
            match initialize(VERSION_MAJOR, VERSION_MINOR, ptr::null_mut()) {
                0 => Ok(Self { write_batch, write_record, finalize, batches: 0, _library: library }),
                status => Err(Refusal::Initialize(status)),
            }
        }
    }

    fn write(&mut self, json: String) -> Result<(), Box<dyn Error>> {
        let record = serde_json::from_str(&json)?;
        let json = CString::new(json)?;
        let common = |run| CommonPayload { run, json: json.as_ptr() };
        let (function, status) = match record {
            Record::Run(start) => (WRITE_RECORD, self.write_other(KIND_RUN, common(start.run))),
            Record::Summary(summary) => (WRITE_RECORD, self.write_other(KIND_SUMMARY, common(summary.run))),
            Record::Trace(_) => return Ok(()),
            Record::Experiment(experiment) => {
                (WRITE_BATCH, self.write_experiment(&experiment, common(experiment.run))?)
            }
        };
        if status == 0 { Ok(()) } else { Err(Refusal::Write(function, status).into()) }
    }

    fn write_other(&self, kind: u64, mut payload: CommonPayload) -> c_int {
        // SAFETY: the payload outlives the call.
        unsafe { (self.write_record)(Header { kind, payload: (&raw mut payload).cast() }) }
    }

    fn write_experiment(&mut self, experiment: &Experiment, common: CommonPayload) -> Result<c_int, Box<dyn Error>> {
        let target = CString::new(experiment.target.label())?;
        let names: Vec<_> =
            experiment.points.iter().map(|point| CString::new(point.name.as_str())).collect::<Result<_, _>>()?;
        let points: Vec<_> = std::iter::zip(&experiment.points, &names)
            .map(|(point, name)| PointPayload {
                name: name.as_ptr(),
                is_latency: (point.metric == Metric::Latency).into(),
                is_automatic: point.automatic.into(),
                visits: point.visits,
                virtual_ns: point.virtual_ns,
                in_flight_ns: point.in_flight_ns,
            })
            .collect();
        let mut payload = ExperimentPayload {
            common,
            target: target.as_ptr(),
            speedup: experiment.speedup.into(),
            is_placebo: experiment.is_control().into(),
            start_ns: experiment.start_ns,
            real_ns: experiment.real_ns,
            delay_ns: experiment.delay_ns,
            point_count: points.len(),
            points: points.as_ptr(),
        };
        let mut header = Header { kind: KIND_EXPERIMENT, payload: (&raw mut payload).cast() };
        let mut batch = [&raw mut header];
        // SAFETY: everything that the batch points to outlives the call.
        let status = unsafe { (self.write_batch)(experiment.run, self.batches, batch.as_mut_ptr(), batch.len()) };
        self.batches += 1;
        Ok(status)
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the plugin was initialised, and its library is still loaded.
        unsafe { (self.finalize)() }
    }
}

/// # Safety
/// `F` is the function's type, and the result is not used after the library has been dropped.
unsafe fn symbol<F: Copy>(library: &Library, name: &'static str) -> Result<F, Refusal> {
    // SAFETY: the caller's promise.
    unsafe { library.get::<F>(name.as_bytes()) }.map(|symbol| *symbol).map_err(|_| Refusal::Missing(name))
}

/// `rocprofiler_record_header_t`.
#[repr(C)]
struct Header {
    kind: u64,
    payload: *mut c_void,
}

/// `rocprofsys_causal_record_t`.
#[repr(C)]
struct CommonPayload {
    run: u64,
    json: *const c_char,
}

/// `rocprofsys_causal_point_t`.
#[repr(C)]
struct PointPayload {
    name: *const c_char,
    is_latency: u32,
    is_automatic: u32,
    visits: u64,
    virtual_ns: u64,
    in_flight_ns: u64,
}

/// `rocprofsys_causal_experiment_t`.
#[repr(C)]
struct ExperimentPayload {
    common: CommonPayload,
    target: *const c_char,
    speedup: u32,
    is_placebo: u32,
    start_ns: u64,
    real_ns: u64,
    delay_ns: u64,
    point_count: usize,
    points: *const PointPayload,
}
