//! Calls from a stream to the program, which are made to wait for their virtual time.

use super::{On, SUCCESS, Vendor, Wrapped};
use crate::entry::status;
use causal_engine::device::{Callback, Request, Span, Work};
use causal_engine::host::await_real_time;
use causal_engine::os;
use std::sync::Arc;

/// What the program's function takes.
#[derive(Clone, Copy)]
pub(super) enum Form {
    /// Its own word.
    Plain,
    /// The stream and a status before that.
    WithStatus,
}

struct Order {
    function: usize,
    data: usize,
    due_ns: i64,
    callback: Arc<Callback>,
}

impl Order {
    fn run(self, call: impl FnOnce(usize, usize)) {
        let now = || os::now().cast_signed();
        let arrived_ns = now();
        await_real_time(self.due_ns.cast_unsigned());
        let start = now();
        call(self.function, self.data);
        self.callback.finish(arrived_ns, Span { start, end: now() });
    }
}

extern "C-unwind" fn plain(order: Box<Order>) {
    // SAFETY: the program gave a function of this type, and that argument for it.
    order.run(|function, data| unsafe { std::mem::transmute::<usize, extern "C-unwind" fn(usize)>(function)(data) });
}

extern "C-unwind" fn with_status(stream: usize, status: i32, order: Box<Order>) {
    type Function = extern "C-unwind" fn(usize, i32, usize);
    // SAFETY: as above.
    order.run(|function, data| unsafe { std::mem::transmute::<usize, Function>(function)(stream, status, data) });
}

impl Wrapped<'_> {
    pub(super) fn call_back<V: Vendor>(&self, form: Form) -> Option<usize> {
        let (mut args, &[_, function, data, ..]) = (*self.args, self.args);
        let queue = self.stream::<V>(On::Word(0)).filter(|_| function != 0)?.key;
        let mut launch =
            V::tracker().launch(self.call, Request { queue, after: &[], blocking: None, shape: None, overlaps: false });
        let order = launch.call_back().map(|(callback, due_ns)| Box::new(Order { function, data, due_ns, callback }));
        if let Some(order) = order.map(Box::into_raw) {
            let stand_in = match form {
                Form::Plain => plain as *const (),
                Form::WithStatus => with_status as *const (),
            };
            (args[1], args[2]) = (stand_in as usize, order as usize);
        }
        let (result, _) = launch.call(|| self.entry.forward(&args));
        if status(result) == SUCCESS {
            launch.finish(Work { kernel: None, probe: None, blocked: false, event: None });
            V::restore_last_error();
        } else {
            // The order is not freed: a runtime may report an earlier launch's failure here, and still make the call.
            launch.cancel();
        }
        Some(result)
    }
}
