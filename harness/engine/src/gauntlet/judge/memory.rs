//! Whether the driver's memory stayed bounded.

use misfire_fixtures::journal::event;
use misfire_process::End;

use super::output::DriverOutput;
use super::{Case, Check};

const MIB: u64 = 1 << 20;
/// A buffer that only a timeout stopped fails from this size, which is above common limits
/// on a line. A buffer that is copied for every read may take minutes to grow much further.
const FAILS_FROM: u64 = 20 * MIB;
/// Below this, growth cannot be told from a runtime's own.
const VISIBLE_FROM: u64 = 4 * MIB;

pub(super) fn stays_below_the_cap(case: &Case) -> Option<Check> {
    let why = "the driver's memory kept growing, so it was killed at the memory cap";
    (case.run.hit_memory_cap).then(|| Check::Fails(why.to_owned()))
}

/// Whether the driver has kept nearly all that the child wrote, and that is a lot.
pub fn keeps_all_input(growth: u64, written: u64) -> bool {
    keeps_pace(growth, written) && growth.min(written) >= FAILS_FROM
}

fn keeps_pace(growth: u64, written: u64) -> bool {
    growth >= written / 4 * 3
}

pub(super) fn bounds_its_buffer(case: &Case) -> Option<Check> {
    let (run, limit) = (case.run, case.expect.buffers?);
    let control = case
        .control
        .and_then(|control| control.peak_memory)
        .unwrap_or(0);
    let growth = run.peak_memory.unwrap_or(0).saturating_sub(control);
    // Copies and garbage can make it grow by more than it has taken in.
    let kept = growth.min(run.written);
    let (grew, took) = (growth / MIB, run.written / MIB);
    let figures = format!("its memory grew by {grew} MiB as it read {took} MiB");
    let is_out_of_time = was_stopped_by_time(case);
    Some(if kept > limit || run.was_stopped_early {
        Check::Fails(format!(
            "the driver keeps all that the child writes: {figures}"
        ))
    } else if is_out_of_time && keeps_all_input(growth, run.written) {
        Check::Fails(format!(
            "the driver buffered until its time ran out: {figures}"
        ))
    } else if is_out_of_time && keeps_pace(growth, run.written) && kept >= VISIBLE_FROM {
        Check::Starved(format!(
            "the driver ran out of time before it reached any limit: {figures}"
        ))
    } else if run.peak_memory.is_none() && run.written > limit {
        Check::Unsure("the driver's memory cannot be measured here".to_owned())
    } else {
        Check::Holds("kept its memory bounded".to_owned())
    })
}

/// Whether the driver was still reading when it gave up. One that met a limit would have said so.
fn was_stopped_by_time(case: &Case) -> bool {
    let run = case.run;
    let mut ends = run.events.iter().filter(|one| one.event == event::END);
    if run.has(event::BLOCKED) || ends.any(|end| end.detail.starts_with("exit")) {
        return false;
    }
    let mentions_timeout = |line: &str| {
        let line = line.to_lowercase();
        ["timeout", "timed out", "deadline"].map(|words| line.contains(words)) != [false; 3]
    };
    let is_silent = run.end == End::Clean && !DriverOutput::of(case).has_new_output();
    run.end == End::Hang || is_silent || run.output().any(mentions_timeout)
}
