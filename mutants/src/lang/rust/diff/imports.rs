//! Compares imports name by name, however they are grouped or sorted.

use std::collections::BTreeSet;

use super::{Differ, Role};
use crate::lang::edit::TextEdit;
use crate::lang::rust::syntax::{Import, ItemKind, List, Node};

type ImportInItem<'a> = (&'a Node, &'a Import);
type DeletedItem<'a> = (&'a Node, TextEdit);

impl<'a> Differ<'a> {
    /// Adds a piece for each changed import. It is a fix if the name refers to something different from
    /// before, which includes an import that replaced an item and the reverse. Returns the other
    /// deleted and added items.
    pub(super) fn imports(
        &mut self,
        old: &'a List,
        new: &'a List,
        mut deleted: Vec<DeletedItem<'a>>,
        mut added: Vec<&'a Node>,
    ) -> (Vec<DeletedItem<'a>>, Vec<&'a Node>) {
        let (olds, news) = (imports_of(old), imports_of(new));
        let only_in =
            |these: &[ImportInItem<'a>], those: &[ImportInItem<'a>]| -> Vec<ImportInItem<'a>> {
                let same = |a: &ImportInItem, b: &ImportInItem| {
                    a.1.path == b.1.path
                        && (b.0.attributes.test_only || a.0.attributes.cfgs == b.0.attributes.cfgs)
                };
                let missing = these.iter().filter(|entry| {
                    !entry.0.attributes.test_only && !those.iter().any(|other| same(entry, other))
                });
                missing.copied().collect()
            };
        let (removed, mut inserted) = (only_in(&olds, &news), only_in(&news, &olds));
        let has_same_name = |item: &Node, import: &Import| {
            import.binds.as_deref() == Some(item.name())
                && !matches!(item.kind(), Some(ItemKind::Impl { .. }))
        };

        for (item, import) in removed {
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
            if let Some(at) = inserted
                .iter()
                .position(|(_, other)| import.binds.is_some() && other.binds == import.binds)
            {
                let replacement = inserted.remove(at);
                if is_same_std_item(import, replacement.1) {
                    continue;
                }
                edits.push(self.deletion(replacement));
            } else if let Some(at) = added.iter().position(|item| has_same_name(item, import)) {
                let range = &added.remove(at).range;
                edits.push(TextEdit::new(self.new.with_whole_lines(range), "").anchored_at(range));
            } else {
                role = Role::Deleted;
            }
            self.push_import(role, edits, import);
        }
        for entry in inserted {
            let mut edits = vec![self.deletion(entry)];
            let replaced = deleted
                .iter()
                .position(|(item, _)| has_same_name(item, entry.1));
            edits.extend(replaced.map(|at| deleted.remove(at).1));
            let role = if replaced.is_some() {
                Role::Fix
            } else {
                Role::Added
            };
            self.push_import(role, edits, entry.1);
        }
        (deleted, added)
    }

    fn deletion(&self, (item, import): ImportInItem) -> TextEdit {
        let end = self
            .new
            .comma_after(import.range.end)
            .unwrap_or(import.range.end);
        TextEdit {
            cfgs: item.attributes.cfgs.clone(),
            ..TextEdit::new(self.new.with_whole_lines(&(import.range.start..end)), "")
                .anchored_at(&item.range)
        }
    }

    fn push_import(&mut self, role: Role, edits: Vec<TextEdit>, import: &Import) {
        let name = import.binds.as_ref().unwrap_or(&import.target);
        self.push(role, edits, BTreeSet::from([name.clone()]))
            .is_import = true;
    }
}

fn imports_of(list: &List) -> Vec<ImportInItem<'_>> {
    let mut found = Vec::new();
    for item in &list.nodes {
        if let Some(ItemKind::Imports(imports)) = item.kind() {
            found.extend(imports.iter().map(|import| (item, import)));
        }
    }
    found
}

/// `std`, `core` and `alloc` export the same things under the same paths.
fn is_same_std_item(a: &Import, b: &Import) -> bool {
    fn in_library(import: &Import) -> Option<&str> {
        let (root, rest) = import.path.trim_start_matches("::").split_once("::")?;
        matches!(root, "std" | "core" | "alloc").then_some(rest)
    }
    a.path != b.path && in_library(a).is_some() && in_library(a) == in_library(b)
}
