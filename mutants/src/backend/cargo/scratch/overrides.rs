//! Finds the added items that only hide others, such as a method that a trait or `Deref` already gave
//! its type. Those are part of the fix, since a test of one may pass without it.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::builder::Builder;
use crate::cargo::BuildFailure;
use crate::discover::{Plan, RevertId};
use crate::error::Result;
use crate::lang::{OverrideProbe, words_in};

/// The pieces that might hide something.
pub fn suspects(plan: &Plan) -> BTreeSet<RevertId> {
    plan.reverts_where(|it| it.piece.override_probe.is_some())
}

/// The suspects without which all tests still compile, unless nothing uses any of those.
pub fn find(builder: &mut Builder, plan: &Plan) -> Result<BTreeSet<RevertId>> {
    let mut found = unneeded(builder, plan, suspects(plan))?;
    let stub = |id: &RevertId| match &plan.reverts[*id].piece.override_probe {
        Some(OverrideProbe::Unneeded { stub }) => Some((plan.reverts[*id].file, stub.as_ref()?)),
        _ => None,
    };
    if let Some(stubs) = found.iter().map(stub).collect::<Option<Vec<_>>>()
        && !stubs.is_empty()
        && builder.build(&plan.writes_of(stubs))?.is_ok()
    {
        found.clear();
    }
    Ok(found)
}

fn unneeded(
    builder: &mut Builder,
    plan: &Plan,
    mut suspects: BTreeSet<RevertId>,
) -> Result<BTreeSet<RevertId>> {
    while let Some(failure) = failure_without(builder, plan, &suspects)? {
        // The first name in an error is the one that it is about.
        let errors = failure.errors.iter();
        let quoted = errors.filter_map(|it| words_in(it.message.split('`').nth(1)?).last());
        let (missing, before) = (BTreeSet::from_iter(quoted), suspects.len());
        suspects.retain(|&id| {
            let mut names = plan.reverts[id].piece.defines.iter();
            !names.any(|name| missing.contains(name.trim_start_matches("r#")))
        });
        if suspects.len() == before {
            return one_at_a_time(builder, plan, suspects);
        }
    }
    Ok(suspects)
}

/// For errors that name no suspect, such as a wrong type.
fn one_at_a_time(
    builder: &mut Builder,
    plan: &Plan,
    suspects: BTreeSet<RevertId>,
) -> Result<BTreeSet<RevertId>> {
    let mut found = BTreeSet::new();
    for id in suspects {
        found.insert(id);
        if failure_without(builder, plan, &found)?.is_some() {
            found.remove(&id);
        }
    }
    Ok(found)
}

fn failure_without(
    builder: &mut Builder,
    plan: &Plan,
    pieces: &BTreeSet<RevertId>,
) -> Result<Option<Rc<BuildFailure>>> {
    if pieces.is_empty() {
        return Ok(None);
    }
    let edited = plan.edited_files(pieces);
    let edits = plan.writes(edited.iter().map(|(file, it)| (*file, &*it.text)));
    Ok(builder.build(&edits)?.err())
}
