//! The marks that product code holds for [misfire](https://docs.rs/misfire): places where a test
//! can take control.
//!
//! | Macro | Marks |
//! |---|---|
//! | [`point!`], [`point_async!`] | a place where a spec may hold, or a plan may inject |
//! | [`fault!`] | an error that a spec or a plan can switch on |
//! | [`guard!`] | a piece of a fix, which can be reverted alone |
//!
//! ```
//! use misfire_points::{fault, guard, point};
//!
//! fn save(name: &str) -> Result<(), &'static str> {
//!     if guard!("refuse-empty-name") && name.is_empty() {
//!         return Err("no name");
//!     }
//!     point!("save", name);
//!     if fault!("write") {
//!         return Err("disk full");
//!     }
//!     Ok(())
//! }
//! assert_eq!(save(""), Err("no name"));
//! ```
//!
//! # Which builds are armed
//!
//! A mark acts only when the `armed` feature is on, which a dev-dependency on `misfire` turns on,
//! and the crate that holds it has `debug_assertions`. Cargo can turn a feature on by accident, so
//! a build without `debug_assertions` also needs the `arm-release` feature. In any other build the
//! marks compile to nothing, read no environment and never evaluate a key.
//!
//! Unarmed, this crate has no dependencies and needs Rust 1.70. The marks of a crate from a
//! registry or from git act only if a spec or a plan names them.
//!
//! # Names
//!
//! A name is a string literal with no `,`, `[`, `#` or control character. It does not start with
//! `@`, nor start or end with a space.
//!
//! ```compile_fail
//! misfire_points::point!("extract#2");
//! ```

#![no_std]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
#![deny(unsafe_op_in_unsafe_fn)]

#[cfg(all(feature = "armed", unix))]
extern crate std;

#[cfg(all(feature = "armed", unix))]
#[doc(hidden)]
#[clippy::msrv = "1.89"]
pub mod armed;
mod macros;
#[doc(hidden)]
pub mod unarmed;
