//! A connection between two hosts that know the job's secret: encrypted, and never blocking.
//!
//! It speaks the Noise protocol. Each of its frames has two bytes of length before it, and the frames' contents are
//! lines of JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;
use snow::{HandshakeState, TransportState};
use std::io::{self, ErrorKind, Read, Write};

const PROTOCOL: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";
const PROLOGUE: &str = "rocprofsys-causal";
/// Each end's greeting holds it, since another release may mean something else by the same words.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
const LONGEST_FRAME: usize = u16::MAX as usize;
const TAG: usize = 16;
/// A longer message, or more than this waiting to be sent, ends the connection.
const MOST_BYTES: usize = 32 << 20;

/// What only the job's launchers know.
pub type Secret = [u8; 32];

/// Why a connection ended whose other end knew the secret: that is of this release.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("release {0}")]
pub struct OtherRelease(pub String);

impl OtherRelease {
    /// The one that caused an error, if any did.
    pub fn behind(error: &io::Error) -> Option<OtherRelease> {
        error.get_ref()?.downcast_ref().cloned()
    }
}

enum State {
    Greeting(Box<HandshakeState>),
    Open(Box<TransportState>),
    Broken,
}

/// One end of a connection.
pub struct Link<S> {
    /// It must not block.
    pub stream: S,
    release: &'static str,
    state: State,
    unsent: Vec<u8>,
    frames: Vec<u8>,
    text: Vec<u8>,
}

/// A message as it is sent.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

impl<S: Read + Write> Link<S> {
    /// The end that `calls` speaks first.
    pub fn new(stream: S, secret: &Secret, calls: bool) -> io::Result<Link<S>> {
        Link::of_release(RELEASE, stream, secret, calls)
    }

    fn of_release(release: &'static str, stream: S, secret: &Secret, calls: bool) -> io::Result<Link<S>> {
        let greeting = || {
            let builder = snow::Builder::new(PROTOCOL.parse()?).prologue(PROLOGUE.as_bytes())?.psk(0, secret)?;
            if calls { builder.build_initiator() } else { builder.build_responder() }
        };
        let state = State::Greeting(greeting().map_err(refusal)?.into());
        let mut link = Link { stream, release, state, unsent: Vec::new(), frames: Vec::new(), text: Vec::new() };
        link.greet()?;
        Ok(link)
    }

