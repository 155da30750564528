//! Compares items. They are matched by name, not by position.

use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;

use super::align::similarity;
use super::{Differ, Role};
use crate::lang::edit::TextEdit;
use crate::lang::is_one_of;
use crate::lang::rust::syntax::{ItemKind, List, Node, RustFile};

impl<'a> Differ<'a> {
    pub(super) fn items(&mut self, old: &'a List, new: &'a List) {
        let is_compared = |node: &&Node| {
            !node.attributes.test_only && !matches!(node.kind(), None | Some(ItemKind::Imports(_)))
        };
        let [olds, mut added] =
            [old, new].map(|it| it.nodes.iter().filter(is_compared).collect_vec());
        let matches = self.take_matches(&olds, &mut added);

        // A deleted item goes back after its old neighbour, because macros are scoped by order.
        let (mut deleted, mut neighbour) = (Vec::new(), None);
        for (item, matched) in olds.into_iter().zip(matches) {
            // An item that became test-only still exists.
            let is_now_test_code = |it: &Node| it.attributes.test_only && same_name(item, it);
            if let Some(matched) = matched {
                self.node(item, matched);
                neighbour = Some(matched);
            } else if !new.nodes.iter().any(is_now_test_code) {
                let text = self.old.slice(&item.range);
                deleted.push((item, self.insertion(new, neighbour, text)));
            }
        }
        let (deleted, mut added) = self.imports(old, new, deleted, added);

        // A trait's `impl` can take effect although no code names it. That makes it a fix, unless
        // its type was added or deleted with it.
        let has_type = |items: &[&Node], of: &Node| {
            let is_type = |it: &&Node| it.kind() == Some(&ItemKind::Data) && it.name() == of.name();
            items.iter().any(is_type)
        };
        let removed = deleted.iter().map(|(item, _)| *item).collect_vec();
        for (item, edit) in deleted {
            let is_fix = item.implemented_trait().is_some() && !has_type(&removed, item);
            let role = if is_fix { Role::Fix } else { Role::Deleted };
            self.push_item(role, edit, self.old, item);
        }
        // The items of a module in its own file are pieces of that file, and its tests stay.
        added.retain(|item| item.kind() != Some(&ItemKind::Module { inline: false }));
        for item in &added {
            let is_fix = item.implemented_trait() == Some("Drop") && !has_type(&added, item);
            let role = if is_fix { Role::Fix } else { Role::Added };
            self.push_item(role, self.new.deletion(item.range.clone()), self.new, item);
            if !has_type(&added, item) {
                self.add_override_probes(item, new);
            }
        }
    }

    fn push_item(&mut self, role: Role, mut edit: TextEdit, source: &RustFile, item: &Node) {
        edit.cfgs = item.attributes.cfgs.clone();
        let owner = self.path[self.path.len() - 1];
        let piece = self.push(role, vec![edit], names(source, item, true));
        if let Some(name) = owner.implemented_trait() {
            // It may override a default, which takes effect although no code names it.
            (piece.role, piece.of_trait) = (Role::Fix, Some(name.into()));
        } else if owner.kind() == Some(&ItemKind::Trait) {
            piece.of_trait = Some(owner.name().into());
        }
    }

    /// Puts an item into `list`: after `neighbour`, or first.
    pub(super) fn insertion(&self, list: &List, neighbour: Option<&Node>, text: &str) -> TextEdit {
        let separator = |node: &Node| self.new.separator_before(node.range.start);
        let mut edit = match (neighbour, list.nodes.first()) {
            (Some(before), _) => TextEdit::insert(before.range.end, separator(before) + text),
            (None, Some(next)) => {
                TextEdit::insert(next.range.start, text.to_owned() + &separator(next))
            }
            (None, None) => TextEdit::insert(list.range.end, format!("\n{text}\n")),
        };
        edit.binds = true;
        edit
    }

