//! Progress points for Rust programs: they tell `rocprofsys-causal` what "faster" means.
//!
//! ```
//! use rocprofsys_causal_api::{progress, scope};
//!
//! for request in ["get", "put"] {
//!     scope!("request"); // latency: from here to the end of the block
//!     // ... handle it ...
//!     progress!(request); // throughput: one point for each label
//! }
//! ```
//!
//! There is no library to link. Without the profiler a macro evaluates its label, loads a pointer and moves on.
//! Labels are compared by content, up to the first NUL. Build with debug info (`debug = true` in the release profile)
//! to get results by line.

mod hook;

#[doc(hidden)]
pub use hook::{BEGIN, END, Label, Literal, PROGRESS};

/// Marks one unit of work as done. The label is a literal or any `AsRef<str>`; the default is `file:line`.
#[macro_export]
macro_rules! progress {
    () => {
        $crate::PROGRESS.call(&$crate::Literal(::core::concat!(::core::file!(), ":", ::core::line!(), "\0")))
    };
    ($($label:tt)+) => {
        $crate::PROGRESS.call(&$crate::label!($($label)+))
    };
}

/// Marks the start of a request whose latency matters.
#[macro_export]
macro_rules! begin {
    ($($label:tt)+) => {
        $crate::BEGIN.call(&$crate::label!($($label)+))
    };
}

/// Marks the end of a request, on any thread.
#[macro_export]
macro_rules! end {
    ($($label:tt)+) => {
        $crate::END.call(&$crate::label!($($label)+))
    };
}

/// Begins a request that ends with the enclosing block, however that is left. See [`Scope`] for one that can move.
#[macro_export]
macro_rules! scope {
    ($($label:tt)+) => {
        let label = $crate::label!($($label)+);
        let _scope = $crate::Scope::begin(label);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! label {
    ($label:literal $(,)?) => {
        $crate::Literal(::core::concat!($label, "\0"))
    };
    ($label:expr $(,)?) => {
        &$label
    };
}

/// A request in flight, which ends when this is dropped. It may travel with the request to another thread or task.
///
/// ```
/// let request = rocprofsys_causal_api::Scope::begin("request");
/// std::thread::spawn(move || drop(request)).join().unwrap();
/// ```
#[must_use = "the request ends as soon as this is dropped"]
#[derive(Debug)]
pub struct Scope<L: Label>(L);

impl<L: Label> Scope<L> {
    /// Begins a request. The label is any `AsRef<str>`.
    #[inline]
    pub fn begin(label: L) -> Self {
        BEGIN.call(&label);
        Self(label)
    }
}

impl<L: Label> Drop for Scope<L> {
    #[inline]
    fn drop(&mut self) {
        END.call(&self.0);
    }
}
