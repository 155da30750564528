//! A mutant as the report shows it: its places and its diff.

use std::collections::BTreeMap;

use super::{FileId, Mutant, MutantId, Plan, Revert, RevertId};
use crate::git::{FileChange, Version};
use crate::lang::hunks::unified_diff;
use crate::lang::{Role, bytes_of};
use crate::report::{Guard, Site};

impl Plan {
    /// A mutant's entry in the report, before any test has run.
    pub fn describe(&self, id: MutantId) -> Guard {
        let mut mutant = self.mutants[id].clone();
        if mutant.sites.is_empty() {
            mutant.sites = self.sites(&mutant);
        }
        if mutant.diff.is_none() {
            mutant.diff = Some(self.diff(&mutant));
        }
        mutant.describe()
    }

    pub(super) fn site(&self, revert: RevertId) -> Site {
        let Revert { file, piece, .. } = &self.reverts[revert];
        let file = &self.files[*file];
        let last_line = file.text.lines().count().max(1) as u32;
        let edited = piece.edits.iter().map(|edit| file.lines(&edit.range));
        let edited = edited.reduce(span).unwrap_or([1, 1]);
        Site {
            file: file.name.clone(),
            lines: match &piece.whole_file {
                Some(whole_file) => whole_file.lines,
                None => edited.map(|line| line.min(last_line)),
            },
        }
    }

    /// One site for each file. A part's own file comes first, or else the first Rust file.
    fn sites(&self, mutant: &Mutant) -> Vec<Site> {
        // Code that is reverted only so that the rest compiles is in the diff, but is not a site.
        let is_fix = |id: &RevertId| self.reverts[*id].piece.role == Role::Fix;
        let has_fix = mutant.reverts.iter().any(is_fix);
        let mut by_file = BTreeMap::<FileId, Site>::new();
        for &id in mutant.reverts.iter().filter(|id| !has_fix || is_fix(id)) {
            let site = self.site(id);
            let lines = site.lines;
            let merged = by_file.entry(self.reverts[id].file).or_insert(site);
            merged.lines = span(merged.lines, lines);
        }
        let own = mutant.first_revert.map(|id| self.reverts[id].file);
        let is_rust = |id: &FileId| self.files[*id].syntax.is_some();
        let first_rust = by_file.keys().copied().find(is_rust);
        let main = own.or(first_rust).and_then(|file| by_file.remove(&file));
        main.into_iter().chain(by_file.into_values()).collect()
    }

    fn diff(&self, mutant: &Mutant) -> String {
        let mut diff = String::new();
        for (id, edited) in self.edited_files(&mutant.reverts) {
            let file = &self.files[id];
            let side = |text| Some((&*file.name, String::as_bytes(text)));
            diff += &unified_diff(side(&file.text), side(&edited.text));
        }
        let replaced = (mutant.reverts.iter()).flat_map(|id| &self.reverts[*id].piece.whole_file);
        diff.extend(replaced.map(|it| self.reverse_diff(&it.change)));
        diff
    }

    fn reverse_diff(&self, FileChange { old, new }: &FileChange) -> String {
        let name = |it: &Version| self.layout.name(&self.repository.join(&it.path));
        let [old_name, new_name] = [old, new].map(|version| version.as_ref().map(name));
        let diff = unified_diff(
            new_name.as_deref().map(|name| (name, bytes_of(new))),
            old_name.as_deref().map(|name| (name, bytes_of(old))),
        );
        match (new, old) {
            (Some(from), Some(to)) if from.mode != to.mode => {
                let (from, to) = (from.mode.octal(), to.mode.octal());
                format!("old mode {from}\nnew mode {to}\n{diff}")
            }
            _ => diff,
        }
    }
}

/// The smallest range of lines that holds both.
fn span(a: [u32; 2], b: [u32; 2]) -> [u32; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}
