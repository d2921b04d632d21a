//! The program that `demo` profiles: a game loop. A frame is done when both of its threads are.

use super::compute;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, SystemTime};

// The work of each stage. Drawing is the longest, but the other three together are longer.
const DRAW_SCENE: u64 = 1_500_000;
const SIMULATE_PHYSICS: u64 = 1_150_000;
const PLAN_ROUTES: u64 = 650_000;
const MIX_AUDIO: u64 = 400_000;

static FRAME: Barrier = Barrier::new(2);

/// Plays for `duration` by the calendar, which is not slowed. The drawing thread ends with the process.
pub fn play(duration: Duration) {
    thread::spawn(draw);
    let start = SystemTime::now();
    while start.elapsed().is_ok_and(|played| played < duration) {
        compute(SIMULATE_PHYSICS);
        compute(PLAN_ROUTES);
        compute(MIX_AUDIO);
        FRAME.wait();
        rocprofsys_causal_api::progress!("frame");
    }
}

fn draw() {
    loop {
        compute(DRAW_SCENE);
        FRAME.wait();
    }
}
