//! A mutant as the report shows it: its places and its diff.

use std::collections::BTreeMap;

use super::plan::{Cut, Plan};
use crate::lang::rust::diff::Role;
use crate::lang::rust::edit::Edit;
use crate::lang::text::hunks::unified;
use crate::report::{Guard, Site};

pub fn guard(plan: &Plan, id: usize) -> Guard {
    let mutant = &plan.mutants[id];
    if let Some(given) = &mutant.given {
        return given.guard.clone();
    }
    let cuts: Vec<_> = mutant.cuts.iter().map(|cut| &plan.cuts[*cut]).collect();
    // What only comes along so that the rest compiles is in the diff, but is no place of the fix.
    let has_fix = cuts.iter().any(|cut| cut.piece.role == Role::Fix);
    let mut spans = BTreeMap::<usize, Site>::new();
    for cut in cuts
        .iter()
        .filter(|cut| !has_fix || cut.piece.role == Role::Fix)
    {
        let own = site(plan, cut);
        let [first, last] = own.lines;
        let span = &mut spans.entry(cut.file).or_insert(own).lines;
        *span = [span[0].min(first), span[1].max(last)];
    }
    let seed = mutant
        .seed
        .and_then(|seed| spans.remove(&plan.cuts[seed].file));
    let is_rust = |file: &usize| plan.files[*file].source.is_some();
    let lead = seed.or_else(|| spans.remove(spans.keys().copied().find(is_rust).as_ref()?));
    let mut sites: Vec<_> = match &mutant.focus {
        Some(focus) => vec![focus.clone()],
        None => lead.into_iter().chain(spans.into_values()).collect(),
    };

    let mut diff = String::new();
    for (file, edited) in plan.edit(&mutant.cuts) {
        let file = &plan.files[file];
        diff += &unified(
            Some((&file.name, file.text.as_bytes())),
            Some((&file.name, edited.text.as_bytes())),
        );
    }
    diff.extend(
        cuts.iter()
            .filter_map(|cut| Some(cut.whole.as_ref()?.diff.as_str())),
    );
    let first = sites.remove(0);
    Guard {
        other_sites: sites,
        diff: Some(diff),
        ..Guard::new(&mutant.name, mutant.source, first.file, first.lines)
    }
}

pub fn site(plan: &Plan, cut: &Cut) -> Site {
    let file = &plan.files[cut.file];
    let lines = |edit: &Edit| match &file.source {
        Some(source) => source.lines(&edit.range),
        None => {
            let last = edit.range.end.saturating_sub(1).max(edit.range.start);
            [edit.range.start, last].map(|at| {
                1 + memchr::memchr_iter(b'\n', &file.text.as_bytes()[..at]).count() as u32
            })
        }
    };
    let spanned = cut
        .piece
        .edits
        .iter()
        .map(lines)
        .reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
    let length = file.text.lines().count().max(1) as u32;
    Site {
        file: file.name.clone(),
        lines: match &cut.whole {
            Some(whole) => whole.lines,
            None => spanned.unwrap_or([1, 1]).map(|line| line.min(length)),
        },
    }
}
