//! Learns whether a read or a wait has something to get, without taking it.
//!
//! The thread makes a probe in place of its call. The probe blocks, times out and is interrupted as
//! the call would be. If it finds something, the thread makes its own call again.

use super::decode::bytes_of;
use super::files::{End, OpenFile};
use super::thread::{
    Purpose, RESTART_NO_HANDLER, RESTART_SYS, Result, SCRATCH_SIZE, Thread, error, is_restart,
};

/// Where a `siginfo_t` has its process id.
const INFO_PID: u64 = 16;
/// How much of a `siginfo_t` a `waitid` that finds nothing sets to zero.
const INFO_FIELDS: usize = 28;

impl Thread {
    pub fn is_nonblocking_read(&self, file: &OpenFile) -> bool {
        self.call.decoded.flags & libc::MSG_DONTWAIT != 0 || file.is_nonblocking()
    }

    pub fn probe_read(&mut self, fd: i32, file: &OpenFile) -> Result {
        let request = u64::from(fd.cast_unsigned()) | (libc::POLLIN as u64) << 32;
        // A `pollfd`, and a timeout of zero.
        let at = self.scratch(&bytes_of(&[request, 0, 0]))?;
        if let Some(End::Socket(_)) = file.end {
            // Unlike a poll, it obeys the socket's own timeout.
            let flags = libc::MSG_PEEK | (self.call.decoded.flags & libc::MSG_DONTWAIT);
            return self.inject(
                Purpose::PeekProbe,
                libc::SYS_recvfrom,
                &[fd as u64, at, 1, flags as u64],
            );
        }
        let timeout = if self.is_nonblocking_read(file) {
            at + 8
        } else {
            0
        };
        // A named pipe that never had a writer reads as ended, but does not poll as ready.
        let may_pass = matches!(file.end, Some(End::Fifo { .. }));
        self.inject(
            Purpose::PollProbe { may_pass },
            libc::SYS_ppoll,
            &[at, 1, timeout],
        )
    }

    pub fn probe_children(&mut self, kind: u32, id: u64, options: i32) -> Result {
        let info = self.scratch(&[0; SCRATCH_SIZE])?;
        let args = [kind.into(), id, info, (options | libc::WNOWAIT) as u64];
        self.inject(Purpose::ChildProbe, libc::SYS_waitid, &args)
    }

    pub fn after_probe(&mut self, purpose: Purpose, result: i64) -> Result {
        match (purpose, result) {
            (Purpose::PollProbe { .. }, _) if is_restart(result) => {
                return self.finish(RESTART_SYS);
            }
            (Purpose::PollProbe { may_pass: false }, 0) => return self.finish(error(libc::EAGAIN)),
            (Purpose::PollProbe { .. }, 0) => self.call.passed += 1,
            (Purpose::PeekProbe, _) if result == error(libc::EINTR) => {
                return self.finish(RESTART_NO_HANDLER);
            }
            // A socket reports an error only once, so the call would not get it again.
            (Purpose::PeekProbe | Purpose::ChildProbe, ..0) => return self.finish(result),
            (Purpose::ChildProbe, _) => {
                self.call.child = self.child_in(self.scratch_address())?;
                if self.call.child.is_none() {
                    self.report_no_child()?;
                    return self.finish(0);
                }
            }
            _ => self.call.is_probed = true,
        }
        self.rewind_unnoticed()
    }

    /// Fills in what a wait with `WNOHANG` writes when no child has ended. Its result is 0.
    pub fn report_no_child(&self) -> Result {
        if let (libc::SYS_waitid, info @ 1..) = (self.call.entry.number, self.call.entry.args[2]) {
            self.tracee.write(info, &[0; INFO_FIELDS])?;
        }
        Ok(())
    }

    /// The child that a finished wait has returned.
    pub fn reaped_child(&self) -> Result<Option<u32>> {
        let [kind, id, info, ..] = self.call.entry.args;
        match (self.call.entry.number, self.call.result) {
            (libc::SYS_wait4, pid @ 1..) => Ok(Some(pid as u32)),
            (libc::SYS_waitid, 0) if info != 0 => self.child_in(info),
            (libc::SYS_waitid, 0) => Ok((kind as u32 == libc::P_PID)
                .then_some(id as u32)
                .or(self.call.child)),
            _ => Ok(None),
        }
    }

    fn child_in(&self, info: u64) -> Result<Option<u32>> {
        let pid = self
            .tracee
            .read(info.wrapping_add(INFO_PID), 4)?
            .unwrap_or_default();
        Ok(pid
            .first_chunk()
            .map(|&pid| u32::from_ne_bytes(pid))
            .filter(|&pid| pid != 0))
    }
}
