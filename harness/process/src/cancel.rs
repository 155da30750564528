//! Stopping many runs at once.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::{Arc, Mutex, PoisonError};

use crate::sys::{self, PollFd};

/// A latch that stops every run that was given a clone of it, through [`Launch::cancel`].
///
/// Its descriptor becomes readable once it is cancelled, and stays so.
///
/// [`Launch::cancel`]: crate::Launch::cancel
#[derive(Clone, Debug)]
pub struct Cancel(Arc<(PipeReader, PipeWriter)>);

impl Cancel {
    /// A latch that only [`cancel`](Self::cancel) trips.
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        sys::set_nonblocking(writer.as_raw_fd())?;
        Ok(Self(Arc::new((reader, writer))))
    }

    /// The process-wide latch that SIGINT, SIGTERM and SIGHUP trip.
    ///
    /// The first call installs the handlers, except for a signal that is ignored, as under `nohup`.
    /// A second signal of the same kind has its default effect; the wardens then clean up.
    pub fn on_interrupt() -> io::Result<Self> {
        static LATCH: Mutex<Option<Cancel>> = Mutex::new(None);
        let mut latch = LATCH.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cancel) = &*latch {
            return Ok(cancel.clone());
        }
        let cancel = Self::new()?;
        sys::forward_interrupts(cancel.0.1.as_raw_fd());
        Ok(latch.insert(cancel).clone())
    }

    /// The signal that tripped the latch of [`on_interrupt`](Self::on_interrupt), if any did.
    pub fn interrupted_by() -> Option<i32> {
        sys::last_interrupt()
    }

    /// Trips the latch.
    pub fn cancel(&self) {
        // The only failure is a full pipe, and then the latch is tripped already.
        let _ = (&self.0.1).write(&[0]);
    }

    /// Whether the latch has been tripped.
    pub fn is_cancelled(&self) -> bool {
        PollFd::readable(self.0.0.as_raw_fd()).is_ready()
    }
}

impl AsFd for Cancel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }
}
