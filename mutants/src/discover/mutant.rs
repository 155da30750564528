//! A mutant is one way to revert the code. The report calls it a guard.

use std::collections::BTreeSet;

use crate::lang::{FileId, Piece};
use crate::report::{Guard, GuardSource, GuardVerdict, NewCode, Site};
use crate::scratch::Edit;

index_vec::define_index_type! {
    /// A revert of the plan.
    pub struct RevertId = usize;
}

/// One piece of one file that can be reverted. Several mutants may share it.
pub struct Revert {
    pub file: FileId,
    pub piece: Piece,
    /// It is a piece of the change under `--base`, so a part may be joined with it.
    pub in_change: bool,
}

#[derive(Clone, Default)]
pub struct Mutant {
    pub name: String,
    pub source: GuardSource,
    /// The places that the report shows, the main one first. If empty, they follow from `reverts`.
    pub sites: Vec<Site>,
    /// From the intact code to the reverted code. If `None`, it follows from `reverts`.
    pub diff: Option<String>,
    /// A backend adds more if these do not compile alone. A `guard!` has none.
    pub reverts: BTreeSet<RevertId>,
    /// The revert that a part had before it was joined with others.
    pub first_revert: Option<RevertId>,
    /// A `[[guard]]` exactly as the user wrote it. `reverts` give the same code, or are empty.
    pub exact_edits: Option<Vec<Edit>>,
    /// Reverts that remove the test code that does not compile under this mutant.
    pub omitted_tests: BTreeSet<RevertId>,
    /// Reverts that must not be added, because a test needs what they remove.
    pub never_revert: BTreeSet<RevertId>,
    pub new_code: Option<NewCode>,
    /// Why no test can run under it.
    pub not_run: Option<&'static str>,
}

impl Mutant {
    pub fn new(name: impl Into<String>, source: GuardSource) -> Self {
        Self {
            name: name.into(),
            source,
            ..Self::default()
        }
    }

    /// Its entry in the report, before any test has run. `sites` must not be empty.
    pub fn describe(&self) -> Guard {
        let (first, others) = self.sites.split_first().expect("a mutant has a site");
        let mut guard = Guard {
            other_sites: others.into(),
            new_code: self.new_code,
            diff: self.diff.clone(),
            ..Guard::new(&self.name, self.source, &first.file, first.lines)
        };
        if let Some(reason) = self.not_run {
            guard.mark_not_run(GuardVerdict::Unbuildable, reason);
        }
        guard
    }
}