    /// For each old item, the new item that it became. That one is removed from `news`.
    fn take_matches(&self, olds: &[&Node], news: &mut Vec<&'a Node>) -> Vec<Option<&'a Node>> {
        let mut matches = vec![None; olds.len()];
        // The second round finds items whose `cfg` or generics changed.
        for key in [identity, loose_identity] {
            let unmatched = (0..olds.len()).filter(|i| matches[*i].is_none());
            let old_groups = unmatched.into_group_map_by(|i| key(olds[*i]));
            let mut new_groups = news.drain(..).into_group_map_by(|node| key(node));
            for (key, group) in old_groups {
                let candidates = new_groups.entry(key).or_default();
                for (i, new) in self.take_most_similar(olds, group, candidates) {
                    matches[i] = Some(new);
                }
            }
            news.extend(new_groups.into_values().flatten());
            news.sort_by_key(|node| node.range.start);
        }
        matches
    }

    /// Pairs the old items at the indices `group` with `candidates` of the same name, such as two
    /// `impl` blocks of one type. Equal items come first, then the most similar.
    fn take_most_similar(
        &self,
        olds: &[&Node],
        group: Vec<usize>,
        candidates: &mut Vec<&'a Node>,
    ) -> Vec<(usize, &'a Node)> {
        let mut news = candidates
            .iter()
            .zip(self.new.tokens_of(candidates.clone()))
            .collect_vec();
        let (mut pairs, mut edited) = (Vec::new(), Vec::new());
        for i in group {
            let old = self.old.code_tokens(&olds[i].range);
            match news.iter().position(|(_, new)| *new == old) {
                Some(at) => pairs.push((i, *news.remove(at).0)),
                None => edited.push((i, old)),
            }
        }
        let scored = edited.iter().cartesian_product(&news);
        let scored = scored.map(|((i, old), (node, new))| (similarity(old, new), *i, **node));
        for (_, i, node) in scored.sorted_by(|a, b| b.0.total_cmp(&a.0)) {
            if pairs.iter().all(|it| it.0 != i && it.1.range != node.range) {
                pairs.push((i, node));
            }
        }
        candidates.retain(|node| pairs.iter().all(|it| it.1.range != node.range));
        pairs
    }

    /// An item that only gained or lost `pub`, `const` or `unsafe`, or gained derives, behaves as
    /// before.
    pub(super) fn role_of_header(&self, old: &[Range<usize>], new: &[Range<usize>]) -> Role {
        let (old, old_derives) = header(self.old, old);
        let (new, new_derives) = header(self.new, new);
        match old == new {
            true if old_derives.is_subset(&new_derives) => Role::Added,
            _ => Role::Fix,
        }
    }
}

fn identity(node: &Node) -> String {
    node.item.iter().map(|item| &*item.identity).collect()
}

fn loose_identity(node: &Node) -> String {
    let identity = identity(node);
    let namespace = identity.split(' ').next().unwrap_or_default();
    format!("{namespace} {} {:?}", node.name(), node.implemented_trait())
}

fn same_name(a: &Node, b: &Node) -> bool {
    !a.name().is_empty()
        && a.name() == b.name()
        && a.kind() == b.kind()
        && a.kind() != Some(&ItemKind::MacroCall)
}

/// An item's tokens outside its lists, and separately its derives. Visibility, `const`, `unsafe`
/// and `non_exhaustive` are left out.
fn header<'a>(source: &'a RustFile, ranges: &[Range<usize>]) -> (Vec<&'a str>, BTreeSet<&'a str>) {
    let all = Vec::from_iter(ranges.iter().flat_map(|range| source.code_tokens(range)));
    let (mut tokens, mut derives) = (Vec::new(), BTreeSet::new());
    let mut rest = &all[..];
    loop {
        let through = |end| {
            rest.iter()
                .position(|token| *token == end)
                .map_or(rest.len(), |at| at + 1)
        };
        let skip = match rest {
            [] => return (tokens, derives),
            ["#", "[", "derive", ..] => {
                let list = rest[3..through("]")].iter();
                derives.extend(list.filter(|token| token.starts_with(char::is_alphabetic)));
                through("]")
            }
            ["#", "[", "non_exhaustive", "]", ..] => 4,
            ["pub", "(", "crate" | "super" | "self" | "in", ..] => through(")"),
            ["pub", ..] | ["const" | "unsafe", "fn" | "unsafe", ..] => 1,
            [token, ..] => {
                tokens.push(*token);
                1
            }
        };
        rest = &rest[skip..];
    }
}

/// The names by which other code refers to `item`. With `members`, also those of the items inside
/// it.
pub(super) fn names(source: &RustFile, item: &Node, members: bool) -> BTreeSet<String> {
    let mut names = BTreeSet::from([item.name().to_owned()]);
    match item.kind() {
        Some(ItemKind::Impl { of_trait }) => names.extend(of_trait.clone()),
        // What a macro defines is unknown, so take each word that follows a keyword such as `fn`.
        Some(ItemKind::MacroCall | ItemKind::Other) => {
            let pairs = source.words(&item.range).tuple_windows();
            let defined =
                pairs.filter(|(word, _)| is_one_of(word, "fn struct enum static const ref type"));
            names.extend(defined.map(|(_, name)| name.to_owned()));
        }
        _ => {}
    }
    if members && !item.is_function() {
        let inner = item.children().filter(|child| child.item.is_some());
        names.extend(inner.flat_map(|child| self::names(source, child, true)));
    }
    names
}
