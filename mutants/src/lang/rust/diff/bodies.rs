//! Compares two nodes, and the statements, arms and fields inside them.

use std::collections::BTreeSet;
use std::ops::Range;

use super::align::{Alignment, align};
use super::required::{alternatives, has_catch_all, names};
use super::{Differ, Role, shared_cfgs};
use crate::lang::edit::TextEdit;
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
            edits.push(TextEdit::new(new.range.end..new.range.end, ",").anchored_at(&new.range));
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
        let (old, new) = (
            alternatives(&self.old.code_tokens(old)),
            alternatives(&self.new.code_tokens(new)),
        );
        let extra =
            |all: &[Vec<&str>], some: &[Vec<&str>]| match some.iter().all(|it| all.contains(it)) {
                true => all
                    .iter()
                    .filter(|it| !some.contains(it))
                    .map(|it| names(it))
                    .collect(),
                false => Vec::new(),
            };
        if let Some(piece) = self.pieces.last_mut() {
            (piece.added_entries, piece.removed_entries) = (extra(&new, &old), extra(&old, &new));
            let around = self.new.root.lists_around(&piece.edits[0].anchor);
            piece.added_entries.retain(|_| {
                around
                    .last()
                    .is_some_and(|(_, arms)| !has_catch_all(self.new, arms))
            });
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
        let ordered = |list: &'a List| -> Vec<&'a Node> {
            let nodes = list.nodes.iter();
            nodes
                .filter(|node| node.item.is_none() && !node.attributes.test_only)
                .collect()
        };
        let (olds, news) = (ordered(old), ordered(new));
        let old_tokens: Vec<_> = olds
            .iter()
            .map(|node| self.old.code_tokens(&node.range))
            .collect();
        let new_tokens: Vec<_> = news
            .iter()
            .map(|node| self.new.code_tokens(&node.range))
            .collect();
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
        let mut groups: Vec<Vec<(Range<usize>, Range<usize>)>> = Vec::new();
        for step in steps {
            match step {
                Alignment::Edited(i, j) => self.node(olds[i], news[j]),
                Alignment::Replaced(removed, inserted) => {
                    let shares = |a: &Range<usize>, b: &Range<usize>| {
                        old_tokens[a.clone()]
                            .iter()
                            .any(|tokens| new_tokens[b.clone()].contains(tokens))
                    };
                    let linked = groups.extract_if(.., |group| {
                        group
                            .iter()
                            .any(|(a, b)| shares(a, &inserted) || shares(&removed, b))
                    });
                    let mut group: Vec<_> = linked.flatten().collect();
                    group.push((removed, inserted));
                    groups.push(group);
                }
            }
        }
        // Each new arm or field is its own piece.
        let split_new_entries = |group: Vec<(Range<usize>, Range<usize>)>| match &group[..] {
            [(removed, inserted)] if removed.is_empty() && new.kind == ListKind::Entries => {
                inserted
                    .clone()
                    .map(|at| vec![(removed.clone(), at..at + 1)])
                    .collect()
            }
            _ => vec![group],
        };
        for group in groups.into_iter().flat_map(split_new_entries) {
            let edits = group
                .iter()
                .flat_map(|(removed, inserted)| {
                    self.replacement(&olds[removed.clone()], new, &news, inserted)
                })
                .collect();
            let removed: Vec<_> = group
                .iter()
                .flat_map(|(removed, _)| &olds[removed.clone()])
                .collect();
            let inserted: Vec<_> = group
                .iter()
                .flat_map(|(_, inserted)| &news[inserted.clone()])
                .collect();
            if new.kind != ListKind::Members {
                let entry_names = |source: &RustFile, nodes: &[&&Node], others: &[&&Node]| {
                    let alone = nodes
                        .iter()
                        .filter(|_| others.is_empty() && new.kind == ListKind::Entries);
                    alone
                        .flat_map(|node| alternatives(&source.code_tokens(&node.range)))
                        .map(|it| names(&it))
                        .collect()
                };
                let (old_file, new_file) = (self.old, self.new);
                let piece = self.push(Role::Fix, edits, BTreeSet::new());
                piece.removed_entries = entry_names(old_file, &removed, &inserted);
                if !has_catch_all(new_file, new) {
                    piece.added_entries = entry_names(new_file, &inserted, &removed);
                }
                continue;
            }
            let removed =
                BTreeSet::from_iter(removed.iter().map(|node| member_name(self.old, node)));
            let inserted =
                BTreeSet::from_iter(inserted.iter().map(|node| member_name(self.new, node)));
            // Fields are dropped in order, so moving one is a fix.
            let role = match (removed.is_empty(), removed.is_disjoint(&inserted)) {
                (true, _) => Role::Added,
                (_, true) => Role::DeletedMember,
                _ => Role::Fix,
            };
            let owner = self.path.last().map(|node| node.name().to_owned());
            self.push(role, edits, removed.into_iter().chain(inserted).collect())
                .owner = owner;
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
        let gap = neighbour.map_or(" ".into(), |node| {
            self.new.separator_before(node.range.start)
        });
        let text = Vec::from_iter(removed.iter().map(|node| self.old.slice(&node.range)))
            .join(&format!("{comma}{gap}"));

        let with_comma = |node: &Node| {
            let end = self.new.comma_after(node.range.end).filter(|_| commas);
            node.range.start..end.unwrap_or(node.range.end)
        };
        let delete = |node: &&Node| {
            TextEdit::new(self.new.with_whole_lines(&with_comma(node)), "").anchored_at(&node.range)
        };
        let mut edits: Vec<_> = inserted.iter().map(delete).collect();
        match (inserted.first(), before, after) {
            _ if removed.is_empty() => {}
            (Some(first), ..) => {
                edits[0] = TextEdit::new(with_comma(first), text + comma).anchored_at(&first.range)
            }
            (None, _, Some(next)) => edits.push(TextEdit::new(
                next.range.start..next.range.start,
                text + comma + &gap,
            )),
            (None, Some(last), None) => edits.push(TextEdit::new(
                last.range.end..last.range.end,
                format!("{comma}{gap}{text}"),
            )),
            (None, None, None) => {
                let end = list
                    .nodes
                    .last()
                    .filter(|_| !commas)
                    .map_or(list.range.start, |last| last.range.end);
                edits.push(TextEdit::new(end..end, format!(" {text}{comma} ")));
            }
        }
        let cfgs = shared_cfgs(removed.iter().chain(inserted).copied());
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
    let starts =
        std::iter::once(node.range.start).chain(node.lists.iter().map(|list| list.range.end));
    let ends = node
        .lists
        .iter()
        .map(|list| list.range.start)
        .chain([node.range.end]);
    starts.zip(ends).map(|(start, end)| start..end).collect()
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
