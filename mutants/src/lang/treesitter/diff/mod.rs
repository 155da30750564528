//! Splits the difference between two versions of a file into pieces, each of which leaves the file
//! well formed when it is reverted.

mod lists;
mod parameters;
mod probes;
mod roles;

use std::collections::BTreeSet;
use std::ops::Range;

use super::join::{Names, Side};
use super::layout::narrowed;
use super::mentions::Mentions;
use super::names::Sort;
use super::tree::{Grammar, Node, Source};
use crate::lang::edit::TextEdit;
use crate::lang::hunks::hunks;
use crate::lang::{Piece, Role, is_one_of};

/// The pieces that turn `new` into `old`. Insertions at one point must be applied in this order.
///
/// `is_moved` says that the file is in another folder now, so its old imports may be wrong there.
pub fn pieces(old: &Source, new: &Source, mentions: &Mentions, is_moved: bool) -> Vec<Piece> {
    let mut differ = Differ {
        old,
        new,
        mentions,
        is_moved,
        path: Vec::new(),
        owners: Vec::new(),
        pieces: Vec::new(),
    };
    differ.list(old.top(), new.top());
    differ.pieces
}

struct Differ<'a> {
    old: &'a Source,
    new: &'a Source,
    mentions: &'a Mentions,
    is_moved: bool,
    /// The old and new nodes that are being compared, outermost first.
    path: Vec<[&'a Node; 2]>,
    /// The names of the definitions around them.
    owners: Vec<&'a str>,
    pieces: Vec<Piece>,
}

/// What differs in one element of a list, outside the lists in it. All of that is one piece.
#[derive(Default)]
struct Header<'a> {
    edits: Vec<TextEdit>,
    /// The old and the new nodes of those edits.
    nodes: [Vec<&'a Node>; 2],
}

impl<'a> Differ<'a> {
    /// The old and new version of the outermost function around the current nodes.
    fn function(&self) -> Option<[&'a Node; 2]> {
        self.path.iter().copied().find(|it| it[1].is_function())
    }

    /// Adds a piece whose old and new code consist of `nodes`.
    fn push(&mut self, role: Role, edits: Vec<TextEdit>, nodes: [Vec<&Node>; 2]) -> &mut Piece {
        let (function, sources) = (self.function(), [self.old, self.new]);
        let scope = self.owners.join(".");
        let [old, new] = [0, 1].map(|side| {
            let other_function = function.map(|it| it[1 - side]);
            let (source, other) = (sources[side], sources[1 - side]);
            Side::of(source, &nodes[side], other, other_function, &scope)
        });
        self.pieces.push(Piece {
            function: function.map(|it| it[1].range.clone()),
            ..Names::new(old, new).into_piece(role, edits)
        });
        self.pieces.last_mut().expect("a piece was just added")
    }

    /// Compares two versions of the element `at` of `list`.
    fn element(&mut self, mut old: &'a Node, list: &'a Node, at: usize) {
        let mut new = &list.children[at];
        // An added `export` is an added name, so it stays.
        if let (Some(exported), None) = (new.get("declaration"), old.get("declaration")) {
            new = exported;
        } else if let (Some(a), Some(b)) = (old.get("declaration"), new.get("declaration"))
            && old.children.len() == new.children.len()
            && a.kind != b.kind
        {
            (old, new) = (a, b);
        }
        let definition = self.new.definition(new);
        let name = definition.as_ref().map(|it| it.names[0]);
        if old.hash == new.hash || self.only_lists_more_names(name, old, new) {
            return;
        }
        let mut header = Header::default();
        self.owners.extend(name);
        if can_compare_parts(old, new) {
            self.node(old, new, &mut header);
        } else {
            let text = self
                .old
                .text_for(old.range.clone(), self.new.indent_of(list));
            let mut edit = self.new.replacement(list, at..at + 1, text);
            edit.range.start = new.range.start;
            header.edits.push(edit);
            header.nodes = [vec![old], vec![new]];
        }
        self.owners
            .truncate(self.owners.len() - usize::from(name.is_some()));
        if header.edits.is_empty() {
            return;
        }
        let nodes =
            [(old, &header.nodes[0]), (new, &header.nodes[1])].map(|(element, replaced)| {
                let replaced = replaced.iter().flat_map(|it| it.all());
                Vec::from_iter(element.walk(|it| !it.is_list()).chain(replaced))
            });
        let edits = header.edits.into_iter();
        let edits = Vec::from_iter(edits.map(|it| narrowed(&self.new.text, it)));
        let changes_type = self.new.grammar == Grammar::Go
            && self.function().is_none()
            && !new.is("var_declaration var_spec const_declaration const_spec");
        let was_exported = old.kind == "export_statement" && new.kind != old.kind;
        let is_async = |it: &Node| it.walk(|it| !it.is_list()).any(|it| it.kind == "async");
        let is_type = definition.is_some_and(|it| it.sort == Sort::Type);
        // Python's annotated assignments can be the fields of a data class.
        let is_field = self.new.grammar == Grammar::Python && new.kind == "expression_statement";
        let is_type_only = is_type || !is_field && self.differ_only_in_types(&header.nodes);
        let piece = self.push(Role::Fix, edits, nodes);
        piece.is_type_only = is_type_only;
        if changes_type || was_exported || is_async(old) != is_async(new) {
            piece.names.signature = name.map(Into::into);
            piece.names.signature_body = new.is_function().then(|| new.range.clone());
        }
    }

