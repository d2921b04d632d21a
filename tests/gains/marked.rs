//! Programs with progress points, and one target each.

use crate::common::{self, line_of};
use crate::{ABOUT_A_THIRD, Turn, assert_report, gain_of};
use serde_json::Value;
use std::ops::Range;
use std::path::Path;

const BACKENDS: [&str; 2] = ["auto", "timer"];

#[track_caller]
fn assert_gain(sandbox: &Turn, (program, argument): (&Path, &str), options: &[&str], line: &str, gain: Range<f64>) {
    let options = [options, &["-s", "0,50", "-S", line]].concat();
    assert_report(
        sandbox,
        || _ = sandbox.profile(&options, program, &[argument]).success(),
        |report| gain.contains(&gain_of(report, line)),
    );
}

#[track_caller]
fn assert_target(source: &str, argument: &str, backend: &str, gain: Range<f64>) {
    let (sandbox, source) = (Turn::take(), format!("gains/{source}"));
    let program = sandbox.compile(&source, &[]);
    assert_gain(&sandbox, (&program, argument), &["-b", backend], &line_of(&source, "// target"), gain);
}

#[test]
fn a_line_that_another_thread_waits_for_is_worth_its_time() {
    for (way, backend) in ["semaphore", "pipe"].into_iter().zip(BACKENDS) {
        assert_target("turns.c", way, backend, ABOUT_A_THIRD);
    }
}

#[test]
fn so_is_one_that_it_waits_for_in_an_io_uring() {
    let (sandbox, source) = (Turn::take(), "gains/turns.c");
    let program = sandbox.compile(source, &[]);
    let alone = common::run(sandbox.command(&program).arg("ring"));
    assert_eq!(alone.status, 0, "this test cannot run where the kernel refuses io_uring");
    assert_gain(&sandbox, (&program, "ring"), &[], &line_of(source, "// target"), ABOUT_A_THIRD);
}

#[test]
fn a_line_inside_a_busy_lock_is_worth_its_time() {
    BACKENDS.into_iter().for_each(|backend| assert_target("lock.c", "", backend, ABOUT_A_THIRD));
}

#[test]
fn a_hot_line_behind_another_threads_sleep_is_worth_nothing() {
    BACKENDS.into_iter().for_each(|backend| assert_target("hidden.c", "", backend, -8.0..8.0));
}

#[test]
fn a_library_that_binds_past_the_wrappers_is_slowed_like_any_other() {
    let sandbox = Turn::take();
    let library = sandbox.compile_with("cc", "gains/turns.c", "libturns.so", &["-shared", "-fPIC"]);
    let (program, line) = (sandbox.compile("gains/deep_bind.c", &[]), line_of("gains/turns.c", "// target"));
    assert_gain(&sandbox, (&program, library.to_str().unwrap()), &["-B", "libturns"], &line, ABOUT_A_THIRD);
}

#[test]
fn work_that_ends_by_any_cpu_clock_is_slowed_too() {
    ["thread", "clock", "syscall", "rusage"]
        .into_iter()
        .for_each(|way| assert_target("cpu_clocks.c", way, "auto", ABOUT_A_THIRD));
}

#[test]
fn a_caller_gets_the_time_of_code_ten_thousand_frames_below_it() {
    let sandbox = Turn::take();
    let program = sandbox.compile("gains/deep.c", &[]);
    let profile = || _ = sandbox.profile(&["-m", "function", "-F", "outermost", "-s", "0,50"], &program, &[]).success();
    assert_report(&sandbox, profile, |report| ABOUT_A_THIRD.contains(&gain_of(report, "outermost")));
}

#[test]
fn a_short_request_of_coz_gains_from_its_own_line_alone() {
    let (sandbox, source) = (Turn::take(), "gains/coz_requests.c");
    let program = sandbox.compile(source, &[]);
    for (marker, gain) in [("// between", -12.0..12.0), ("// within", 38.0..60.0)] {
        assert_gain(&sandbox, (&program, ""), &[], &line_of(source, marker), gain);
    }
}

const WAYS: [(&str, &[&str]); 3] = [("rest-of-frame", &[]), ("schedule", &[]), ("fixed-time", &["-e", "-n", "9"])];

