//! What misfire knows about each language: how to split a changed file into pieces that can be
//! reverted one at a time, and how to find its tests and knockouts. Nothing here runs a program.

pub mod edit;
pub mod hunks;
mod model;
pub mod rust;
pub mod text;

pub use model::{
    ChangedTest, Exemption, Knockout, KnockoutKind, Piece, Role, SyntaxError, TestName, WholeFile,
};

use crate::git::FileChange;

index_vec::define_index_type! {
    /// A file of the plan.
    pub struct FileId = usize;
}

index_vec::define_index_type! {
    /// A mutant of the plan. It is also the number of the mutant's run-time switch.
    pub struct MutantId = usize;
}

/// One file of a change.
#[derive(Clone, Copy)]
pub struct ChangedFile<'a> {
    pub id: FileId,
    pub change: &'a FileChange,
    /// The whole file is test code.
    pub is_test: bool,
}

/// One way of reading changed files. Each file goes to the first language that accepts it.
///
/// A method gets all the accepted files at once, because code can move from one file to another.
pub trait Language {
    fn accepts(&self, file: &ChangedFile) -> bool;

    /// Splits the files of the fix. Comments, formatting and test code give no piece, so they stay.
    fn pieces(&self, fix: &[ChangedFile]) -> Vec<(FileId, Piece)>;

    /// One piece that reverts all of a file's fix. Only needed if its pieces cannot be combined.
    fn combined_piece(&self, _file: &ChangedFile) -> Option<Piece> {
        None
    }

    /// The safeguards that the fix added.
    fn knockouts(&self, _fix: &[ChangedFile]) -> Vec<(FileId, Knockout)> {
        Vec::new()
    }

    /// The `misfire: skip` comments in the new version of a file.
    fn exemptions(&self, _file: &ChangedFile) -> Result<Vec<Exemption>, SyntaxError> {
        Ok(Vec::new())
    }

    /// The tests that the change added or edited, if the source alone tells what a test is.
    fn changed_tests(&self, _files: &[ChangedFile]) -> Vec<(FileId, ChangedTest)> {
        Vec::new()
    }

    /// The first line of each doc example that the change added or edited.
    fn changed_examples(&self, _files: &[ChangedFile]) -> Vec<(FileId, u32)> {
        Vec::new()
    }
}

/// The content of one side of a change. A file that does not exist is empty.
pub fn bytes_of(version: &Option<crate::git::Version>) -> &[u8] {
    version.as_ref().map_or(&[], |version| &version.bytes)
}

/// Whether `word` is in `list`, whose words are separated by spaces.
pub fn is_one_of(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
