//! Guards in code: every `guard!`, and the `fails_without` claims about them.

mod claims;
mod command;
mod sites;
mod suite;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub use self::command::prove as prove_by_command;
use self::sites::Compiled;
use self::suite::Suite;
use super::Session;
use super::switched::Baseline;
use crate::discover::{Mutant, guard_mutants};
use crate::error::{Error, Result};
use crate::report::{Guard, GuardSource, Report, Site};
use crate::text::count;

pub fn prove(session: &Session, report: &mut Report) -> Result<()> {
    let Some(suite) = Suite::prepare(session)? else {
        return Ok(());
    };
    report.set_root(&suite.root);
    let filter = &session.args.filter;
    let mut tests = suite.tests(session)?;
    tests.retain(|test| filter.admits(&test.id.name));
    let ignored = tests
        .iter()
        .filter(|test| !test.is_selected(filter))
        .count();
    tests.retain(|test| test.is_selected(filter));
    let found = gather(
        &suite,
        guard_mutants(&suite.root, &suite.crate_roots()),
        ignored,
    );
    let names: Vec<_> = found.keys().cloned().collect();
    let taken: Vec<_> = found
        .into_values()
        .filter(|found| session.takes(&found.guard.name))
        .collect();
    let wanted = claims::wanted(
        session,
        &tests,
        &names,
        taken.iter().map(|found| found.guard.name.as_str()),
    );
    if taken.is_empty() && wanted.is_empty() {
        return Ok(());
    }
    if tests.is_empty() && !filter.names.is_empty() {
        return Err(Error::could_not_judge("there is nothing to judge: no test is selected").help(
            "`cargo test -- --list` shows the names; --exact needs a whole one, with its modules, \
             and an ignored test needs --include-ignored",
        ));
    }

    let mut baseline = Baseline::measure(session, &tests)?;
    let reached = baseline.reached();
    let is_named = |name: &String| session.args.guards.contains(name);
    let taken = taken.into_iter().filter(|found| {
        found.own || is_named(&found.guard.name) || reached.contains(&*found.guard.name)
    });
    let mut guards: Vec<_> = taken.map(|found| found.guard).collect();

    for (spec, _) in &wanted {
        baseline.tests[*spec].listed = true;
    }
    baseline.revert_each(session, &mut guards, report)?;
    let mut made = claims::run(session, &baseline, &tests, &wanted, report)?;
    baseline.report_others(report);
    claims::check_against_runs(&mut made, &guards);
    suite.check_unchanged()?;
    report.guards.extend(guards);
    report.claims.extend(made);
    Ok(())
}

struct Found {
    guard: Guard,
    /// It is in a selected package, so it counts even when no test reaches it.
    own: bool,
}

/// Every guard by name, with the reason to give should no test reach it.
fn gather(suite: &Suite, written: Vec<Mutant>, ignored: usize) -> BTreeMap<String, Found> {
    let in_source = BTreeMap::from_iter(written.into_iter().map(|it| (it.name.clone(), it)));
    let mut in_binaries = BTreeMap::<&str, Vec<&Compiled>>::new();
    for site in &suite.sites {
        in_binaries.entry(&site.name).or_default().push(site);
    }

    let mut not_run = "it is compiled, but no selected test runs it".to_owned();
    if let ignored @ 1.. = ignored {
        not_run += &format!("; --include-ignored would add {}", count(ignored, "test"));
    }
    let names: BTreeSet<&str> = in_source
        .keys()
        .map(String::as_str)
        .chain(in_binaries.keys().copied())
        .collect();
    let found = names.into_iter().map(|name| {
        let written = in_source.get(name).map_or(&[][..], |it| &it.sites);
        let compiled = in_binaries.get(name).map_or(&[][..], Vec::as_slice);
        let only_compiled = compiled
            .iter()
            .filter(|site| !written.iter().any(|known| known.file == site.file));
        let mut sites: Vec<_> = written.to_vec();
        sites.extend(only_compiled.map(|site| Site {
            file: site.file.clone(),
            lines: [site.line; 2],
        }));
        // Of one guard written for each platform, lead with the one that is compiled here.
        let is_compiled = |site: &Site| {
            compiled.iter().any(|it| {
                it.file == site.file && (site.lines[0]..=site.lines[1]).contains(&it.line)
            })
        };
        sites.sort_by_key(|site| {
            (
                !suite.is_selected(Path::new(&site.file)),
                !is_compiled(site),
                site.clone(),
            )
        });

        let own = !written.is_empty() || suite.is_selected(Path::new(&sites[0].file));
        let reason = match &suite.unarmed {
            _ if !compiled.is_empty() => not_run.clone(),
            Some(why) => format!("it is not compiled here as a switch: {why}"),
            None => "it is not compiled here: it is for another platform, feature or target".into(),
        };
        let guard = Mutant {
            sites,
            diff: in_source.get(name).and_then(|it| it.diff.clone()),
            ..Mutant::new(name, GuardSource::Code)
        };
        let guard = Guard {
            reason: Some(reason),
            ..guard.describe()
        };
        (name.to_owned(), Found { guard, own })
    });
    found.collect()
}
