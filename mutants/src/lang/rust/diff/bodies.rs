//! Compares two nodes, and the statements, arms and fields inside them.

use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;

use super::align::{Alignment, align};
use super::required::{alternatives, has_catch_all, names};
use super::{Differ, Role};
use crate::lang::edit::TextEdit;
use crate::lang::hunks::Hunk;
use crate::lang::rust::syntax::{ItemKind, List, ListKind, Node, RustFile, Token};

impl<'a> Differ<'a> {
    /// Compares two versions of one node: what is around their lists, then each list.
    pub(super) fn node(&mut self, old: &'a Node, new: &'a Node) {
        if self.old.code_tokens(&old.range) == self.new.code_tokens(&new.range) {
            return;
        }
        let shape = |node: &Node| Vec::from_iter(node.lists.iter().map(|list| list.kind));
        let same_shape = shape(old) == shape(new);
        let outer = |node: &Node| match same_shape {
            true => ranges_outside_lists(node),
            false => vec![node.range.clone()],
        };
        let (old_outer, new_outer) = (outer(old), outer(new));
        let mut edits: Vec<_> = (old_outer.iter().zip(&new_outer))
            .filter_map(|(old, new)| self.smallest_edit(old, new))
            .map(|edit| TextEdit {
                binds: old.binds,
                ..edit.anchored_at(&new.range)
            })
            .collect();
        // An arm that loses its braces needs a comma.
        let has_comma =
            |source: &RustFile, node: &Node| source.comma_after(node.range.end).is_some();
        if !same_shape && has_comma(self.old, old) && !has_comma(self.new, new) {
            edits.push(TextEdit::insert(new.range.end, ",").anchored_at(&new.range));
        }

        self.path.push(new);
        if !edits.is_empty() {
            let role = match new.item {
                Some(_) => self.role_of_header(&old_outer, &new_outer),
                None => Role::Fix,
            };
            let only_pattern = same_shape && new.item.is_none() && edits.len() == 1;
            let piece = self.push(role, edits, self.defined_here());
            // Where the `cfg` itself changed, one of the two versions may be compiled without the other.
            for edit in &mut piece.edits {
                edit.cfgs.retain(|cfg| {
                    old.attributes.cfgs.contains(cfg) || !new.attributes.cfgs.contains(cfg)
                });
            }
            if only_pattern {
                self.record_alternatives(&old_outer[0], &new_outer[0]);
            }
        }
        if same_shape {
            for (old, new) in old.lists.iter().zip(&new.lists) {
                self.items(old, new);
                self.sequence(old, new);
            }
        }
        self.path.pop();
    }

    /// If an arm's pattern only gained or only lost alternatives, records them in the last piece.
    fn record_alternatives(&mut self, old: &Range<usize>, new: &Range<usize>) {
        let old = alternatives(&self.old.code_tokens(old));
        let new = alternatives(&self.new.code_tokens(new));
        let extra = |all: &[Vec<&str>], some: &[Vec<&str>]| {
            let is_subset = some.iter().all(|it| all.contains(it));
            let extra = all.iter().filter(|it| is_subset && !some.contains(it));
            extra.map(|it| names(it)).collect()
        };
        if let Some(piece) = self.pieces.last_mut() {
            piece.removed_entries = extra(&old, &new);
            let arms = self.new.root.lists_around(&piece.edits[0].anchor).pop();
            if arms.is_some_and(|(_, arms)| !has_catch_all(self.new, arms)) {
                piece.added_entries = extra(&new, &old);
            }
        }
    }

    /// The names that are redefined when the innermost node of the path changes outside its lists.
    fn defined_here(&self) -> BTreeSet<String> {
        let item = self.path.iter().rposition(|node| node.item.is_some());
        let Some((item, inner)) = item.and_then(|at| self.path[at..].split_first()) else {
            return BTreeSet::from(["crate".into()]);
        };
        match inner.first() {
            Some(member) if item.kind() == Some(&ItemKind::Data) => {
                BTreeSet::from([item.name().into(), member_name(self.new, member)])
            }
            Some(_) => BTreeSet::new(),
            None => super::items::names(self.new, item, false),
        }
    }

