//! Finds from a compiler error what else must be reverted, so that a part compiles.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::cargo::CompileError;
use crate::discover::{FileId, Plan, Revert, RevertId};
use crate::lang::Role;
use crate::lang::edit::{OriginalSpan, TextEdit, overlaps};
use crate::lang::words_in;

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
        let open = &self.plan.reverts_where(|_| true) - self.reverted;
        let scored = open
            .into_iter()
            .map(|id| (score(&self.plan.reverts[id]), id));
        let best = scored.filter(|it| it.0 > 0).max_set_by_key(|it| it.0);
        (!best.is_empty()).then(|| best.into_iter().map(|(_, id)| id).collect())
    }

    /// The reverts with one of `roles` that define the most of `names`.
    fn defining(&self, roles: &[Role], names: &BTreeSet<&str>) -> Option<Vec<RevertId>> {
        self.best(|revert| match roles.contains(&revert.piece.role) {
            true => defines(revert, names),
            false => 0,
        })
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
        let in_new_code = |revert: &Revert| {
            let mut places = self.at.iter();
            places.any(|(file, place)| !place.is_reverted && touches(revert, *file, place))
        };
        let restores_name = |revert: &Revert, must_bind: bool| {
            let edits = revert
                .piece
                .edits
                .iter()
                .filter(|it| it.binds || !must_bind);
            let mut words = edits.flat_map(|edit| words_in(&edit.text));
            self.is_in_same_function(revert) && words.any(|word| named.contains(word))
        };
        // New code that needs the reverted code is reverted too. Prefer a piece to its whole function.
        let dependent = candidates.best(|revert| {
            usize::from(in_new_code(revert)) * (1 + usize::from(revert.piece.role == Role::Fix))
        });
        let redefined = || candidates.defining(&[Role::Fix], &named);
        let in_notes = |revert: &Revert| {
            let mut places = self.also.iter();
            revert.piece.role == Role::Fix && places.any(|(file, at)| touches(revert, *file, at))
        };
        let is_deleted_import = |revert: &Revert| {
            revert.piece.role == Role::Deleted && revert.piece.is_import && self.is_in(revert)
        };

        if is_missing_name(self.error) {
            dependent
                .or_else(|| candidates.defining(&[Role::Deleted, Role::DeletedMember], &named))
                // For example a method whose trait is no longer imported.
                .or_else(|| candidates.defining(&[Role::Deleted], &quoted(&self.error.rendered)))
                .or_else(|| candidates.all(|revert| restores_name(revert, true)))
                .or_else(redefined)
                .or_else(|| candidates.all(is_deleted_import))
        } else if SURPLUS_NAME.contains(&self.error.code.as_deref().unwrap_or_default()) {
            candidates
                .defining(&[Role::Added], &named)
                .or_else(redefined)
                .or_else(|| candidates.all(in_notes))
                .or_else(|| candidates.all(|it| restores_name(it, false) || in_new_code(it)))
        } else {
            dependent
                .or_else(redefined)
                .or_else(|| candidates.all(in_notes))
        }
    }

    /// For an error that names no revert. Tries a changed item that its text mentions, then the
    /// nearest revert in its function, then a deleted item that it mentions.
    pub fn guess(&self, plan: &Plan, reverted: &BTreeSet<RevertId>) -> Option<Vec<RevertId>> {
        let candidates = Candidates { plan, reverted };
        let mentioned: BTreeSet<_> = words_in(&self.error.rendered).collect();
        let defining = |roles: &[Role]| candidates.defining(roles, &mentioned);
        let nearness = |revert: &Revert| {
            let pairs = revert.piece.edits.iter().cartesian_product(&self.at);
            let distances = pairs.map(|(edit, (_, at))| edit.range.start.abs_diff(at.start));
            let nearest = distances.min().filter(|_| self.is_in_same_function(revert));
            nearest.map_or(0, |distance| usize::MAX - distance)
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
        let function = revert.piece.function.clone().unwrap_or_default();
        let mut places = self.at.iter();
        places.any(|(file, place)| *file == revert.file && function.contains(&place.start))
    }
}

fn touches(revert: &Revert, file: FileId, place: &OriginalSpan) -> bool {
    let is_hit = |edit: &TextEdit| overlaps(&edit.range, &(place.start..place.end));
    revert.file == file && revert.piece.edits.iter().any(is_hit)
}

/// How many of `names` the revert defines. A field counts only if its type is named too.
fn defines(revert: &Revert, names: &BTreeSet<&str>) -> usize {
    let defined = revert.piece.defines.iter();
    let own = defined.filter(|name| names.contains(name.as_str())).count();
    match &revert.piece.owner {
        Some(owner) if own > 0 && names.contains(owner.as_str()) => own + 1,
        Some(_) => 0,
        None => own,
    }
}

/// The words between backticks.
fn quoted(text: &str) -> BTreeSet<&str> {
    let spans = text.split('`').skip(1).step_by(2);
    spans.flat_map(words_in).collect()
}
