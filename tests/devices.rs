//! GPU programs under the profiler: OpenCL on PoCL, and HIP and CUDA on simulators.

mod common;

use causal_analysis::record::{DeviceWork, Target, TargetKind, TargetStats};
use common::{Sandbox, line_of, loader, repository, run};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

const BACKENDS: [&str; 3] = ["opencl", "hip-simulator", "cuda-simulator"];
const OVERLAP: &str = "devices/overlap.c";

/// A sandbox with one runtime, and `libgpu.so` on top of it, in its `gpu` folder.
struct Rig(Sandbox);

impl Rig {
    fn new(backend: &str) -> Self {
        static BUILT: [Once; BACKENDS.len()] = [const { Once::new() }; BACKENDS.len()];
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gpu").join(backend);
        BUILT[BACKENDS.iter().position(|known| *known == backend).unwrap()].call_once(|| {
            // Not in a sandbox's environment, as fetching headers needs the user's own configuration.
            run(Command::new(repository("tests/gpu/build")).arg(backend).arg(&folder)).success();
        });
        let sandbox = Sandbox::new();
        std::os::unix::fs::symlink(folder, sandbox.path("gpu")).unwrap();
        Self(sandbox)
    }

    fn compile(&self, source: &str, extra: &[&str]) -> PathBuf {
        let (folder, layer) = (self.0.path("gpu"), repository("tests/gpu"));
        let (folder, layer) = (folder.display(), layer.display());
        let search = [format!("-I{layer}"), format!("-I{folder}/include"), format!("-L{folder}")];
        let rpath = format!("-Wl,-rpath,{folder}");
        let flags: Vec<_> = search.iter().chain([&rpath]).map(String::as_str).chain(extra.iter().copied()).collect();
        self.0.compile(source, &flags)
    }

    /// Asserts that the profiler changes nothing that the program prints.
    fn assert_unchanged(&self, program: &Path, arguments: &[&str], environment: &[(&str, &str)]) {
        let plain = run(self.0.command(program).args(arguments).envs(environment.iter().copied())).success();
        let profiled = run(self.0.profiler().arg("--").arg(program).args(arguments).envs(environment.iter().copied()));
        assert_eq!(profiled.success().stdout, plain.stdout);
    }

    fn kernels(&self) -> Vec<TargetStats> {
        let targets = self.0.journal().runs.pop().unwrap().summary.targets;
        targets.into_iter().filter(|stats| stats.target.kind == TargetKind::Kernel).collect()
    }

    #[track_caller]
    fn kernel(&self, name: &str) -> TargetStats {
        let kernels = self.kernels();
        let found = kernels.iter().find(|stats| stats.target.name.contains(name));
        found.unwrap_or_else(|| panic!("no {name} in {kernels:?}")).clone()
    }

    #[track_caller]
    fn assert_warning(&self, text: &str) {
        let warnings = self.0.journal().runs.pop().unwrap().summary.health.warnings;
        assert!(warnings.iter().any(|warning| warning.contains(text)), "no {text:?} in {warnings:?}");
    }

    /// The targets that experiments tried.
    fn tried(&self) -> Vec<(TargetKind, String)> {
        let experiments = self.0.journal().runs.pop().unwrap().experiments;
        let sped_up = experiments.into_iter().filter(|experiment| experiment.is_sped_up());
        sped_up.map(|experiment| (experiment.target.kind, experiment.target.name)).collect()
    }
}

