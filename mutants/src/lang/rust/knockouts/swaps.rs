//! Statements that a change reordered.

use itertools::Itertools;

use super::{Knockout, KnockoutKind, set_cfgs};
use crate::lang::edit::TextEdit;
use crate::lang::rust::syntax::{List, ListKind, Node, RustFile};

/// One knockout for each pair of adjacent statements that were in the opposite order before. Only
/// statements that are in both versions of a block count.
pub(super) fn between(old: &RustFile, from: &Node, new: &RustFile, to: &Node) -> Vec<Knockout> {
    let old_blocks = Vec::from_iter(blocks(from).map(|block| old.tokens_of(&block.nodes)));
    let mut found = Vec::new();
    for block in blocks(to) {
        let statements = new.tokens_of(&block.nodes);
        let shared = |old: &&Vec<_>| statements.iter().filter(|it| old.contains(*it)).count();
        let most_similar = old_blocks.iter().max_by_key(shared);
        let Some(old_block) = most_similar.filter(|_| !old_blocks.contains(&statements)) else {
            continue;
        };
        // Each statement that occurs once in both blocks, with its old position.
        let kept = block.nodes.iter().zip(&statements);
        let kept = kept.filter_map(|(node, tokens)| {
            let position = |all: &[_]| all.iter().positions(|it| it == tokens).exactly_one().ok();
            let old_position = position(&statements).and(position(old_block))?;
            (node.item.is_none() && !is_logging(new, node)).then_some((&node.range, old_position))
        });
        for ((first, _), (second, _)) in kept.tuple_windows().filter(|(a, b)| a.1 > b.1) {
            let (kind, range) = (KnockoutKind::Swap, first.start..second.end);
            let edits = Vec::from([(first, second), (second, first)].map(|(at, other)| {
                TextEdit::new(at.clone(), new.slice(other)).anchored_at(&range)
            }));
            found.push(Knockout::new(kind, range, edits));
        }
    }
    found.retain_mut(|swap| set_cfgs(new, swap));
    found
}

/// The blocks of a function, except those of the items inside it.
fn blocks(function: &Node) -> impl Iterator<Item = &List> {
    let mut lists = Vec::from_iter(&function.lists);
    function.walk(|node, _| {
        lists.extend(node.lists.iter().filter(|_| node.item.is_none()));
        node.item.is_none()
    });
    lists
        .into_iter()
        .filter(|it| it.kind == ListKind::Statements)
}

fn is_logging(source: &RustFile, node: &Node) -> bool {
    syn::parse_str(source.slice(&node.range))
        .is_ok_and(|statement| super::statements::only_logs(&statement))
}
