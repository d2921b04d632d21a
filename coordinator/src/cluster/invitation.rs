//! How the leader tells the other hosts where it is and what the secret is, by means that the job has already.
//!
//! It leaves a private file in the output folder. Under Slurm it has that copied to every node. If the hosts have still
//! not met when MPI starts, a rank [passes it on](causal_engine::shared::Errand) through MPI's name service.

use super::link::Secret;
use nix::net::if_::InterfaceFlags;
use nix::unistd::geteuid;
use std::fmt::Write as _;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// What fits both a note in shared memory and the name of an MPI port.
const LONGEST: usize = 199;

/// A run that spans hosts, as one of its launchers knows it.
#[derive(Clone, Debug, Default)]
pub struct Meeting {
    /// The same on all hosts, and different for any other run. It is part of a file's name.
    pub name: String,
    /// Whether this host has rank 0.
    pub leads: bool,
    /// The ranks on all hosts.
    pub size: u32,
    /// A folder that the hosts may share.
    pub folder: PathBuf,
    /// The step, as `JOB.STEP`, if Slurm started the ranks.
    pub slurm_step: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Invitation {
    pub secret: Secret,
    pub addresses: Vec<SocketAddr>,
}

/// The addresses by which other hosts may know this one, those of IPv4 first.
pub(crate) fn own_addresses() -> Vec<IpAddr> {
    let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let addresses = interfaces.filter(|it| it.flags.contains(InterfaceFlags::IFF_RUNNING)).filter_map(|it| it.address);
    let mut addresses: Vec<IpAddr> = addresses
        .filter_map(|address| match (address.as_sockaddr_in(), address.as_sockaddr_in6()) {
            (Some(address), _) => Some(address.ip().into()),
            (_, address) => address.map(|it| it.ip()).filter(|it| !it.is_unicast_link_local()).map(Into::into),
        })
        .collect();
    addresses.retain(|address| !address.is_loopback());
    addresses.sort_by_key(IpAddr::is_ipv6);
    addresses
}

impl Invitation {
    /// With a new secret.
    pub fn to(port: u16) -> io::Result<Invitation> {
        let mut secret = Secret::default();
        File::open("/dev/urandom")?.read_exact(&mut secret)?;
        let hosts = Some(own_addresses()).filter(|all| !all.is_empty()).unwrap_or(vec![Ipv4Addr::LOCALHOST.into()]);
        Ok(Invitation { secret, addresses: hosts.into_iter().map(|host| SocketAddr::new(host, port)).collect() })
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
    /// Where the invitation may be: in the shared folder, and where Slurm copies it to.
    fn places(&self) -> [PathBuf; 2] {
        [self.folder.join(format!(".{}", self.name)), Path::new("/tmp").join(format!(".{}-{}", self.name, geteuid()))]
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

    /// Has Slurm copy the file to the step's nodes, with its permissions.
    pub(super) fn broadcast(&self) -> Option<std::process::Child> {
        let mut sbcast = Command::new("sbcast");
        sbcast.args(["--force", "--preserve", "--jobid", self.slurm_step.as_ref()?, "--"]).args(self.places());
        sbcast.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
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
        self.places().iter().skip(usize::from(!self.leads)).for_each(|path| _ = fs::remove_file(path));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;

    #[test]
    fn only_a_private_file_is_an_invitation() {
        let folder = tempfile::tempdir().unwrap();
        let meeting = Meeting { name: "job".into(), leads: true, folder: folder.path().into(), ..Meeting::default() };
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
