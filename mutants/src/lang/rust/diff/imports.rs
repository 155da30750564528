//! Compares imports name by name, however they are grouped or sorted.

use std::collections::BTreeSet;
use std::ops::Range;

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
        let (removed, mut inserted) = (difference(&olds, &news), difference(&news, &olds));
        let has_same_name = |item: &Node, import: &Import| {
            import.binds.as_deref() == Some(item.name())
                && !matches!(item.kind(), Some(ItemKind::Impl { .. }))
        };

        for (item, import) in removed {
            let cfgs = item.attributes.cfgs.iter();
            let cfgs = String::from_iter(cfgs.map(|cfg| format!("#[cfg({cfg})] ")));
            let text = format!("{cfgs}{}use {};", import.visibility, import.path);
            let mut edits = vec![self.insertion(new, None, &text)];
            edits[0].cfgs = item.attributes.cfgs.clone();
            let mut role = Role::Fix;
            let binds_same_name =
                |(_, other): &ImportInItem| import.binds.is_some() && other.binds == import.binds;
            if let Some(at) = inserted.iter().position(binds_same_name) {
                let replacement = inserted.remove(at);
                if is_same_std_item(import, replacement.1) {
                    continue;
                }
                edits.push(self.deletion(replacement));
            } else if let Some(at) = added.iter().position(|item| has_same_name(item, import)) {
                edits.push(self.new.deletion(added.remove(at).range.clone()));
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
            let role = replaced.map_or(Role::Added, |_| Role::Fix);
            self.push_import(role, edits, entry.1);
        }
        (deleted, added)
    }

    fn deletion(&self, (item, import): ImportInItem) -> TextEdit {
        let Range { start, end } = import.range;
        let mut edit = self
            .new
            .deletion(start..self.new.comma_after(end).unwrap_or(end));
        edit.cfgs = item.attributes.cfgs.clone();
        edit.anchored_at(&item.range)
    }

    fn push_import(&mut self, role: Role, edits: Vec<TextEdit>, import: &Import) {
        let name = import.binds.as_ref().unwrap_or(&import.target);
        self.push(role, edits, BTreeSet::from([name.clone()]))
            .is_import = true;
    }
}

/// The imports of `these` that are not in `those`, except those of test code.
fn difference<'a>(these: &[ImportInItem<'a>], those: &[ImportInItem]) -> Vec<ImportInItem<'a>> {
    let is_missing = |(item, import): &ImportInItem| {
        let mut same_path = those
            .iter()
            .filter(|it| it.1.path == import.path)
            .map(|it| &it.0.attributes);
        !item.attributes.test_only
            && !same_path.any(|it| it.test_only || it.cfgs == item.attributes.cfgs)
    };
    these.iter().copied().filter(is_missing).collect()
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
