//! Turns a key into text. Method lookup tries `Display` first, and a path only after it.

use std::fmt::Display;
use std::path::Path;
use std::string::{String, ToString};

/// A borrowed key of any type.
pub struct Key<'a, T: ?Sized>(pub &'a T);

/// Keys that print themselves.
pub trait DisplayKey {
    /// The key as specs and plans write it.
    fn misfire_key(&self) -> String;
}

impl<T: Display + ?Sized> DisplayKey for Key<'_, T> {
    fn misfire_key(&self) -> String {
        self.0.to_string()
    }
}

/// Keys that are paths.
pub trait PathKey {
    /// The key as specs and plans write it.
    fn misfire_key(&self) -> String;
}

impl<T: AsRef<Path> + ?Sized> PathKey for &Key<'_, T> {
    fn misfire_key(&self) -> String {
        self.0.as_ref().to_string_lossy().into_owned()
    }
}