    /// Whether the old and new nodes of `replaced` are equal but for their type annotations.
    fn differ_only_in_types(&self, replaced: &[Vec<&Node>; 2]) -> bool {
        let is_type =
            |it: &Node| is_one_of(it.field, "type return_type type_parameters type_arguments");
        let code = |nodes: &[&Node]| {
            let leaves = nodes.iter().flat_map(|it| it.walk(|it| !is_type(it)));
            let leaves =
                leaves.filter(|it| it.children.is_empty() && !is_type(it) && !it.is("-> :"));
            Vec::from_iter(leaves.map(|it| it.hash))
        };
        let has_type = replaced.iter().flatten().any(|it| it.all().any(is_type));
        // The same tokens can also differ in their blocks.
        let has_list = replaced
            .iter()
            .flatten()
            .any(|it| lists_in(it).next().is_some());
        self.new.grammar != Grammar::Go
            && has_type
            && !has_list
            && code(&replaced[0]) == code(&replaced[1])
    }

    /// Whether Python's list of public names, or of slots, only grew.
    fn only_lists_more_names(&self, name: Option<&str>, old: &Node, new: &Node) -> bool {
        let strings = |node: &Node| {
            BTreeSet::from_iter(
                node.all()
                    .filter(|it| it.kind == "string")
                    .map(|it| it.hash),
            )
        };
        matches!(name, Some("__all__" | "__slots__")) && strings(old).is_subset(&strings(new))
    }

    fn node(&mut self, old: &'a Node, new: &'a Node, header: &mut Header<'a>) {
        if old.hash == new.hash {
            return;
        } else if old.is_list() && old.kind == new.kind {
            return self.list(old, new);
        } else if old.field == "parameters" && new.field == old.field {
            return self.parameters(old, new);
        } else if !can_compare_parts(old, new) {
            header.nodes[0].push(old);
            header.nodes[1].push(new);
            return header
                .edits
                .push(self.edit(old.range.clone(), new.range.clone()));
        }
        self.path.push([old, new]);
        let (mut old_at, mut new_at) = (0, 0);
        let ends = (old.children.len(), new.children.len());
        for (old_next, new_next) in aligned(&old.children, &new.children)
            .into_iter()
            .chain([ends])
        {
            if (old_at, new_at) != (old_next, new_next) {
                header.nodes[0].extend(&old.children[old_at..old_next]);
                header.nodes[1].extend(&new.children[new_at..new_next]);
                let (from, to) = (gap(old, old_at..old_next), gap(new, new_at..new_next));
                let indents = [(self.old, old), (self.new, new)];
                let [a, b] = indents.map(|(source, it)| source.indent_at(it.range.start));
                let text = self.old.reindented(from, a, b);
                header.edits.push(TextEdit::new(to, text));
            }
            if (old_next, new_next) != ends {
                self.node(&old.children[old_next], &new.children[new_next], header);
            }
            (old_at, new_at) = (old_next + 1, new_next + 1);
        }
        self.path.pop();
    }

