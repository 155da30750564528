//! Finds from a compiler error what else must be reverted, so that a part compiles.

use std::collections::BTreeSet;

use crate::cargo::CompileError;
use crate::discover::{FileId, Plan, Revert, RevertId};
use crate::lang::Role;
use crate::lang::edit::OriginalSpan;
use crate::lang::rust::syntax::words_in;

/// Errors about a missing name. A switch never causes one, so a separate build would have it too.
const MISSING_NAME: [&str; 15] = [
    "E0026", "E0405", "E0407", "E0412", "E0422", "E0423", "E0425", "E0432", "E0433", "E0531",
    "E0532", "E0560", "E0583", "E0599", "E0609",
];

/// Errors about a name that is defined twice, or that the reverted code does not expect.
const SURPLUS_NAME: [&str; 12] = [
    "E0004", "E0027", "E0034", "E0046", "E0063", "E0119", "E0201", "E0252", "E0255", "E0428",
    "E0592", "E0659",
];

pub fn is_missing_name(error: &CompileError) -> bool {
    match &error.code {
        Some(code) => MISSING_NAME.contains(&code.as_str()),
        None => {
            error.message.starts_with("cannot find ") || error.message.starts_with("couldn't read ")
        }
    }
}

/// An error, with its spans that are in the plan's files.
pub struct LocatedError<'a> {
    pub error: &'a CompileError,
    /// Its primary spans.
    pub at: Vec<(FileId, OriginalSpan)>,
    /// The spans of its notes.
    pub also: Vec<(FileId, OriginalSpan)>,
}

struct Candidates<'a> {
    plan: &'a Plan,
    reverted: &'a BTreeSet<RevertId>,
}

impl Candidates<'_> {
    /// The reverts with the highest score above zero, if there are any.
    fn best(&self, score: impl Fn(&Revert) -> usize) -> Option<Vec<RevertId>> {
        let open = self
            .plan
            .reverts
            .iter_enumerated()
            .filter(|(index, revert)| revert.in_change && !self.reverted.contains(index));
        let scored: Vec<_> = open.map(|(index, revert)| (score(revert), index)).collect();
        let best = scored
            .iter()
            .map(|(score, _)| *score)
            .max()
            .filter(|best| *best > 0)?;
        Some(
            scored
                .into_iter()
                .filter(|(score, _)| *score == best)
                .map(|(_, index)| index)
                .collect(),
        )
    }

    fn all(&self, wanted: impl Fn(&Revert) -> bool) -> Option<Vec<RevertId>> {
        self.best(|revert| usize::from(wanted(revert)))
    }
}

