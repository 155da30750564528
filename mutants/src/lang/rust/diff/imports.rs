//! Comparing imports name by name, however they are grouped or sorted.

use std::collections::BTreeSet;

use super::{Differ, Role};
use crate::lang::edit::TextEdit;
use crate::lang::rust::syntax::{Import, ItemKind, List, Node};

type Leaf<'a> = (&'a Node, &'a Import);
type Deleted<'a> = (&'a Node, TextEdit);

impl<'a> Differ<'a> {
    /// Records the imports that changed. A name that now means something else is a fix, also when
    /// an import took the place of an item or the reverse. Returns the items that are left over.
    pub(super) fn imports(
        &mut self,
        old: &'a List,
        new: &'a List,
        mut deleted: Vec<Deleted<'a>>,
        mut added: Vec<&'a Node>,
    ) -> (Vec<Deleted<'a>>, Vec<&'a Node>) {
        let (olds, news) = (leaves(old), leaves(new));
        let only_in = |these: &[Leaf<'a>], those: &[Leaf<'a>]| -> Vec<Leaf<'a>> {
            let same = |a: &Leaf, b: &Leaf| {
                a.1.path == b.1.path
                    && (b.0.attributes.test_only || a.0.attributes.cfgs == b.0.attributes.cfgs)
            };
            let missing = these.iter().filter(|leaf| {
                !leaf.0.attributes.test_only && !those.iter().any(|other| same(leaf, other))
            });
            missing.copied().collect()
        };
        let (gone, mut came) = (only_in(&olds, &news), only_in(&news, &olds));
        let is_called = |item: &Node, import: &Import| {
            import.binds.as_deref() == Some(item.name())
                && !matches!(item.kind(), Some(ItemKind::Impl { .. }))
        };

        for (item, import) in gone {
            let cfgs: String = item
                .attributes
                .cfgs
                .iter()
                .map(|cfg| format!("#[cfg({cfg})] "))
                .collect();
            let text = format!("{cfgs}{}use {};", import.visibility, import.path);
            let mut edits = vec![self.insertion(new, None, &text)];
            edits[0].cfgs = item.attributes.cfgs.clone();
            let mut role = Role::Fix;
            if let Some(at) = came
                .iter()
                .position(|(_, other)| import.binds.is_some() && other.binds == import.binds)
            {
                let successor = came.remove(at);
                if same_thing(import, successor.1) {
                    continue;
                }
                edits.push(self.deletion(successor));
            } else if let Some(at) = added.iter().position(|item| is_called(item, import)) {
                let range = &added.remove(at).range;
                edits.push(TextEdit::new(self.new.with_its_lines(range), "").anchored_at(range));
            } else {
                role = Role::Deleted;
            }
            self.push_import(role, edits, import);
        }
        for leaf in came {
            let mut edits = vec![self.deletion(leaf)];
            let replaced = deleted.iter().position(|(item, _)| is_called(item, leaf.1));
            edits.extend(replaced.map(|at| deleted.remove(at).1));
            let role = if replaced.is_some() {
                Role::Fix
            } else {
                Role::Added
            };
            self.push_import(role, edits, leaf.1);
        }
        (deleted, added)
    }

    fn deletion(&self, (item, import): Leaf) -> TextEdit {
        let end = self
            .new
            .comma_after(import.range.end)
            .unwrap_or(import.range.end);
        TextEdit {
            cfgs: item.attributes.cfgs.clone(),
            ..TextEdit::new(self.new.with_its_lines(&(import.range.start..end)), "")
                .anchored_at(&item.range)
        }
    }

    fn push_import(&mut self, role: Role, edits: Vec<TextEdit>, import: &Import) {
        let name = import.binds.as_ref().unwrap_or(&import.target);
        self.push(role, edits, BTreeSet::from([name.clone()]));
        if let Some(piece) = self.pieces.last_mut() {
            piece.is_import = true;
        }
    }
}

fn leaves(list: &List) -> Vec<Leaf<'_>> {
    let mut leaves = Vec::new();
    for item in &list.nodes {
        if let Some(ItemKind::Imports(imports)) = item.kind() {
            leaves.extend(imports.iter().map(|import| (item, import)));
        }
    }
    leaves
}

/// `std`, `core` and `alloc` export the same things under the same paths.
fn same_thing(a: &Import, b: &Import) -> bool {
    fn in_library(import: &Import) -> Option<&str> {
        let (root, rest) = import.path.trim_start_matches("::").split_once("::")?;
        matches!(root, "std" | "core" | "alloc").then_some(rest)
    }
    a.path != b.path && in_library(a).is_some() && in_library(a) == in_library(b)
}
