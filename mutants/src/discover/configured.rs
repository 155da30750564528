//! The mutants of `[[guard]]` in `misfire.toml`.

use super::{FileId, Mutant, Options, Plan};
use crate::config::FileGuard;
use crate::error::Result;
use crate::lang::hunks::{changed_lines, unified_diff};
use crate::lang::rust::diff;
use crate::lang::rust::syntax::RustFile;
use crate::lang::{Piece, edit};
use crate::report::{GuardSource, Site};
use crate::scratch::Edit;

pub fn add_guards(plan: &mut Plan, options: &Options) -> Result<()> {
    for FileGuard { name, rewrites } in options.config.guards()? {
        let is_unbuilt = |path| plan.layout.owner(path).is_some_and(|it| !it.is_built);
        if rewrites.iter().all(|it| is_unbuilt(&it.path)) && !options.guards.contains(&name) {
            tracing::debug!(guard = %name, "skipped: the selected tests do not depend on its package");
            continue;
        }
        let mut mutant = Mutant::new(name, GuardSource::File);
        for rewrite in &rewrites {
            let path = rewrite.path.canonicalize();
            let file = plan.layout.name(path.as_ref().unwrap_or(&rewrite.path));
            let (intact, reverted) = (rewrite.intact.as_deref(), rewrite.reverted.as_deref());
            let [from, to] = [intact, reverted].map(|bytes| bytes.map(|bytes| (&*file, bytes)));
            *mutant.diff.get_or_insert_default() += &unified_diff(from, to);
            let lines = changed_lines(reverted.unwrap_or_default(), intact.unwrap_or_default());
            mutant.sites.push(Site { file, lines });
        }
        mutant.sites.dedup();

        let edits = Vec::from_iter(rewrites.iter().map(|rewrite| rewrite.edit()));
        let by_syntax: Option<Vec<_>> = edits.iter().map(|edit| as_pieces(plan, edit)).collect();
        for (file, pieces) in by_syntax.unwrap_or_default() {
            for piece in pieces {
                mutant.reverts.insert(plan.add_revert(file, piece, false));
            }
        }
        mutant.exact_edits = Some(edits);
        plan.mutants.push(mutant);
    }
    plan.find_memberships();
    Ok(())
}

/// The same edit as pieces of Rust, which can be switched at run time. `None` unless they give
/// exactly the same code.
fn as_pieces(plan: &mut Plan, edit: &Edit) -> Option<(FileId, Vec<Piece>)> {
    let (Edit::Write(path, reverted), true) = (edit, plan.layout.is_cargo()) else {
        return None;
    };
    let file = plan.add_file(&path.canonicalize().ok()?, &std::fs::read(path).ok()?);
    let intact = plan.files[file].syntax.as_ref()?;
    let reverted = RustFile::from_bytes(reverted)?;
    let pieces = diff::pieces(&reverted, intact);
    let edits = pieces.iter().flat_map(|piece| &piece.edits);
    let result = RustFile::parse(&edit::apply(&intact.text, edits).text).ok()?;
    let is_exact =
        result.code_tokens(&result.root.range) == reverted.code_tokens(&reverted.root.range);
    (is_exact && !pieces.is_empty()).then_some((file, pieces))
}
