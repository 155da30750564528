//! The difference between two versions of a file, cut into pieces that can be taken back one by one.
//!
//! Test code yields no piece, so it stays whatever is reverted.

mod align;
mod bodies;
mod followers;
mod imports;
mod items;
mod moves;

use std::collections::BTreeSet;
use std::ops::Range;

pub use followers::demote_followers;
pub use moves::pieces_of_moved_functions;

use super::edit::Edit;
use super::syntax::{Node, Source};

/// The smallest thing that can be taken back.
#[derive(Clone, Debug)]
pub struct Piece {
    pub role: Role,
    pub edits: Vec<Edit>,
    /// The names whose meaning it changes. A piece inside a function's body has none.
    pub defines: BTreeSet<String>,
    /// For fields and variants, the name of their type.
    pub owner: Option<String>,
    /// For a member that a trait, or an `impl` of one, gained or lost: the trait's name.
    pub of_trait: Option<String>,
    /// If it only adds arms, alternatives or fields' values: what each may be about.
    pub gains: Vec<BTreeSet<String>>,
    /// The same, if it only deletes some.
    pub loses: Vec<BTreeSet<String>>,
    pub is_import: bool,
    /// The innermost function around it, in the new file.
    pub function: Option<Range<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It changes behaviour, so it is judged.
    Fix,
    /// Something new that does nothing until it is used. It stays unless the compiler objects.
    Added,
    /// A deleted item or import. It comes back when reverted code needs it, and is harmless then.
    Deleted,
    /// A deleted field, variant or derive. It comes back when needed, and other code must follow.
    Reshaped,
}

impl Piece {
    pub fn new(role: Role, edits: Vec<Edit>, defines: impl IntoIterator<Item = String>) -> Self {
        Self {
            role,
            edits,
            defines: defines.into_iter().collect(),
            owner: None,
            of_trait: None,
            gains: Vec::new(),
            loses: Vec::new(),
            is_import: false,
            function: None,
        }
    }

    pub fn is_in_body(&self) -> bool {
        self.function.is_some() && self.defines.is_empty()
    }
}

/// The pieces that take `new` back to `old`, in the order of `new`.
pub fn pieces(old: &Source, new: &Source) -> Vec<Piece> {
    let mut differ = Differ::new(old, new);
    if !new.root.attributes.test_only {
        differ.node(&old.root, &new.root);
    }
    differ
        .pieces
        .sort_by_key(|piece| piece.edits[0].range.start);
    differ.pieces
}

struct Differ<'a> {
    old: &'a Source,
    new: &'a Source,
    /// The nodes of the new file that are being compared, outermost first.
    path: Vec<&'a Node>,
    pieces: Vec<Piece>,
}

impl<'a> Differ<'a> {
    fn new(old: &'a Source, new: &'a Source) -> Self {
        Self {
            old,
            new,
            path: Vec::new(),
            pieces: Vec::new(),
        }
    }

    /// Records a piece at the current path.
    fn push(&mut self, role: Role, mut edits: Vec<Edit>, defines: BTreeSet<String>) {
        for edit in &mut edits {
            edit.cfgs.extend(
                self.path
                    .iter()
                    .flat_map(|node| node.attributes.cfgs.clone()),
            );
        }
        let item = self.path.iter().rev().find(|node| node.item.is_some());
        self.pieces.push(Piece {
            function: item
                .filter(|item| item.is_function())
                .map(|item| item.range.clone()),
            ..Piece::new(role, edits, defines)
        });
    }
}

/// The `cfg` predicates that all of `nodes` carry.
fn shared_cfgs<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Vec<String> {
    let mut nodes = nodes.into_iter();
    let mut shared = nodes
        .next()
        .map(|node| node.attributes.cfgs.clone())
        .unwrap_or_default();
    for node in nodes {
        shared.retain(|cfg| node.attributes.cfgs.contains(cfg));
    }
    shared
}
