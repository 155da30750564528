//! The mutants of `guard!`. They edit nothing, because a guard is switched off at run time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Mutant;
use crate::lang::rust::guard_sites;
use crate::lang::rust::modules::{Module, ModuleWalker};
use crate::paths::{display_from, normalize};
use crate::report::{GuardSource, Site};

/// One mutant for each guard name in these crates, sorted by name. Files are named from `root`.
pub fn guard_mutants(root: &Path, crate_roots: &[PathBuf]) -> Vec<Mutant> {
    let (mut walker, mut seen) = (ModuleWalker::default(), BTreeSet::new());
    let mut is_new = |module: &Module| seen.insert(module.file.canonicalize().ok());
    let mut found = Vec::new();
    let roots = crate_roots.iter();
    for (module, file) in roots.flat_map(|root| walker.walk(root, &mut is_new)) {
        let name = display_from(root, &normalize(&module.file));
        for guard in guard_sites::find(&file) {
            let (file, lines) = (name.clone(), guard.lines);
            found.push((Site { file, lines }, guard));
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));

    let mut by_name = BTreeMap::new();
    for (site, guard) in found {
        let mutant = by_name
            .entry(guard.name)
            .or_insert_with_key(|name| Mutant::new(name, GuardSource::Code));
        let diff = format!("--- a/{0}\n+++ b/{0}\n{1}", site.file, guard.hunk);
        mutant.diff.get_or_insert_default().push_str(&diff);
        mutant.sites.push(site);
    }
    by_name.into_values().collect()
}
