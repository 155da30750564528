//! Reads a compiler's error for what else must be reverted, so that a part compiles.

use std::collections::BTreeSet;

use crate::cargo::CompileError;
use crate::discover::{FileId, Plan, Revert, RevertId};
use crate::lang::Role;
use crate::lang::edit::OriginalSpan;
use crate::lang::rust::syntax::words_in;

/// Errors about a name that is not there. A switch never causes one, so a build of its own would
/// meet it too.
const MISSING_NAME: [&str; 15] = [
    "E0026", "E0405", "E0407", "E0412", "E0422", "E0423", "E0425", "E0432", "E0433", "E0531",
    "E0532", "E0560", "E0583", "E0599", "E0609",
];

/// Errors about a name that is there too often, or that reverted code has no place for.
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

/// An error, with those of its places that lie in the plan's files.
pub struct Complaint<'a> {
    pub error: &'a CompileError,
    /// A file's index, and a place in it.
    pub at: Vec<(FileId, OriginalSpan)>,
    /// The places that its notes point at.
    pub also: Vec<(FileId, OriginalSpan)>,
}

struct Candidates<'a> {
    plan: &'a Plan,
    reverted: &'a BTreeSet<RevertId>,
}

impl Candidates<'_> {
    /// The cuts with the highest score above zero, if there are any.
    fn best(&self, score: impl Fn(&Revert) -> usize) -> Option<Vec<RevertId>> {
        let open = self
            .plan
            .reverts
            .iter_enumerated()
            .filter(|(index, cut)| cut.in_change && !self.reverted.contains(index));
        let scored: Vec<_> = open.map(|(index, cut)| (score(cut), index)).collect();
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
        self.best(|cut| usize::from(wanted(cut)))
    }
}

impl Complaint<'_> {
    /// The cuts that the error names or points at. `reverted` are those that the part has already.
    pub fn asks_for(&self, plan: &Plan, reverted: &BTreeSet<RevertId>) -> Option<Vec<RevertId>> {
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
            candidates.best(|cut| {
                if roles.contains(&cut.piece.role) {
                    defines(cut, names)
                } else {
                    0
                }
            })
        };
        let in_new_code = |cut: &Revert| {
            self.at
                .iter()
                .any(|(file, place)| !place.is_reverted && touches(cut, *file, place))
        };
        let brings_back = |cut: &Revert, must_bind: bool| {
            let mut edits = cut
                .piece
                .edits
                .iter()
                .filter(|edit| edit.binds || !must_bind);
            self.is_beside(cut)
                && edits.any(|edit| words_in(&edit.text).any(|word| named.contains(word)))
        };

        // New code that needs what was reverted goes too. Of a function and a piece in it, the piece.
        let in_the_way = candidates.best(|cut| {
            usize::from(in_new_code(cut)) * (1 + usize::from(cut.piece.role == Role::Fix))
        });
        in_the_way
            .filter(|_| !is_surplus)
            .or_else(|| {
                is_missing.then(|| defining(&[Role::Deleted, Role::DeletedMember], &named))?
            })
            .or_else(|| is_surplus.then(|| defining(&[Role::Added], &named))?)
            // As for a method whose trait is no longer imported.
            .or_else(|| is_missing.then(|| defining(&[Role::Deleted], &explained))?)
            .or_else(|| is_missing.then(|| candidates.all(|cut| brings_back(cut, true)))?)
            .or_else(|| defining(&[Role::Fix], &named))
            .or_else(|| {
                candidates.all(|cut| {
                    !is_missing
                        && cut.piece.role == Role::Fix
                        && self
                            .also
                            .iter()
                            .any(|(file, place)| touches(cut, *file, place))
                })
            })
            .or_else(|| {
                is_surplus
                    .then(|| candidates.all(|cut| brings_back(cut, false) || in_new_code(cut)))?
            })
            .or_else(|| {
                is_missing.then(|| {
                    candidates.all(|cut| {
                        cut.piece.role == Role::Deleted && cut.piece.is_import && self.is_in(cut)
                    })
                })?
            })
    }

    /// For an error that asks for nothing: a changed item that its lines mention, else the nearest
    /// cut of its function, else something deleted that it mentions.
    pub fn guess(&self, plan: &Plan, reverted: &BTreeSet<RevertId>) -> Option<Vec<RevertId>> {
        let candidates = Candidates { plan, reverted };
        let mentioned: BTreeSet<_> = words_in(&self.error.rendered).collect();
        let defining = |roles: &[Role]| {
            candidates.best(|cut| {
                if roles.contains(&cut.piece.role) {
                    defines(cut, &mentioned)
                } else {
                    0
                }
            })
        };
        let nearness = |cut: &Revert| {
            let distances = cut.piece.edits.iter().flat_map(|edit| {
                self.at
                    .iter()
                    .map(|(_, place)| edit.range.start.abs_diff(place.start))
            });
            distances
                .min()
                .filter(|_| self.is_beside(cut))
                .map_or(0, |distance| usize::MAX - distance)
        };
        defining(&[Role::Fix])
            .or_else(|| candidates.best(nearness))
            .or_else(|| defining(&[Role::Deleted, Role::DeletedMember]))
    }

    fn is_in(&self, cut: &Revert) -> bool {
        self.at.iter().any(|(file, _)| *file == cut.file)
    }

    /// Whether `cut` is in the same function as the error.
    fn is_beside(&self, cut: &Revert) -> bool {
        let holds = |(file, place): &(FileId, OriginalSpan)| {
            *file == cut.file
                && cut
                    .piece
                    .function
                    .as_ref()
                    .is_some_and(|it| it.contains(&place.start))
        };
        self.at.iter().any(holds)
    }
}

fn touches(cut: &Revert, file: FileId, place: &OriginalSpan) -> bool {
    cut.file == file
        && cut
            .piece
            .edits
            .iter()
            .any(|edit| edit.range.start < place.end && place.start < edit.range.end)
}

/// How many of `names` the cut defines. A field counts only beside the name of its type.
fn defines(cut: &Revert, names: &BTreeSet<&str>) -> usize {
    let own = cut
        .piece
        .defines
        .iter()
        .filter(|name| names.contains(name.as_str()))
        .count();
    match &cut.piece.owner {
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
