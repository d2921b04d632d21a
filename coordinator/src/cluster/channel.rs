//! Where a host listens for the others.

use nix::net::if_::InterfaceFlags;
use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::ops::RangeInclusive;

/// What a firewall may ask of it.
#[derive(Clone, Debug, Default)]
pub struct Channel {
    /// The first of these that is free, or else any.
    pub ports: Option<RangeInclusive<u16>>,
    /// This interface alone, or else all.
    pub interface: Option<String>,
}

/// Why a host cannot look for the others.
#[derive(Debug, thiserror::Error)]
pub enum MeetingError {
    /// The interface is missing or down.
    #[error("this host has no running interface {0} with an address; give --interface one of {1}")]
    Interface(String, String),
    /// None of the ports can be had.
    #[error("cannot listen for the job's other hosts at port {0}: {1}; give --port another, or a wider range")]
    Port(u16, io::Error),
    /// The system refuses something else.
    #[error("cannot listen for the job's other hosts: {0}; check the limits on open files and threads (ulimit -a)")]
    System(#[from] io::Error),
}

/// The running interfaces' names and addresses, those of IPv4 first.
fn interfaces() -> Vec<(String, IpAddr)> {
    let running = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let mut all: Vec<(String, IpAddr)> = running
        .filter(|it| it.flags.contains(InterfaceFlags::IFF_RUNNING))
        .filter_map(|it| {
            let address = it.address?;
            let ip = match (address.as_sockaddr_in(), address.as_sockaddr_in6()) {
                (Some(address), _) => address.ip().into(),
                (_, address) => Some(address?.ip()).filter(|ip| !ip.is_unicast_link_local())?.into(),
            };
            Some((it.interface_name, ip))
        })
        .collect();
    all.sort_by_key(|(_, address)| address.is_ipv6());
    all
}

/// The addresses by which other hosts may know this one, those of IPv4 first.
pub(crate) fn own_addresses() -> Vec<IpAddr> {
    interfaces().into_iter().map(|(_, address)| address).filter(|address| !address.is_loopback()).collect()
}

/// Where other hosts can call a listener that is bound to `bound`.
pub(super) fn addresses_of(bound: SocketAddr) -> Vec<SocketAddr> {
    let hosts = if bound.ip().is_unspecified() { own_addresses() } else { vec![bound.ip()] };
    let hosts = if hosts.is_empty() { vec![Ipv4Addr::LOCALHOST.into()] } else { hosts };
    hosts.into_iter().map(|host| SocketAddr::new(host, bound.port())).collect()
}

impl Channel {
    /// A listener that does not block.
    pub(crate) fn listen(&self) -> Result<TcpListener, MeetingError> {
        let only = self.interface.as_deref().map(address_of).transpose()?;
        let bind = |port| match only {
            Some(address) => TcpListener::bind((address, port)),
            None => TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))
                .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))),
        };
        let listener = match self.ports.clone().map(RangeInclusive::into_inner) {
            None => bind(0)?,
            Some((first, last)) => {
                let free = (first..last).find_map(|port| bind(port).ok());
                free.map_or_else(|| bind(last), Ok).map_err(|error| MeetingError::Port(last, error))?
            }
        };
        listener.set_nonblocking(true)?;
        Ok(listener)
    }
}

fn address_of(interface: &str) -> Result<IpAddr, MeetingError> {
    let all = interfaces();
    all.iter().find(|(name, _)| name == interface).map(|&(_, address)| address).ok_or_else(|| {
        let names: BTreeSet<_> = all.iter().map(|(name, _)| name.as_str()).collect();
        MeetingError::Interface(interface.into(), Vec::from_iter(names).join(", "))
    })
}