#[test]
fn kernels_and_copies_are_listed_with_their_launch_site_and_waits() {
    for backend in BACKENDS {
        let rig = Rig::new(backend);
        let program = rig.compile(OVERLAP, &["-lgpu"]);
        for polling in [&[][..], &["poll"]] {
            rig.0.profile(&["-m", "kernel"], &program, &[&["100"], polling].concat()).success();
            let kernel = rig.kernel("first_kernel");
            assert_eq!(kernel.samples, 101, "{backend}");
            assert!(kernel.host_wait_ns > 0 && kernel.host_wait_ns <= kernel.computing_ns, "{backend}: {kernel:?}");
            if backend != "opencl" {
                assert!(kernel.computing_ns >= 100 * 2_000_000, "{backend}: {kernel:?}");
            }
            let copy = rig.kernel("copy device to host");
            let site = copy.launched_from.unwrap();
            assert!(site.ends_with(&line_of(OVERLAP, "/* copy */")), "{backend}: {site}");
            assert_eq!(copy.samples, 100, "{backend}");
            assert!(rig.tried().into_iter().all(|(kind, name)| Target { kind, name }.is_on_device()), "{backend}");
        }
    }
}

#[test]
fn speeding_up_a_kernel_takes_its_time_out_of_the_wait() {
    let rig = Rig::new("cuda-simulator");
    let program = rig.compile(OVERLAP, &["-lgpu"]);
    let mut profiler = rig.0.profiler();
    profiler.args(["-m", "kernel", "--kernel-scope", "first", "-s", "0,50", "--"]).arg(program).arg("400");
    run(profiler.env("GPU_PER_THREAD_STREAMS", "1")).success();
    assert!(!rig.tried().is_empty() && rig.tried().iter().all(|(_, name)| name == "first_kernel"));

    // Noise only ever lengthens a round, and none can really be shorter than its kernel.
    let experiments = rig.0.journal().runs.pop().unwrap().experiments;
    let sped_up = experiments.iter().filter(|experiment| experiment.speedup == 50);
    let mut windows = sped_up.flat_map(|experiment| &experiment.points);
    assert!(windows.any(|window| window.virtual_ns < window.visits * 3_500_000));
}

#[test]
fn a_host_scope_leaves_kernels_out_and_hidden_work_cannot_beat_the_kernel() {
    let rig = Rig::new("hip-simulator");
    let program = rig.compile(OVERLAP, &["-lgpu"]);
    let hidden = line_of(OVERLAP, "/* hidden */");
    rig.0.profile(&["-m", "line", "-S", &hidden, "-s", "0,80"], &program, &["400"]).success();
    assert!(!rig.tried().is_empty() && rig.tried().iter().all(|(_, name)| name.ends_with(&hidden)));

    // A round holds a 4 ms kernel, which no host speedup shortens and noise only lengthens.
    let experiments = rig.0.journal().runs.pop().unwrap().experiments;
    let sped_up = experiments.iter().filter(|experiment| experiment.speedup == 80);
    let (ns, rounds) = sped_up
        .flat_map(|experiment| &experiment.points)
        .fold((0, 0), |(ns, rounds), window| (ns + window.virtual_ns, rounds + window.visits));
    assert!(ns / rounds > 3_950_000, "{ns} ns for {rounds} rounds");
}

#[test]
fn hip_keeps_its_last_error_its_captures_and_its_number_of_waits() {
    let rig = Rig::new("hip-simulator");
    let program = rig.compile("devices/hip_state.cpp", &["-D__HIP_PLATFORM_AMD__", "-lamdhip64"]);
    rig.assert_unchanged(&program, &[], &[("SIMULATED_ROCM_7", "1")]);
    rig.assert_unchanged(&program, &[], &[]);
    rig.kernel("scale<float>");
    rig.kernel("graph 1");
    rig.kernel("from_a_module");
    rig.assert_warning("hipStreamWaitValue32");

    let mut queue_ahead = rig.0.profiler();
    queue_ahead.env("SIMULATED_QUEUE_DEPTH", "1000000").arg("--").arg(&program).arg("100000");
    let most_events: u64 = run(&mut queue_ahead).success().stdout.trim().parse().unwrap();
    assert!((1..=2 * 8192).contains(&most_events), "{most_events}");
    rig.assert_warning("More than 8192");
}

