//! Programs beside something that cannot be slowed, and that limits them once their target is halved.

use crate::support::predictions::{self, Score};
use crate::support::{median, print_header, print_row, process};
use crate::{Bench, line_of};
use anyhow::{Result, ensure};
use std::time::{Duration, Instant};

/// `limited CONTROLLER FILE VALUE FILE VALUE COMMAND...` runs a command under a limit, as version 1 or 2 of control groups spells it.
const LIMITED: &str = r#"limited() {
    local group=/sys/fs/cgroup/$1/causal-bench file=$2 value=$3
    [ -d /sys/fs/cgroup/$1 ] || group=/sys/fs/cgroup/causal-bench file=$4 value=$5
    mkdir -p $group; echo "$value" > $group/$file; shift 5
    sh -c 'echo $$ > $0/cgroup.procs; exec "$@"' $group "$@"; rmdir $group
}"#;

/// Each runs its program after `$UNDER`, for `$SIZE` times its least work, with `$LEFT` percent of its target.
const CASES: &[(&str, &str, &str)] = &[
    (
        "neighbours/zcat",
        "stage.c",
        "zcat $(yes in.gz | head -n $((8 * SIZE))) | $UNDER ./stage consume 99999999 $((TURNS * LEFT / 100))",
    ),
    (
        "neighbours/one zcat after another",
        "stage.c",
        "for n in $(seq $((8 * SIZE))); do zcat in.gz; done | $UNDER ./stage consume 99999999 $((TURNS * LEFT / 100))",
    ),
    (
        "neighbours/consumer",
        "stage.c",
        "$UNDER ./stage produce $((3000 * SIZE)) $((2000 * LEFT)) | ./stage consume 99999999 150000",
    ),
    (
        "neighbours/static stage",
        "stage.c",
        r#"$UNDER sh -c "./static produce $((3000 * SIZE)) 170000 | ./stage consume 99999999 $((2000 * LEFT))""#,
    ),
    (
        "neighbours/disk",
        "stage.c",
        r#"dd if=data iflag=nocache count=0 status=none; disk=$(findmnt -no MAJ:MIN -T data | xargs)
        limited blkio blkio.throttle.read_bps_device "$disk 40000000" io.max "$disk rbps=40000000" $UNDER ./stage consume $((1500 * SIZE)) $((DISK_TURNS * LEFT / 100)) < data"#,
    ),
    (
        "neighbours/CPU quota",
        "batches.py",
        "limited cpu cpu.cfs_quota_us 70000 cpu.max '70000 100000' $UNDER /usr/bin/python3 batches.py $((120 * SIZE)) $LEFT",
    ),
];

pub fn table(bench: &Bench) -> Result<()> {
    let Bench { workshop, common, .. } = bench;
    let cases: Vec<_> = CASES.iter().filter(|case| common.selects(case.0)).collect();
    let time = |script: &str, variables: &[(&str, String)]| {
        let (mut command, start) =
            (workshop.command(&["bash", "-ec", &format!("{LIMITED}\n{script}")]), Instant::now());
        process::run(command.envs(variables.iter().cloned()), Duration::from_secs(200))
            .map(|_| start.elapsed().as_secs_f64())
    };
    if cases.is_empty() {
        return Ok(());
    }
    ensure!(nix::unistd::geteuid().is_root(), "the neighbours need root, for their control groups");
    time("head -c 6000000 /dev/urandom | base64 | gzip -1 > in.gz; head -c 300M /dev/urandom > data; sync data", &[])?;
    // The stage takes a quarter longer over a block than what feeds it.
    let turn = time("./stage produce 1000 1000000 > /dev/null", &[])? / 1e9;
    let block = time("zcat $(yes in.gz | head -n 16) > /dev/null", &[])? / (16.0 * 8.1e6 / 16384.0);
    let turns = [block, 16384.0 / 4e7].map(|time| format!("{:.0}", 1.25 * time / turn));

    print_header(&["Program beside", "Real gain", "Ours", "95% interval", "Error", "Named", "Notes"]);
    let mut score = Score::new(5.0);
    for &&(name, file, script) in &cases {
        let (mut notes, line) = (Vec::new(), line_of(file, "TARGET")?);
        let mut run = |under: &str, size: u32, left: u32| {
            let variables = [
                ("UNDER", under.into()),
                ("SIZE", size.to_string()),
                ("LEFT", left.to_string()),
                ("TURNS", turns[0].clone()),
                ("DISK_TURNS", turns[1].clone()),
            ];
            common.undisturbed(&mut notes, || {
                workshop.clear();
                time(script, &variables)
            })
        };
        let real: Vec<f64> =
            (0..3).map(|_| Ok(100.0 * (1.0 - run("", 3, 50)? / run("", 3, 100)?))).collect::<Result<_>>()?;
        run(&workshop.under_profiler(common, &[]).join(" "), 10, 100)?;
        let report = workshop.report(&workshop.profile())?;
        let is_it = |it: &&serde_json::Value| it["target"].as_str().is_some_and(|target| target.ends_with(&line));
        let result = report["results"].as_array().and_then(|all| all.iter().find(is_it)).cloned().unwrap_or_default();
        let quota = report["health"]["cpu_quota"].as_f64().map(|cores| format!("a quota of {cores} cores"));
        let named = report["progress_points"][0]["next_limit"]["name"].as_str().map(String::from).or(quota);
        let scored = score.add_ours(name, predictions::ours(&result, 50), (median(&real), 0.0));
        print_row(
            &[
                &[name.into(), format!("{:.1}", median(&real))][..],
                &scored,
                &[named.unwrap_or_default(), notes.join("; ")],
            ]
            .concat(),
        );
    }
    predictions::print_summary(&score, &Score::default());
    Ok(())
}
