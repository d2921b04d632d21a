//! Connects the timeline to the engine's delay ledger.

use super::{Host, Moment};
use crate::Nanos;
use crate::host::{self, DeviceCall, Kernel};

/// A duration that rounding or a clock's drift has made negative counts as none.
fn length(ns: i64) -> Nanos {
    ns.max(0).cast_unsigned()
}

impl Host for DeviceCall {
    type Kernel = Kernel;

    fn moment(&self) -> Moment {
        let (real, virtual_time) = self.clocks();
        Moment { real_ns: real.cast_signed(), virtual_ns: virtual_time.cast_signed() }
    }

    fn thread(&self) -> usize {
        self.thread_key()
    }

    fn visits(&self) -> u64 {
        self.visit_count()
    }

    fn epoch(&self) -> u64 {
        host::experiment_epoch().into()
    }

    fn speedup(&self, kernel: Kernel) -> f64 {
        self.kernel_speedup(&kernel)
    }

    fn settle(&self) {
        DeviceCall::settle(self);
    }

    fn launched(&self) {
        DeviceCall::launched(self);
    }

    fn waited(&self) {
        self.settle_by_sleeping();
        DeviceCall::waited(self);
    }

    fn earn(&self, ns: i64) {
        DeviceCall::earn(self, length(ns));
    }

    fn charge_own_cost(&self, ns: i64) {
        DeviceCall::charge_own_cost(self, length(ns));
    }

    fn idle_until(&self, virtual_ns: i64) {
        DeviceCall::idle_until(self, length(virtual_ns));
    }

    fn earn_during<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.start_earning();
        let result = wait();
        self.stop_earning();
        result
    }

    fn host_work(&self, ns: i64) {
        DeviceCall::host_work(self, length(ns));
    }

    fn hold_visits_until(&self, virtual_ns: i64) {
        self.stamp_visits_no_earlier_than(virtual_ns.cast_unsigned());
    }

    fn record_run(&self, kernel: Kernel, ns: i64) {
        kernel.record_run(length(ns));
    }

    fn record_wait(&self, kernel: Kernel, ns: i64) {
        kernel.record_host_wait(length(ns));
    }

    fn warn(&self, text: &str) {
        host::warn(text);
    }
}