#[test]
fn cuda_keeps_its_context_its_captures_and_its_number_of_waits() {
    let rig = Rig::new("cuda-simulator");
    let program = rig.compile("devices/cuda_state.c", &["-ldl"]);
    for arguments in [&[][..], &["per-thread"]] {
        rig.assert_unchanged(&program, arguments, &[]);
        rig.kernel("scale<float>");
        rig.kernel("graph 1");
        rig.assert_warning("a form of cuStreamQuery");
        assert!(rig.kernel("from_a_library").computing_ns > 19_000_000);
        let warnings = rig.0.journal().runs.pop().unwrap().summary.health.warnings.concat();
        let has_events = ["cuGraphAddNode", "cuLaunchKernelEx"].map(|call| warnings.contains(call));
        assert_eq!(has_events, [!arguments.is_empty(); 2], "{warnings}");
    }
}

#[test]
fn gains_are_withheld_for_collectives_that_cannot_be_held_back_and_for_a_device_that_is_not_followed() {
    let rig = Rig::new("cuda-simulator");
    let queues = rig.0.write("hsa.c", "int hsa_queue_create(void) { return 0; }");
    rig.0.compile_with("cc", queues, "libhsa-runtime64.so.1", &["-shared", "-fPIC"]);
    let program = rig.compile("devices/unfollowed.c", &["-ldl", "-Wl,--disable-new-dtags"]);
    let collective = "_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE";
    for (kernel, way, cause) in [
        (collective, "capture", Some("into a graph")),
        (collective, "ahead", Some("several steps ahead")),
        (collective, "plain", None),
        ("_Z17rcclGenericKernelILi1ELb0EEv24ncclDevKernelArgsStorageILm4096EE", "capture", Some("into a graph")),
        ("_ZN4vllm26cross_device_reduce_1stageI6__halfLi2EEEvPNS_8RankDataEii", "capture", Some("into a graph")),
        ("_Z12use_nccl_sumv", "capture", None),
        ("sum", "hsa", Some("HSA")),
    ] {
        rig.0.profile(&["-r"], &program, &[kernel, way]).success();
        let report = rig.0.report();
        let (verdict, advice) = (&report["results"][0]["verdict"], report["results"][0]["advice"].as_str().unwrap());
        assert!(
            (verdict == "withheld" && cause.is_some_and(|cause| advice.contains(cause)))
                || (cause.is_none() && report["health"]["withheld"].is_null()),
            "{report:#}"
        );
    }
}

fn eager() -> (Rig, PathBuf) {
    let rig = Rig::new("cuda-simulator");
    let program = rig.compile("devices/eager.c", &["-lframework", "-ldl", "-pthread", "-Wl,--disable-new-dtags"]);
    (rig, program)
}

#[test]
fn short_kernels_are_all_counted_and_few_get_events_and_on_standby_none_does() {
    let (rig, program) = eager();
    let records: u64 = rig.0.profile(&[], &program, &["short"]).success().stdout.trim().parse().unwrap();
    assert_eq!(rig.kernel("kernel_000").samples, 40_000);
    assert!((1..40_000).contains(&records), "{records}");
    assert_eq!(run(rig.0.profiler().args(["standby", "--"]).arg(&program).arg("short")).success().stdout, "0\n");
}

#[test]
fn work_that_runs_during_its_own_launch_keeps_that_time() {
    let (rig, program) = eager();
    rig.0.profile(&[], &program, &["pageable"]).success();
    assert!(rig.kernel("copy host to device").computing_ns > 200 * 1_500_000);
    run(rig.0.profiler().env("CUDA_LAUNCH_BLOCKING", "1").arg("--").arg(&program).arg("long")).success();
    assert!(rig.kernel("kernel_000").computing_ns > 200 * 3_000_000);
}