    /// Puts the old text of `old` in place of the new text of `new`.
    fn edit(&self, old: Range<usize>, new: Range<usize>) -> TextEdit {
        let text = self.old.text_for(old, self.new.indent_at(new.start));
        TextEdit::new(new, text)
    }
}

/// The text between the neighbours of the children `at`, with its white space.
fn gap(parent: &Node, at: Range<usize>) -> Range<usize> {
    let (before, after) = (
        parent.children[..at.start].last(),
        parent.children.get(at.end),
    );
    let last = parent
        .children
        .last()
        .map_or(parent.range.end, |it| it.range.end);
    let start = before.map_or(parent.range.start, |it| it.range.end);
    start..after.map_or(last, |it| it.range.start)
}

/// The children that correspond: first the equal ones, then those of one kind between them.
fn aligned(old: &[Node], new: &[Node]) -> Vec<(usize, usize)> {
    // Python's block on one line cannot take the place of one on its own lines.
    let kind = |it: &Node| (it.kind, it.field, it.child("<line>").is_some());
    let exact = |nodes: &[Node]| Vec::from_iter(nodes.iter().map(|it| (it.hash, it.field)));
    let mut pairs = equal_pairs(&exact(old), &exact(new));
    for hunk in hunks(&exact(old), &exact(new)) {
        let kinds = |nodes: &[Node]| Vec::from_iter(nodes.iter().map(kind));
        let inner = equal_pairs(
            &kinds(&old[hunk.old.clone()]),
            &kinds(&new[hunk.new.clone()]),
        );
        let inner = inner.into_iter();
        pairs.extend(inner.map(|(a, b)| (hunk.old.start + a, hunk.new.start + b)));
    }
    pairs.sort();
    pairs
}

fn equal_pairs<T: Ord + std::hash::Hash>(old: &[T], new: &[T]) -> Vec<(usize, usize)> {
    let hunks = hunks(old, new);
    let olds = (0..old.len()).filter(|at| !hunks.iter().any(|it| it.old.contains(at)));
    let news = (0..new.len()).filter(|at| !hunks.iter().any(|it| it.new.contains(at)));
    olds.zip(news).collect()
}

/// The outermost lists in `node`.
fn lists_in(node: &Node) -> impl Iterator<Item = &Node> {
    node.walk(|it| !it.is_list()).filter(|it| it.is_list())
}

/// Whether the parts of two nodes correspond, so that some can be reverted without the others.
/// They do not if one node wraps the other, as a new first branch wraps an `if`.
fn can_compare_parts(old: &Node, new: &Node) -> bool {
    let has_parts = |node: &Node| {
        node.all()
            .any(|it| it.is_list() || it.field == "parameters")
    };
    let wraps = |outer: &Node, inner: &Node| {
        let mut inside = outer.all().skip(1);
        inside.any(|it| it.hash == inner.hash && it.kind == inner.kind)
    };
    old.kind == new.kind
        && has_parts(old)
        && has_parts(new)
        && !wraps(old, new)
        && !wraps(new, old)
        && (!old.is("if_statement elif_clause") || is_related(old, new))
}

/// Whether two elements have the same condition, or differ only in their lists.
fn has_same_header(old: &Node, new: &Node) -> bool {
    let header = |node: &Node| {
        let leaves = node.walk(|it| !it.is_list());
        let leaves = leaves.filter(|it| it.children.is_empty() && !it.is_list() && !it.is(", ;"));
        Vec::from_iter(leaves.map(|it| it.hash))
    };
    let condition = |node: &Node| node.get("condition").map(|it| it.hash);
    old.kind == new.kind
        && lists_in(old).next().is_some()
        && (header(old) == header(new)
            || condition(old).is_some() && condition(old) == condition(new))
}

/// Whether two elements have the same header, or share something in the same place.
fn is_related(old: &Node, new: &Node) -> bool {
    let share = |(a, b): (&Node, &Node)| {
        let mut elements = a.children.iter();
        elements.any(|a| b.children.iter().any(|b| a.hash == b.hash))
    };
    has_same_header(old, new) || old.kind == new.kind && lists_in(old).zip(lists_in(new)).any(share)
}
