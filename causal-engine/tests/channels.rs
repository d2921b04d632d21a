//! Telling a profiled peer from the outside at the other end of a descriptor.
//!
//! No wrapper is loaded here, so an end is a peer's exactly when a test reports its use.

use causal_engine::channels::Direction::{In, Out};
use causal_engine::channels::{self, Direction, Origin, using};
use causal_engine::motion::Ending;
use causal_engine::shared::Mapping;
use causal_engine::{os, process};
use std::ffi::CString;
use std::fs::File;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

/// Joins a run that samples nothing. The tests take turns, because they share descriptor numbers.
fn join() -> MutexGuard<'static, Mapping> {
    static RUN: LazyLock<Mutex<Mapping>> = LazyLock::new(|| {
        let mapping = Mapping::create(1).unwrap();
        mapping.board.renew_lease(1);
        process::join_at(&CString::new(mapping.address()).unwrap()).unwrap();
        Mutex::new(mapping)
    });
    RUN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn has_peer(fd: RawFd, direction: Direction, since: u64) -> bool {
    matches!(channels::ending(fd, direction, since), Ending::Peer(_))
}

fn opened(file: &impl AsRawFd, origin: Origin) -> RawFd {
    channels::reset(file.as_raw_fd(), origin);
    file.as_raw_fd()
}

#[test]
fn a_file_never_has_a_peer() {
    let _turn = join();
    let file = File::open(std::env::current_exe().unwrap()).unwrap();
    let fd = opened(&file, Origin::Unknown);
    using(fd, Out);
    using(fd, In);
    assert!(!has_peer(fd, In, 0) && !has_peer(fd, Out, 0));
    assert_eq!(channels::ending(fd, In, 0), Ending::Outside);
    using(-1, Out);
    assert!(!has_peer(RawFd::MAX, In, 0));
}

#[test]
fn an_inherited_pipe_has_a_peer_once_a_profiled_process_uses_the_other_end() {
    let _turn = join();
    let pipe = std::io::pipe().unwrap();
    let (reader, writer) = (opened(&pipe.0, Origin::Unknown), opened(&pipe.1, Origin::Unknown));
    assert!(!has_peer(writer, Out, 0));
    using(reader, In);
    assert!(!has_peer(reader, In, 0), "its own reading says nothing about the writer");
    assert!(has_peer(writer, Out, 0));
    using(writer, Out);
    assert!(has_peer(reader, In, 0));
}

#[test]
fn a_pipe_made_here_has_a_peer_also_for_a_program_that_inherits_it() {
    let _turn = join();
    let pipe = std::io::pipe().unwrap();
    assert!(has_peer(opened(&pipe.0, Origin::Pair), In, 0));
    assert!(has_peer(opened(&pipe.0, Origin::Unknown), In, 0) && has_peer(opened(&pipe.1, Origin::Unknown), Out, 0));
}

#[test]
fn a_unix_socket_has_a_peer_if_the_other_process_joined() {
    let run = join();
    let pair = UnixStream::pair().unwrap();
    run.processes.retain(|_| false);
    let fd = opened(&pair.0, Origin::Unknown);
    assert_eq!(channels::ending(fd, In, 0), Ending::Demand);
    channels::connected(fd);
    assert_eq!(channels::ending(fd, In, 0), Ending::Reply);
    run.processes.join(std::process::id()).unwrap();
    assert!(has_peer(opened(&pair.0, Origin::Unknown), In, 0));
}

#[test]
fn each_connection_of_a_server_is_judged_by_its_own_client() {
    let _turn = join();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, listening) = (listener.local_addr().unwrap(), opened(&listener, Origin::Unknown));
    let connections = [(); 2].map(|()| (TcpStream::connect(address).unwrap(), listener.accept().unwrap().0));
    let [profiled, outside] = connections.each_ref().map(|(_, accepted)| opened(accepted, Origin::Unknown));
    using(opened(&connections[0].0, Origin::Unknown), Out);
    using(outside, Out);
    using(outside, In);
    assert!(has_peer(profiled, In, 0) && !has_peer(outside, In, 0) && !has_peer(outside, Out, 0));

    assert!(!has_peer(listening, In, 0));
    channels::calling_port(address.port().to_be());
    assert!(has_peer(listening, In, 0));
}

#[test]
fn a_datagram_socket_has_a_peer_once_a_profiled_process_sends_to_its_port() {
    let _turn = join();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let fd = opened(&socket, Origin::Unknown);
    using(fd, Out);
    assert!(!has_peer(fd, In, 0));
    channels::calling_port(socket.local_addr().unwrap().port().to_be());
    assert!(has_peer(fd, In, 0));
}

#[test]
fn a_duplicate_keeps_its_kind_and_a_reused_number_does_not() {
    let _turn = join();
    let (event, duplicate) = (60_000, 60_001);
    channels::reset(event, Origin::Event);
    channels::copy(event, duplicate);
    assert!(!has_peer(event, In, 0));
    using(duplicate, Out);
    assert!(has_peer(event, In, 0));
    channels::reset(event, Origin::Timer);
    using(event, Out);
    assert!(!has_peer(event, In, 0) && has_peer(duplicate, In, 0));
}

#[test]
fn a_signal_descriptor_has_a_peer_if_one_signalled_during_the_wait() {
    let _turn = join();
    let (fd, began) = (60_002, os::now());
    channels::reset(fd, Origin::Signals);
    assert!(!has_peer(fd, In, began));
    process::before_signalling();
    assert!(has_peer(fd, In, began) && !has_peer(fd, In, os::now() + causal_engine::SECOND));
}

#[test]
fn epoll_data_leads_to_the_descriptor_last_registered_with_it() {
    let data = |fd: RawFd| 0x5555_0000_0000 + 64 * fd as u64;
    (0..1000).for_each(|fd| channels::watch(data(fd), fd));
    assert!((0..1000).all(|fd| channels::watched(data(fd)) == Some(fd)));
    channels::watch(data(7), 9);
    assert_eq!((channels::watched(data(7)), channels::watched(data(1000))), (Some(9), None));
}
