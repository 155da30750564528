//! The supervisor passes every scenario, and each scenario fails without one of its guards.

use std::time::Duration;

use misfire::{Gauntlet, Protocol};

/// A scenario, the guard that it pins, and words of the reason that it must give.
const PINS: [[&str; 3]; 25] = [
    ["last-words", "report-stderr", "never showed"],
    ["early-exit", "unanswered-is-an-error", "exited with code 1"],
    ["crash", "unanswered-is-an-error", "died of SIGSEGV"],
    ["silent", "request-deadline", "the child is still alive"],
    ["flood-at-start", "drain-from-start", "did not read stderr"],
    ["flood-at-exit", "drain-through-shutdown", "did not read"],
    ["slow-flush", "grace-after-eof", "sent SIGTERM before"],
    ["ignores-eof", "bounded-grace", "the child is still alive"],
    ["ignores-term", "escalate-to-kill", "is still alive"],
    ["pipe-holder", "bounded-drain", "the child is gone"],
    ["orphan", "signal-the-group", "left child#1/orphan#1"],
    ["closed-stdin", "survive-epipe", "panicked"],
    ["false-eof", "shut-down-after-eof", "left child#1 running"],
    ["stopped", "escalate-to-kill", "is still alive"],
    ["banner", "skip-noise", "panicked"],
    ["bad-utf8", "lossy-utf8", "panicked"],
    [
        "split-write",
        "decode-whole-lines",
        "replacement characters",
    ],
    ["endless-line", "line-limit", "its memory grew"],
    [
        "unended-banner",
        "request-deadline",
        "the child is still alive",
    ],
    ["sigint", "handle-sigint", "left child#1 running"],
    ["sigterm", "handle-sigterm", "left child#1 running"],
    ["straddled-reply", "keep-partial-line", "timed out"],
    ["spawn-emfile", "report-spawn-error", "never gave the cause"],
    ["spawn-eagain", "report-spawn-error", "never gave the cause"],
    ["stubborn-helper", "kill-the-rest", "left child#1/orphan#1"],
];

fn main() {
    let mut gauntlet = Gauntlet::new()
        .speak(Protocol::Mcp)
        .extended()
        .scenarios("tests/scenarios")
        .timeout(Duration::from_secs(60));
    for [scenario, guard, words] in PINS {
        gauntlet = gauntlet.fails_without(scenario, guard).saying(words);
    }
    gauntlet.run_async(async |child| {
        let tools = misfire_supervisor::list_tools(&child).await;
        tools.map(|tools| println!("{tools}"))
    })
}
