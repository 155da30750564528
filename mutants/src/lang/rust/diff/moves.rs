//! Functions that moved to another `impl` block, module or file, and were also edited.

use itertools::Itertools;

use super::{Differ, Piece};
use crate::lang::edit::{TextEdit, contains};
use crate::lang::rust::syntax::{Function, RustFile};

/// The pieces inside moved functions, each with the index of its new file. `files` are pairs of old
/// and new versions, and `pieces` is what was found in each.
pub fn pieces_of_moved_functions(
    files: &[(&RustFile, &RustFile)],
    pieces: &[Vec<Piece>],
) -> Vec<(usize, Piece)> {
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for (index, (old, new)) in files.iter().enumerate() {
        let outside_bodies = pieces[index].iter().filter(|piece| !piece.is_in_body());
        let edits = outside_bodies.flat_map(|piece| &piece.edits).collect_vec();
        for function in outer_functions(old) {
            let text = old.slice(&function.node.range);
            let restores = |it: &&TextEdit| it.range.is_empty() && it.text.contains(text);
            if new.text.is_empty() || edits.iter().any(restores) {
                removed.push((key(&function), (index, function)));
            }
        }
        for function in outer_functions(new) {
            let deletes =
                |it: &&TextEdit| it.text.is_empty() && contains(&it.range, &function.node.range);
            if edits.iter().any(deletes) {
                added.push((key(&function), (index, function)));
            }
        }
    }

    let [removed, added] = [removed, added].map(|it| it.into_iter().into_group_map());
    let mut found = Vec::new();
    for key in removed.keys().sorted() {
        if let ([(from, old)], Some([(to, new)])) =
            (&removed[key][..], added.get(key).map(|it| &it[..]))
        {
            let mut differ = Differ::new(files[*from].0, files[*to].1);
            differ.path = new.ancestors.clone();
            differ.node(old.node, new.node);
            found.extend(differ.pieces.into_iter().map(|piece| (*to, piece)));
        }
    }
    found
}

fn key(function: &Function) -> String {
    format!("{} {:?}", function.name, function.implemented_trait())
}

fn outer_functions(source: &RustFile) -> impl Iterator<Item = Function<'_>> {
    let functions = source.root.functions().into_iter();
    functions.filter(|function| !function.ancestors.iter().any(|it| it.is_function()))
}
