//! Combines the guards that are written in the source with those that are compiled into the binaries.

use std::collections::BTreeMap;
use std::path::Path;

use super::build::InPlaceBuild;
use super::sites::CompiledSite;
use crate::backend::cargo::NOT_COMPILED;
use crate::backend::{Activation, PreparedMutant};
use crate::discover::{Mutant, guard_mutants};
use crate::report::{GuardSource, Site};
use crate::text::count;

pub fn prepare(mutant: &Mutant, reason_if_unreached: String) -> PreparedMutant {
    let mut prepared = PreparedMutant::new(mutant.describe(), Activation::Switch);
    prepared.guard.reason = Some(reason_if_unreached);
    prepared.traced_as = Some(mutant.name.clone());
    prepared
}

/// Every guard, sorted by name. `named` are those that the user gave with `--guard`.
pub fn find_all(
    build: &InPlaceBuild,
    ignored_tests: usize,
    named: &[String],
) -> Vec<PreparedMutant> {
    let mut guards = BTreeMap::<String, (Mutant, Vec<&CompiledSite>)>::new();
    for mutant in guard_mutants(&build.root, &build.crate_roots()) {
        guards.insert(mutant.name.clone(), (mutant, Vec::new()));
    }
    for site in &build.sites {
        let unwritten = || (Mutant::new(&site.name, GuardSource::Code), Vec::new());
        let (_, compiled) = guards.entry(site.name.clone()).or_insert_with(unwritten);
        compiled.push(site);
    }
    let mut not_run = "it is compiled, but no selected test runs it".to_owned();
    if ignored_tests > 0 {
        let tests = count(ignored_tests, "test");
        not_run += &format!("; --include-ignored would add {tests}");
    }

    let is_selected = |site: &Site| build.is_selected(Path::new(&site.file));
    let prepare = |(mut mutant, compiled): (Mutant, Vec<&CompiledSite>)| {
        let written = mutant.sites.clone();
        let only_compiled = compiled
            .iter()
            .filter(|site| written.iter().all(|it| it.file != site.file));
        mutant.sites.extend(only_compiled.map(|site| Site {
            file: site.file.clone(),
            lines: [site.line; 2],
        }));
        // If a guard is written once for each platform, the site that is compiled here comes first.
        let is_compiled = |Site { file, lines }: &Site| {
            let is_inside = |line| (lines[0]..=lines[1]).contains(line);
            compiled
                .iter()
                .any(|it| it.file == *file && is_inside(&it.line))
        };
        mutant
            .sites
            .sort_by_key(|site| (!is_selected(site), !is_compiled(site), site.clone()));

        let reason = match &build.unarmed {
            _ if !compiled.is_empty() => not_run.clone(),
            Some(why) => format!("it cannot be reverted in this build: {why}"),
            None => NOT_COMPILED.into(),
        };
        PreparedMutant {
            // A dependency's guard is judged only if a selected test reaches it.
            is_optional: written.is_empty()
                && !is_selected(&mutant.sites[0])
                && !named.contains(&mutant.name),
            ..prepare(&mutant, reason)
        }
    };
    guards.into_values().map(prepare).collect()
}
