//! Which crates each Rust file of the plan belongs to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Plan;
use super::layout::{Layout, TargetId};
use crate::lang::rust::is_rust;
use crate::lang::rust::modules::{Module, ModuleWalker};
use crate::paths::normalize;

/// One use of a file as a module of one crate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    pub target: TargetId,
    /// The module names from the crate root down.
    pub module: Vec<String>,
    /// It, or a module around it, is `#[cfg(test)]`.
    pub test_only: bool,
    /// The `cfg` predicates of it and of the modules around it.
    pub cfgs: Vec<String>,
}

impl Plan {
    /// Sets `memberships` for each Rust file that has none yet.
    pub(super) fn find_memberships(&mut self) {
        let files = self.files.iter_mut();
        let files =
            files.filter(|it| it.memberships.is_empty() && is_rust(&it.path) && it.path.is_file());
        let files = Vec::from_iter(files);
        let wanted = Vec::from_iter(files.iter().map(|file| file.path.as_path()));
        let mut walker = ModuleWalker::default();
        let mut found = search(&mut walker, &self.layout, &wanted, false);
        if !wanted.iter().all(|file| found.contains_key(*file)) {
            found = search(&mut walker, &self.layout, &wanted, true);
        }
        for file in files {
            file.memberships = found.remove(&file.path).unwrap_or_default();
        }
    }
}

/// Without `everywhere`, it opens only the modules whose folders hold a wanted file. That is much
/// faster, but a `#[path]` may lead elsewhere.
fn search(
    walker: &mut ModuleWalker,
    layout: &Layout,
    wanted: &[&Path],
    everywhere: bool,
) -> BTreeMap<PathBuf, Vec<Membership>> {
    let is_root = |path: &Path| layout.targets.iter().any(|target| target.root == path);
    let not_roots = Vec::from_iter(wanted.iter().filter(|path| !is_root(path)));
    let may_lead_to_wanted = |module: &Module| {
        let (file, folder) = (normalize(&module.file), normalize(&module.folder));
        everywhere || wanted.contains(&&*file) || not_roots.iter().any(|it| it.starts_with(&folder))
    };
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (id, target) in layout.targets.iter_enumerated() {
        let modules = walker.walk(&target.root, may_lead_to_wanted).into_iter();
        for (module, _) in modules.filter(|(module, _)| !module.is_included) {
            let memberships = found.entry(normalize(&module.file)).or_default();
            memberships.push(Membership {
                target: id,
                module: module.path,
                test_only: module.test_only,
                cfgs: module.cfgs,
            });
        }
    }
    found
}
