//! Dropping a future at each await where it can be suspended.
//!
//! An await that happens to be ready would be passed over. So tokio's cooperative budget is also
//! cut short, which makes each of its operations suspend in turn, ready or not.

use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use misfire_fixtures::journal::Entry;
use tokio::task::coop;

use super::Stage;
use crate::timeline::word;

const MOST_CANCELLATIONS: usize = 1000;
/// tokio gives a task 128 units for each poll. One that seems to have more is unconstrained.
const MOST_BUDGET: usize = 1024;

/// One round of [`Stage::each_cancellation`].
#[derive(Debug)]
#[must_use = "a round must call `run`"]
pub struct Cancellation {
    stage: Stage,
    number: usize,
    cut: Cut,
    seen: Arc<Mutex<Option<Seen>>>,
}

/// Where a round drops the future.
#[derive(Clone, Copy, Debug)]
struct Cut {
    /// After this poll, counted from 1.
    poll: usize,
    /// How many of tokio's operations may finish in that poll, if not all.
    operations: Option<usize>,
}

/// What the round's last poll did.
#[derive(Clone, Copy, Debug)]
struct Seen {
    finished: bool,
    operations: usize,
}

impl Stage {
    /// Runs `round` once for each await at which a future can be suspended, and once to its end.
    ///
    /// Each round sets up afresh, hands the future to [`Cancellation::run`], and checks what is
    /// left. A failure names the cancellation that caused it. Returns how many there were.
    ///
    /// ```no_run
    /// # async fn spec(stage: misfire::Stage) {
    /// # struct Account;
    /// # impl Account { fn new() -> Self { Self } async fn transfer(&self) {} fn total(&self) -> u32 { 0 } }
    /// stage.each_cancellation(async |cancellation| {
    ///     let account = Account::new();
    ///     cancellation.run(account.transfer()).await;
    ///     assert_eq!(account.total(), 100);
    /// }).await;
    /// # }
    /// ```
    pub async fn each_cancellation(&self, mut round: impl AsyncFnMut(Cancellation)) -> usize {
        self.require_rest("`each_cancellation`");
        let mut cancellations = 0;
        let mut run = async |cut| {
            if cancellations == MOST_CANCELLATIONS {
                self.refuse(format!("the future was suspended over {MOST_CANCELLATIONS} times: give it less to do, or an end"));
            }
            let seen = Arc::default();
            round(Cancellation {
                stage: self.clone(),
                number: cancellations + 1,
                cut,
                seen: Arc::clone(&seen),
            })
            .await;
            self.director.with(|state| state.during = None);
            let seen = *seen.lock().unwrap_or_else(PoisonError::into_inner);
            let seen =
                self.accept(seen.ok_or(
                    "a round of `each_cancellation` did not await `cancellation.run(future)`",
                ));
            cancellations += usize::from(!seen.finished);
            seen
        };
        for poll in 1.. {
            let whole = run(Cut {
                poll,
                operations: None,
            })
            .await;
            for operations in 0..whole.operations {
                run(Cut {
                    poll,
                    operations: Some(operations),
                })
                .await;
            }
            if whole.finished {
                break;
            }
        }
        cancellations
    }
}

impl Cancellation {
    /// Drives `future` to this round's await and drops it there. In the round where it finishes
    /// first, gives its output.
    ///
    /// It is polled only at rest, so that it is suspended at the same awaits on every run.
    pub async fn run<F: Future>(self, future: F) -> Option<F::Output> {
        let mut future = Box::pin(future);
        let alarm = Arc::new(Alarm::default());
        for poll in 1.. {
            self.stage.settle().await;
            // Settling may have been instant, and the poll needs a whole budget.
            tokio::task::yield_now().await;
            let allowed = self.cut.operations.filter(|_| poll == self.cut.poll);
            let (output, operations) = alarm.poll_once(future.as_mut(), allowed).await;
            if output.is_some() || poll == self.cut.poll {
                let operations = if poll == self.cut.poll { operations } else { 0 };
                *self.seen.lock().unwrap_or_else(PoisonError::into_inner) = Some(Seen {
                    finished: output.is_some(),
                    operations,
                });
                self.announce(output.is_some());
                return output;
            }
            alarm.rung().await;
        }
        None
    }

    fn announce(&self, finished: bool) {
        let Self {
            number,
            cut: Cut { poll, operations },
            ..
        } = self;
        let place = match operations {
            None => format!("at the await where poll {poll} is suspended"),
            Some(ready) => format!("at ready await {} of poll {poll}", ready + 1),
        };
        self.stage.director.with(|state| {
            let (event, detail) = if finished {
                ("uncancelled", "to the end".to_owned())
            } else {
                ("cancellation", format!("{number}, {place}"))
            };
            state.log.write(|| Entry::new(word::SPEC, event, &detail));
            state.during = Some(if finished {
                "with no cancellation".to_owned()
            } else {
                format!("after {event} {detail}")
            });
        });
    }
}

/// The future's waker, which tells its wake-ups from those of the round.
#[derive(Default)]
struct Alarm {
    is_rung: AtomicBool,
    round: Mutex<Option<Waker>>,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.is_rung.store(true, Ordering::SeqCst);
        let round = self
            .round
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        round.into_iter().for_each(Waker::wake);
    }
}

impl Alarm {
    async fn rung(&self) {
        std::future::poll_fn(|context| {
            *self.round.lock().unwrap_or_else(PoisonError::into_inner) =
                Some(context.waker().clone());
            if self.is_rung.load(Ordering::SeqCst) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }

    /// Gives the output, if any, and how many of tokio's operations finished.
    async fn poll_once<F: Future>(
        self: &Arc<Self>,
        future: Pin<&mut F>,
        allowed: Option<usize>,
    ) -> (Option<F::Output>, usize) {
        let budget = spend_budget(MOST_BUDGET);
        tokio::task::yield_now().await;
        if let Some(allowed) = allowed {
            spend_budget(budget.saturating_sub(allowed));
        }
        self.is_rung.store(false, Ordering::SeqCst);
        let output =
            match pin!(future).poll(&mut Context::from_waker(&Waker::from(Arc::clone(self)))) {
                Poll::Ready(output) => Some(output),
                Poll::Pending => None,
            };
        (output, budget.saturating_sub(spend_budget(MOST_BUDGET)))
    }
}

/// Uses up to `most` units of this task's budget, and says how many there were.
fn spend_budget(most: usize) -> usize {
    let mut context = Context::from_waker(Waker::noop());
    let mut spend_one = || {
        coop::has_budget_remaining()
            && coop::poll_proceed(&mut context)
                .map(|unit| unit.made_progress())
                .is_ready()
    };
    (0..most).take_while(|_| spend_one()).count()
}
