//! Which crate each file belongs to, and under which module path.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use super::syntax::{ItemKind, Node, Source};

/// One use of a file by one crate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    /// An index into the roots that were searched.
    pub root: usize,
    pub module: Vec<String>,
    /// A `#[cfg(test)]` lies on the way to it.
    pub test_only: bool,
}

/// Follows `mod` items from each crate root to the `wanted` files. `read` gives a file's outline.
///
/// Only modules whose folder holds a wanted file are opened, unless that leaves one unfound.
pub fn locate(
    roots: &[&Path],
    wanted: &BTreeSet<PathBuf>,
    read: &mut dyn FnMut(&Path) -> Option<Rc<Source>>,
) -> BTreeMap<PathBuf, Vec<Membership>> {
    let mut search = Search {
        wanted,
        read,
        thorough: false,
        open: Vec::new(),
        found: BTreeMap::new(),
    };
    for thorough in [false, true] {
        search.thorough = thorough;
        search.found.clear();
        for (root, file) in roots.iter().enumerate() {
            let file = tidy(file);
            let folder = file.parent().unwrap_or(&file);
            let is_near = |path: &PathBuf| {
                *path == file || path.starts_with(folder) && !roots.contains(&&**path)
            };
            if thorough || wanted.iter().any(is_near) {
                let membership = Membership {
                    root,
                    module: Vec::new(),
                    test_only: false,
                };
                search.file(&file, folder, membership);
            }
        }
        if wanted.iter().all(|file| search.found.contains_key(file)) {
            break;
        }
    }
    search.found
}

struct Search<'a> {
    wanted: &'a BTreeSet<PathBuf>,
    read: &'a mut dyn FnMut(&Path) -> Option<Rc<Source>>,
    thorough: bool,
    /// The files on the way here, so that a cycle ends.
    open: Vec<PathBuf>,
    found: BTreeMap<PathBuf, Vec<Membership>>,
}

impl Search<'_> {
    /// `folder` is where the file's own modules are.
    fn file(&mut self, file: &Path, folder: &Path, mut membership: Membership) {
        let leads_on = self.thorough
            || self
                .wanted
                .iter()
                .any(|path| path == file || path.starts_with(folder));
        if !leads_on || self.open.iter().any(|open| open == file) {
            return;
        }
        let source = (self.read)(file);
        membership.test_only |= source
            .as_ref()
            .is_some_and(|source| source.root.attributes.test_only);
        if self.wanted.contains(file) {
            self.found
                .entry(file.into())
                .or_default()
                .push(membership.clone());
        }
        if let Some(source) = source {
            self.open.push(file.into());
            self.items(
                &source.root,
                file.parent().unwrap_or(folder),
                folder,
                &membership,
            );
            self.open.pop();
        }
    }

    /// `#[path]` counts from `base`, and a module with none is looked for in `folder`.
    fn items(&mut self, owner: &Node, base: &Path, folder: &Path, outer: &Membership) {
        for node in owner.children() {
            let mut membership = outer.clone();
            membership.test_only |= node.attributes.test_only;
            let name = node.name().trim_start_matches("r#");
            let paths = node
                .attributes
                .paths
                .iter()
                .map(|path| tidy(&base.join(path)));
            match node.kind() {
                Some(ItemKind::MacroCall) => self.items(node, base, folder, &membership),
                Some(ItemKind::Module { inline }) => {
                    membership.module.push(node.name().into());
                    let inner = folder.join(name);
                    if *inline {
                        let inner = paths.into_iter().next().unwrap_or(inner);
                        self.items(node, &inner, &inner, &membership);
                        continue;
                    }
                    for file in paths {
                        self.file(&file, file.parent().unwrap_or(base), membership.clone());
                    }
                    for file in [folder.join(format!("{name}.rs")), inner.join("mod.rs")] {
                        self.file(&file, &inner, membership.clone());
                    }
                }
                _ => {}
            }
        }
    }
}

/// Without `.` and `..`.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(tidy.pop()),
            Component::CurDir => {}
            other => tidy.push(other),
        }
    }
    tidy
}
