//! Whether the driver's memory stayed bounded.

use misfire_fixtures::journal::event;
use misfire_process::End;

use super::words::Voice;
use super::{Case, Check};

const MIB: u64 = 1 << 20;
/// A buffer that only the clock stopped is blamed from this size, which is above common limits
/// on a line. One that is copied for every read may take minutes to grow much further.
const BLAMED_FROM: u64 = 20 * MIB;
/// Below this, growth cannot be told from a runtime's own.
const NOTICED_FROM: u64 = 4 * MIB;

pub(super) fn stays_below_the_cap(case: &Case) -> Option<Check> {
    let why = "the driver's memory kept growing, so it was ended at the cap";
    (case.seen.hit_memory_cap).then(|| Check::Fails(why.to_owned()))
}

/// Whether the driver has kept nearly all that the child wrote, and that is a lot.
pub fn is_hoarding(growth: u64, written: u64) -> bool {
    keeps_pace(growth, written) && growth.min(written) >= BLAMED_FROM
}

fn keeps_pace(growth: u64, written: u64) -> bool {
    growth >= written / 4 * 3
}

pub(super) fn bounds_its_buffer(case: &Case) -> Option<Check> {
    let (seen, limit) = (case.seen, case.expect.buffers?);
    let usual = case.usual.and_then(|usual| usual.peak_memory).unwrap_or(0);
    let growth = seen.peak_memory.unwrap_or(0).saturating_sub(usual);
    // Copies and garbage can make it grow by more than it has taken in.
    let kept = growth.min(seen.written);
    let (grew, took) = (growth / MIB, seen.written / MIB);
    let figures = format!("its memory grew by {grew} MiB as it read {took} MiB");
    let is_out_of_time = was_stopped_by_time(case);
    Some(if kept > limit || seen.was_cut_short {
        Check::Fails(format!(
            "the driver keeps all that the child writes: {figures}"
        ))
    } else if is_out_of_time && is_hoarding(growth, seen.written) {
        Check::Fails(format!(
            "the driver buffered until its time ran out: {figures}"
        ))
    } else if is_out_of_time && keeps_pace(growth, seen.written) && kept >= NOTICED_FROM {
        Check::Starved(format!(
            "the driver ran out of time before any limit showed: {figures}"
        ))
    } else if seen.peak_memory.is_none() && seen.written > limit {
        Check::Unsure("the driver's memory cannot be seen here".to_owned())
    } else {
        Check::Holds("kept its memory bounded".to_owned())
    })
}

/// Whether the driver was still reading when it gave up. One that met a limit would have said so.
fn was_stopped_by_time(case: &Case) -> bool {
    let seen = case.seen;
    let mut ends = seen.events.iter().filter(|one| one.event == event::END);
    if seen.has(event::BLOCKED) || ends.any(|end| end.detail.starts_with("exit")) {
        return false;
    }
    let tells_of_time = |line: &str| {
        let line = line.to_lowercase();
        ["timeout", "timed out", "deadline"].map(|words| line.contains(words)) != [false; 3]
    };
    let is_mute = seen.end == End::Clean && !Voice::of(case).has_news();
    seen.end == End::Hang || is_mute || seen.output().any(tells_of_time)
}
