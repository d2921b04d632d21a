//! Asks one server for one file, once.

use super::ima;
use super::settings::{Server, Settings};
use crate::symbols::elf::{Parsed, hex, open_regular};
use crate::symbols::mapping::Bytes;
use object::Object;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};
use ureq::tls::{RootCerts, TlsConfig};

const CONNECTING: Duration = Duration::from_secs(5);
/// So much must come within each `DEBUGINFOD_TIMEOUT`.
const LEAST_PROGRESS: u64 = 100 << 10;

/// Why a server gave no file.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("it does not have the file")]
    Missing,
    #[error("the file has over {0} bytes; raise DEBUGINFOD_MAXSIZE")]
    TooLarge(u64),
    #[error("the download took too long; raise DEBUGINFOD_MAXTIME")]
    TooLong,
    #[error("the download stalled; check DEBUGINFOD_URLS, or raise DEBUGINFOD_TIMEOUT")]
    Stalled,
    #[error("it answered with status {0}; check DEBUGINFOD_URLS and DEBUGINFOD_HEADERS_FILE")]
    Status(u16),
    #[error("{0}; check DEBUGINFOD_URLS")]
    Unreachable(String),
    #[error(
        "the file was refused, because {0}; check DEBUGINFOD_IMA_CERT_PATH, or put ima:ignore before a server that you trust"
    )]
    Unverified(&'static str),
    #[error("it sent {0}; check DEBUGINFOD_URLS")]
    Wrong(&'static str),
    #[error("the cache cannot be written ({0}); check DEBUGINFOD_CACHE_PATH")]
    Cache(String),
}

impl Failure {
    pub fn of_cache(cause: io::Error) -> Failure {
        Failure::Cache(cause.to_string())
    }

    /// Whether another try could end differently.
    pub fn may_pass(&self) -> bool {
        matches!(self, Failure::Stalled | Failure::Unreachable(_) | Failure::Status(408 | 429 | 500..))
    }
}

impl From<ureq::Error> for Failure {
    fn from(cause: ureq::Error) -> Failure {
        match cause {
            ureq::Error::Timeout(ureq::Timeout::Global) => Failure::TooLong,
            ureq::Error::Timeout(stage) if stage != ureq::Timeout::Connect => Failure::Stalled,
            _ => Failure::Unreachable(cause.to_string()),
        }
    }
}

/// Writes the debug info of a build to `file`, which must be empty, and checks it.
pub(super) fn download(settings: &Settings, server: &Server, id: &str, file: &mut File) -> Result<(), Failure> {
    let url = format!("{}/buildid/{id}/debuginfo", server.url);
    let (body, signature): (Box<dyn Read>, _) = match url.strip_prefix("file://") {
        Some(path) => (Box::new(open_regular(path.as_ref()).map_err(|_| Failure::Missing)?.0), None),
        None => {
            let answer = ask(settings, &url)?;
            let header = |name| Some(answer.headers().get(name)?.to_str().ok()?.trim().to_owned());
            let (signature, size) = (header("x-debuginfod-imasignature"), header("x-debuginfod-size"));
            let size = answer.body().content_length().or_else(|| size?.parse().ok());
            match answer.status().as_u16() {
                200 if size.is_none_or(|size| size <= settings.largest) => {}
                200 | 406 => return Err(Failure::TooLarge(settings.largest)),
                404 => return Err(Failure::Missing),
                status => return Err(Failure::Status(status)),
            }
            (Box::new(answer.into_body().into_reader()), signature)
        }
    };
    copy(settings, body, file)?;
    let bytes = Bytes::map(file).map_err(Failure::of_cache)?;
    if server.must_sign {
        ima::verify(&bytes, signature.as_deref(), &settings.certificate_folders).map_err(Failure::Unverified)?;
    }
    // A supplement in DWARF 5's form has no build ID.
    match Parsed::parse(&*bytes).map_err(|_| Failure::Wrong("something that is no ELF file"))?.build_id() {
        Ok(Some(theirs)) if hex(theirs) != id => Err(Failure::Wrong("the debug info of another build")),
        _ => Ok(()),
    }
}

fn ask(settings: &Settings, url: &str) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
    #[expect(
        deprecated,
        reason = "its successor takes minutes to compile, for a secrecy that debug info does not need"
    )]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .timeout_global(settings.longest)
        .timeout_connect(Some(CONNECTING))
        .timeout_recv_response(settings.timeout)
        .timeout_per_read(settings.timeout);
    let request = config.build().new_agent().get(url);
    settings.headers.iter().fold(request, |request, (name, value)| request.header(name, value)).call()
}

fn copy(settings: &Settings, mut body: impl Read, file: &mut File) -> Result<(), Failure> {
    let (mut buffer, mut total) = (vec![0; 64 << 10], 0);
    let mut milestone = (Instant::now(), 0);
    loop {
        let length = match body.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => 0,
            read => read.map_err(ureq::Error::from)?,
        };
        total += length as u64;
        if total > settings.largest {
            return Err(Failure::TooLarge(settings.largest));
        } else if total - milestone.1 >= LEAST_PROGRESS {
            milestone = (Instant::now(), total);
        } else if settings.timeout.is_some_and(|timeout| milestone.0.elapsed() > timeout) {
            return Err(Failure::Stalled);
        }
        file.write_all(&buffer[..length]).map_err(Failure::of_cache)?;
    }
}
