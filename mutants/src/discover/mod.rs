//! Decides what gets reverted. Nothing here builds or runs anything.
//!
//! | Source of mutants | Module |
//! |---|---|
//! | a change under `--base`: the whole fix, its parts and its knockouts | [`change`], with [`sides`] |
//! | knockouts in the code that `--file` or `--function` names | [`named`] |
//! | `[[guard]]` in `misfire.toml` | [`configured`] |
//! | `guard!` in the source | [`guards`] |

mod change;
mod changed_tests;
mod configured;
mod describe;
mod doctests;
mod file_names;
mod guards;
mod layout;
mod membership;
mod mutant;
mod named;
mod new_code;
mod plan;
mod raised;
mod runner_config;
mod sides;
mod test_command;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

pub use doctests::{DOCTEST_TARGET, Doctest};
pub use guards::guard_mutants;
pub use layout::{Layout, Target, TargetKind};
pub use mutant::{Mutant, Revert, RevertId};
pub use plan::{Plan, PlanFile};
pub use runner_config::keep_runner_settings;

use crate::error::Result;
use crate::git::Change;
pub use crate::lang::{FileId, MutantId};
use crate::options::Options;

/// Every mutant that edits files. Shards are assigned by position, so the order must not change.
///
/// `change` is the change under `--base`, with the top of its repository.
pub fn plan(
    layout: Rc<Layout>,
    options: &Options,
    change: Option<(&Change, &Path)>,
) -> Result<Plan> {
    plan_with_overrides(layout, options, change, &BTreeSet::new())
}

/// `overrides` are added pieces of an earlier [`plan`] that turned out to replace inherited code.
pub fn plan_with_overrides(
    layout: Rc<Layout>,
    options: &Options,
    change: Option<(&Change, &Path)>,
    overrides: &BTreeSet<RevertId>,
) -> Result<Plan> {
    let is_cargo = layout.is_cargo();
    let names_code = options.names_code();
    let mut plan = Plan::new(layout);
    if !is_cargo {
        configured::add_guards(&mut plan, options)?;
    }
    if let Some((change, repository)) = change {
        change::add_mutants(&mut plan, options, change, repository, overrides)?;
    } else if names_code {
        named::add_knockouts(&mut plan, options)?;
    }
    if is_cargo && !names_code {
        configured::add_guards(&mut plan, options)?;
    }
    if options.cargo.runs_doctests() {
        doctests::add(&mut plan);
    }
    Ok(plan)
}
