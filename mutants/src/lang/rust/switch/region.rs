//! The smallest region that must be duplicated so that an edit can be switched at run time.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::lang::edit::{self, TextEdit, contains, overlaps};
use crate::lang::rust::syntax::{ItemKind, List, ListKind, Node, RustFile};
use crate::lang::words_in;

/// Whole statements of one block, or the body of a closure or an arm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub range: Range<usize>,
    /// The function that holds it.
    pub function: Range<usize>,
    /// How many inline modules lie around it.
    pub depth: usize,
    pub is_expression: bool,
    /// It contains an item, which must not be duplicated or go out of scope.
    pub contains_item: bool,
}

/// `None` for an edit that takes effect at compile time: outside a function body, or in a
/// `const fn`.
pub fn around(source: &RustFile, edit: &TextEdit) -> Option<Region> {
    let lists = source.root.lists_around(&edit.anchor);
    let body = lists.iter().rposition(|(owner, _)| owner.item.is_some())?;
    let function = lists[body].0;
    if function.kind() != Some(&ItemKind::Function { constant: false }) {
        return None;
    }
    // A variable that a closure stops using is dropped at another time. With both versions in one
    // closure it would stay captured, so the whole closure must be duplicated.
    let recaptures = |(_, list): &(&Node, &List)| {
        list.captures && changes_captures(source, function, list, edit)
    };
    let inner = &lists[body..];
    let inner = &inner[..inner.iter().position(recaptures).unwrap_or(inner.len())];
    let is_code = |list: &&List| matches!(list.kind, ListKind::Statements | ListKind::Expression);
    let list = inner.iter().rev().map(|(_, list)| *list).find(is_code)?;

    // Items at the end of a block are in scope for all of it, wherever the region ends.
    let code = list.nodes.iter().rposition(|node| node.item.is_none());
    let nodes = &list.nodes[..code.map_or(0, |last| last + 1)];
    let mut first = nodes.partition_point(|node| node.range.end <= edit.anchor.start);
    let mut end = nodes
        .partition_point(|node| node.range.start < edit.anchor.end)
        .max(first);
    let is_direct = std::ptr::eq(list, lists[lists.len() - 1].1);
    if first == nodes.len() {
        first = first.saturating_sub(1);
    } else if edit.binds && is_direct || nodes[first..end].iter().any(|node| node.binds) {
        end = nodes.len();
    }
    let range = match &nodes[first..end] {
        [] => edit.anchor.clone(),
        nodes => {
            nodes[0].range.start.min(edit.anchor.start)
                ..nodes[nodes.len() - 1].range.end.max(edit.anchor.end)
        }
    };
    Some(Region {
        range,
        function: function.range.clone(),
        depth: lists.iter().filter(|(owner, _)| owner.is_module()).count(),
        is_expression: list.kind == ListKind::Expression,
        contains_item: nodes[first..end].iter().any(|node| node.item.is_some()),
    })
}

/// Whether `edit` changes which of the function's earlier variables the closure `body` names.
fn changes_captures(source: &RustFile, function: &Node, body: &List, edit: &TextEdit) -> bool {
    let earlier = source.code_tokens(&(function.range.start..body.range.start));
    let is_variable = |around: &&[&str]| {
        around[0] != "."
            && !matches!(around[2], "(" | "!")
            && around[1].starts_with(|c: char| c.is_lowercase() || c == '_')
            && (around[1] == "self" || syn::parse_str::<syn::Ident>(around[1]).is_ok())
    };
    let touched: BTreeSet<_> = source
        .words(&edit.range)
        .chain(words_in(&edit.text))
        .collect();
    let mut variables: BTreeSet<_> = (earlier.windows(3))
        .filter(|around| touched.contains(around[1]))
        .filter(is_variable)
        .map(|around| around[1])
        .collect();
    // A closure's own parameters are not captured.
    let before_body = earlier.strip_suffix(&["{"]).unwrap_or(&earlier);
    if let Some(parameters) = before_body.strip_suffix(&["|"]) {
        for parameter in parameters.iter().rev().take_while(|token| **token != "|") {
            variables.remove(parameter);
        }
    }
    let after = edit::apply_within(&source.text, body.range.clone(), [edit]).text;
    let after = crate::lang::rust::syntax::to_one_line(&after).unwrap_or(after);
    variables.iter().any(|name| {
        source.words(&body.range).any(|word| word == *name)
            != words_in(&after).any(|word| word == *name)
    })
}

impl Region {
    /// Whether the two overlap and neither contains the other.
    pub fn partly_overlaps(&self, other: &Self) -> bool {
        let (a, b) = (&self.range, &other.range);
        overlaps(a, b) && !contains(a, b) && !contains(b, a)
    }

    pub fn merge(&mut self, other: &Self) {
        if contains(&other.range, &self.range) && other.range != self.range {
            (self.is_expression, self.depth) = (other.is_expression, other.depth);
            self.function = other.function.clone();
        }
        self.range = self.range.start.min(other.range.start)..self.range.end.max(other.range.end);
        self.contains_item |= other.contains_item;
    }
}
