//! Functions that moved to another `impl` block, module or file, and were also edited.

use std::collections::BTreeMap;

use super::{Differ, Piece};
use crate::lang::rust::syntax::{self, ItemKind, Node, RustFile};

/// A function, as its file's index and its path in that file.
type FunctionPath<'a> = (usize, Vec<&'a Node>);

/// The pieces inside moved functions, each with the index of its new file. `files` are pairs of old
/// and new versions, and `pieces` is what was found in each.
pub fn pieces_of_moved_functions(
    files: &[(&RustFile, &RustFile)],
    pieces: &[Vec<Piece>],
) -> Vec<(usize, Piece)> {
    let mut by_name = BTreeMap::<String, (Vec<FunctionPath>, Vec<FunctionPath>)>::new();
    for (index, (old, new)) in files.iter().enumerate() {
        let edits = || {
            pieces[index]
                .iter()
                .filter(|piece| !piece.is_in_body())
                .flat_map(|piece| &piece.edits)
        };
        for (name, path) in functions(old) {
            let text = old.slice(&path[path.len() - 1].range);
            if edits().any(|edit| edit.range.is_empty() && edit.text.contains(text))
                || new.text.is_empty()
            {
                by_name.entry(name).or_default().0.push((index, path));
            }
        }
        for (name, path) in functions(new) {
            let range = &path[path.len() - 1].range;
            if edits().any(|edit| edit.text.is_empty() && syntax::contains(&edit.range, range)) {
                by_name.entry(name).or_default().1.push((index, path));
            }
        }
    }

    let mut found = Vec::new();
    for (removed, added) in by_name.into_values() {
        let ([(from, old)], [(to, new)]) = (&removed[..], &added[..]) else {
            continue;
        };
        let mut differ = Differ::new(files[*from].0, files[*to].1);
        differ.path = new[..new.len() - 1].to_vec();
        differ.node(old[old.len() - 1], new[new.len() - 1]);
        found.extend(differ.pieces.into_iter().map(|piece| (*to, piece)));
    }
    found
}

fn functions(source: &RustFile) -> Vec<(String, Vec<&Node>)> {
    let mut functions = Vec::new();
    source.root.walk(&mut |path| {
        let node = path[path.len() - 1];
        if node.is_function() && !node.attributes.test_only {
            let of_trait = path
                .iter()
                .rev()
                .nth(1)
                .and_then(|owner| match owner.kind() {
                    Some(ItemKind::Impl { of_trait }) => of_trait.as_deref(),
                    _ => None,
                });
            let name = format!(
                "{} {of_trait:?}",
                syntax::qualified_name(path.iter().copied())
            );
            functions.push((name, path.to_vec()));
        }
        !node.is_function() && !node.attributes.test_only
    });
    functions
}
