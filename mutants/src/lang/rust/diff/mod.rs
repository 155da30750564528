//! Splits the difference between two versions of a file into pieces that can be reverted one at a
//! time.
//!
//! Test code gives no piece, so it stays whatever is reverted.

mod align;
mod bodies;
mod imports;
mod items;
mod moves;
mod probes;
mod required;

use std::collections::BTreeSet;

use super::syntax::{Node, RustFile, cfgs_of};
use crate::lang::edit::TextEdit;
use crate::lang::{Piece, Role};

/// The pieces of several files, each given as its old and new version. Unlike [`pieces`], it also
/// finds changes that depend on other files.
pub fn pieces_of_files(files: &[(&RustFile, &RustFile)]) -> Vec<Vec<Piece>> {
    let mut found = Vec::from_iter(files.iter().map(|(old, new)| pieces(old, new)));
    for (index, piece) in moves::pieces_of_moved_functions(files, &found) {
        found[index].push(piece);
    }
    required::inherit_roles(&mut found, files);
    found
}

/// The pieces that turn `new` into `old`, in the order of `new`.
pub fn pieces(old: &RustFile, new: &RustFile) -> Vec<Piece> {
    let mut differ = Differ::new(old, new);
    if !new.root.attributes.test_only {
        differ.node(&old.root, &new.root);
    }
    let mut pieces = differ.pieces;
    pieces.sort_by_key(|piece| piece.edits[0].range.start);
    pieces
}

struct Differ<'a> {
    old: &'a RustFile,
    new: &'a RustFile,
    /// The nodes of the new file that are being compared, outermost first.
    path: Vec<&'a Node>,
    pieces: Vec<Piece>,
}

impl<'a> Differ<'a> {
    fn new(old: &'a RustFile, new: &'a RustFile) -> Self {
        Self {
            old,
            new,
            path: Vec::new(),
            pieces: Vec::new(),
        }
    }

    /// Adds a piece at the current path, and returns it.
    fn push(
        &mut self,
        role: Role,
        mut edits: Vec<TextEdit>,
        defines: BTreeSet<String>,
    ) -> &mut Piece {
        for edit in &mut edits {
            edit.cfgs.extend(cfgs_of(&self.path));
        }
        let item = self.path.iter().rev().find(|node| node.item.is_some());
        self.pieces.push(Piece {
            function: item
                .filter(|item| item.is_function())
                .map(|item| item.range.clone()),
            ..Piece::new(role, edits, defines)
        });
        self.pieces.last_mut().expect("a piece was just added")
    }
}
