//! The mutants of `guard!`. They edit nothing, because a guard is switched off at run time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Mutant;
use crate::lang::rust::guard_sites;
use crate::lang::rust::modules::{Module, ModuleWalker};
use crate::report::{GuardSource, Site};
use crate::scratch::normalize;

/// One mutant for each guard name in these crates, sorted by name. Files are named from `root`.
pub fn guard_mutants(root: &Path, crate_roots: &[PathBuf]) -> Vec<Mutant> {
    let (mut walker, mut seen) = (ModuleWalker::default(), BTreeSet::new());
    let mut is_new = |module: &Module| seen.insert(module.file.canonicalize().ok());
    let mut found = Vec::new();
    for (module, file) in crate_roots
        .iter()
        .flat_map(|it| walker.walk(it, &mut is_new))
    {
        let path = normalize(&module.file);
        let name = path.strip_prefix(root).unwrap_or(&path).to_string_lossy();
        for guard in guard_sites::find(&file) {
            let (file, lines) = (name.to_string(), guard.lines);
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
