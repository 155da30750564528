//! Compares items. They are matched by name, not by position.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::align::similarity;
use super::{Differ, Role};
use crate::lang::edit::TextEdit;
use crate::lang::rust::syntax::{ItemKind, List, Node, RustFile};

impl<'a> Differ<'a> {
    pub(super) fn items(&mut self, old: &'a List, new: &'a List) {
        let production_items = |list: &'a List| -> Vec<&'a Node> {
            let items = list.nodes.iter().filter(|node| !node.attributes.test_only);
            items
                .filter(|node| !matches!(node.kind(), None | Some(ItemKind::Imports(_))))
                .collect()
        };
        let (olds, news) = (production_items(old), production_items(new));
        let matches = self.matches(&olds, &news);
        let taken: BTreeSet<_> = matches.iter().flatten().collect();
        let added: Vec<_> = (0..news.len())
            .filter(|j| !taken.contains(j))
            .map(|j| news[j])
            .collect();

        // A deleted item goes back after its old neighbour, because macros are scoped by order.
        let mut deleted = Vec::new();
        let mut neighbour = None;
        for (item, matched) in olds.iter().zip(&matches) {
            match matched {
                Some(j) => {
                    self.node(item, news[*j]);
                    neighbour = Some(news[*j]);
                }
                // An item that became test-only, or a test's helper, is still there.
                None if new
                    .nodes
                    .iter()
                    .any(|node| node.attributes.test_only && same_name(item, node)) => {}
                None => deleted.push((
                    *item,
                    self.insertion(new, neighbour, self.old.slice(&item.range)),
                )),
            }
        }
        let (deleted, added) = self.imports(old, new, deleted, added);

        let type_is_in = |items: &[&Node], of: &Node| {
            items
                .iter()
                .any(|item| item.kind() == Some(&ItemKind::Data) && item.name() == of.name())
        };
        let in_trait_impl = matches!(
            self.path.last().and_then(|node| node.kind()),
            Some(ItemKind::Impl { of_trait: Some(_) })
        );
        let removed: Vec<_> = deleted.iter().map(|(item, _)| *item).collect();
        // Some items take effect although no code names them: a method that overrides a default, or
        // a `Drop`.
        for (item, edit) in deleted {
            let is_implicit = matches!(item.kind(), Some(ItemKind::Impl { of_trait: Some(_) }))
                && !type_is_in(&removed, item);
            let role = if is_implicit || in_trait_impl {
                Role::Fix
            } else {
                Role::Deleted
            };
            self.push_item(role, edit, self.old, item);
        }
        // The items of a module in a file of its own are pieces of that file, and its tests stay.
        for item in added
            .iter()
            .filter(|item| item.kind() != Some(&ItemKind::Module { inline: false }))
        {
            let is_implicit = matches!(item.kind(), Some(ItemKind::Impl { of_trait: Some(name) }) if name == "Drop")
                && !type_is_in(&added, item);
            let role = if is_implicit || in_trait_impl {
                Role::Fix
            } else {
                Role::Added
            };
            let edit =
                TextEdit::new(self.new.with_whole_lines(&item.range), "").anchored_at(&item.range);
            self.push_item(role, edit, self.new, item);
        }
    }

    fn push_item(&mut self, role: Role, mut edit: TextEdit, source: &RustFile, item: &Node) {
        edit.cfgs = item.attributes.cfgs.clone();
        let of_trait = self.path.last().and_then(|owner| match owner.kind()? {
            ItemKind::Impl { of_trait } => of_trait.clone(),
            ItemKind::Trait => Some(owner.name().into()),
            _ => None,
        });
        self.push(role, vec![edit], names(source, item, true))
            .of_trait = of_trait;
    }

    /// Puts an item into `list`: after `neighbour`, or first.
    pub(super) fn insertion(&self, list: &List, neighbour: Option<&Node>, text: &str) -> TextEdit {
        let (at, text) = match (neighbour, list.nodes.first()) {
            (Some(before), _) => (
                before.range.end,
                self.new.separator_before(before.range.start) + text,
            ),
            (None, Some(after)) => (
                after.range.start,
                text.to_owned() + &self.new.separator_before(after.range.start),
            ),
            (None, None) => (list.range.end, format!("\n{text}\n")),
        };
        TextEdit {
            binds: true,
            ..TextEdit::new(at..at, text)
        }
    }

