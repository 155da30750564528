//! Stopping many runs at once.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::{Arc, Mutex, PoisonError};

use crate::sys::{self, PollFd};

/// A cancellation token. It stops every run that was given it through [`Launch::cancel`].
///
/// Its descriptor becomes readable once it is cancelled, and stays readable.
///
/// [`Launch::cancel`]: crate::Launch::cancel
#[derive(Clone, Debug)]
pub struct Cancel(Arc<(PipeReader, PipeWriter)>);

impl Cancel {
    /// A token that only [`cancel`](Self::cancel) cancels.
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        sys::set_nonblocking(writer.as_raw_fd())?;
        Ok(Self(Arc::new((reader, writer))))
    }

    /// The process-wide token that SIGINT, SIGTERM and SIGHUP cancel.
    ///
    /// The first call installs the handlers, except for a signal that is ignored, as under `nohup`.
    /// A second signal of the same kind has its default effect; the wardens then clean up.
    pub fn on_interrupt() -> io::Result<Self> {
        static TOKEN: Mutex<Option<Cancel>> = Mutex::new(None);
        let mut token = TOKEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cancel) = &*token {
            return Ok(cancel.clone());
        }
        let cancel = Self::new()?;
        let signals = sys::INTERRUPTS.into_iter();
        let signals = signals.filter(|&signal| !sys::is_ignored(signal));
        sys::forward_signals(signals, cancel.0.1.try_clone()?.into(), libc::SA_RESETHAND);
        Ok(token.insert(cancel).clone())
    }

    /// The signal that cancelled the token of [`on_interrupt`](Self::on_interrupt), if any did.
    pub fn interrupted_by() -> Option<i32> {
        sys::last_forwarded_signal()
    }

    /// Cancels every run that has this token.
    pub fn cancel(&self) {
        // The only failure is a full pipe, and then the token is already cancelled.
        let _ = (&self.0.1).write(&[0]);
    }

    /// Whether the token has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        PollFd::readable(self.0.0.as_raw_fd()).is_ready()
    }
}

impl AsFd for Cancel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }
}
