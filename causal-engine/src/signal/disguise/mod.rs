//! Keeps samples off the program's alternate stack where it is in use, and lets the program see its own actions and stack.

mod action;
mod stack;

pub(super) use action::shield_handlers;
pub use action::{change_action, change_handler, lift_shield};
pub use stack::change_stack;
pub(crate) use stack::{hand_back, take_over};
