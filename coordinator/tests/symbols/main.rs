//! Debug info, scopes and counted places, on programs that the tests build.

mod damage;
mod fixture;
mod forms;
mod functions;
mod scopes;
mod visits;
mod wrong_lines;
