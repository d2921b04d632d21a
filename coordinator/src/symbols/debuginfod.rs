//! Fetches debug info by build ID from the servers in `DEBUGINFOD_URLS`, into the cache that gdb and perf use too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs, io};
use ureq::tls::{RootCerts, TlsConfig};

const CONNECTING: Duration = Duration::from_secs(5);
/// As `DEBUGINFOD_TIMEOUT` has it by default. A server may have to unpack a package first.
const ANSWERING: u64 = 90;
const DOWNLOADING: Duration = Duration::from_secs(1800);
const LARGEST: u64 = 16 << 30;

/// The files that were not found, and the servers that did not answer, with the cause. Neither is asked for twice.
static FAILED: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// When downloads are given up, once the run has been stopped.
static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);

/// Says whether a run is under way. After its end, downloads get only a few seconds more.
pub fn wait_patiently(is_running: bool) {
    const GRACE: Duration = Duration::from_secs(5);
    *DEADLINE.lock().unwrap_or_else(PoisonError::into_inner) = (!is_running).then(|| Instant::now() + GRACE);
}

fn while_patient(url: &str, path: &Path) -> Result<(), ureq::Error> {
    let ((sender, outcome), url, path) = (mpsc::channel(), url.to_owned(), path.to_owned());
    std::thread::Builder::new().spawn(move || sender.send(download(&url, &path)))?;
    while DEADLINE.lock().unwrap_or_else(PoisonError::into_inner).is_none_or(|deadline| Instant::now() < deadline) {
        match outcome.recv_timeout(Duration::from_millis(100)) {
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            ended => return ended.map_err(io::Error::other)?,
        }
    }
    Err(io::Error::other("the run ended first").into())
}

fn cache() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("DEBUGINFOD_CACHE_PATH").or_else(|| Some(base()?.join("debuginfod_client")))
}

/// The path of the debug file with this build ID, if any server is named and has it.
pub fn fetch(id: &str, warnings: &mut Vec<String>) -> Option<PathBuf> {
    let servers = env::var("DEBUGINFOD_URLS").ok().filter(|servers| !servers.trim().is_empty())?;
    let path = cache()?.join(id).join("debuginfo");
    // Other clients leave an empty file for one that they did not find.
    let is_cached = || path.metadata().is_ok_and(|file| file.len() > 0);
    let mut failed = FAILED.lock().unwrap_or_else(PoisonError::into_inner);
    for server in servers.split_whitespace().map(|server| server.trim_end_matches('/')) {
        let url = format!("{server}/buildid/{id}/debuginfo");
        if is_cached() || failed.contains_key(&url) {
            continue;
        }
        if !failed.contains_key(server) {
            match while_patient(&url, &path) {
                Ok(()) => {}
                Err(cause @ ureq::Error::StatusCode(404)) => _ = failed.insert(url, cause.to_string()),
                Err(cause) => _ = failed.insert(server.into(), cause.to_string()),
            }
        }
        let warn = |cause| format!("No debug info could be fetched from {server} ({cause}); check DEBUGINFOD_URLS.");
        warnings.extend(failed.get(server).map(warn));
    }
    is_cached().then_some(path)
}

fn download(url: &str, path: &Path) -> Result<(), ureq::Error> {
    let patience = env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
    #[expect(
        deprecated,
        reason = "its successor takes minutes to compile, for a secrecy that debug info does not need"
    )]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(CONNECTING))
        .timeout_recv_response(Some(Duration::from_secs(patience.filter(|&seconds| seconds > 0).unwrap_or(ANSWERING))))
        .timeout_recv_body(Some(DOWNLOADING));
    let body = config.build().new_agent().get(url).call()?.into_body();
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut body.into_with_config().limit(LARGEST).reader(), &mut file)?;
    file.persist(path).map_err(io::Error::from)?;
    Ok(())
}
