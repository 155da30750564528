//! Rust, read by its syntax, and the other files of a cargo project.

mod cargo_files;
pub mod changed_tests;
pub mod diff;
pub mod doctests;
pub mod exemptions;
pub mod guard_sites;
pub mod knockouts;
mod manifest;
pub mod modules;
pub mod switch;
pub mod syntax;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::rc::Rc;

pub use cargo_files::CargoFiles;
use syntax::RustFile;

use super::{
    ChangedFile, ChangedTest, Exemption, FileId, Knockout, Language, Piece, SyntaxError, bytes_of,
};
use crate::git::FileChange;

pub fn is_rust(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rs")
}

/// The changed Rust files of which both versions parse.
#[derive(Default)]
pub struct Rust {
    versions: BTreeMap<FileId, (RustFile, Rc<RustFile>)>,
}

impl Rust {
    /// Accepts `file` if its old version parses too. A version that does not exist is empty.
    pub fn add(&mut self, file: &ChangedFile, new: Rc<RustFile>) {
        if let Some(old) = RustFile::from_bytes(bytes_of(&file.change.old)) {
            self.versions.insert(file.id, (old, new));
        }
    }

    /// The old and the new version of each file.
    fn versions(&self, files: &[ChangedFile]) -> Vec<(&RustFile, &RustFile)> {
        let versions = files.iter().map(|file| &self.versions[&file.id]);
        versions.map(|(old, new)| (old, &**new)).collect()
    }
}

impl Language for Rust {
    fn accepts(&self, file: &ChangedFile) -> bool {
        self.versions.contains_key(&file.id)
    }

    fn pieces(&self, fix: &[ChangedFile]) -> Vec<(FileId, Piece)> {
        let mut found = Vec::new();
        for (file, mut pieces) in fix.iter().zip(diff::pieces_of_files(&self.versions(fix))) {
            let change = file.change;
            if change.new.is_none() || cargo_files::is_implicit_input(change) {
                pieces = vec![cargo_files::whole_file(change.clone())];
            } else if change.is_rename() {
                let (old, new) = (change.old.clone(), None);
                pieces.push(cargo_files::whole_file(FileChange { old, new }));
            }
            found.extend(pieces.into_iter().map(|piece| (file.id, piece)));
        }
        found
    }

    fn knockouts(&self, fix: &[ChangedFile]) -> Vec<(FileId, Knockout)> {
        let versions = self.versions(fix);
        let removed: HashSet<_> = (versions.iter())
            .flat_map(|(old, new)| knockouts::removed_functions(old, new))
            .collect();
        let pieces = diff::pieces_of_files(&versions);
        let mut found = Vec::new();
        for ((file, (old, new)), pieces) in fix.iter().zip(versions).zip(pieces) {
            let added = knockouts::added(old, new, &pieces, |name| removed.contains(name));
            found.extend(added.into_iter().map(|knockout| (file.id, knockout)));
        }
        found
    }

    fn exemptions(&self, file: &ChangedFile) -> Result<Vec<Exemption>, SyntaxError> {
        exemptions::find(&self.versions[&file.id].1)
    }

    fn changed_tests(&self, files: &[ChangedFile]) -> Vec<(FileId, ChangedTest)> {
        let versions = self.versions(files);
        let removed: HashSet<_> = (versions.iter())
            .flat_map(|(old, new)| changed_tests::removed_tests(old, new))
            .collect();
        let mut found = Vec::new();
        for (file, (old, new)) in files.iter().zip(versions) {
            let tests = changed_tests::find(old, new, file.is_test, &removed);
            found.extend(tests.into_iter().map(|test| (file.id, test)));
        }
        found
    }

    fn changed_examples(&self, files: &[ChangedFile]) -> Vec<(FileId, u32)> {
        let mut found = Vec::new();
        for (file, (old, new)) in files.iter().zip(self.versions(files)) {
            let examples = doctests::changed(old, new);
            found.extend(examples.iter().map(|example| (file.id, example.line)));
        }
        found
    }
}