impl LocatedError<'_> {
    /// The reverts that the error names or points at. `reverted` are those that the part has already.
    pub fn required_reverts(
        &self,
        plan: &Plan,
        reverted: &BTreeSet<RevertId>,
    ) -> Option<Vec<RevertId>> {
        let candidates = Candidates { plan, reverted };
        let named = match self.error.message.starts_with("couldn't read ") {
            true => self.error.message.split(['/', '.', '`', ' ']).collect(),
            false => quoted(&self.error.message),
        };
        let explained = quoted(&self.error.rendered);
        let is_missing = is_missing_name(self.error);
        let is_surplus = self
            .error
            .code
            .as_deref()
            .is_some_and(|code| SURPLUS_NAME.contains(&code));
        let defining = |roles: &[Role], names: &BTreeSet<&str>| {
            candidates.best(|revert| {
                if roles.contains(&revert.piece.role) {
                    defines(revert, names)
                } else {
                    0
                }
            })
        };
        let in_new_code = |revert: &Revert| {
            self.at
                .iter()
                .any(|(file, place)| !place.is_reverted && touches(revert, *file, place))
        };
        let restores_name = |revert: &Revert, must_bind: bool| {
            let mut edits = revert
                .piece
                .edits
                .iter()
                .filter(|edit| edit.binds || !must_bind);
            self.is_in_same_function(revert)
                && edits.any(|edit| words_in(&edit.text).any(|word| named.contains(word)))
        };

        // New code that needs the reverted code is reverted too. Prefer a piece to its whole function.
        let dependent = candidates.best(|revert| {
            usize::from(in_new_code(revert)) * (1 + usize::from(revert.piece.role == Role::Fix))
        });
        dependent
            .filter(|_| !is_surplus)
            .or_else(|| {
                is_missing.then(|| defining(&[Role::Deleted, Role::DeletedMember], &named))?
            })
            .or_else(|| is_surplus.then(|| defining(&[Role::Added], &named))?)
            // For example a method whose trait is no longer imported.
            .or_else(|| is_missing.then(|| defining(&[Role::Deleted], &explained))?)
            .or_else(|| is_missing.then(|| candidates.all(|revert| restores_name(revert, true)))?)
            .or_else(|| defining(&[Role::Fix], &named))
            .or_else(|| {
                candidates.all(|revert| {
                    !is_missing
                        && revert.piece.role == Role::Fix
                        && self
                            .also
                            .iter()
                            .any(|(file, place)| touches(revert, *file, place))
                })
            })
            .or_else(|| {
                is_surplus.then(|| {
                    candidates.all(|revert| restores_name(revert, false) || in_new_code(revert))
                })?
            })
            .or_else(|| {
                is_missing.then(|| {
                    candidates.all(|revert| {
                        revert.piece.role == Role::Deleted
                            && revert.piece.is_import
                            && self.is_in(revert)
                    })
                })?
            })
    }

    /// For an error that names no revert. Tries a changed item that its text mentions, then the
    /// nearest revert in its function, then a deleted item that it mentions.
    pub fn guess(&self, plan: &Plan, reverted: &BTreeSet<RevertId>) -> Option<Vec<RevertId>> {
        let candidates = Candidates { plan, reverted };
        let mentioned: BTreeSet<_> = words_in(&self.error.rendered).collect();
        let defining = |roles: &[Role]| {
            candidates.best(|revert| {
                if roles.contains(&revert.piece.role) {
                    defines(revert, &mentioned)
                } else {
                    0
                }
            })
        };
        let nearness = |revert: &Revert| {
            let distances = revert.piece.edits.iter().flat_map(|edit| {
                self.at
                    .iter()
                    .map(|(_, place)| edit.range.start.abs_diff(place.start))
            });
            distances
                .min()
                .filter(|_| self.is_in_same_function(revert))
                .map_or(0, |distance| usize::MAX - distance)
        };
        defining(&[Role::Fix])
            .or_else(|| candidates.best(nearness))
            .or_else(|| defining(&[Role::Deleted, Role::DeletedMember]))
    }

    fn is_in(&self, revert: &Revert) -> bool {
        self.at.iter().any(|(file, _)| *file == revert.file)
    }

    /// Whether `revert` is in the same function as the error.
    fn is_in_same_function(&self, revert: &Revert) -> bool {
        let holds = |(file, place): &(FileId, OriginalSpan)| {
            *file == revert.file
                && revert
                    .piece
                    .function
                    .as_ref()
                    .is_some_and(|it| it.contains(&place.start))
        };
        self.at.iter().any(holds)
    }
}

fn touches(revert: &Revert, file: FileId, place: &OriginalSpan) -> bool {
    revert.file == file
        && revert
            .piece
            .edits
            .iter()
            .any(|edit| edit.range.start < place.end && place.start < edit.range.end)
}

/// How many of `names` the revert defines. A field counts only if its type is named too.
fn defines(revert: &Revert, names: &BTreeSet<&str>) -> usize {
    let own = revert
        .piece
        .defines
        .iter()
        .filter(|name| names.contains(name.as_str()))
        .count();
    match &revert.piece.owner {
        Some(owner) if own > 0 && names.contains(owner.as_str()) => own + 1,
        Some(_) => 0,
        None => own,
    }
}

/// The words between backticks.
fn quoted(text: &str) -> BTreeSet<&str> {
    text.split('`')
        .skip(1)
        .step_by(2)
        .flat_map(words_in)
        .collect()
}
