//! Where a thread or a task of this process waits for the director.

use std::sync::{Condvar, Mutex};
use std::task::{Poll, Waker};

use super::lock;

#[derive(Default)]
pub(super) struct Gate {
    state: Mutex<State>,
    opened: Condvar,
}

#[derive(Default)]
struct State {
    is_open: bool,
    task: Option<Waker>,
    has_thread: bool,
}

impl Gate {
    pub fn open(&self) {
        let mut state = lock(&self.state);
        state.is_open = true;
        let (task, has_thread) = (state.task.take(), state.has_thread);
        drop(state);
        if has_thread {
            self.opened.notify_all();
        }
        task.into_iter().for_each(Waker::wake);
    }

    pub fn is_open(&self) -> bool {
        lock(&self.state).is_open
    }

    pub fn poll(&self, task: &Waker) -> Poll<()> {
        let mut state = lock(&self.state);
        if state.is_open {
            return Poll::Ready(());
        }
        state.task = Some(task.clone());
        Poll::Pending
    }

    pub fn block(&self) {
        let mut state = lock(&self.state);
        state.has_thread = true;
        drop(self.opened.wait_while(state, |state| !state.is_open));
    }
}