    /// For each old item, the new item that it became.
    fn matches(&self, olds: &[&Node], news: &[&Node]) -> Vec<Option<usize>> {
        let mut matches = vec![None; olds.len()];
        let mut taken = vec![false; news.len()];
        let identity = |node: &Node| node.item.as_ref().map(|item| item.identity.clone());
        // The second round finds items whose `cfg` or generics changed.
        let loose_identity = |node: &Node| {
            let of_trait = match node.kind()? {
                ItemKind::Impl { of_trait } => of_trait.clone(),
                _ => None,
            };
            let space = identity(node)?.split(' ').next()?.to_owned();
            Some(format!("{space} {} {of_trait:?}", node.name()))
        };
        for key in [
            &identity as &dyn Fn(&Node) -> Option<String>,
            &loose_identity,
        ] {
            let mut groups = BTreeMap::<_, (Vec<usize>, Vec<usize>)>::new();
            for i in (0..olds.len()).filter(|i| matches[*i].is_none()) {
                groups.entry(key(olds[i])).or_default().0.push(i);
            }
            for j in (0..news.len()).filter(|j| !taken[*j]) {
                groups.entry(key(news[j])).or_default().1.push(j);
            }
            for (i, j) in groups
                .into_values()
                .flat_map(|(is, js)| self.pair_by_similarity(olds, is, news, js))
            {
                (matches[i], taken[j]) = (Some(j), true);
            }
        }
        matches
    }

    /// Pairs items that share a name, such as two `impl` blocks of one type, most similar first.
    fn pair_by_similarity(
        &self,
        olds: &[&Node],
        is: Vec<usize>,
        news: &[&Node],
        js: Vec<usize>,
    ) -> Vec<(usize, usize)> {
        if let ([i], [j]) = (&is[..], &js[..]) {
            return vec![(*i, *j)];
        }
        let mut is: Vec<_> = is
            .into_iter()
            .map(|i| (i, self.old.code_tokens(&olds[i].range)))
            .collect();
        let mut js: Vec<_> = js
            .into_iter()
            .map(|j| (j, self.new.code_tokens(&news[j].range)))
            .collect();
        let mut pairs = Vec::new();
        is.retain(|(i, old)| {
            let equal = js.iter().position(|(_, new)| old == new);
            pairs.extend(equal.map(|at| (*i, js.remove(at).0)));
            equal.is_none()
        });
        let mut scored: Vec<_> = (is.iter())
            .flat_map(|(i, old)| {
                js.iter()
                    .map(move |(j, new)| (similarity(old, new), *i, *j))
            })
            .collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, i, j) in scored {
            if pairs.iter().all(|pair| pair.0 != i && pair.1 != j) {
                pairs.push((i, j));
            }
        }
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

fn same_name(a: &Node, b: &Node) -> bool {
    !a.name().is_empty()
        && a.name() == b.name()
        && a.kind() == b.kind()
        && a.kind() != Some(&ItemKind::MacroCall)
}

/// An item's tokens outside its lists, and separately its derives. Visibility, `const`, `unsafe`
/// and `non_exhaustive` are left out.
fn header<'a>(source: &'a RustFile, ranges: &[Range<usize>]) -> (Vec<&'a str>, BTreeSet<&'a str>) {
    let all: Vec<_> = ranges
        .iter()
        .flat_map(|range| source.code_tokens(range))
        .collect();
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
                derives.extend(
                    rest[3..through("]")]
                        .iter()
                        .filter(|token| token.starts_with(char::is_alphabetic)),
                );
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
            let words: Vec<_> = source.words(&item.range).collect();
            let defines = |word| {
                matches!(
                    word,
                    "fn" | "struct" | "enum" | "static" | "const" | "ref" | "type"
                )
            };
            names.extend(
                words
                    .windows(2)
                    .filter(|pair| defines(pair[0]))
                    .map(|pair| pair[1].to_owned()),
            );
        }
        _ => {}
    }
    if members && !item.is_function() {
        let inner = item.children().filter(|child| child.item.is_some());
        names.extend(inner.flat_map(|child| self::names(source, child, true)));
    }
    names
}
