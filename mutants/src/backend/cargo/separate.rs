//! A build of its own for one mutant, joined with whatever the compiler demands.

use std::collections::{BTreeMap, BTreeSet};

use super::builder::Builder;
use super::join::Complaint;
use crate::cargo::{BuildFailure, CompileError};
use crate::discover::{FileId, MutantId, Plan, RevertId};
use crate::error::Result;
use crate::lang::Role;
use crate::lang::edit::EditedText;
use crate::lang::rust::changed_tests::test_item_at;
use crate::report::GuardSource;
use crate::scratch::Edit;

const MOST_ROUNDS: usize = 24;

pub enum Settled {
    /// With these edits. If some tests had to be left out, also why.
    Builds(Vec<Edit>, Option<String>),
    /// Why it does not build.
    Fails(String),
}

pub fn settle(builder: &mut Builder, plan: &mut Plan, id: MutantId) -> Result<Settled> {
    let begun_with = plan.mutants[id].reverts.clone();
    let mut first_failure = None;
    for _ in 0..MOST_ROUNDS {
        let mutant = &plan.mutants[id];
        let edited = plan.edited_files(mutant.reverts.union(&mutant.omitted_tests));
        let edits = plan.edits(id);
        let Err(failure) = builder.build(&edits)? else {
            return Ok(Settled::Builds(
                edits,
                first_failure.filter(|_| !mutant.omitted_tests.is_empty()),
            ));
        };
        let complaints: Vec<_> = failure
            .errors
            .iter()
            .map(|error| complaint(builder, plan, &edited, error))
            .collect();
        // That a test needs the fix says more than an error that joining went on to mend.
        if first_failure.is_none()
            || complaints.iter().all(|it| is_in_test(plan, it)) && mutant.omitted_tests.is_empty()
        {
            first_failure = Some(why(builder, plan, &failure, &complaints));
        }
        let is_mended = match plan.mutants[id].source {
            GuardSource::Change => {
                join(plan, id, &complaints)
                    || keep_manifests(plan, id)
                    || leave_out_tests(plan, id, &complaints)
            }
            GuardSource::Part => join(plan, id, &complaints),
            _ => false,
        };
        if !is_mended {
            // Parts that compile together are one, even if a test cannot do without them.
            if !complaints.is_empty()
                && complaints.iter().all(|it| is_in_test(plan, it))
                && plan.mutants[id].source == GuardSource::Part
            {
                return Ok(Settled::Fails(first_failure.unwrap_or_default()));
            }
            break;
        }
    }
    plan.mutants[id].reverts = begun_with;
    Ok(Settled::Fails(first_failure.unwrap_or_default()))
}

fn complaint<'a>(
    builder: &Builder,
    plan: &Plan,
    edited: &BTreeMap<FileId, EditedText>,
    error: &'a CompileError,
) -> Complaint<'a> {
    let places = |primary: bool| {
        let spans = error.spans.iter().filter(|span| span.primary == primary);
        let places = spans.filter_map(|span| {
            let file = plan.find_file(&builder.original(&span.file))?;
            Some((
                file,
                edited.get(&file).map_or_else(
                    || span.bytes.clone().into(),
                    |edited| edited.original_span(&span.bytes),
                ),
            ))
        });
        places.collect()
    };
    Complaint {
        error,
        at: places(true),
        also: places(false),
    }
}

fn is_in_test(plan: &Plan, complaint: &Complaint) -> bool {
    complaint.at.iter().any(|(file, place)| {
        let file = &plan.files[*file];
        !place.is_reverted
            && file
                .syntax
                .as_ref()
                .is_some_and(|source| test_item_at(source, file.is_test, place.start).is_some())
    })
}

