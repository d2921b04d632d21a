//! Profiles programs with no marks and no options, and checks each leader against a real change.
//!
//! `cargo bench --bench unmarked -- --help` lists the options, and `benches/README.md` gives the method.

#[path = "../support/mod.rs"]
mod support;

use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::time::Duration;
use support::live::{self, Dial, LISTENING, Running, SLICE};
use support::predictions::{self, Prediction, Score};
use support::tools::Workshop;
use support::{Common, print_header, print_row, process, repository};

const TOLERANCE: f64 = 3.0;
const NATIVE: Duration = Duration::from_secs(12);

struct Case {
    name: &'static str,
    packages: &'static [&'static str],
    prepare: &'static str,
    /// Runs it for an amount of work, `$1`.
    run: &'static str,
    /// The amount that takes the time allowed, under the profiler.
    amount: u32,
    /// The function that the leader must be, or be in.
    leader: &'static str,
    /// The dial's setting for the real change.
    change: u8,
}

const CASES: &[Case] = &[
    Case {
        name: "barrier",
        packages: &[],
        prepare: "gcc -O2 -g -pthread barrier.c -o barrier",
        run: "./barrier $1",
        amount: 380,
        leader: "main",
        change: 50,
    },
    Case {
        name: "nginx with gzip",
        packages: &["nginx-light", "wrk"],
        prepare: "head -c 16000 /usr/include/stdio.h > index.html
                  echo 'daemon off; master_process off; pid pid; events {} http { access_log off; client_body_temp_path t;
                  proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
                  server { listen 127.0.0.1:7525; root .; gzip on; gzip_comp_level 6; } }' > nginx.conf",
        run: "/usr/sbin/nginx -p $PWD -e stderr -c nginx.conf &
              listening 7525; wrk -t 1 -c 8 -d $1 -H 'Accept-Encoding: gzip' http://127.0.0.1:7525/; kill $!",
        amount: 10,
        leader: "deflate",
        change: 4,
    },
    Case {
        name: "pigz",
        packages: &["pigz"],
        prepare: "cat /usr/bin/bash /usr/bin/perl /usr/lib/x86_64-linux-gnu/libc.so.6 > input",
        run: "pigz -p 2 -c $(yes input | head -n $1) > /dev/null",
        amount: 28,
        leader: "deflate",
        change: 5,
    },
];

fn script(case: &Case, amount: u32) -> Vec<String> {
    ["bash", "-c", &format!("{LISTENING}\n{}", case.run), "bash", &amount.to_string()].map(String::from).into()
}

/// The percent of the target's time that the change removes, and the gain with its standard error.
fn real_gain(case: &Case, workshop: &Workshop) -> Result<(u8, (f64, f64))> {
    let (dial, mut command) = (Dial::open(workshop)?, workshop.command(&script(case, 100 * case.amount)));
    let log = File::create(&dial.log)?;
    command.env("DIAL", workshop.path().join("dial")).env("LD_PRELOAD", workshop.path().join("liblevel.so"));
    command.stdout(log.try_clone()?).stderr(log).process_group(0);
    let _running = Running::start([command])?;
    dial.await_unit(NATIVE)?;
    let mut totals = [(0, 0); 2];
    let gain = live::real_gain(NATIVE, |is_changed| {
        dial.set(if is_changed { case.change } else { 0 })?;
        std::thread::sleep(SLICE / 4);
        let (before, rate) = ((dial.spent()?, dial.units()?), dial.rate(2 * SLICE));
        let (spent, units) = &mut totals[usize::from(is_changed)];
        (*spent, *units) = (*spent + dial.spent()? - before.0, *units + dial.units()? - before.1);
        rate
    })?;
    let [slow, fast] = totals.map(|(spent, units)| spent as f64 / units as f64);
    // A program that measures no time leaves out exactly what it is told to.
    Ok((if slow > 0.0 { (100.0 * (1.0 - fast / slow)).round() as u8 } else { case.change }, gain))
}

/// The cells that name the run's length, its progress point and its leader, and the leader's result.
fn profile(case: &Case, workshop: &Workshop, common: &Common) -> Result<([String; 3], serde_json::Value)> {
    workshop.clear();
    let (words, began) = ([workshop.under_profiler(common, &[]), script(case, case.amount)], std::time::Instant::now());
    process::run(&mut workshop.command(&words.concat()), 10 * NATIVE)?;
    let took = format!("{:.1} s", began.elapsed().as_secs_f64());
    let result = workshop.report(&workshop.profile())?["results"][0].take();
    let text = |field: &str| result[field].as_str().and_then(|text| text.rsplit('/').next()).unwrap_or_default().into();
    Ok(([took, text("progress_point"), text("target")], result))
}

fn prediction(case: &Case, leader: &serde_json::Value, speedup: u8) -> Result<Prediction> {
    ensure!(
        leader["function"] == case.leader || leader["target"] == case.leader,
        "the leader is not in {}",
        case.leader
    );
    ensure!(leader["verdict"] == "worth-optimising", "the leader's verdict is {}", leader["verdict"]);
    predictions::ours(leader, speedup)
}

fn score(case: &Case, common: &Common, score: &mut Score) -> Result<Vec<String>> {
    let (workshop, mut notes) = (Workshop::new(common, Some("nobody"))?, Vec::new());
    for (folder, file) in [("support", "dial.h"), ("unmarked", "barrier.c"), ("unmarked", "level.c")] {
        fs::copy(repository().join("benches").join(folder).join(file), workshop.path().join(file))?;
    }
    let prepare = format!("gcc -O2 -shared -fPIC level.c -o liblevel.so; truncate -s 4096 dial\n{}", case.prepare);
    process::build(&mut workshop.command(&["bash", "-ec", &prepare]))?;
    let (speedup, (real, error)) = common.undisturbed(&mut notes, || real_gain(case, &workshop))?;
    let (run, leader) = common.undisturbed(&mut notes, || profile(case, &workshop, common))?;
    let scored = score.add_ours(case.name, prediction(case, &leader, speedup), (real, 2.0 * error));
    let change = [format!("{speedup}%"), format!("{real:.1} ± {error:.1}")];
    Ok([&[case.name.into()][..], &run, &change, &scored, &[notes.join("; ")]].concat())
}

fn main() -> Result<()> {
    let command = clap::Command::new("cargo bench --bench unmarked --")
        .about("Checks the leaders of programs with no marks and no options against real changes");
    let common = Common::new(&command.args(Common::arguments()).get_matches());
    let cases: Vec<_> = CASES.iter().filter(|case| common.selects(case.name)).collect();
    ensure!(!cases.is_empty(), "no case has such a name; they are in benches/unmarked/main.rs");
    let packages = cases.iter().flat_map(|case| case.packages).copied().chain(["zlib1g-dev"]);
    support::install_packages(&packages.collect::<Vec<_>>())?;

    println!("{}.\n", support::machine());
    let columns = [
        "Program",
        "Run",
        "Progress",
        "Leader",
        "Made faster by",
        "Real gain",
        "Ours",
        "95% interval",
        "Error",
        "Notes",
    ];
    print_header(&columns);
    let mut ours = Score::new(TOLERANCE);
    for case in cases {
        print_row(&score(case, &common, &mut ours).with_context(|| format!("{} did not run", case.name))?);
    }
    predictions::print_summary(&ours, &Score::default());
    Ok(())
}