#[test]
fn a_callback_comes_at_the_virtual_end_of_its_kernel() {
    let (rig, program) = eager();
    rig.0.profile(&["-m", "kernel", "-s", "0,50"], &program, &["callbacks"]).success();
    let run = rig.0.journal().runs.pop().unwrap();
    assert!(!run.summary.health.warnings.concat().contains("cuLaunchHostFunc"));
    // Noise only ever lengthens a round. A callback at the kernel's real end would make one 1.6 ms.
    let baselines = run.experiments.iter().filter(|experiment| experiment.speedup == 0 && !experiment.check);
    let windows: Vec<_> = baselines.flat_map(|experiment| &experiment.points).collect();
    assert!(!windows.is_empty() && windows.iter().all(|it| it.virtual_ns > it.visits * 3_500_000), "{windows:?}");
}

#[test]
fn a_program_with_no_marks_has_its_launches_counted_whether_it_waits_or_is_called_back() {
    let rig = Rig::new("cuda-simulator");
    for wait in ["gpu.synchronise()", "gpu.announce(); gpu.block_until_ready()"] {
        let script = format!(
            "from ctypes import CDLL, c_double as us\ngpu = CDLL('gpu/libframework.so'); gpu.open_device(us(1000))\n\
             for _ in range(600): gpu.operate(0, 3, us(7), us(1000)); {wait}"
        );
        rig.0.profile(&["-r"], "/usr/bin/python3", &["-c", &script]).success();
        assert_eq!(rig.0.report()["progress_points"][0]["name"], "(device launch)", "{wait}");
    }
}

#[test]
fn a_thread_asks_nothing_of_a_device_that_another_is_waiting_for() {
    let (rig, program) = eager();
    let mut profiler = rig.0.profiler();
    profiler.env("SIMULATED_CONTEXT_LOCKS", "1").env("SIMULATED_RANKS", "ranks");
    run(profiler.arg("--").arg(&program).arg("two-devices")).success();
    assert_eq!(rig.kernel("ncclDevKernel").samples, 400);
}

#[test]
fn each_of_many_graphs_is_a_target() {
    let (rig, program) = eager();
    rig.0.profile(&[], &program, &["graphs"]).success();
    assert_eq!(rig.kernel("graph 40").samples, 1);
}

#[test]
fn a_backward_pass_and_its_collectives_belong_to_the_line_that_waits_for_them() {
    let (rig, script) = (Rig::new("cuda-simulator"), repository("benches/accuracy/cases/torch.py"));
    let mut profiler = rig.0.profiler();
    profiler.env("PYTHONPATH", repository("python/src")).env("PYTHONDONTWRITEBYTECODE", "1");
    run(profiler.env("CASE_VARIANT", "buckets").env("CASE_SECONDS", "3").arg("--").arg(&script)).success();
    let summary = rig.0.journal().runs.pop().unwrap().summary;
    assert!(summary.health.withheld.is_empty(), "{:?}", summary.health.withheld);
    let kernel = rig.kernel("kernel_399");
    assert!(kernel.source.unwrap().contains("gpu.backward("));
    let line = rig.kernel(&Target::launched_at(&kernel.launched_from.unwrap()).name);
    let regions = summary.regions.iter().filter(|region| line.by_region.contains_key(&region.stats.target.name));
    let work: Vec<_> = regions.map(|region| region.device_work.unwrap()).collect();
    assert!(work.len() == 2 && work.contains(&DeviceWork::Kernels) && work.contains(&DeviceWork::Collectives));
}

#[test]
fn opencl_queues_look_as_the_program_made_them() {
    let rig = Rig(Sandbox::new());
    rig.assert_unchanged(&rig.compile("devices/opencl_state.c", &["-lOpenCL"]), &[], &[]);
    for name in ["add_one", "copy host to device", "copy device to device", "copy device to host", "fill memory"] {
        assert_eq!(rig.kernel(name).samples, 4, "{name}");
    }
}

