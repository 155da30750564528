//! Known-bad programs, and what misfire must report about each.

#[cfg(target_os = "linux")]
mod borrowing;
#[cfg(target_os = "linux")]
mod descendants;
mod ending;
#[cfg(target_os = "linux")]
mod fallbacks;
#[cfg(target_os = "linux")]
mod intercept;
#[cfg(target_os = "linux")]
mod rest;
mod running;
mod support;
#[cfg(target_os = "linux")]
mod sys;
#[cfg(target_os = "linux")]
mod waits;
