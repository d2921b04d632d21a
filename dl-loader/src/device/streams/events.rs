//! Times work with a pair of the runtime's events around it.
//!
//! Events give only differences, as milliseconds in a `float`. So each device keeps one finished event as the origin of
//! its clock, and moves the origin on before precision suffers.

use super::{DEINITIALISED, NOT_READY, Own, SUCCESS, Stream, Vendor, succeeded};
use crate::entry::out;
use causal_engine::device::{DeviceClock, Host, Reading, Span, Timer};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;

/// A `float` resolves 30 ns at this distance.
const ORIGIN_LIFE_NS: i64 = 250_000_000;
/// The most idle events that are kept for each device.
const POOL: usize = 256;

/// The events around one piece of work.
pub(super) struct Probe {
    stream: Stream,
    generation: u64,
    events: [usize; 2],
    /// The call that recorded the first event.
    recorded: Span,
    /// When the program's call returned, or if its work began before that, when it was made.
    returned_ns: i64,
    /// The work had ended by then, and the second event was not recorded.
    blocked: bool,
    /// The first event on the device's clock, once read.
    start_ns: Cell<Option<i64>>,
}

struct Origin {
    event: usize,
    stream: usize,
    device_ns: i64,
}

#[derive(Default)]
struct Device {
    idle: Vec<usize>,
    origin: Option<Origin>,
    clock: DeviceClock,
    /// The shortest call that recorded an event. An event is on its way only once that is over.
    quickest_record_ns: Option<i64>,
}

pub(super) struct EventTimer<V> {
    /// The streams that are being captured. While there is one, the runtime is asked nothing.
    pub captures: BTreeSet<usize>,
    devices: BTreeMap<usize, Device>,
    /// Counts device resets, which invalidate events.
    generation: u64,
    vendor: PhantomData<fn() -> V>,
}

impl Probe {
    /// Records the first event. Recording can block on a full queue, so no lock is held.
    pub fn start<V: Vendor>(host: &impl Host, stream: Stream) -> Option<Self> {
        let device = stream.key.device;
        let mut books = V::tracker().books();
        let generation = books.timer.generation;
        let idle = &mut books.timer.devices.entry(device).or_default().idle;
        let [first, second] = [idle.pop(), idle.pop()];
        drop(books);
        let create = || V::on_device(device, create::<V>).flatten();
        let events = [first.or_else(create)?, second.or_else(create)?];
        let (start, start_ns) = (host.real_ns(), Cell::new(None));
        let recorded = Span { start, end: start };
        let probe = Self { stream, generation, events, recorded, returned_ns: start, blocked: false, start_ns }
            .record::<V>(0)?;
        Some(Self { recorded: Span { start, end: host.real_ns() }, ..probe })
    }

    /// Ends the measurement after the program's call has returned.
    pub fn stop<V: Vendor>(self, returned_ns: i64, blocked: bool) -> Option<Self> {
        let probe = Self { returned_ns, blocked, ..self };
        if blocked { Some(probe) } else { probe.record::<V>(1) }
    }

    fn record<V: Vendor>(self, which: usize) -> Option<Self> {
        // SAFETY: the event is live, and the stream is one that the program is using.
        if succeeded(unsafe { V::own(Own::RecordEvent, &[self.events[which], self.stream.handle]) }).is_some() {
            return Some(self);
        }
        V::tracker().books().timer.release(self);
        None
    }
}

impl<V: Vendor> EventTimer<V> {
    pub fn new() -> Self {
        Self { captures: BTreeSet::new(), devices: BTreeMap::new(), generation: 0, vendor: PhantomData }
    }

    /// Whether the device has come as far as the work.
    pub fn has_started(&self, probe: &Probe) -> bool {
        self.query(Own::QueryEvent, probe.events[0]) == Some(SUCCESS)
    }

    /// Whether the device has done all of the stream's work.
    pub fn is_idle(&self, stream: Stream) -> bool {
        self.query(Own::QueryStream, stream.handle) == Some(SUCCESS)
    }

    /// Lets go of an origin that was recorded on a stream which is about to be destroyed.
    pub fn forget_stream(&mut self, stream: usize) {
        for device in self.devices.values_mut() {
            if let Some(origin) = device.origin.take_if(|origin| origin.stream == stream) {
                device.idle.push(origin.event);
                device.clock = DeviceClock::default();
            }
        }
    }

