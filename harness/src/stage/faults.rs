//! Making each system call of some work fail in turn.

use std::sync::{Arc, Mutex};

use misfire_engine::protocol::{Command, Response};

use super::Stage;
use crate::client::lock;

/// One round of [`Stage::each_fault`].
#[derive(Debug)]
#[must_use = "a round must call `run` or `run_async`"]
pub struct FaultRound {
    stage: Stage,
    /// `None` for the first round, which has no fault.
    index: Option<usize>,
    is_harsh: bool,
    /// Set once the round has run. After the first, it says which of the others are harsh.
    result: Arc<Mutex<Option<Vec<bool>>>>,
}

impl Stage {
    /// Gives a round with no fault, and then one for each fault that the kernel could cause in it.
    /// It needs the option `intercept`.
    ///
    /// Each round creates new state, gives the work to [`FaultRound::run`], and checks the state
    /// afterwards. The faults are those of `misfire explore --faults`. A failure names its fault.
    ///
    /// ```no_run
    /// # fn spec(stage: misfire::Stage) {
    /// # fn save(_: &str, _: &str) -> std::io::Result<()> { Ok(()) }
    /// for fault in stage.each_fault() {
    ///     std::fs::write("state", "old").unwrap();
    ///     let saved = fault.run(|| save("state", "new"));
    ///     assert!(saved.is_ok() || fault.is_harsh());
    ///     assert_ne!(std::fs::read_to_string("state").unwrap(), "");
    /// }
    /// # }
    /// ```
    pub fn each_fault(&self) -> impl Iterator<Item = FaultRound> + use<> {
        let (stage, result) = (self.clone(), Arc::new(Mutex::new(Some(Vec::new()))));
        let (mut rounds, mut harsh) = (0_usize, Vec::new());
        std::iter::from_fn(move || {
            stage.apply(Command::Context(None));
            // The number of rounds is limited, so the timeout is for each of them.
            stage.apply(Command::Heartbeat);
            let last = lock(&result).take();
            harsh.extend(stage.accept(last.ok_or("a round of `each_fault` did not call `run`")));
            let index = rounds.checked_sub(1);
            let is_harsh = index.map_or(Some(false), |index| harsh.get(index).copied())?;
            rounds += 1;
            Some(FaultRound {
                stage: stage.clone(),
                index,
                is_harsh,
                result: Arc::clone(&result),
            })
        })
        .fuse()
    }
}

impl FaultRound {
    /// Whether the work may fail, as after ENOSPC or the death of a child.
    ///
    /// If not, the fault is one that correct code does not notice, such as a short read.
    pub fn is_harsh(&self) -> bool {
        self.is_harsh
    }

    /// Does `work` with this round's fault. Calls before and after it are not disturbed.
    #[track_caller]
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        self.begin();
        let output = work();
        self.end();
        output
    }

    /// [`run`](Self::run) for a future.
    pub async fn run_async<F: Future>(&self, work: F) -> F::Output {
        self.begin();
        let output = work.await;
        self.end();
        output
    }

    #[track_caller]
    fn begin(&self) {
        if lock(&self.result).is_some() {
            self.stage
                .refuse("a round of `each_fault` can run only once");
        }
        self.stage.apply(Command::BeginFaultRound(self.index));
    }

    #[track_caller]
    fn end(&self) {
        match self.stage.apply(Command::EndFaultRound) {
            Response::Flags(harsh) => *lock(&self.result) = Some(harsh),
            other => unreachable!("the director answered the end of a round with {other:?}"),
        }
    }
}
