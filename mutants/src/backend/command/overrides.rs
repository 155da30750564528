//! Finds the added members that replace inherited ones. Those are part of the fix, since a test of
//! one may pass without it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::CommandBackend;
use super::framework::Selection;
use super::run::printed;
use crate::backend::common::FIRST_SUITE_TIMEOUT;
use crate::backend::{Backend, Buildable};
use crate::discover::{FileId, RevertId};
use crate::error::Result;
use crate::exec::Progress;
use crate::lang::OverrideProbe;
use crate::lang::edit::TextEdit;
use crate::report::RunResult;

impl CommandBackend<'_> {
    pub(super) fn find_overrides(&mut self) -> Result<BTreeSet<RevertId>> {
        let reverts = self.plan.reverts.iter_enumerated();
        let probes =
            reverts.filter_map(|(id, it)| Some((id, it.file, it.piece.override_probe.clone()?)));
        let (probes, mut found) = (Vec::from_iter(probes), BTreeSet::new());
        if probes.is_empty() {
            return Ok(found);
        }
        let _progress = Progress::waiting("Looking for inherited members");
        let mut raising = Vec::new();
        for (id, file, probe) in &probes {
            match probe {
                OverrideProbe::Raises { edit, marker } => {
                    raising.push((*id, (*file, edit), marker))
                }
                OverrideProbe::Unneeded { .. } => {
                    unreachable!("it is for Rust, which cargo builds")
                }
                OverrideProbe::Compiles(edits) => {
                    let no_tests = Selection {
                        files: None,
                        ids: Some(BTreeSet::new()),
                    };
                    let ran = self.probe(edits.iter().map(|it| (*file, it)), &no_tests)?;
                    found.extend(
                        ran.filter(|it| !it.contains(" undefined (type "))
                            .map(|_| id),
                    );
                }
            }
        }
        // An error hides those that would come after it.
        while !raising.is_empty() {
            let output = self.probe(raising.iter().map(|it| it.1), &Selection::default())?;
            let (output, before) = (output.unwrap_or_default(), found.len());
            found.extend(
                raising
                    .extract_if(.., |it| output.contains(it.2))
                    .map(|it| it.0),
            );
            if found.len() == before {
                break;
            }
        }
        self.reset()?;
        self.edited.clear();
        Ok(found)
    }

    /// All that the tests report with these edits. `None` if they do not build.
    fn probe<'e>(
        &mut self,
        edits: impl Iterator<Item = (FileId, &'e TextEdit)>,
        selection: &Selection,
    ) -> Result<Option<String>> {
        let edits = self.plan.writes_of(edits);
        if self.activate(&edits)? != Buildable::Yes {
            return Ok(None);
        }
        let mut command = match &mut self.framework {
            Some(framework) => framework
                .prepare(&self.command, selection, None, 1)?
                .remove(0),
            None => self.command.clone(),
        };
        command.limits.timeout = self.session.options.timeout.unwrap_or(FIRST_SUITE_TIMEOUT);
        let run = self.session.runner.run(&command)?;
        self.session.runner.check_interrupt()?;
        let outcome = self
            .framework
            .as_mut()
            .and_then(|it| it.read(&run, 0, &self.scratch));
        let outcome = outcome.unwrap_or_default();
        let results = outcome.cases.values().chain(outcome.errors.values());
        let mut messages = results.filter_map(RunResult::failure).map(|it| &it.message);
        let output = printed(&run) + &messages.join("\n");
        Ok(outcome.build_error.is_none().then_some(output))
    }
}
