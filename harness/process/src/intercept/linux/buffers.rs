//! The memory of a read or write, and how to make the call move less.

use super::decode::{Buffer, bytes_of, word};
use super::thread::{Result, SCRATCH_SIZE, Thread};

const IOVEC_SIZE: usize = 16;
const MAX_IOVECS: u64 = 1024;
/// Where a `msghdr` has its array of `iovec`, and their count.
const MESSAGE_VECTOR: u64 = 16;

impl Thread {
    /// The address and length of each part that is not empty, up to the call's limit.
    pub fn buffers(&self) -> Result<Vec<[u64; 2]>> {
        let [_, address, count, ..] = self.call.entry.args;
        let vector = |address, count: u64| {
            let bytes = self
                .tracee
                .read(address, count.min(MAX_IOVECS) as usize * IOVEC_SIZE)?;
            let bytes = bytes.unwrap_or_default();
            Result::Ok(
                bytes
                    .chunks(IOVEC_SIZE)
                    .map(|part| [word(part, 0), word(part, 1)])
                    .collect(),
            )
        };
        let mut parts = match self.call.decoded.buffer {
            Buffer::None | Buffer::Length(_) => Vec::new(),
            Buffer::Plain => vec![[address, count]],
            Buffer::Vector => vector(address, count)?,
            Buffer::Message | Buffer::Messages => match self.message_vector()? {
                Some(fields) => vector(word(&fields, 0), word(&fields, 1))?,
                None => Vec::new(),
            },
        };
        let mut left = self.call.limit.unwrap_or(u64::MAX);
        parts.retain_mut(|[_, length]| {
            *length = left.min(*length);
            left -= *length;
            *length > 0
        });
        Ok(parts)
    }

    fn message_vector(&self) -> Result<Option<Vec<u8>>> {
        self.tracee
            .read(self.call.entry.args[1].wrapping_add(MESSAGE_VECTOR), 16)
    }

    /// Applies the call's limit, if it has one.
    pub fn shorten(&mut self, args: &mut [u64; 6]) -> Result {
        let Some(limit) = self.call.limit else {
            return Ok(());
        };
        let short_vector = || {
            let mut parts = self.buffers()?;
            parts.truncate(SCRATCH_SIZE / IOVEC_SIZE);
            Result::Ok([
                self.scratch(&bytes_of(parts.as_flattened()))?,
                parts.len() as u64,
            ])
        };
        match self.call.decoded.buffer {
            Buffer::None => {}
            Buffer::Plain => args[2] = args[2].min(limit),
            Buffer::Length(index) => args[index] = args[index].min(limit),
            Buffer::Vector => [args[1], args[2]] = short_vector()?,
            buffer @ (Buffer::Message | Buffer::Messages) => {
                if let Some(old) = self.message_vector()? {
                    let new = bytes_of(&short_vector()?);
                    self.patch(args[1] + MESSAGE_VECTOR, &old, &new)?;
                }
                if buffer == Buffer::Messages {
                    args[2] = args[2].min(1);
                }
            }
        }
        Ok(())
    }
}