    /// The edit from `new` to `old`. It keeps the tokens that both start and end with, and so keeps
    /// the new docs.
    fn smallest_edit(&self, old: &Range<usize>, new: &Range<usize>) -> Option<TextEdit> {
        if self.old.code_tokens(old) == self.new.code_tokens(new) {
            return None;
        }
        let (olds, news) = (self.old.tokens(old), self.new.tokens(new));
        let same =
            |i: usize, j: usize| self.old.slice(&olds[i].range) == self.new.slice(&news[j].range);
        // One token stays on each side, to carry the spacing.
        let most = olds.len().min(news.len()).saturating_sub(1);
        let mut front = (0..most).take_while(|&i| same(i, i)).count();
        let mut back = (1..=most - front)
            .take_while(|&i| same(olds.len() - i, news.len() - i))
            .count();
        // Whether two tokens touch must not change: `< -` is not `<-`, and `<=` is not `< =`.
        let touch =
            |tokens: &[Token], at: usize| tokens[at - 1].range.end == tokens[at].range.start;
        while front > 0 && touch(olds, front) != touch(news, front) {
            front -= 1;
        }
        while back > 0 && touch(olds, olds.len() - back) != touch(news, news.len() - back) {
            back -= 1;
        }
        let span = |tokens: &[Token], all: &Range<usize>| match most {
            0 if tokens.is_empty() => all.end..all.end,
            _ => tokens[front].range.start..tokens[tokens.len() - back - 1].range.end,
        };
        let (from, to) = (span(olds, old), span(news, new));
        let mut text = self.old.slice(&from).to_owned();
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        if text.starts_with(is_word) && self.new.text[..to.start].ends_with(is_word) {
            text.insert(0, ' ');
        }
        if text.ends_with(is_word) && self.new.text[to.end..].starts_with(is_word) {
            text.push(' ');
        }
        Some(TextEdit::new(to, text))
    }

    /// Compares the nodes of two lists whose order matters: all but items and test code.
    fn sequence(&mut self, old: &'a List, new: &'a List) {
        let is_ordered = |node: &&Node| node.item.is_none() && !node.attributes.test_only;
        let [olds, news] = [old, new].map(|it| it.nodes.iter().filter(is_ordered).collect_vec());
        let old_tokens = self.old.tokens_of(olds.clone());
        let new_tokens = self.new.tokens_of(news.clone());
        let moved = |tokens| old_tokens.contains(tokens) && new_tokens.contains(tokens);
        let may_pair = |i: usize, j: usize| {
            let same_member = || member_name(self.old, olds[i]) == member_name(self.new, news[j]);
            olds[i].is_tail == news[j].is_tail
                && !moved(&old_tokens[i])
                && !moved(&new_tokens[j])
                && (new.kind != ListKind::Members || same_member())
        };
        let steps = match new.kind {
            ListKind::Expression if olds.len() == 1 && news.len() == 1 => {
                vec![Alignment::Edited(0, 0)]
            }
            _ => align(&old_tokens, &new_tokens, may_pair),
        };

        // A moved node is removed in one step and inserted in another. The two steps are one piece.
        let moves_to = |from: &Hunk, to: &Hunk| {
            let inserted = &new_tokens[to.new.clone()];
            (old_tokens[from.old.clone()].iter()).any(|tokens| inserted.contains(tokens))
        };
        let mut groups: Vec<Vec<Hunk>> = Vec::new();
        for step in steps {
            match step {
                Alignment::Edited(i, j) => self.node(olds[i], news[j]),
                Alignment::Replaced(hunk) => {
                    let is_linked = |it: &Hunk| moves_to(it, &hunk) || moves_to(&hunk, it);
                    let linked = groups
                        .extract_if(.., |it| it.iter().any(is_linked))
                        .concat();
                    groups.push([linked, vec![hunk]].concat());
                }
            }
        }
        for group in groups {
            match &group[..] {
                // Each new arm or field is its own piece.
                [hunk] if hunk.old.is_empty() && new.kind == ListKind::Entries => {
                    for at in hunk.new.clone() {
                        let (old, added) = (hunk.old.clone(), at..at + 1);
                        self.push_hunks(&[Hunk { old, new: added }], new, &olds, &news);
                    }
                }
                hunks => self.push_hunks(hunks, new, &olds, &news),
            }
        }
    }

