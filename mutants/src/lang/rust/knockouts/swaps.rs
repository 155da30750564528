//! Statements that a change reordered.

use super::{Knockout, KnockoutKind, set_cfgs};
use crate::lang::edit::TextEdit;
use crate::lang::rust::syntax::{List, ListKind, Node, RustFile};

/// One knockout for each pair of adjacent statements that were in the opposite order before. Only
/// statements that are in both versions of a block count.
pub(super) fn between(
    old: &RustFile,
    old_function: &Node,
    new: &RustFile,
    path: &[&Node],
) -> Vec<Knockout> {
    let old_blocks: Vec<Vec<_>> = (blocks(old_function).iter())
        .map(|block| {
            block
                .nodes
                .iter()
                .map(|node| old.code_tokens(&node.range))
                .collect()
        })
        .collect();
    let mut found = Vec::new();
    for block in blocks(path[path.len() - 1]) {
        let statements: Vec<_> = block
            .nodes
            .iter()
            .map(|node| new.code_tokens(&node.range))
            .collect();
        let shared = |old_block: &&Vec<Vec<&str>>| {
            statements
                .iter()
                .filter(|tokens| old_block.contains(tokens))
                .count()
        };
        if old_blocks.contains(&statements) {
            continue;
        }
        let Some(old_block) = old_blocks.iter().max_by_key(shared) else {
            continue;
        };
        let once = |among: &[Vec<&str>], tokens: &Vec<&str>| {
            among.iter().filter(|other| *other == tokens).count() == 1
        };
        let kept: Vec<(&Node, usize)> = (block.nodes.iter().zip(&statements))
            .filter(|(node, tokens)| {
                node.item.is_none() && once(old_block, tokens) && once(&statements, tokens)
            })
            .filter(|(node, _)| !is_logging(new, node))
            .filter_map(|(node, tokens)| {
                Some((node, old_block.iter().position(|other| other == tokens)?))
            })
            .collect();
        for pair in kept.windows(2).filter(|pair| pair[0].1 > pair[1].1) {
            let (first, second) = (&pair[0].0.range, &pair[1].0.range);
            let range = first.start..second.end;
            let put = |here: &std::ops::Range<usize>, that| {
                TextEdit::new(here.clone(), new.slice(that)).anchored_at(&range)
            };
            let mut swap = Knockout {
                kind: KnockoutKind::Swap,
                edits: vec![put(first, second), put(second, first)],
                range,
            };
            if set_cfgs(new, &mut swap) {
                found.push(swap);
            }
        }
    }
    found
}

fn blocks(function: &Node) -> Vec<&List> {
    let mut blocks = Vec::new();
    function.walk(&mut |path| {
        let node = path[path.len() - 1];
        let is_own = path.len() == 1 || node.item.is_none();
        blocks.extend(
            node.lists
                .iter()
                .filter(|list| is_own && list.kind == ListKind::Statements),
        );
        is_own
    });
    blocks
}

fn is_logging(source: &RustFile, node: &Node) -> bool {
    syn::parse_str(source.slice(&node.range))
        .is_ok_and(|statement| super::statements::only_logs(&statement))
}