#[test]
fn a_runtime_that_a_plugin_loads_privately_is_found() {
    for backend in BACKENDS {
        let rig = Rig::new(backend);
        let program = rig.compile("devices/plugin.c", &["-ldl"]);
        rig.0.profile(&[], program, &[rig.0.path("gpu/libgpu.so").to_str().unwrap()]).success();
        assert_eq!(rig.kernel("first_kernel").samples, 51, "{backend}");
    }
}

#[test]
fn lookups_in_a_program_without_a_runtime_are_unchanged() {
    let rig = Rig(Sandbox::new());
    let library = rig.0.compile_with("cc", "devices/lookups.c", "liblookups.so", &["-DLIBRARY", "-shared", "-fPIC"]);
    let program = rig.compile("devices/lookups.c", &[library.to_str().unwrap(), "-ldl"]);
    rig.assert_unchanged(&program, &[], &[]);
}

/// Checks the adapter's table against the prototypes in `header`, for the functions that put work on a stream.
fn assert_streams_are_found(backend: &str, header: PathBuf, prefix: &str, flags: &[&str], at_least: usize) {
    let rig = Rig::new(backend);
    let header = std::fs::read_to_string(rig.0.path("gpu").join(header)).unwrap();
    let exported = run(rig.0.command("nm").args(["-D", "--defined-only", "-j"]).arg(loader())).success().stdout;
    let work = format!("^{prefix}(Drv|Ext|Module)?(Memcpy|Memset|MemPrefetch|Launch(Coop|Kernel)|GraphLaunch)");
    // Some are overloaded with templates, so they have no one prototype.
    let (work, left_out) = (regex::Regex::new(&work).unwrap(), regex::Regex::new("Symbol|_pt|^hipLaunchCoop").unwrap());
    let names = exported.lines().filter(|name| work.is_match(name) && !left_out.is_match(name));
    let is_declared = |name: &&str| [format!(" {name}("), format!("({name})")].iter().any(|text| header.contains(text));
    let names: Vec<_> = names.filter(is_declared).collect();

    let stubs: String = names.iter().map(|name| format!("int {name}(void) {{ return 0; }}\n")).collect();
    let stubs = rig.0.compile_with("cc", rig.0.write("stubs.c", stubs), "libstubs.so", &["-shared", "-fPIC"]);
    rig.0.write("calls.inc", names.iter().map(|name| format!("CHECK({name})\n")).collect::<String>());
    let flags = [&["-std=c++17", "-w", "-I.", stubs.to_str().unwrap()], flags].concat();
    let printed = rig.0.profile(&[], rig.compile("devices/stream_words.cpp", &flags), &[]).success().stdout;
    assert!(!printed.contains("missed") && printed.lines().count() >= at_least, "{printed}");
}

#[test]
fn the_stream_of_each_hip_call_is_where_the_header_puts_it() {
    let flags = ["-D__HIP_PLATFORM_AMD__", "-lamdhip64"];
    assert_streams_are_found("hip-simulator", "/usr/include/hip/hip_runtime_api.h".into(), "hip", &flags, 22);
}

#[test]
fn the_stream_of_each_cuda_call_is_where_the_header_puts_it() {
    assert_streams_are_found("cuda-simulator", "include/cuda.h".into(), "cu", &["-ldl"], 22);
}

#[test]
fn the_hip_and_opencl_examples_run() {
    let rig = Rig::new("hip-simulator");
    let rpath = format!("-Wl,-rpath,{}", rig.0.path("gpu").display());
    let build = |compiler, source: &str, extra: &[&str]| {
        let flags = [&["-Wall", "-Wextra", "-Werror"], extra].concat();
        rig.0.compile_with(compiler, repository("examples/devices").join(source), "example", &flags)
    };
    rig.0.profile(&[], build("hipcc", "overlap.hip", &["--offload-arch=gfx900", &rpath]), &["20"]).success();
    assert_eq!(rig.kernel("relax").samples, 20);
    rig.0.profile(&[], build("cc", "polling.c", &["-lOpenCL"]), &["20"]).success();
    assert_eq!(rig.kernel("relax").samples, 20);
}
