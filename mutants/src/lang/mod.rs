//! What misfire knows about each language: how to split a changed file into pieces that can be
//! reverted one at a time, and how to find its tests and knockouts. Nothing here runs a program.

pub mod edit;
pub mod hunks;
mod model;
pub mod rust;
pub mod text;
pub mod treesitter;

pub use model::{
    ChangedTest, DeclaredTest, Exemption, Knockout, KnockoutKind, OverrideProbe, Piece, Role,
    SyntaxError, TestName, WholeFile,
};

use std::collections::BTreeSet;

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

    /// Fails if the file is in this language, and cannot be split because it does not parse.
    fn check(&self, _file: &ChangedFile) -> Result<(), SyntaxError> {
        Ok(())
    }

    /// Splits the files of the fix. Comments, formatting and test code give no piece, so they stay.
    fn pieces(&self, fix: &[ChangedFile]) -> Vec<(FileId, Piece)>;

    /// Adds to `chosen`, which are positions in `pieces`, those that must be reverted with them.
    /// Not needed where a backend learns that from a compiler.
    fn join(&self, _pieces: &[(FileId, &Piece)], _chosen: &mut BTreeSet<usize>) {}

    /// One piece that reverts all of a file's fix. Only needed if its pieces cannot be combined.
    fn combined_piece(&self, _file: &ChangedFile) -> Option<Piece> {
        None
    }

    /// The safeguards that the fix added, and the bodies of the functions that it touched.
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

/// The identifiers in any text, such as code or a compiler's message.
pub fn words_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.starts_with(|c: char| !c.is_numeric()))
}

/// The line, counted from 1, that each `misfire: control` comment marks: its own if it follows
/// code, or else the next one that is not a comment.
pub fn control_marks(text: &str) -> Vec<u32> {
    let is_comment = |line: &str| {
        let line = line.trim_start();
        line.is_empty() || ["#", "//", "--"].iter().any(|it| line.starts_with(it))
    };
    let is_mark = |line: &str| {
        let Some((before, after)) = line.split_once("misfire: control") else {
            return false;
        };
        let before = before.trim_end();
        !after.starts_with(char::is_alphanumeric)
            && ["#", "//", "--"].iter().any(|it| before.ends_with(it))
    };
    let lines = Vec::from_iter(text.lines());
    let marks = (0..lines.len()).filter(|at| is_mark(lines[*at]));
    let marked = marks.filter_map(|mark| (mark..lines.len()).find(|at| !is_comment(lines[*at])));
    marked.map(|at| at as u32 + 1).collect()
}

/// Whether `word` is in `list`, whose words are separated by spaces.
pub fn is_one_of(word: &str, list: &str) -> bool {
    let mut words = list.as_bytes().split(|byte| *byte == b' ');
    words.any(|listed| listed == word.as_bytes())
}
