//! The cycle of `relay.h` through Rust's standard library and its best-known runtimes.
//!
//! variants: std parking_lot crossbeam rayon tokio tokio-timers
//! build: sh "$CASES/../rust/build.sh"
//! run(tokio-timers): 0.5
//! designed: 24
//! designed(tokio-timers): 19, less what rounding to milliseconds takes

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant, SystemTime};

fn setting(name: &str, otherwise: f64) -> f64 {
    std::env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or(otherwise)
}

static STEPS_PER_US: LazyLock<f64> = LazyLock::new(|| setting("CASE_STEPS_PER_US", 1000.0));
static REMAINING: LazyLock<f64> = LazyLock::new(|| 1.0 - setting("CASE_SPEEDUP", 0.0) / 100.0);

/// Computes for about this many microseconds, on the caller's line.
#[collapse_debuginfo(yes)]
macro_rules! work {
    ($us:expr) => {{
        let turns = ($us * *STEPS_PER_US) as u64 + 1;
        // SAFETY: the loop touches only the two registers that it declares.
        unsafe { std::arch::asm!(".p2align 4", "2: imul {x}, {x}", "dec {n}", "jnz 2b", x = inout(reg) 3u64 => _, n = inout(reg) turns => _) };
    }};
}

#[inline(never)]
fn target() {
    work!(2000.0 * *REMAINING); // TARGET
}

fn overlapped() {
    work!(1400.0);
}

fn serial() {
    work!(500.0);
}

/// Counts units as `case.h` does.
struct Meter {
    started: Instant,
    seconds: f64,
    ends: SystemTime,
    first: Option<f64>,
    units: u32,
}

impl Meter {
    fn count_unit(&mut self) {
        if let Some(counter) = coz_counter() {
            counter.fetch_add(1, Ordering::Relaxed);
        } else {
            rocprofsys_causal_api::progress!("unit");
        }
        let elapsed = self.started.elapsed().as_secs_f64();
        let Some(first) = self.first else {
            self.first = Some(elapsed).filter(|&elapsed| elapsed > self.seconds / 10.0);
            return;
        };
        self.units += 1;
        if SystemTime::now() > self.ends {
            println!("cost {:.9}", (elapsed - first) / f64::from(self.units));
            std::process::exit(0);
        }
    }
}

fn coz_counter() -> Option<&'static AtomicUsize> {
    type GetCounter = unsafe extern "C" fn(c_int, *const c_char) -> Option<&'static AtomicUsize>;
    const THROUGHPUT: c_int = 1;
    static COUNTER: OnceLock<Option<&AtomicUsize>> = OnceLock::new();
    *COUNTER.get_or_init(|| {
        std::env::var_os("CASE_WITH_COZ")?;
        // SAFETY: coz.h declares the function so, and its counter starts with the count and lasts as long as the process.
        unsafe {
            let found = libc::dlsym(libc::RTLD_DEFAULT, c"_coz_get_counter".as_ptr());
            std::mem::transmute::<*mut libc::c_void, Option<GetCounter>>(found)?(THROUGHPUT, c"unit".as_ptr())
        }
    })
}

/// Runs the cycle over three counting channels.
fn relay(mut meter: Meter, post: impl Fn(usize) + Sync, wait: impl Fn(usize) + Sync) {
    let (start, finish, done) = (0, 1, 2);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            loop {
                wait(start);
                overlapped();
                wait(finish);
                serial();
                post(done);
            }
        });
        loop {
            post(start);
            target();
            post(finish);
            wait(done);
            meter.count_unit();
        }
    })
}

fn with_std(meter: Meter) {
    let channels: [(std::sync::Mutex<u32>, std::sync::Condvar); 3] = Default::default();
    let post = |channel: usize| {
        *channels[channel].0.lock().unwrap() += 1;
        channels[channel].1.notify_one();
    };
    let wait = |channel: usize| {
        let (posted, changed) = &channels[channel];
        *changed.wait_while(posted.lock().unwrap(), |posted| *posted == 0).unwrap() -= 1;
    };
    relay(meter, post, wait);
}

fn with_parking_lot(meter: Meter) {
    let channels: [(parking_lot::Mutex<u32>, parking_lot::Condvar); 3] = Default::default();
    let post = |channel: usize| {
        *channels[channel].0.lock() += 1;
        channels[channel].1.notify_one();
    };
    let wait = |channel: usize| {
        let mut posted = channels[channel].0.lock();
        channels[channel].1.wait_while(&mut posted, |posted| *posted == 0);
        *posted -= 1;
    };
    relay(meter, post, wait);
}

fn with_crossbeam(meter: Meter) {
    let channels = [(); 3].map(|()| crossbeam_channel::bounded(1));
    relay(meter, |channel| channels[channel].0.send(()).unwrap(), |channel| channels[channel].1.recv().unwrap());
}

fn with_rayon(mut meter: Meter) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    loop {
        pool.join(target, overlapped);
        serial();
        meter.count_unit();
    }
}

/// The I/O driver is on, so that an idle worker parks in `epoll_wait` and is woken through an eventfd.
fn with_tokio(mut meter: Meter) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    runtime.block_on(async {
        loop {
            let task = tokio::spawn(async { target() });
            overlapped();
            task.await.unwrap();
            serial();
            meter.count_unit();
        }
    })
}

/// Not the cycle, but the sessions of `timers.c`, at half their pace.
fn with_timers(meter: Meter) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let meter: &std::sync::Mutex<_> = Box::leak(Box::new(meter.into()));
    for _ in 0..8 {
        runtime.spawn(async {
            loop {
                target();
                Meter::count_unit(&mut meter.lock().unwrap());
                tokio::time::sleep(Duration::from_millis(12)).await;
            }
        });
    }
    runtime.block_on(std::future::pending())
}

fn main() {
    let seconds = setting("CASE_SECONDS", 1.0);
    let ends = SystemTime::now() + Duration::from_secs_f64(seconds);
    let meter = Meter { started: Instant::now(), seconds, ends, first: None, units: 0 };
    match std::env::var("CASE_VARIANT").as_deref() {
        Ok("parking_lot") => with_parking_lot(meter),
        Ok("crossbeam") => with_crossbeam(meter),
        Ok("rayon") => with_rayon(meter),
        Ok("tokio") => with_tokio(meter),
        Ok("tokio-timers") => with_timers(meter),
        _ => with_std(meter),
    }
}