    /// Destroys all events while their devices still exist.
    pub fn destroy_events(&mut self) {
        for device in std::mem::take(&mut self.devices).into_values() {
            device.idle.into_iter().chain(device.origin.map(|origin| origin.event)).for_each(destroy::<V>);
        }
        self.forget_events();
    }

    /// Lets go of all events, since some have gone with their context.
    pub fn forget_events(&mut self) {
        self.generation += 1;
        self.devices.clear();
    }

    fn query(&self, query: Own, handle: usize) -> Option<i32> {
        // SAFETY: both queries take one handle, which is live.
        if self.captures.is_empty() { unsafe { V::own(query, &[handle]) } } else { Some(NOT_READY) }
    }

    fn span(&mut self, probe: &Probe, now_ns: i64) -> Option<Span> {
        let device = self.devices.get_mut(&probe.stream.key.device)?;
        let [first, second] = probe.events;
        let start_ns = match &device.origin {
            Some(origin) => origin.device_ns + elapsed_ns::<V>(origin.event, first)?,
            None => 0,
        };
        let length_ns = if probe.blocked { 0 } else { elapsed_ns::<V>(first, second)?.max(0) };
        probe.start_ns.set(Some(start_ns));
        let record_ns = probe.recorded.end - probe.recorded.start;
        // The first call proves nothing, as its thread may have been preempted, and the clock cannot be put back.
        let quickest_ns = device.quickest_record_ns.map_or(0, |ns| ns.min(record_ns));
        device.quickest_record_ns = Some(device.quickest_record_ns.unwrap_or(record_ns).min(record_ns));
        device.clock.not_before(start_ns, probe.recorded.start + quickest_ns);
        device.clock.not_after(start_ns + length_ns, if probe.blocked { probe.returned_ns } else { now_ns });
        let start = device.clock.on_host(start_ns);
        if probe.blocked {
            return Some(Span { start, end: probe.returned_ns });
        }
        // On an idle stream the first event fires while the launch is still on its way to the device.
        let end = start + length_ns;
        Some(Span { start: start.max(probe.returned_ns).min(end), end })
    }
}

impl<V: Vendor> Timer for EventTimer<V> {
    type Probe = Probe;

    fn read(&mut self, probe: &Probe, host: &impl Host) -> Reading {
        if probe.generation != self.generation {
            return Reading::Lost;
        }
        match self.query(Own::QueryEvent, probe.events[usize::from(!probe.blocked)]) {
            Some(NOT_READY | DEINITIALISED) => Reading::Pending,
            Some(SUCCESS) => self.span(probe, host.real_ns()).map_or(Reading::Lost, Reading::Done),
            _ => Reading::Lost,
        }
    }

    fn release(&mut self, probe: Probe) {
        if probe.generation != self.generation {
            return;
        }
        let device = self.devices.entry(probe.stream.key.device).or_default();
        let [first, second] = probe.events;
        let is_due = |ns: &i64| device.origin.as_ref().is_none_or(|origin| ns - origin.device_ns > ORIGIN_LIFE_NS);
        let spare = match probe.start_ns.get().filter(is_due) {
            Some(device_ns) => device
                .origin
                .replace(Origin { event: first, stream: probe.stream.key.handle, device_ns })
                .map(|old| old.event),
            None => Some(first),
        };
        device.idle.extend(spare.into_iter().chain([second]));
        // A probe that was never read may be that of a failed launch, after which the runtime must not be called.
        if probe.start_ns.get().is_some() {
            device.idle.drain(device.idle.len().min(POOL)..).for_each(destroy::<V>);
        }
    }
}

fn create<V: Vendor>() -> Option<usize> {
    let mut event = 0_usize;
    // SAFETY: it writes one handle. No flags means timed.
    let mut with = |flags| succeeded(unsafe { V::own(Own::CreateEvent, &[out(&mut event), flags]) });
    with(V::TIMING_FLAGS).or_else(|| with(0)).map(|()| event)
}

fn destroy<V: Vendor>(event: usize) {
    // SAFETY: the event is the adapter's own, and is not used again.
    unsafe { V::own(Own::DestroyEvent, &[event]) };
}

fn elapsed_ns<V: Vendor>(from: usize, to: usize) -> Option<i64> {
    let mut milliseconds = 0_f32;
    // SAFETY: it writes one `float`, and both events are live.
    succeeded(unsafe { V::own(Own::ElapsedTime, &[out(&mut milliseconds), from, to]) })?;
    Some((f64::from(milliseconds) * 1e6) as i64)
}