#[test]
fn a_loop_that_keeps_to_the_monotonic_clock_passes_the_check_and_gains_nothing() {
    let (sandbox, source) = (Turn::take(), "gains/paced.c");
    let (program, work) = (sandbox.compile(source, &[]), line_of(source, "// the work"));
    for (way, options) in WAYS {
        let gains_nothing = |report: &Value| {
            let results = report["results"].as_array().unwrap();
            let is_quoted = |result: &Value| result["verdict"] != "paced" && result["verdict"] != "withheld";
            results.iter().all(|result| is_quoted(result) && result["verdict"] != "worth-optimising")
                && (way == "fixed-time" || gain_of(report, &work).abs() < 5.0)
        };
        let profile = || _ = sandbox.profile(options, &program, &[way, "monotonic"]).success();
        assert_report(&sandbox, profile, gains_nothing);
    }
}

#[test]
fn whatever_the_calendar_paces_is_called_paced() {
    let sandbox = Turn::take();
    let program = sandbox.compile("gains/paced.c", &[]);
    for (way, options) in &WAYS[1..] {
        let is_paced = |report: &Value| report["results"][0]["verdict"] == "paced";
        assert_report(&sandbox, || _ = sandbox.profile(options, &program, &[way, "calendar"]).success(), is_paced);
    }
}

#[test]
fn a_wait_for_a_reply_is_a_target_and_a_wait_for_a_request_is_not() {
    let (sandbox, source) = (Turn::take(), "gains/serve.c");
    // With a client outside, experiments take only a part of the run.
    let program = sandbox.compile(source, &["-DSECONDS=6"]);
    let beside = |profiled, outside| {
        let mut other = sandbox.command(&program).arg(outside).spawn().unwrap();
        sandbox.profile(&["-s", "0,50"], &program, &[profiled]).success();
        other.wait().unwrap();
    };
    let [reply, request, work] =
        ["// awaits a reply", "// awaits a request", "// serves"].map(|marker| line_of(source, marker));
    let is_served =
        |report: &Value| (5.0..20.0).contains(&gain_of(report, &work)) && !(5.0..).contains(&gain_of(report, &request));
    assert_report(&sandbox, || beside("server", "client"), is_served);
    assert_report(&sandbox, || beside("client", "server"), |report| (5.0..22.0).contains(&gain_of(report, &reply)));
}

/// The benchmark's case. Taken for fixed work, the collective would hide the slower rank and make the faster one matter.
#[test]
fn a_collective_kernel_waits_for_the_slower_rank() {
    ["cuda-simulator", "hip-simulator"].into_iter().for_each(assert_collective);
}

fn assert_collective(backend: &str) {
    let sandbox = Turn::take();
    let mut build = std::process::Command::new(common::repository("tests/gpu/build"));
    common::run(build.arg(backend).arg(sandbox.path(""))).success();
    let (source, layer) = (common::repository("benches/accuracy/cases/collective.c"), common::repository("tests/gpu"));
    let flags = ["-I", layer.to_str().unwrap(), "-L.", "-lgpu", "-Wl,-rpath,$ORIGIN"];
    let program = sandbox.compile_with("cc", source, "job", &flags);
    let profile = || {
        // With less work on the host, the faster rank would soon be the limit on a fast processor.
        let mut profiler = sandbox.profiler();
        profiler.env("CASE_STEPS_PER_US", "1700").env("CASE_SECONDS", "4");
        common::run(profiler.args(["-m", "kernel", "-s", "0,50", "--"]).arg(&program)).success();
    };
    assert_report(&sandbox, profile, |report| {
        (13.0..32.0).contains(&gain_of(report, "second_kernel"))
            && (-7.0..7.0).contains(&gain_of(report, "first_kernel"))
    });
}

