//! What happens to a spec's body after the verdict: it says where it hangs, and it exits.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use misfire_fixtures::BROKE_EXIT_CODE;
use misfire_process::{End, State, Tree};

use super::Director;
use super::body_link::BodyLink;
use crate::failure::{Failure, FailureKind};
use crate::outcome::Outcome;
use crate::protocol::{Inspection, Notice};

/// How long a spec's process may take to reach the body, and to exit. The timeout covers neither.
pub(super) const PROCESS_GRACE: Duration = Duration::from_secs(10);
/// The same for the exit after a hang, when the process may be unable to respond.
const EXIT_AFTER_HANG: Duration = Duration::from_secs(1);

impl Director {
    pub(super) fn shut_down(
        &self,
        link: &mut BodyLink,
        tree: &mut Tree,
        outcome: &mut Outcome,
        timeout: Duration,
    ) -> io::Result<()> {
        if let Some(failure) = outcome.failure.as_mut().filter(|it| it.kind.is_hang()) {
            if link.has_lost_notice {
                *failure = Failure::inconclusive(
                    "the spec closed misfire's descriptors while it was waiting for the stage",
                );
            } else if let Some(mut found) = self.inspect(link, tree, failure.kind)? {
                failure.evidence.append(&mut found.evidence);
                if let Some(panic) = found.panic {
                    let lead = format!("the panic could not finish unwinding: {}", failure.message);
                    let evidence = [lead].into_iter().chain(failure.evidence.drain(..));
                    *failure = self.in_context(panic).with(evidence);
                }
                (outcome.hang.iter_mut()).for_each(|hang| hang.stacks.append(&mut found.stacks));
            }
        }
        // The body exits by itself, so that it flushes its output and runs its exit handlers.
        link.end_lender();
        link.notify(Notice::Exit)?;
        let grace = match (&outcome.hang, &outcome.failure) {
            (Some(_), _) => EXIT_AFTER_HANG,
            (None, Some(_)) => PROCESS_GRACE,
            // A sanitizer looks for leaks at the exit, which can be slow.
            (None, None) => PROCESS_GRACE.max(timeout),
        };
        let started = Instant::now();
        while tree.ended().is_none() && started.elapsed() < grace {
            let tracer = Vec::from_iter(self.tracer().map(AsFd::as_fd));
            tree.pump_with(grace.saturating_sub(started.elapsed()), &tracer)?;
            self.pass_new_calls();
        }
        if outcome.hang.is_none() {
            outcome.exit_failure = exit_failure(tree.ended());
        }
        Ok(())
    }

    /// Asks the body where it hangs. One that cannot answer only makes the report shorter.
    fn inspect(
        &self,
        link: &mut BodyLink,
        tree: &Tree,
        kind: FailureKind,
    ) -> io::Result<Option<Inspection>> {
        let Some((spec, body)) = self.spec.as_ref().zip(self.body()) else {
            return Ok(None);
        };
        let mut processes = tree.survivors().unwrap_or_default().into_iter();
        if !processes.any(|process| process.pid == body.pid && process.state == State::Running) {
            return Ok(None);
        }
        link.ask(Notice::Inspect {
            threads: self.body_threads(),
            // A timeout is not shrunk, so it happens once. Under `prove` it is repeated.
            wants_stacks: spec.wants_stacks
                || (kind == FailureKind::Timeout && self.guard_lines.is_some()),
        })
    }
}

fn exit_failure(end: Option<End>) -> Option<Failure> {
    let help = "a sanitizer or valgrind does that when it finds an error: see the spec's output";
    Some(match end {
        Some(End::Clean) => return None,
        Some(End::Exit(code)) if code == i32::from(BROKE_EXIT_CODE) => {
            Failure::inconclusive("misfire failed inside the spec's process")
        }
        Some(end) => {
            let why = format!("crash: the spec's process failed after its body had ended ({end})");
            Failure::new(FailureKind::Crash, why).with([help.to_owned()])
        }
        None => Failure::new(
            FailureKind::Timeout,
            "hang: the spec's process did not exit after its body had ended",
        ),
    })
}
