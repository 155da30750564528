//! Dropping a future at each await where it can be suspended.
//!
//! An await that happens to be ready would be skipped. So tokio's cooperative budget is also
//! reduced, which makes each of its operations suspend in turn, ready or not.

use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use misfire_engine::protocol::Command;
use misfire_engine::timeline::word;
use tokio::task::coop;

use super::Stage;
use crate::client::lock;

const TO_THE_END: &str = "to the end";
const MAX_CANCELLATIONS: usize = 1000;
/// Each round starts again, so the work grows with the square of the awaits. After this many polls,
/// the round that runs to the end goes next, to find out at once whether there are too many.
const POLLS_BEFORE_COUNTING: usize = 500;
/// tokio gives a task 128 units for each poll. One that seems to have more is unconstrained.
const MAX_BUDGET: usize = 1024;

/// One round of [`Stage::each_cancellation`].
#[derive(Debug)]
#[must_use = "a round must call `run`"]
pub struct Cancellation {
    stage: Stage,
    number: usize,
    /// `None` for the round that runs to the end, if it goes early.
    drop_point: Option<DropPoint>,
    last_poll: Arc<Mutex<Option<LastPoll>>>,
}

/// Where a round drops the future.
#[derive(Clone, Copy, Debug)]
struct DropPoint {
    /// After this poll, counted from 1.
    poll: usize,
    /// How many of tokio's operations may finish in that poll, if not all.
    operations: Option<usize>,
}

/// What the round's last poll did.
#[derive(Clone, Copy, Debug)]
struct LastPoll {
    /// Its number.
    poll: usize,
    finished: bool,
    operations: usize,
}

impl Stage {
    /// Runs `round` once for each await at which a future can be suspended, and once to its end.
    ///
    /// Each round creates new state, gives the future to [`Cancellation::run`], and checks the
    /// state afterwards. A failure names the cancellation that caused it. Returns their number.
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
        let mut run =
            async |number, drop_point| {
                // The limit bounds the rounds, so the timeout is for each of them.
                self.apply(Command::Heartbeat);
                let last_poll = Arc::default();
                round(Cancellation {
                    stage: self.clone(),
                    number,
                    drop_point,
                    last_poll: Arc::clone(&last_poll),
                })
                .await;
                self.apply(Command::Context(None));
                let last_poll = *lock(&last_poll);
                self.accept(last_poll.ok_or(
                    "a round of `each_cancellation` did not await `cancellation.run(future)`",
                ))
            };
        let (mut cancellations, mut polls, mut early_end) = (0, 0, None::<LastPoll>);
        let mut cut_at = async |poll, operations: Option<usize>| {
            if cancellations == MAX_CANCELLATIONS {
                self.refuse_cancellations();
            }
            if polls >= POLLS_BEFORE_COUNTING && early_end.is_none() {
                early_end = Some(run(0, None).await);
            }
            polls += poll;
            let last_poll = match early_end {
                // Its line is in the same place on the timeline, however early it ran.
                Some(end) if end.poll == poll && operations.is_none() => {
                    self.record(word::UNCANCELLED, TO_THE_END.to_owned());
                    end
                }
                _ => run(cancellations + 1, Some(DropPoint { poll, operations })).await,
            };
            cancellations += usize::from(!last_poll.finished);
            last_poll
        };
        for poll in 1.. {
            let whole = cut_at(poll, None).await;
            for operations in 0..whole.operations {
                cut_at(poll, Some(operations)).await;
            }
            if whole.finished {
                break;
            }
        }
        cancellations
    }

    fn refuse_cancellations(&self) -> ! {
        self.refuse(format!(
            "the future was suspended more than {MAX_CANCELLATIONS} times: give it less work, or \
             make sure that it ends"
        ))
    }

    fn record(&self, event: &str, detail: String) {
        let event = event.to_owned();
        self.apply(Command::Record { event, detail });
    }
}

impl Cancellation {
    /// Drives `future` to this round's await and drops it there. In the round where it finishes
    /// first, gives its output.
    ///
    /// It is polled only at rest, so that it is suspended at the same awaits on every run.
    pub async fn run<F: Future>(self, future: F) -> Option<F::Output> {
        let mut future = Box::pin(future);
        let wake_flag = Arc::new(WakeFlag::default());
        let mut awaits = 0;
        for poll in 1.. {
            // A fixture's `wait idle` must last until the future has seen what came before it.
            self.stage.client.settle_before_idle().await;
            // Settling may have been instant, and the poll needs a whole budget.
            tokio::task::yield_now().await;
            let cut = self.drop_point.filter(|cut| cut.poll == poll);
            let allowed = cut.and_then(|cut| cut.operations);
            let (output, operations) = wake_flag.poll_once(future.as_mut(), allowed).await;
            awaits += operations + usize::from(output.is_none());
            if self.drop_point.is_none() {
                if awaits > MAX_CANCELLATIONS {
                    self.stage.refuse_cancellations();
                }
                // On a busy machine, the timeout must not come before that refusal.
                self.stage.apply(Command::Heartbeat);
            }
            if output.is_some() || cut.is_some() {
                let is_expected = cut.is_some() || self.drop_point.is_none();
                *lock(&self.last_poll) = Some(LastPoll {
                    poll,
                    finished: output.is_some(),
                    operations: if is_expected { operations } else { 0 },
                });
                self.record(cut.filter(|_| output.is_none()));
                return output;
            }
            wake_flag.woken().await;
        }
        None
    }

    fn record(&self, cut: Option<DropPoint>) {
        let context = match cut {
            Some(DropPoint { poll, operations }) => {
                let place = match operations {
                    None => format!("at the await where poll {poll} is suspended"),
                    Some(ready) => format!("at ready await {} of poll {poll}", ready + 1),
                };
                let detail = format!("{}, {place}", self.number);
                self.stage.record(word::CANCELLATION, detail.clone());
                format!("after {} {detail}", word::CANCELLATION)
            }
            None => {
                if self.drop_point.is_some() {
                    self.stage.record(word::UNCANCELLED, TO_THE_END.to_owned());
                }
                "with no cancellation".to_owned()
            }
        };
        self.stage.apply(Command::Context(Some(context)));
    }
}

/// The future's waker, which separates its wake-ups from those of the round.
#[derive(Default)]
struct WakeFlag {
    is_woken: AtomicBool,
    round: Mutex<Option<Waker>>,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::SeqCst);
        let round = lock(&self.round).take();
        round.into_iter().for_each(Waker::wake);
    }
}

impl WakeFlag {
    async fn woken(&self) {
        std::future::poll_fn(|context| {
            *lock(&self.round) = Some(context.waker().clone());
            if self.is_woken.load(Ordering::SeqCst) {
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
        let budget = spend_budget(MAX_BUDGET);
        tokio::task::yield_now().await;
        if let Some(allowed) = allowed {
            spend_budget(budget.saturating_sub(allowed));
        }
        self.is_woken.store(false, Ordering::SeqCst);
        let output =
            match pin!(future).poll(&mut Context::from_waker(&Waker::from(Arc::clone(self)))) {
                Poll::Ready(output) => Some(output),
                Poll::Pending => None,
            };
        (output, budget.saturating_sub(spend_budget(MAX_BUDGET)))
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
