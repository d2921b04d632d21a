//! How the leader tells the other hosts where it is and what the secret is, by means that the job has already.
//!
//! It leaves a private file in the output folder. Under Slurm it has that copied to every node. If the hosts have still
//! not met when MPI starts, a rank [passes it on](causal_engine::shared::Errand) through MPI's name service.
//!
//! The secret is only ever written to a file that the writer has just created, so never to one that another user left.

use super::channel::Channel;
use super::link::Secret;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::geteuid;
use std::fmt::Write as _;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// What fits both a note in shared memory and the name of an MPI port.
const LONGEST: usize = 199;

/// A run that spans hosts, as one of its launchers knows it.
#[derive(Clone, Debug, Default)]
pub struct Meeting {
    /// The same on all hosts, and different for any other run. It is part of a file's name.
    pub name: String,
    /// This host's part. If there is none, the command's workers will tell it, and what the job is called.
    pub seat: Option<Seat>,
    /// A folder that the hosts may share.
    pub folder: PathBuf,
    /// The step, as `JOB.STEP`, if Slurm started the ranks.
    pub slurm_step: Option<String>,
    /// Where hosts listen.
    pub channel: Channel,
}

/// A host's part in its job.
#[derive(Clone, Copy, Debug)]
pub struct Seat {
    /// Whether it has rank 0.
    pub leads: bool,
    /// The ranks on all hosts.
    pub size: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Invitation {
    pub secret: Secret,
    pub addresses: Vec<SocketAddr>,
}

impl Invitation {
    /// With a new secret.
    pub fn to(addresses: Vec<SocketAddr>) -> io::Result<Invitation> {
        let mut secret = Secret::default();
        File::open("/dev/urandom")?.read_exact(&mut secret)?;
        Ok(Invitation { secret, addresses })
    }

    /// The secret, the port, and as many addresses as fit.
    pub fn text(&self) -> String {
        let mut text = self.secret.iter().fold(String::new(), |text, byte| text + &format!("{byte:02x}"));
        let _ = write!(text, ",{}", self.addresses.first().map_or(0, SocketAddr::port));
        for host in self.addresses.iter().map(|address| format!(",{}", address.ip())) {
            if text.len() + host.len() <= LONGEST {
                text += &host;
            }
        }
        text
    }

    pub fn parse(text: &[u8]) -> Option<Invitation> {
        let mut parts = str::from_utf8(text).ok()?.split(',');
        let (digits, port) = (parts.next()?, parts.next()?.parse().ok()?);
        let byte = |index: usize| u8::from_str_radix(digits.get(2 * index..2 * index + 2)?, 16).ok();
        let secret = (0..32).map(byte).collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let addresses = parts.map(|host| Some(SocketAddr::new(host.parse().ok()?, port))).collect::<Option<_>>()?;
        Some(Invitation { secret, addresses })
    }
}

impl Meeting {
    /// Whether this host is known to have rank 0.
    pub fn leads(&self) -> bool {
        self.seat.is_some_and(|seat| seat.leads)
    }

    /// The ranks on all hosts, or 0 until that is known.
    pub(crate) fn size(&self) -> u32 {
        self.seat.map_or(0, |seat| seat.size)
    }

    /// Where the invitation may be: in the shared folder, and where Slurm copies it to. That replaces no file, so its name
    /// has the step, which no earlier run had.
    fn places(&self) -> [PathBuf; 2] {
        let copy = format!(".{}-{}-{}", self.name, self.slurm_step.as_deref().unwrap_or_default(), geteuid());
        [self.folder.join(format!(".{}", self.name)), Path::new("/tmp").join(copy.replace('/', "_"))]
    }

    /// Leaves the file, unless the file system would show it to others.
    pub(super) fn post(&self, invitation: &Invitation) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        if file.as_file().metadata()?.mode() & 0o077 == 0 {
            file.write_all(invitation.text().as_bytes())?;
            file.persist(&self.places()[0])?;
        }
        Ok(())
    }

    /// Has Slurm make a private copy on each of the step's nodes. Its source has no name, so nobody can swap it.
    pub(super) fn broadcast(&self, invitation: &Invitation) -> Option<std::process::Child> {
        let (step, [_, copy]) = (self.slurm_step.as_ref()?, self.places());
        let mut source = File::from(memfd_create(c"invitation", MFdFlags::MFD_CLOEXEC).ok()?);
        source.set_permissions(Permissions::from_mode(0o600)).ok()?;
        source.write_all(invitation.text().as_bytes()).and_then(|()| source.rewind()).ok()?;
        let mut sbcast = Command::new("sbcast");
        // With force, Slurm would write into a file that is there already, whoever owns it.
        sbcast.env_remove("SBCAST_FORCE").args(["--preserve", "--jobid", step, "--", "/proc/self/fd/0"]).arg(copy);
        sbcast.stdin(source).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
    }

    /// The invitations in files that only this user can have written or read.
    pub(super) fn find(&self) -> impl Iterator<Item = Invitation> {
        // NFS remembers that a file was missing until its folder is opened.
        let _ = fs::read_dir(&self.folder);
        self.places().into_iter().filter_map(|path| {
            let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path).ok()?;
            let status = file.metadata().ok()?;
            (status.is_file() && status.uid() == geteuid().as_raw() && status.mode() & 0o077 == 0).then_some(())?;
            let mut text = Vec::new();
            file.take(LONGEST as u64).read_to_end(&mut text).ok()?;
            Invitation::parse(&text)
        })
    }

    /// Removes this host's files.
    pub(super) fn tidy_up(&self) {
        self.places().iter().skip(usize::from(!self.leads())).for_each(|path| _ = fs::remove_file(path));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_private_file_is_an_invitation() {
        let folder = tempfile::tempdir().unwrap();
        let seat = Some(Seat { leads: true, size: 2 });
        let meeting = Meeting { name: "job".into(), seat, folder: folder.path().into(), ..Meeting::default() };
        let invitation = Invitation { secret: [7; 32], addresses: vec!["[fd00::1]:9".parse().unwrap()] };
        meeting.post(&invitation).unwrap();
        assert_eq!(meeting.find().collect::<Vec<_>>(), [invitation]);
        fs::set_permissions(&meeting.places()[0], fs::Permissions::from_mode(0o640)).unwrap();
        assert_eq!(meeting.find().count(), 0);
        meeting.tidy_up();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn an_invitation_with_many_addresses_keeps_the_first() {
        let addresses: Vec<_> = (0..40).map(|host| SocketAddr::from(([10, 100, 100, host], 9))).collect();
        let text = Invitation { secret: [7; 32], addresses: addresses.clone() }.text();
        assert!(text.len() <= LONGEST && addresses.starts_with(&Invitation::parse(text.as_bytes()).unwrap().addresses));
    }
}
