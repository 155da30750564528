//! Guards in code: every `guard!`, and the `fails_without` claims about them.

mod claims;
mod sites;
mod source;
mod suite;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use self::sites::Compiled;
use self::source::Written;
use self::suite::Suite;
use super::Session;
use super::switched::Baseline;
use crate::error::{Error, Result};
use crate::report::{Guard, Report, Site, Source};

pub fn prove(session: &Session, report: &mut Report) -> Result<()> {
    let Some(suite) = Suite::prepare(session)? else {
        return Ok(());
    };
    report.set_root(&suite.root);
    let found = gather(&suite, source::scan(&suite.root, &suite.crate_roots()));
    let names: Vec<_> = found.keys().cloned().collect();
    let taken: Vec<_> = found
        .into_values()
        .filter(|found| session.takes(&found.guard.name))
        .collect();
    let tests = suite.tests(session)?;
    let wanted = claims::wanted(
        session,
        &tests,
        &names,
        taken.iter().map(|found| found.guard.name.as_str()),
    );
    if taken.is_empty() && wanted.is_empty() {
        return Ok(());
    }
    if tests.is_empty() {
        return Err(no_tests(session));
    }

    let mut baseline = Baseline::measure(session, &tests)?;
    let reached = baseline.reached();
    let is_named = |name: &String| session.args.guards.contains(name);
    let taken = taken.into_iter().filter(|found| {
        found.own || is_named(&found.guard.name) || reached.contains(&*found.guard.name)
    });
    let mut guards: Vec<_> = taken.map(|found| found.guard).collect();

    let mut made = claims::run(session, &mut baseline, &tests, &wanted)?;
    baseline.revert_each(session, &mut guards, report)?;
    baseline.report_others(report);
    claims::check_against_runs(&mut made, &guards);
    suite.check_unchanged()?;
    report.guards.extend(guards);
    report.claims.extend(made);
    Ok(())
}

fn no_tests(session: &Session) -> Error {
    let error = Error::could_not_judge("there is nothing to judge: no test is selected");
    if session.args.filter.names.is_empty() {
        error.mend("write a test that reaches a guard, or choose more with -p, --workspace or --include-ignored")
    } else {
        error.mend(
            "`cargo test -- --list` shows the names; --exact needs a whole one, with its modules",
        )
    }
}

struct Found {
    guard: Guard,
    /// It is in a selected package, so it counts even when no test reaches it.
    own: bool,
}

/// Every guard by name, with the reason to give should no test reach it.
fn gather(suite: &Suite, written: Vec<Written>) -> BTreeMap<String, Found> {
    let mut in_source = BTreeMap::<String, Vec<Written>>::new();
    for site in written {
        in_source.entry(site.name.clone()).or_default().push(site);
    }
    let mut in_binaries = BTreeMap::<&str, Vec<&Compiled>>::new();
    for site in &suite.sites {
        in_binaries.entry(&site.name).or_default().push(site);
    }

    let names: BTreeSet<&str> = in_source
        .keys()
        .map(String::as_str)
        .chain(in_binaries.keys().copied())
        .collect();
    let found = names.into_iter().map(|name| {
        let written = in_source.get(name).map_or(&[][..], Vec::as_slice);
        let compiled = in_binaries.get(name).map_or(&[][..], Vec::as_slice);
        let only_compiled = compiled
            .iter()
            .filter(|site| !written.iter().any(|known| known.site.file == site.file));
        let mut sites: Vec<_> = written.iter().map(|known| known.site.clone()).collect();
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
        let first = sites.remove(0);
        let mut guard = Guard::new(name, Source::Code, first.file, first.lines);
        guard.other_sites = sites;
        guard.diff = Some(
            written
                .iter()
                .map(|known| known.diff.as_str())
                .collect::<String>(),
        )
        .filter(|diff| !diff.is_empty());
        guard.reason = Some(match &suite.unarmed {
            _ if !compiled.is_empty() => "it is compiled, but no selected test runs it".into(),
            Some(why) => format!("it is not compiled here as a switch: {why}"),
            None => "it is not compiled here: it is for another platform, feature or target".into(),
        });
        (name.to_owned(), Found { guard, own })
    });
    found.collect()
}