/// The benchmark's cases, with no options.
#[test]
fn a_gpu_job_is_told_its_limit_and_the_price_of_every_kernel_with_marks_or_without() {
    let sandbox = Turn::take();
    let mut build = std::process::Command::new(common::repository("tests/gpu/build"));
    common::run(build.arg("cuda-simulator").arg(sandbox.path("gpu"))).success();
    let profile = |variant| {
        let mut profiler = sandbox.profiler();
        profiler.env("PYTHONPATH", common::repository("python/src")).env("PYTHONDONTWRITEBYTECODE", "1");
        profiler.envs([("CASE_VARIANT", variant), ("CASE_SECONDS", "5"), ("SIMULATED_QUEUE_DEPTH", "1024")]);
        common::run(profiler.arg("--").arg(common::repository("benches/accuracy/cases/torch.py"))).success();
    };
    assert_report(
        &sandbox,
        || profile("many-kernels"),
        |report| {
            let kernels = report["results"].as_array().unwrap().iter().filter(|it| it["kind"] == "kernel");
            kernels.filter(|it| !it["headline"].is_null()).count() >= 300
                && report["limits"][0]["part"] == "kernels"
                && (6.0..14.0).contains(&gain_of(report, "kernel_150"))
        },
    );
    assert_report(
        &sandbox,
        || profile("unmarked"),
        |report| {
            report["progress_points"][0]["name"] == "(device launch)"
                && (22.0..42.0).contains(&gain_of(report, "kernel_000"))
        },
    );
    let text = common::run(sandbox.profiler().arg("report").arg(sandbox.output())).success().stdout;
    assert!(text.contains("The limit is the kernels"), "{text}");
}

/// The benchmark's cases, through LLVM's own runtimes. Were the device not followed, every gain would be withheld.
#[test]
fn openmps_constructs_are_device_work_whether_they_block_or_not() {
    let sandbox = Turn::without_spinners();
    let [build, compiler] = ["build", "offload-compiler"].map(|name| common::repository("tests/simulators").join(name));
    common::run(std::process::Command::new(build).arg("hsa").arg(sandbox.path(""))).success();
    let source = common::repository("benches/accuracy/cases/offload.c");
    // Not in the sandbox's environment, as fetching the runtimes needs the user's own configuration.
    let mut compile = std::process::Command::new(compiler);
    compile.arg(sandbox.path("")).args(["-O2", "-g"]).arg(&source).arg("-o").arg(sandbox.path("app"));
    common::run(compile.args(common::flags())).success();

    let profile = |variant: &str, settings: &[(&str, &str)]| {
        let mut profiler = sandbox.profiler();
        profiler.envs([("CASE_SECONDS", "3"), ("CASE_VARIANT", variant)]).envs(settings.iter().copied());
        common::run(profiler.args(["-m", "kernel", "-s", "0,50", "--", "./app"])).success();
    };
    let text = std::fs::read_to_string(source).unwrap();
    let named =
        |pragma| format!("omp target at offload.c:{}", 1 + text.lines().position(|line| line == pragma).unwrap());
    // Kernels take a fixed time and the host's work does not, so the real gain depends on the processor.
    let cost = |variant: &str, speedup: &str| -> f64 {
        let settings = [("CASE_SECONDS", "0.3"), ("CASE_VARIANT", variant), ("CASE_SPEEDUP", speedup)];
        let said = common::run(sandbox.command(sandbox.path("app")).envs(settings)).success().stdout;
        said.trim_start_matches("cost").trim().parse().unwrap()
    };
    for (variant, target) in [
        ("kernel", named("#pragma omp target")),
        ("nowait", named("#pragma omp target nowait")),
        ("overlapping", "overlapping omp targets".into()),
    ] {
        let is_near = |report: &Value| {
            let real = 100.0 * (1.0 - cost(variant, "50") / cost(variant, "0"));
            real > 15.0 && (gain_of(report, &target) - real).abs() < 8.0
        };
        assert_report(&sandbox, || profile(variant, &[]), is_near);
    }
    let is_withheld = |report: &serde_json::Value| report["health"]["withheld"].to_string().contains("does not report");
    assert_report(&sandbox, || profile("kernel", &[("OMP_TOOL", "disabled")]), is_withheld);
}

/// The benchmark's case. If ticks smeared the target over both tasks, it would gain 15%.
#[test]
fn a_task_that_hides_behind_another_of_its_pool_is_worth_nothing_without_perf_events() {
    let sandbox = Turn::take();
    let source = common::repository("benches/accuracy/cases/tasks.c");
    let (line, program) =
        (line_of(source.to_str().unwrap(), "/* TARGET */"), sandbox.compile_with("cc", &source, "tasks", &[]));
    let profile = || {
        let mut profiler = sandbox.profiler();
        profiler.env("CASE_SECONDS", "3").args(["-b", "timer", "-s", "0,50", "-S", &line, "--"]).arg(&program);
        common::run(&mut profiler).success();
    };
    assert_report(&sandbox, profile, |report| (-7.0..6.0).contains(&gain_of(report, &line)));
}
