//! Kokkos Tools: each kernel, fence, region, section and event is a throughput point, visited when it ends.
//!
//! Kokkos opens the library that a variable names, and looks the callbacks up in it. The ids that it hands back at the
//! end of a kernel or section are the points' own numbers, so they need no table.

use super::open::{self, Nested};
use super::{environment, is_loader, own_path, text};
use causal_engine::os::recovery::guarded;
use causal_engine::points::{self, Origin, Point};
use causal_engine::shared::Runtime;
use std::ffi::{CStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;

const KOKKOS: Origin = Origin::Automatic(Runtime::Kokkos);

const VARIABLE: &CStr = c"KOKKOS_TOOLS_LIBS";
/// What Kokkos read before 3.7. Later releases print a warning if it is set.
const OLD_VARIABLE: &CStr = c"KOKKOS_PROFILE_LIBRARY";
/// `Kokkos::initialize(Kokkos::InitArguments)`, which went in that release.
const OLD_SYMBOL: &CStr = c"_ZN6Kokkos10initializeENS_13InitArgumentsE";

thread_local! {
    static REGIONS: Nested = Nested::default();
}

/// Names the loader as this process's tool, unless the user has named one: Kokkos aborts when told of two.
pub fn offer_tool() {
    let Some(loader) = own_path().filter(|_| points::is_enabled(Runtime::Kokkos)) else { return };
    let variables = [VARIABLE, OLD_VARIABLE];
    let by_variable = variables.into_iter().filter_map(environment::get).any(|tool| !is_loader(&tool));
    let by_flag = std::env::args_os().any(|word| word.as_bytes().starts_with(b"--kokkos-tools-lib"));
    for variable in variables {
        if by_variable || by_flag {
            // A script between the launcher and this program may have added its tool to the one that it inherited.
            if environment::get(variable).is_some_and(|tool| is_loader(&tool)) {
                environment::remove(variable);
            }
        } else if variable == VARIABLE || environment::get(variable).is_some() || super::is_defined(OLD_SYMBOL) {
            environment::set(variable, &loader, true);
        }
    }
}

/// # Safety
/// `name` is null or a C string.
unsafe fn point_named(name: *const c_char) -> Option<Point> {
    // SAFETY: by this function's contract.
    Point::throughput(unsafe { text(name) }?, KOKKOS)
}

/// The point for an operation that the program, and not Kokkos itself, has named.
///
/// # Safety
/// `name` is null or a C string.
unsafe fn operation(name: *const c_char, kind: &str, place: &str) -> Option<Point> {
    // SAFETY: by this function's contract.
    let name = unsafe { text(name) }?;
    guarded(|| {
        let name = String::from_utf8_lossy(name);
        let is_internal = name.is_empty() || name.starts_with("Kokkos::") || name.contains("Space::");
        if is_internal { None } else { Point::throughput(format!("{name} [{kind}]{place}").as_bytes(), KOKKOS) }
    })?
}

fn visit(point: Option<Point>) {
    point.inspect(|point| point.visit());
}

macro_rules! kernels {
    ($($begin:ident $end:ident $kind:literal,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $begin(name: *const c_char, device: u32, id: &mut u64) {
            // Larger numbers pack a device type and an instance, which would split one kernel into many points.
            let place = u16::try_from(device).ok().and_then(|device| guarded(|| format!("[dev{device}]")));
            // SAFETY: Kokkos passes a C string.
            *id = unsafe { operation(name, $kind, &place.unwrap_or_default()) }.map_or(0, |point| point.number().into());
        }

        #[unsafe(no_mangle)]
        extern "C" fn $end(id: u64) {
            visit(Point::from_number(id));
        }
    )*};
}

kernels! {
    kokkosp_begin_parallel_for kokkosp_end_parallel_for "for",
    kokkosp_begin_parallel_reduce kokkosp_end_parallel_reduce "reduce",
    kokkosp_begin_parallel_scan kokkosp_end_parallel_scan "scan",
    kokkosp_begin_fence kokkosp_end_fence "fence",
}

macro_rules! dual_views {
    ($($callback:ident $kind:literal,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $callback(name: *const c_char, _data: *const c_void, on_device: bool) {
            // SAFETY: Kokkos passes a C string.
            visit(unsafe { operation(name, $kind, if on_device { "[device]" } else { "[host]" }) });
        }
    )*};
}

dual_views! {
    kokkosp_dual_view_sync "dual_view_sync",
    kokkosp_dual_view_modify "dual_view_modify",
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_push_profile_region(name: *const c_char) {
    // SAFETY: Kokkos passes a C string.
    open::push(&REGIONS, unsafe { point_named(name) });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_pop_profile_region() {
    visit(open::pop(&REGIONS).and_then(|(_, point)| point));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_create_profile_section(name: *const c_char, id: &mut u32) {
    // SAFETY: Kokkos passes a C string.
    *id = unsafe { point_named(name) }.map_or(0, |point| point.number().into());
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_stop_profile_section(id: u32) {
    visit(Point::from_number(id.into()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_profile_event(name: *const c_char) {
    // SAFETY: Kokkos passes a C string.
    visit(unsafe { point_named(name) });
}

/// Without this, Kokkos fences every device around each callback, and the profile would be of another program.
/// `requires_global_fencing` is the first member of `Kokkos_Tools_ToolSettings`.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_request_tool_settings(version: u32, requires_global_fencing: &mut bool) {
    if version > 0 {
        *requires_global_fencing = false;
    }
}