/// Reverting more never helps a test that needs the fix, so only errors in the product count.
fn join(plan: &mut Plan, id: MutantId, complaints: &[Complaint]) -> bool {
    let reverted = &plan.mutants[id].reverts;
    let in_product: Vec<_> = complaints
        .iter()
        .filter(|it| !is_in_test(plan, it))
        .collect();
    let mut more: BTreeSet<_> = in_product
        .iter()
        .filter_map(|it| it.asks_for(plan, reverted))
        .flatten()
        .collect();
    if more.is_empty() {
        more.extend(
            in_product
                .iter()
                .filter_map(|it| it.guess(plan, reverted))
                .flatten(),
        );
    }
    // Where even that fails, or cargo itself objects, the rest of the fix goes, then the rest of the change.
    if !in_product.is_empty() || complaints.is_empty() {
        for roles in [&[Role::Fix][..], &[Role::Deleted, Role::DeletedMember]] {
            let open = plan
                .reverts
                .indices()
                .filter(|cut| plan.reverts[*cut].in_change && !reverted.contains(cut));
            if more.is_empty() {
                more.extend(open.filter(|cut| roles.contains(&plan.reverts[*cut].piece.role)));
            }
        }
    }
    // What an earlier part could not do without, this one cannot either once it holds that part.
    let earlier = plan.mutants[..id]
        .iter()
        .filter(|part| part.first_revert.is_some_and(|seed| more.contains(&seed)));
    let needed: Vec<_> = earlier
        .flat_map(|part| part.reverts.iter().copied())
        .collect();
    more.extend(needed);
    more.retain(|cut| !plan.mutants[id].never_revert.contains(cut));
    plan.mutants[id].reverts.extend(&more);
    !more.is_empty()
}

/// A test may need the new version of a dependency. That stays then, if the fix has more to it.
fn keep_manifests(plan: &mut Plan, id: MutantId) -> bool {
    let cuts = plan.mutants[id]
        .reverts
        .iter()
        .filter(|cut| plan.reverts[**cut].piece.role == Role::Fix);
    let (manifests, rest): (Vec<RevertId>, Vec<RevertId>) = cuts.partition(|cut| {
        plan.files[plan.reverts[**cut].file]
            .path
            .ends_with("Cargo.toml")
    });
    if manifests.is_empty() || rest.is_empty() {
        return false;
    }
    let mutant = &mut plan.mutants[id];
    mutant.reverts.retain(|cut| !manifests.contains(cut));
    mutant.never_revert.extend(manifests);
    true
}

/// One test that cannot compile without the fix need not keep the others from being judged.
fn leave_out_tests(plan: &mut Plan, id: MutantId, complaints: &[Complaint]) -> bool {
    let places = complaints.iter().flat_map(|complaint| &complaint.at);
    let cuts: Vec<_> = places
        .filter_map(|(file, place)| plan.remove_test_item(*file, place.start))
        .collect();
    let before = plan.mutants[id].omitted_tests.len();
    plan.mutants[id].omitted_tests.extend(cuts);
    let left_out: BTreeSet<_> = plan.omitted_test_names(id).collect();
    let tests = plan
        .changed_tests
        .iter()
        .filter(|(_, test)| !test.is_guess)
        .filter_map(|(_, test)| test.path.last());
    let some_remain = tests
        .chain(
            plan.doctests
                .iter()
                .filter(|doctest| doctest.is_changed)
                .map(|doctest| &doctest.test),
        )
        .any(|test| !left_out.contains(test.as_str()));
    some_remain && plan.mutants[id].omitted_tests.len() > before
}

fn why(builder: &Builder, plan: &Plan, failure: &BuildFailure, complaints: &[Complaint]) -> String {
    let Some(first) = complaints.first() else {
        let lines: Vec<_> = failure.output.lines().take(12).collect();
        return format!(
            "with it reverted, the build fails: {}",
            builder.with_original_paths(&lines.join("\n"))
        );
    };
    let place = first.at.first().and_then(|(file, place)| {
        let file = &plan.files[*file];
        let line = file
            .syntax
            .as_ref()
            .filter(|_| !file.is_generated)?
            .line_of(place.start);
        Some(format!(" ({}:{line})", file.name))
    });
    let what = match is_in_test(plan, first) {
        true => "a test does not compile, which says nothing of behaviour",
        false => "the code does not compile",
    };
    format!(
        "with it reverted, {what}: {}{}",
        builder.with_original_paths(&first.error.message),
        place.unwrap_or_default()
    )
}
