//! Everything that is stored, read, exported or shown, tested through the public interface.

mod browser;
mod compare;
mod exports;
mod flame;
mod fuzz;
mod journal;
mod page;
mod readers;
mod reports;
mod support;
