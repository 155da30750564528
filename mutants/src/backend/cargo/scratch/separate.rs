//! A separate build for one mutant, which is joined with more reverts until it compiles.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::builder::Builder;
use super::join::LocatedError;
use crate::cargo::{BuildFailure, CompileError};
use crate::discover::{FileId, MutantId, Plan, RevertId};
use crate::error::Result;
use crate::lang::Role;
use crate::lang::edit::EditedText;
use crate::lang::rust::changed_tests::test_item_at;
use crate::report::GuardSource;
use crate::scratch::Edit;

const MAX_ROUNDS: usize = 24;

pub enum SeparateBuild {
    Built {
        edits: Vec<Edit>,
        /// Set if some tests do not compile under the mutant, and were left out.
        why_tests_omitted: Option<String>,
    },
    Failed {
        reason: String,
    },
}

pub fn build(builder: &mut Builder, plan: &mut Plan, id: MutantId) -> Result<SeparateBuild> {
    let mut kept = plan.mutants[id].reverts.clone();
    let mut first_failure: Option<String> = None;
    for _ in 0..MAX_ROUNDS {
        let mutant = &plan.mutants[id];
        let edited = plan.edited_files(mutant.reverts.union(&mutant.omitted_tests));
        let edits = plan.edits(id);
        let Err(failure) = builder.build(&edits)? else {
            return Ok(SeparateBuild::Built {
                edits,
                why_tests_omitted: first_failure.filter(|_| !mutant.omitted_tests.is_empty()),
            });
        };
        let locate = |error| locate(builder, plan, &edited, error);
        let errors = Vec::from_iter(failure.errors.iter().map(locate));
        let only_in_tests = errors.iter().all(|it| is_in_test(plan, it));
        // An error in a test is a better reason than an earlier error that joining fixed.
        if first_failure.is_none() || only_in_tests && mutant.omitted_tests.is_empty() {
            first_failure = Some(reason(builder, plan, &failure, &errors));
        }
        let made_progress = match plan.mutants[id].source {
            GuardSource::Change => {
                join(plan, id, &errors)
                    || keep_manifests(plan, id)
                    || leave_out_tests(plan, id, &errors)
            }
            GuardSource::Part => join(plan, id, &errors),
            _ => false,
        };
        if !made_progress {
            // Parts that compile only together stay joined, even if a test then does not compile.
            if !errors.is_empty() && only_in_tests && plan.mutants[id].source == GuardSource::Part {
                kept = plan.mutants[id].reverts.clone();
            }
            break;
        }
    }
    plan.mutants[id].reverts = kept;
    let reason = first_failure.unwrap_or_default();
    Ok(SeparateBuild::Failed { reason })
}

fn locate<'a>(
    builder: &Builder,
    plan: &Plan,
    edited: &BTreeMap<FileId, EditedText>,
    error: &'a CompileError,
) -> LocatedError<'a> {
    let places = |primary: bool| {
        let spans = error.spans.iter().filter(|span| span.primary == primary);
        let places = spans.filter_map(|span| {
            let file = plan.find_file(&builder.original(&span.file))?;
            match edited.get(&file) {
                Some(edited) => Some((file, edited.original_span(&span.bytes))),
                None => Some((file, span.bytes.clone().into())),
            }
        });
        places.collect()
    };
    LocatedError {
        error,
        at: places(true),
        also: places(false),
    }
}

fn is_in_test(plan: &Plan, located: &LocatedError) -> bool {
    located.at.iter().any(|(file, place)| {
        let file = &plan.files[*file];
        let syntax = file.syntax.as_ref().filter(|_| !place.is_reverted);
        syntax.is_some_and(|source| test_item_at(source, file.is_test, place.start).is_some())
    })
}

