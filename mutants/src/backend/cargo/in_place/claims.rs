//! Selects the `fails_without` tests to run.

use std::collections::HashSet;

use crate::backend::PreparedMutant;
use crate::cargo::{TestCase, claimed_guard};
use crate::options::Options;

/// Keeps the claims about the `selected` guards. A claim about an unknown guard goes to the first shard.
pub fn retain_selected(
    options: &Options,
    specs: &mut [TestCase],
    all: &[String],
    selected: &[PreparedMutant],
) {
    let all: HashSet<_> = all.iter().map(|name| as_identifier(name)).collect();
    let selected = HashSet::<_>::from_iter(selected.iter().map(|it| as_identifier(&it.guard.name)));
    let takes_unknown =
        options.guards.is_empty() && options.shard.is_none_or(|shard| shard.index == 1);
    for spec in specs {
        spec.claims.retain(|claim| {
            !options.filter.skips(claim)
                && guard_of(claim, &all).map_or(takes_unknown, |guard| selected.contains(guard))
        });
    }
}

fn as_identifier(guard: &str) -> String {
    guard.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// A spec's second claim about one guard ends in `_2`.
fn guard_of<'a>(claim: &'a str, known: &HashSet<String>) -> Option<&'a str> {
    let whole = claimed_guard(claim);
    if known.contains(whole) {
        return Some(whole);
    }
    let (guard, count) = whole.rsplit_once('_')?;
    (count.parse::<u32>().is_ok() && known.contains(guard)).then_some(guard)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_name_leads_to_its_guard() {
        let known = ["drain-cap", "retry-2"].map(as_identifier).into();
        let guards = ["drain_cap", "drain_cap_2", "retry_2", "drain_cup"].map(|name| {
            guard_of(&format!("m::spec::fails_without_{name}"), &known).map(str::to_owned)
        });
        assert_eq!(
            guards.each_ref().map(Option::as_deref),
            [Some("drain_cap"), Some("drain_cap"), Some("retry_2"), None]
        );
    }
}
