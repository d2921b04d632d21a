//! Checks the IMA signature that a server sends with a file from a signed RPM.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use std::fs;
use std::path::{Path, PathBuf};
use webpki::EndEntityCert;

/// Whether `header`, which is the kernel's `signature_v2_hdr` in hexadecimal, holds a signature of `file` by one of the
/// certificates in `folders`. The error says why not.
pub(super) fn verify(file: &[u8], header: Option<&str>, folders: &[PathBuf]) -> Result<(), &'static str> {
    const DIGITAL_SIGNATURE: u8 = 3;
    const VERSION: u8 = 2;
    let header = header.ok_or("it has no IMA signature")?;
    let byte = |at| u8::from_str_radix(header.get(at..at + 2)?, 16).ok();
    let bytes: Option<Vec<u8>> = (0..header.len()).step_by(2).map(byte).collect();
    // The hash's number, the key's ID and the length only say what would be found by trying.
    let Some([DIGITAL_SIGNATURE, VERSION, _, _, _, _, _, _, _, signature @ ..]) = bytes.as_deref() else {
        return Err("its IMA signature is of an unknown form");
    };
    let files = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    let certificates: Vec<_> = files.flat_map(|file| certificates_in(&file.path())).collect();
    if certificates.is_empty() {
        return Err("there is no certificate to check its IMA signature with");
    }
    #[expect(deprecated, reason = "it is the provider that downloads use")]
    let algorithms = rustls::crypto::ring::default_provider().signature_verification_algorithms.all;
    let has_signed = |signer: EndEntityCert| {
        algorithms.iter().any(|&algorithm| signer.verify_signature(algorithm, file, signature).is_ok())
    };
    let is_signed = certificates.iter().flat_map(EndEntityCert::try_from).any(has_signed);
    is_signed.then_some(()).ok_or("its IMA signature fits none of the certificates")
}

fn certificates_in(path: &Path) -> Vec<CertificateDer<'static>> {
    let is_certificate = path.extension().is_some_and(|end| ["pem", "crt", "cer", "der"].iter().any(|it| end == *it));
    let Some(bytes) = is_certificate.then(|| fs::read(path).ok()).flatten() else { return Vec::new() };
    let in_text: Vec<_> = CertificateDer::pem_slice_iter(&bytes).map_while(Result::ok).collect();
    if in_text.is_empty() { vec![bytes.into()] } else { in_text }
}
