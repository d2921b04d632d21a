//! One run across the hosts of a job.
//!
//! Each host has a coordinator of its own, with its own clock, binaries and samples. That of rank 0 leads: it asks
//! [questions](crate::protocol::question), which spread down a [tree], and gets one [answer](crate::protocol::answer) that was added up on the way back.
//! The hosts find each other by an [invitation], and talk over [links](link) that only its secret opens.

mod channel;
mod invitation;
pub mod link;
mod ranks;
mod team;
pub mod tree;

pub(crate) use channel::own_addresses;
pub use channel::{Channel, MeetingError};
pub use invitation::{Meeting, Seat};
pub use ranks::RankSet;
pub(crate) use team::Team;
