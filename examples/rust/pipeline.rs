//! Progress points in Rust, and a gain that stops growing.
//!
//! `compress` is the slower stage of a pipeline. Speeding it up pays until it matches `parse`, at 30%, and no further.
//!
//! ```sh
//! CARGO_PROFILE_RELEASE_DEBUG=true cargo build --release -p rocprofsys-causal-api --example pipeline
//! rocprofsys-causal -m function -- target/release/examples/pipeline
//! ```

use rocprofsys_causal_api::progress;
use std::hint::black_box;
use std::sync::mpsc;
use std::thread;

/// A stand-in for real work. It is a macro, so its time belongs to the function that uses it.
macro_rules! work {
    ($seed:expr, $steps:expr) => {{
        let mut value: u64 = $seed;
        for step in 0..$steps {
            value = (value ^ step).wrapping_mul(6364136223846793005);
        }
        value
    }};
}

fn parse(record: u64) -> u64 {
    work!(record, 700_000)
}

fn compress(parsed: u64) -> u64 {
    work!(parsed, 1_000_000)
}

fn main() {
    let records = std::env::args().nth(1).map_or(5000, |count| count.parse().expect("a number of records"));
    let (sender, receiver) = mpsc::sync_channel(4);
    thread::spawn(move || (0..records).try_for_each(|record| sender.send(parse(record))));
    for parsed in receiver {
        black_box(compress(parsed));
        progress!("record");
    }
}