    /// Adds the piece that reverts `hunks`. They index `olds`, and `news`, which are nodes of `list`.
    fn push_hunks(&mut self, hunks: &[Hunk], list: &List, olds: &[&Node], news: &[&Node]) {
        let (mut edits, mut removed, mut inserted) = (Vec::new(), Vec::new(), Vec::new());
        for Hunk { old, new } in hunks.iter().cloned() {
            edits.extend(self.replacement(&olds[old.clone()], list, news, &new));
            removed.extend_from_slice(&olds[old]);
            inserted.extend_from_slice(&news[new]);
        }
        let (old, new, owner) = (self.old, self.new, self.path[self.path.len() - 1]);
        let piece = self.push(Role::Fix, edits, BTreeSet::new());
        let entries = |source: &RustFile, nodes: Vec<&Node>| {
            let tokens = source.tokens_of(nodes);
            let all = tokens.iter().flat_map(|it| alternatives(it));
            all.map(|it| names(&it)).collect()
        };
        match list.kind {
            ListKind::Entries if inserted.is_empty() => {
                piece.removed_entries = entries(old, removed)
            }
            ListKind::Entries if removed.is_empty() && !has_catch_all(new, list) => {
                piece.added_entries = entries(new, inserted)
            }
            ListKind::Members => {
                let removed = BTreeSet::from_iter(removed.iter().map(|it| member_name(old, it)));
                let inserted = BTreeSet::from_iter(inserted.iter().map(|it| member_name(new, it)));
                // Fields are dropped in order, so moving one is a fix.
                piece.role = match (removed.is_empty(), removed.is_disjoint(&inserted)) {
                    (true, _) => Role::Added,
                    (_, true) => Role::DeletedMember,
                    _ => Role::Fix,
                };
                (piece.defines, piece.owner) = (&removed | &inserted, Some(owner.name().into()));
            }
            _ => {}
        }
    }

    /// The edits that replace `news[inserted]` with `removed`. Items and test code among them stay.
    fn replacement(
        &self,
        removed: &[&Node],
        list: &List,
        news: &[&Node],
        inserted: &Range<usize>,
    ) -> Vec<TextEdit> {
        let commas = list.kind != ListKind::Statements;
        let comma = if commas { "," } else { "" };
        let (before, after) = (news[..inserted.start].last(), news.get(inserted.end));
        let inserted = &news[inserted.clone()];
        let neighbour = inserted.first().or(after).or(before);
        let gap = neighbour.map_or(" ".into(), |it| self.new.separator_before(it.range.start));
        let mut texts = removed.iter().map(|node| self.old.slice(&node.range));
        let text = texts.join(&format!("{comma}{gap}"));

        let with_comma = |node: &Node| {
            let end = self.new.comma_after(node.range.end).filter(|_| commas);
            node.range.start..end.unwrap_or(node.range.end)
        };
        let delete = |node: &&Node| self.new.deletion(with_comma(node)).anchored_at(&node.range);
        let mut edits = inserted.iter().map(delete).collect_vec();
        let mut insert = |at, text| edits.push(TextEdit::insert(at, text));
        match (inserted.first(), before, after) {
            _ if removed.is_empty() => {}
            (Some(first), ..) => {
                (edits[0].range, edits[0].text) = (with_comma(first), text + comma)
            }
            (None, _, Some(next)) => insert(next.range.start, text + comma + &gap),
            (None, Some(last), None) => insert(last.range.end, format!("{comma}{gap}{text}")),
            (None, None, None) => {
                let last = list.nodes.last().filter(|_| !commas);
                let end = last.map_or(list.range.start, |last| last.range.end);
                insert(end, format!(" {text}{comma} "));
            }
        }
        // Only a `cfg` that every one of the nodes has is sure to cover the edit.
        let each = removed
            .iter()
            .chain(inserted)
            .map(|node| &node.attributes.cfgs);
        let mut cfgs = each.clone().next().cloned().unwrap_or_default();
        cfgs.retain(|cfg| each.clone().all(|it| it.contains(cfg)));
        for edit in &mut edits {
            edit.binds = removed.iter().any(|node| node.binds);
            edit.cfgs = cfgs.clone();
            if let Some(owner) = self.path.last().filter(|_| commas) {
                edit.anchor = owner.range.clone();
            }
        }
        edits
    }
}

/// The ranges of a node before, between and after its lists.
fn ranges_outside_lists(node: &Node) -> Vec<Range<usize>> {
    let lists = node
        .lists
        .iter()
        .flat_map(|it| [it.range.start, it.range.end]);
    let bounds = itertools::chain!([node.range.start], lists, [node.range.end]);
    bounds.tuples().map(|(start, end)| start..end).collect()
}

/// The name of a field or variant: its first word outside brackets, other than `pub`.
fn member_name(source: &RustFile, member: &Node) -> String {
    let mut depth = 0;
    let name = source.code_tokens(&member.range).into_iter().find(|token| {
        depth += i32::from(matches!(*token, "(" | "[")) - i32::from(matches!(*token, ")" | "]"));
        depth == 0 && !matches!(*token, "#" | "]" | ")" | "pub")
    });
    name.unwrap_or_default().into()
}
