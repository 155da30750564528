//! Reads lines of text from a stream that may contain any bytes.

use std::io;

use misfire_points::guard;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;

const LONGEST_LINE: usize = 8 << 20;

pub(crate) struct Lines(BufReader<ChildStdout>);

impl Lines {
    pub fn new(stdout: ChildStdout) -> Self {
        Self(BufReader::with_capacity(64 << 10, stdout))
    }

    pub fn into_inner(self) -> ChildStdout {
        self.0.into_inner()
    }

    /// The next whole line, or `None` at the end of the stream.
    pub async fn next(&mut self) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') {
            let mut available = self.0.fill_buf().await?;
            let mut piece = Vec::new();
            if io::BufRead::read_until(&mut available, b'\n', &mut piece)? == 0 {
                return Ok(None);
            }
            self.0.consume(piece.len());
            if guard!("decode-whole-lines") {
                line.extend(piece);
            } else {
                line.extend(String::from_utf8_lossy(&piece).as_bytes());
            }
            if guard!("line-limit") && line.len() > LONGEST_LINE {
                return Err(io::Error::other("it wrote a line of more than 8 MiB"));
            }
        }
        Ok(Some(if guard!("lossy-utf8") {
            String::from_utf8_lossy(&line).into_owned()
        } else {
            String::from_utf8(line).expect("the server writes UTF-8")
        }))
    }
}
