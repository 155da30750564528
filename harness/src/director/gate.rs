//! Where a thread or a task of this process waits for the director.

use std::sync::{Condvar, Mutex, PoisonError};
use std::task::{Poll, Waker};

#[derive(Default)]
pub(crate) struct Gate {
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
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.is_open = true;
        let (task, has_thread) = (state.task.take(), state.has_thread);
        drop(state);
        if has_thread {
            self.opened.notify_all();
        }
        task.into_iter().for_each(Waker::wake);
    }

    pub fn poll(&self, task: &Waker) -> Poll<()> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.is_open {
            return Poll::Ready(());
        }
        state.task = Some(task.clone());
        Poll::Pending
    }

    pub fn block(&self) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.has_thread = true;
        drop(self.opened.wait_while(state, |state| !state.is_open));
    }
}
