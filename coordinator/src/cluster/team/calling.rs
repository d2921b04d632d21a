//! The slow ways of meeting, which get a thread to themselves: files, Slurm, and connections that may never be answered.

use super::Hub;
use super::switchboard::Socket;
use crate::cluster::invitation::Invitation;
use crate::cluster::link::{Link, Secret};
use crate::cluster::tree::Down;
use nix::poll::{PollTimeout, poll};
use std::net::{SocketAddr, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// An address that does not answer gets this long at first, so that it keeps no better one waiting.
const FIRST_PATIENCE: Duration = Duration::from_millis(100);
const LONGEST_PATIENCE: Duration = Duration::from_secs(3);
/// Hosts that share the folder have met by then.
const BEFORE_BROADCASTING: Duration = Duration::from_millis(300);

/// Runs until the run is over. This host takes children at `port`, and has the `invitation` if it leads.
pub(super) fn keep_in_touch(hub: &Hub, port: u16, invitation: Option<Invitation>) {
    match invitation {
        Some(invitation) => invite(hub, &invitation),
        None => seek(hub, port),
    }
}

fn is_over(hub: &Hub) -> bool {
    let switchboard = hub.lock();
    switchboard.is_closed || switchboard.verdict.is_some()
}

fn invite(hub: &Hub, invitation: &Invitation) {
    let (began, mut broadcast) = (Instant::now(), None);
    while hub.lock().node.present().count() < hub.meeting.size().into() && !is_over(hub) {
        if began.elapsed() > BEFORE_BROADCASTING {
            broadcast.get_or_insert_with(|| hub.meeting.broadcast(invitation));
        }
        sleep((began.elapsed() / 8).clamp(FIRST_PAUSE, LONGEST_PAUSE));
    }
    hub.shared.job.set_errand(None);
    broadcast.flatten().map(|mut sbcast| sbcast.wait());
}

fn seek(hub: &Hub, port: u16) {
    let (mut since, mut patience, mut known) = (Instant::now(), FIRST_PATIENCE, None::<Invitation>);
    while !is_over(hub) {
        if hub.lock().has_parent() {
            // It may yet be sent on.
            sleep(if hub.lock().node.is_reached() { LONGEST_PAUSE } else { FIRST_PAUSE });
            (since, patience) = (Instant::now(), FIRST_PATIENCE);
            continue;
        }
        let referral = hub.lock().referral.take();
        let published = hub.shared.job.invitation.get().and_then(|(text, _)| Invitation::parse(&text));
        let offers: Vec<_> = known
            .clone()
            .map_or_else(|| published.into_iter().chain(hub.meeting.find()).collect(), |known| vec![known]);
        let answered = offers.iter().find_map(|offer| {
            let referred = referral.and_then(|address| call(hub, address, &offer.secret, LONGEST_PATIENCE));
            let link = referred
                .or_else(|| offer.addresses.iter().find_map(|&address| call(hub, address, &offer.secret, patience)));
            Some((link?, offer))
        });
        if let Some((link, invitation)) = answered {
            hub.shared.job.set_errand(None);
            hub.with(|switchboard| switchboard.adopt_parent(link, invitation.secret, port));
            known = Some(invitation.clone());
        } else {
            patience = if offers.is_empty() { patience } else { (2 * patience).min(LONGEST_PATIENCE) };
            sleep((since.elapsed() / 16).clamp(FIRST_PAUSE, LONGEST_PAUSE));
        }
    }
}

/// A connection whose other end has proved that it knows the secret.
fn call(hub: &Hub, address: SocketAddr, secret: &Secret, patience: Duration) -> Option<Link<Socket>> {
    let socket = Socket::new(TcpStream::connect_timeout(&address, patience).ok()?).ok()?;
    let (mut link, began) = (Link::new(socket, secret, true).ok()?, Instant::now());
    while !link.is_open() {
        let left = LONGEST_PATIENCE.checked_sub(began.elapsed())?;
        poll(&mut [link.stream.watch(false)], PollTimeout::try_from(left).ok()?).ok()?;
        link.receive::<Down>().inspect_err(|error| hub.lock().note_failure(error)).ok()?;
    }
    Some(link)
}
