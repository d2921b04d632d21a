//! What passes between a schedule and the hosts that carry it out: [questions](question), and [answers](answer) that add up.

pub mod answer;
pub mod question;
mod summaries;