/// Reverting more never helps a test that needs the fix, so only errors in the product count.
fn join(plan: &mut Plan, id: MutantId, errors: &[LocatedError]) -> bool {
    let reverted = &plan.mutants[id].reverts;
    let in_product: Vec<_> = errors.iter().filter(|it| !is_in_test(plan, it)).collect();
    let mut more = BTreeSet::new();
    for find in [LocatedError::required_reverts, LocatedError::guess] {
        if more.is_empty() {
            let found = in_product.iter().filter_map(|it| find(it, plan, reverted));
            more.extend(found.flatten());
        }
    }
    // If that finds nothing, or cargo itself failed, revert the rest of the fix, then deleted items.
    for roles in [&[Role::Fix][..], &[Role::Deleted, Role::DeletedMember]] {
        if more.is_empty() && (!in_product.is_empty() || errors.is_empty()) {
            more = &plan.reverts_where(|it| roles.contains(&it.piece.role)) - reverted;
        }
    }
    // If this part now includes an earlier part, it also needs the reverts that that part needed.
    let mut earlier = Vec::from_iter(&plan.mutants[..id]);
    earlier.retain(|part| part.first_revert.is_some_and(|first| more.contains(&first)));
    more.extend(earlier.iter().flat_map(|part| &part.reverts));
    more.retain(|revert| !plan.mutants[id].never_revert.contains(revert));
    plan.mutants[id].reverts.extend(&more);
    !more.is_empty()
}

/// A test may need the new version of a dependency. So keep manifests, unless they are the whole fix.
fn keep_manifests(plan: &mut Plan, id: MutantId) -> bool {
    let is_fix = |it: &&RevertId| plan.reverts[**it].piece.role == Role::Fix;
    let path = |revert: RevertId| &plan.files[plan.reverts[revert].file].path;
    let reverts = plan.mutants[id].reverts.iter().filter(is_fix);
    let (manifests, rest): (Vec<RevertId>, Vec<RevertId>) =
        reverts.partition(|&&revert| path(revert).ends_with("Cargo.toml"));
    if manifests.is_empty() || rest.is_empty() {
        return false;
    }
    let mutant = &mut plan.mutants[id];
    mutant.reverts.retain(|revert| !manifests.contains(revert));
    mutant.never_revert.extend(manifests);
    true
}

/// One test that cannot compile without the fix must not stop the others from being judged.
fn leave_out_tests(plan: &mut Plan, id: MutantId, errors: &[LocatedError]) -> bool {
    let places = errors.iter().flat_map(|located| &located.at);
    let reverts =
        Vec::from_iter(places.filter_map(|(file, at)| plan.remove_test_item(*file, at.start)));
    let before = plan.mutants[id].omitted_tests.len();
    plan.mutants[id].omitted_tests.extend(reverts);
    let left_out: BTreeSet<_> = plan.omitted_test_names(id).collect();
    let tests = plan.changed_tests.iter().filter(|(_, test)| !test.is_guess);
    let doctests = plan.doctests.iter().filter(|doctest| doctest.is_changed);
    let names = tests.filter_map(|(_, test)| test.path.last());
    let mut names = names.chain(doctests.map(|doctest| &doctest.test));
    let some_remain = names.any(|name| !left_out.contains(name.as_str()));
    some_remain && plan.mutants[id].omitted_tests.len() > before
}

fn reason(
    builder: &Builder,
    plan: &Plan,
    failure: &BuildFailure,
    errors: &[LocatedError],
) -> String {
    let Some(first) = errors.first() else {
        let output = builder.with_original_paths(&failure.output.lines().take(12).join("\n"));
        return format!("with it reverted, the build fails: {output}");
    };
    let place = first.at.first().and_then(|(file, place)| {
        let file = &plan.files[*file];
        let syntax = file.syntax.as_ref().filter(|_| !file.is_generated)?;
        Some(format!(" ({}:{})", file.name, syntax.line_of(place.start)))
    });
    let what = match is_in_test(plan, first) {
        true => "a test does not compile, which says nothing about behaviour",
        false => "the code does not compile",
    };
    format!(
        "with it reverted, {what}: {}{}",
        builder.with_original_paths(&first.error.message),
        place.unwrap_or_default()
    )
}
