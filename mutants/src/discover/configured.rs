//! The guards of `misfire.toml`, under cargo's tests.

use super::plan::{Mutant, Plan};
use crate::error::Result;
use crate::lang::rust::diff::{self, Piece};
use crate::lang::rust::edit;
use crate::lang::rust::syntax::Source;
use crate::prove::Session;
use crate::report;
use crate::scratch::Edit;

pub fn add_guards(plan: &mut Plan, session: &Session) -> Result<()> {
    let layout = plan.layout.clone();
    for given in crate::discover::reverts::of_config(&session.config, &layout.root)? {
        // It belongs to packages that the selected tests are not built from.
        let is_elsewhere = given.edits.iter().all(|edit| {
            layout
                .owner(edit.path())
                .is_some_and(|member| !member.is_built)
        });
        if is_elsewhere && !session.args.guards.contains(&given.guard.name) {
            continue;
        }
        let pieces: Option<Vec<_>> = given
            .edits
            .iter()
            .map(|edit| as_pieces(plan, edit))
            .collect();
        let mut cuts = Vec::new();
        for (file, pieces) in pieces.unwrap_or_default() {
            cuts.extend(
                pieces
                    .into_iter()
                    .map(|piece| plan.add_cut(file, piece, false)),
            );
        }
        let mutant = Mutant::new(given.guard.name.clone(), report::GuardSource::File, cuts);
        plan.mutants.push(Mutant {
            given: Some(given),
            ..mutant
        });
    }
    plan.locate_files();
    Ok(())
}

/// The same revert by syntax, which can be switched and traced, if that gives exactly the same code.
fn as_pieces(plan: &mut Plan, edit: &Edit) -> Option<(usize, Vec<Piece>)> {
    let Edit::Write(path, reverted) = edit else {
        return None;
    };
    let file = plan.add_file(&path.canonicalize().ok()?, &std::fs::read(path).ok()?);
    let intact = plan.files[file].source.as_ref()?;
    let reverted = Source::parse(std::str::from_utf8(reverted).ok()?).ok()?;
    let pieces = diff::pieces(&reverted, intact);
    let edits = pieces.iter().flat_map(|piece| &piece.edits);
    let rebuilt =
        Source::parse(&edit::apply(&intact.text, 0..intact.text.len(), edits).text).ok()?;
    let is_exact = rebuilt.meaning(&rebuilt.root.range) == reverted.meaning(&reverted.root.range);
    (is_exact && !pieces.is_empty()).then_some((file, pieces))
}
