//! Restores the timeline of a failure that was read from a JSON report.
//!
//! Format 1 stores a timeline only as text, inside the failure's output. That text is a stable
//! format: each line has an actor, and then the event in a fixed column. A live run does not need
//! this, because it gets the timeline from the trace.

use super::{Failure, Step};

pub(super) fn restore(failure: &mut Failure) {
    let found = [&failure.output, &failure.message].map(|text| timeline_in(text));
    failure.timeline = found.into_iter().max_by_key(Vec::len).unwrap_or_default();
}

fn timeline_in(output: &str) -> Vec<Step> {
    let (mut blocks, mut column) = (Vec::<Vec<Step>>::new(), None);
    for line in output.lines() {
        let is_gap = line.trim_start().starts_with('…') && line.ends_with(" more events …");
        match (step(line), blocks.last_mut()) {
            (_, Some(block)) if is_gap && column.is_some() => block.push(Step {
                actor: String::new(),
                text: line.trim().into(),
            }),
            (Some((at, step)), Some(block)) if column == Some(at) => block.push(step),
            (Some((at, step)), _) => {
                blocks.push(vec![step]);
                column = Some(at);
            }
            (None, _) => column = None,
        }
    }
    // Other programs print tables too.
    let has_known_actor = |step: &Step| {
        let numbered = step.actor.rsplit_once('#');
        ["spec", "clock"].contains(&&*step.actor)
            || numbered
                .is_some_and(|(name, number)| !name.is_empty() && number.parse::<u32>().is_ok())
    };
    blocks.retain(|block| block.iter().any(has_known_actor));
    blocks.into_iter().max_by_key(Vec::len).unwrap_or_default()
}

/// A line's step, and the column in which its text starts.
fn step(line: &str) -> Option<(usize, Step)> {
    let (actor, text) = line.strip_prefix(' ')?.trim_start().split_once("  ")?;
    let text = text.trim_start();
    let column = line[..line.len() - text.len()].chars().count();
    let step = Step {
        actor: actor.into(),
        text: text.into(),
    };
    Some((column, step))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn actors(output: &str) -> Vec<String> {
        timeline_in(output)
            .into_iter()
            .map(|step| step.actor)
            .collect()
    }

    #[test]
    fn both_ends_of_a_long_timeline_are_read() {
        let output = "t failed: no\n  at a.rs:1\n\n  server#1  start\n  … 9 more events …\n  spec      held at a\n\n  run it again:  x\n";
        assert_eq!(actors(output), ["server#1", "", "spec"]);
    }

    #[test]
    fn another_table_is_not_a_timeline() {
        assert!(actors("  #0  0x55 in main\n  #1  0x7f in start\n  # fail  1\n").is_empty());
    }
}
