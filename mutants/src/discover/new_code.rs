//! Finds the code that a change added and that its tests use.
//!
//! Such code stays when the change is reverted, so only its knockouts can judge a test of it.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::file_names::is_package_metadata;
use super::{FileId, Plan, Revert, RevertId};
use crate::lang::edit::{TextEdit, contains};
use crate::lang::hunks::LineDiff;
use crate::lang::rust::changed_tests::test_item_at;
use crate::lang::{ChangedFile, Knockout, Role, bytes_of, words_in};
use crate::report::NewCode;

pub struct NewCodeMap {
    kind: NewCode,
    pub ranges: Vec<(FileId, Range<usize>)>,
    /// The words on the changed lines of tests.
    test_words: HashSet<String>,
}

impl NewCodeMap {
    /// The plan must have the pieces of the change.
    pub fn find(plan: &Plan, files: &[ChangedFile]) -> Self {
        let test_words = HashSet::from_iter(files.iter().flat_map(|it| test_words(plan, it)));
        let mut tested = added_code_used_by(plan, test_words.clone());
        // Whatever the tests check, it can only be the added code.
        if !plan.lacks_tests && plan.reverts.iter().all(|it| it.piece.role == Role::Added) {
            tested = plan.reverts_where(|_| true);
        }
        // Otherwise a test of a new accessor would pin a fix that no test notices.
        let edits_old_code = plan.reverts.iter().any(|Revert { file, piece, .. }| {
            let is_metadata = is_package_metadata(&plan.files[*file].name);
            let is_moved =
                |id: &RevertId| !plan.reverts[*id].piece.defines.is_disjoint(&piece.defines);
            match piece.role {
                Role::Added => false,
                Role::Fix => !(piece.is_unused || piece.is_type_only || is_metadata),
                _ => !piece.is_import && tested.iter().any(is_moved),
            }
        });
        let mut ranges = Vec::new();
        for revert in tested.iter().map(|id| &plan.reverts[*id]) {
            ranges.extend(extent(plan, revert).into_iter().map(|it| (revert.file, it)));
        }
        Self {
            kind: if edits_old_code {
                NewCode::Mixed
            } else {
                NewCode::Standalone
            },
            ranges,
            test_words,
        }
    }

    pub fn of(&self, file: FileId, knockout: &Knockout) -> Option<NewCode> {
        let mut ranges = self.ranges.iter();
        let around = ranges.find(|it| it.0 == file && contains(&it.1, &knockout.range));
        around.map(|_| self.kind)
    }

    /// True for `None`.
    pub fn is_tested(&self, name: Option<&str>) -> bool {
        name.is_none_or(|name| self.test_words.contains(name))
    }
}

/// The added pieces that define one of `names`, and those that they use in turn.
fn added_code_used_by(plan: &Plan, mut names: HashSet<String>) -> BTreeSet<RevertId> {
    let (mut found, mut defined) = (BTreeSet::new(), BTreeSet::new());
    loop {
        let is_used = |revert @ Revert { piece, .. }: &Revert| {
            // Such as the arm of a new variant.
            let is_entry = piece
                .added_entries
                .iter()
                .any(|it| !it.is_disjoint(&defined));
            piece.role == Role::Added
                && !holds_a_fix(plan, revert)
                && (is_entry || piece.defines.iter().any(|it| names.contains(it)))
        };
        let more = &plan.reverts_where(is_used) - &found;
        if more.is_empty() {
            return found;
        }
        for revert in more.iter().map(|id| &plan.reverts[*id]) {
            names.extend(
                extent(plan, revert)
                    .iter()
                    .flat_map(|it| words(plan, revert, it)),
            );
            defined.extend(revert.piece.defines.iter().cloned());
        }
        found.extend(more);
    }
}

/// Such as a new `impl` block with a method that hides an old one. Its members are pieces too.
fn holds_a_fix(plan: &Plan, outer: &Revert) -> bool {
    let is_inside = |edit: &TextEdit| {
        outer
            .piece
            .edits
            .iter()
            .any(|it| contains(&it.range, &edit.range))
    };
    plan.reverts.iter().any(|Revert { file, piece, .. }| {
        *file == outer.file
            && piece.role == Role::Fix
            && piece.override_probe.is_some()
            && piece.edits.iter().all(is_inside)
    })
}

/// The new code of a piece.
fn extent(plan: &Plan, Revert { file, piece, .. }: &Revert) -> Vec<Range<usize>> {
    let whole_file = piece
        .whole_file
        .as_ref()
        .map(|_| 0..plan.files[*file].text.len());
    piece
        .edits
        .iter()
        .map(|it| it.range.clone())
        .chain(whole_file)
        .collect()
}

fn words(plan: &Plan, revert: &Revert, range: &Range<usize>) -> Vec<String> {
    let file = &plan.files[revert.file];
    match &file.syntax {
        Some(syntax) => syntax.words(range).map(Into::into).collect(),
        None => words_in(&file.text[range.clone()])
            .map(Into::into)
            .collect(),
    }
}

/// The words on the changed lines of test code, doc examples included.
fn test_words(plan: &Plan, changed: &ChangedFile) -> Vec<String> {
    let file = &plan.files[changed.id];
    let hunks = LineDiff::new(bytes_of(&changed.change.old), file.text.as_bytes()).hunks();
    let has_examples = plan.changed_examples.iter().any(|it| it.0 == changed.id);
    let (mut found, mut end) = (Vec::new(), 0);
    for (index, line) in file.text.split_inclusive('\n').enumerate() {
        end += line.len();
        let code = line.trim_start();
        let is_test = || match &file.syntax {
            _ if file.is_test => true,
            Some(_) if code.starts_with("///") || code.starts_with("//!") => has_examples,
            Some(syntax) => [0, code.trim_end().len().saturating_sub(1)]
                .iter()
                .any(|at| test_item_at(syntax, false, end - code.len() + at).is_some()),
            None => code.starts_with(">>>"),
        };
        if hunks.iter().any(|it| it.new.contains(&index)) && is_test() {
            found.extend(words_in(line).map(Into::into));
        }
    }
    found
}
