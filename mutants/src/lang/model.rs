//! What a [`Language`](super::Language) finds in a file.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use strum::Display;

use super::edit::TextEdit;
use super::treesitter::Names;
use crate::git::{FileChange, Version};
use crate::scratch::Edit;

/// The smallest thing that can be reverted.
#[derive(Clone, Debug, Default)]
pub struct Piece {
    pub role: Role,
    pub edits: Vec<TextEdit>,
    /// Set, in place of `edits`, if reverting the piece replaces the file.
    pub whole_file: Option<WholeFile>,
    /// The names whose meaning it changes. A piece inside a function body has none.
    pub defines: BTreeSet<String>,
    /// For fields and variants, the name of their type.
    pub owner: Option<String>,
    /// For an added or deleted member of a trait, or of an `impl` of one: the trait's name.
    pub of_trait: Option<String>,
    /// If it only adds match arms, alternatives or field values: the names that each one mentions.
    pub added_entries: Vec<BTreeSet<String>>,
    /// The same, if it only removes some.
    pub removed_entries: Vec<BTreeSet<String>>,
    pub is_import: bool,
    /// It only adds a function, a class or a file that no changed code names.
    pub is_unused: bool,
    /// Set for a new member of an existing type, which may replace an inherited one.
    pub override_probe: Option<OverrideProbe>,
    /// It only changes type annotations. It is reverted with the change, and is not a part.
    pub is_type_only: bool,
    /// The function around it, in the new file.
    pub function: Option<Range<usize>>,
    /// For a language that joins its pieces by their names.
    pub names: Box<Names>,
}

/// Edits that make the language itself say whether a type inherits a name.
#[derive(Clone, Debug)]
pub enum OverrideProbe {
    /// If it does, loading the file raises an error that holds `marker`.
    Raises { edit: TextEdit, marker: String },
    /// The code compiles only if it does.
    Compiles(Vec<TextEdit>),
    /// If it does, the tests compile without the piece. They also do if nothing uses the piece, and
    /// only then with `stub` in its place.
    Unneeded { stub: Option<TextEdit> },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It changes behaviour, so it is judged.
    #[default]
    Fix,
    /// New code that does nothing until it is used. It stays, unless it causes a compile error.
    Added,
    /// A deleted item or import. It is restored if reverted code needs it, and affects nothing else.
    Deleted,
    /// A deleted field or variant. It is restored if needed, and other code must then change too.
    DeletedMember,
}

/// A revert that replaces, renames or deletes a file.
#[derive(Clone, Debug)]
pub struct WholeFile {
    /// `old` is the file once it is reverted.
    pub change: FileChange,
    /// The lines of the new file that differ.
    pub lines: [u32; 2],
    /// Used in the part's name in place of a line number.
    pub label: Option<&'static str>,
    /// A renamed file stays available under both names.
    pub keeps_new_name: bool,
}

impl Piece {
    pub fn new(
        role: Role,
        edits: Vec<TextEdit>,
        defines: impl IntoIterator<Item = String>,
    ) -> Self {
        Self {
            role,
            edits,
            defines: defines.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn is_in_body(&self) -> bool {
        self.function.is_some() && self.defines.is_empty()
    }
}

impl From<WholeFile> for Piece {
    fn from(whole_file: WholeFile) -> Self {
        Self {
            whole_file: Some(whole_file),
            ..Self::default()
        }
    }
}

impl WholeFile {
    pub fn new(change: FileChange, lines: [u32; 2]) -> Self {
        Self {
            change,
            lines,
            label: None,
            keeps_new_name: false,
        }
    }

    pub fn edits(&self) -> Vec<Edit> {
        match (&self.change.old, &self.change.new) {
            (Some(old), Some(new)) if self.keeps_new_name => {
                let under_new_name = Version {
                    path: new.path.clone(),
                    ..old.clone()
                };
                vec![Edit::Put(old.clone()), Edit::Put(under_new_name)]
            }
            _ => Edit::reverting(&self.change),
        }
    }
}

/// The edits that remove one safeguard.
#[derive(Clone, Debug)]
pub struct Knockout {
    pub kind: KnockoutKind,
    /// The code of the safeguard.
    pub range: Range<usize>,
    pub edits: Vec<TextEdit>,
    /// It is on a changed line, but the change did not add the safeguard.
    pub is_old: bool,
    /// It is worth a run only if a changed test has this word.
    pub only_if_tested: Option<String>,
}

impl Knockout {
    pub fn new(kind: KnockoutKind, range: Range<usize>, edits: Vec<TextEdit>) -> Self {
        Self {
            kind,
            range,
            edits,
            is_old: false,
            only_if_tested: None,
        }
    }
}

/// Its text is the last part of a knockout's name. Reports store it, so it must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum KnockoutKind {
    Statement,
    EarlyReturn,
    Condition,
    Await,
    Timeout,
    Lock,
    Drop,
    Swap,
    Body,
}

/// A `misfire: skip REASON` comment. The lines that it covers get no part and no knockout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exemption {
    /// The line of the comment.
    pub line: u32,
    pub covers: RangeInclusive<u32>,
    pub reason: String,
}

impl Exemption {
    /// Reads what follows `misfire:` in a comment on `line`. `None` if it is not an exemption.
    pub fn reason(text: &str, line: u32) -> Option<Result<String, SyntaxError>> {
        let rest = text.trim().strip_prefix("skip");
        let rest = rest.filter(|rest| !rest.starts_with(char::is_alphanumeric))?;
        Some(match rest.trim_start_matches([' ', '\t', ':', ',', '-']) {
            "" => Err(SyntaxError {
                line: line as usize,
                message: "this exemption gives no reason".into(),
            }),
            reason => Ok(reason.into()),
        })
    }
}

#[derive(Clone, Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

/// A test that a change added or edited, as its source names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedTest {
    /// The inline modules around it, then its name.
    pub path: Vec<String>,
    /// It did not exist before.
    pub added: bool,
    /// It is only a word in a macro call, so there may be no such test.
    pub is_guess: bool,
    /// A comment says that it should pass without the fix.
    pub is_control: bool,
    /// The `cfg` predicates that must hold for it to be compiled, from within its file.
    pub cfgs: Vec<String>,
}

impl ChangedTest {
    /// Whether `name` is this test or one of its cases. `name` is libtest's, without the modules
    /// that lead to the test's file.
    pub fn is_named(&self, name: &[&str]) -> bool {
        let path = Vec::from_iter(self.path.iter().map(|word| word.trim_start_matches("r#")));
        match path.split_last() {
            Some((word, modules)) if self.is_guess => name
                .strip_prefix(modules)
                .is_some_and(|rest| rest.contains(word)),
            _ => name.starts_with(&path),
        }
    }
}

/// What a changed file says about one of a runner's tests.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeclaredTest {
    pub is_added: bool,
    pub is_edited: bool,
    /// A comment says that it should pass without the fix.
    pub is_control: bool,
    /// The test function, if this is one of several cases that it runs.
    pub table: Option<String>,
}

/// A test as its runner names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TestName {
    /// Its class, or else its suite.
    pub group: String,
    pub name: String,
}
