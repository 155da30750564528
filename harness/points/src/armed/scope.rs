//! Whether a mark belongs to the user's own code, or to a crate that cargo downloaded.

use std::boxed::Box;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};

use misfire_process::internal::find;

/// Who may use a mark.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// It is in the workspace, or in a path dependency.
    Own,
    /// It is in a downloaded crate, so a search leaves it alone unless it is named.
    Dependency,
    /// It is in a downloaded crate, and a mark of the user's has the same name. It never acts.
    Hidden,
}

// Boxed, so that adding to it changes no static.
static KNOWN: LazyLock<Box<Mutex<BTreeMap<&str, Scope>>>> = LazyLock::new(Box::default);

/// Initialises this module's static, which a search would otherwise take for the user's.
pub fn prepare_scopes() {
    LazyLock::force(&KNOWN);
}

/// The text of `__marker!`: a prefix with the kind, then the name, the file and the line.
pub(super) struct Marker {
    text: &'static str,
    /// Where the file starts.
    file_at: usize,
}

impl Marker {
    pub const fn new(text: &'static str) -> Self {
        let (mut file_at, mut tabs) = (0, 0);
        while file_at < text.len() && tabs < 2 {
            tabs += (text.as_bytes()[file_at] == b'\t') as u8;
            file_at += 1;
        }
        Self { text, file_at }
    }

    pub fn file_and_line(&self) -> (&'static str, &'static str) {
        let place = self.text[self.file_at..].trim_end_matches('\0');
        place.rsplit_once('\t').unwrap_or(("-", "0"))
    }

    pub fn scope(&self) -> Scope {
        // cargo gives the compiler a relative path for each member of the workspace.
        if self.text.as_bytes().get(self.file_at) != Some(&b'/') {
            return Scope::Own;
        }
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        *known.entry(self.text).or_insert_with(|| self.find_scope())
    }

    fn find_scope(&self) -> Scope {
        if !is_downloaded(self.file_and_line().0) {
            return Scope::Own;
        }
        // Memory is searched, since a spec could intercept or break the reading of a file.
        let mut rest = super::sys::constants_around(self.text);
        let kind_and_name = &self.text.as_bytes()[..self.file_at];
        while let Some(at) = find(rest, kind_and_name) {
            rest = &rest[at + kind_and_name.len()..];
            let file = &rest[..find(rest, b"\t").unwrap_or(0)];
            if std::str::from_utf8(file).is_ok_and(|file| !is_downloaded(file)) {
                return Scope::Hidden;
            }
        }
        Scope::Dependency
    }
}

/// Whether the file is in cargo's cache of registries or git repositories, or was vendored.
fn is_downloaded(file: &str) -> bool {
    let is_vendored = |folder: &Path| folder.join(".cargo-checksum.json").exists();
    // The next folder is named after the source, with a dash and a hash.
    let is_in = |cache| {
        let mut below = file.split(cache).skip(1).flat_map(|it| it.split_once('/'));
        below.any(|(source, _)| source.contains('-'))
    };
    file.starts_with('/')
        && (is_in("/registry/src/")
            || is_in("/git/checkouts/")
            || Path::new(file).ancestors().any(is_vendored))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_that_cargo_fetched_are_downloaded() {
        assert!(is_downloaded(
            "/c/registry/src/index-1/pool-1.0.0/src/lib.rs"
        ));
        assert!(is_downloaded("/c/git/checkouts/pool-1/abc/src/lib.rs"));
        assert!(!is_downloaded("crates/registry/src/lib.rs"));
        assert!(!is_downloaded("/home/me/registry/src/lib.rs"));
        assert!(!is_downloaded("/home/me/pool/src/lib.rs"));
    }
}