    /// Whether the greetings are over.
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open(_))
    }

    /// Whether [`Self::flush`] has anything to do.
    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Sends what [`encode`] gave, or as much of it as there is room for.
    pub fn send(&mut self, message: &[u8]) -> io::Result<()> {
        let State::Open(cipher) = &mut self.state else { return Err(ErrorKind::NotConnected.into()) };
        for part in message.chunks(LONGEST_FRAME - TAG) {
            frame(&mut self.unsent, part.len() + TAG, |room| cipher.write_message(part, room))?;
        }
        self.flush()
    }

    /// Sends more of what had no room.
    pub fn flush(&mut self) -> io::Result<()> {
        while self.has_unsent() {
            match self.stream.write(&self.unsent) {
                Ok(sent) => _ = self.unsent.drain(..sent),
                Err(error) if is_passing(&error) && self.unsent.len() <= MOST_BYTES => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Reads once, and gives the messages that are now whole. Any error is the end of the connection.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Vec<T>> {
        let mut buffer = [0; LONGEST_FRAME];
        match self.stream.read(&mut buffer) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(length) => self.frames.extend(&buffer[..length]),
            Err(error) if is_passing(&error) => {}
            Err(error) => return Err(error),
        }
        let searched = self.text.len();
        while let Some((&length, rest)) = self.frames.split_first_chunk()
            && let Some(frame) = rest.get(..u16::from_be_bytes(length).into())
        {
            let mut other = None;
            match &mut self.state {
                State::Greeting(greeting) => {
                    let length = greeting.read_message(frame, &mut buffer).map_err(refusal)?;
                    let release = &buffer[..length];
                    other = (release != self.release.as_bytes()).then(|| release.escape_ascii().to_string());
                }
                State::Open(cipher) => {
                    let length = cipher.read_message(frame, &mut buffer).map_err(refusal)?;
                    self.text.extend(&buffer[..length]);
                }
                State::Broken => return Err(ErrorKind::NotConnected.into()),
            }
            self.frames.drain(..2 + frame.len());
            // A caller of another release is still greeted, so that it can name the cause too.
            self.greet()?;
            if let Some(release) = other {
                self.state = State::Broken;
                return Err(io::Error::other(OtherRelease(release)));
            }
        }
        if self.text.len() > MOST_BYTES {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let whole = memchr::memrchr(b'\n', &self.text[searched..]).map_or(0, |end| searched + end + 1);
        let lines: Vec<u8> = self.text.drain(..whole).collect();
        Ok(serde_json::Deserializer::from_slice(&lines).into_iter().collect::<Result<_, _>>()?)
    }

    fn greet(&mut self) -> io::Result<()> {
        /// The length of a public key.
        const KEY: usize = 32;
        let release = self.release.as_bytes();
        if let State::Greeting(greeting) = &mut self.state {
            if greeting.is_my_turn() && !greeting.is_handshake_finished() {
                frame(&mut self.unsent, KEY + release.len() + TAG, |room| greeting.write_message(release, room))?;
            }
            if greeting.is_handshake_finished()
                && let State::Greeting(greeting) = std::mem::replace(&mut self.state, State::Broken)
            {
                self.state = State::Open(greeting.into_transport_mode().map_err(refusal)?.into());
            }
        }
        self.flush()
    }
}

fn frame(
    unsent: &mut Vec<u8>,
    length: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<usize, snow::Error>,
) -> io::Result<()> {
    unsent.extend((length as u16).to_be_bytes());
    let start = unsent.len();
    unsent.resize(start + length, 0);
    fill(&mut unsent[start..]).map(drop).map_err(refusal)
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn refusal(error: snow::Error) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::net::UnixStream;

    fn pair(secrets: [u8; 2]) -> [Link<UnixStream>; 2] {
        let ends: [UnixStream; 2] = UnixStream::pair().unwrap().into();
        let mut secrets = secrets.into_iter().zip([true, false]);
        ends.map(|end| {
            let (secret, calls) = secrets.next().unwrap();
            end.set_nonblocking(true).unwrap();
            Link::new(end, &[secret; 32], calls).unwrap()
        })
    }

    fn open() -> [Link<UnixStream>; 2] {
        let mut links = pair([1, 1]);
        links.iter_mut().rev().for_each(|link| assert!(link.receive::<u8>().unwrap().is_empty() && link.is_open()));
        links
    }

    #[test]
    fn a_message_of_any_length_arrives_whole() {
        let ([mut caller, mut called], text) = (open(), "line\n".repeat(200_000));
        [&text, "short"].into_iter().for_each(|text| caller.send(&encode(&text)).unwrap());
        let mut heard = Vec::new();
        while heard.len() < 2 {
            caller.flush().unwrap();
            heard.extend(called.receive::<String>().unwrap());
        }
        assert_eq!(heard, [&text, "short"]);
    }

    #[test]
    fn a_caller_with_another_secret_is_told_nothing() {
        let [mut caller, mut called] = pair([1, 2]);
        assert_eq!(called.receive::<u8>().unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert!(caller.receive::<u8>().unwrap().is_empty() && !caller.is_open());
    }

    #[test]
    fn ends_of_different_releases_each_learn_the_others_and_stay_closed() {
        let (first, second) = UnixStream::pair().unwrap();
        let mut caller = Link::of_release("9.9.9-rc1", first, &[1; 32], true).unwrap();
        let mut called = Link::new(second, &[1; 32], false).unwrap();
        for (link, other) in [(&mut called, "9.9.9-rc1"), (&mut caller, RELEASE)] {
            let error = link.receive::<u8>().unwrap_err();
            assert_eq!((OtherRelease::behind(&error), link.is_open()), (Some(OtherRelease(other.into())), false));
        }
    }

    #[test]
    fn bytes_that_were_not_sent_by_the_other_end_and_messages_of_the_wrong_shape_end_it() {
        let [mut caller, mut called] = open();
        caller.stream.write_all(&[[0, 20].as_slice(), &[7; 20]].concat()).unwrap();
        assert!(called.receive::<u8>().is_err());
        let [mut caller, mut called] = open();
        caller.send(&encode(&"no number")).unwrap();
        assert!(called.receive::<u8>().is_err());
    }
}
