//! Reads lines of text from a stream that may contain any bytes.

use std::io;

use misfire_points::guard;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;

const LONGEST_LINE: usize = 8 << 20;

pub(crate) struct Lines {
    reader: BufReader<ChildStdout>,
    partial: Vec<u8>,
}

impl Lines {
    pub fn new(stdout: ChildStdout) -> Self {
        Self {
            reader: BufReader::with_capacity(64 << 10, stdout),
            partial: Vec::new(),
        }
    }

    pub fn into_inner(self) -> ChildStdout {
        self.reader.into_inner()
    }

    /// The next whole line, or `None` at the end of the stream. Cancelling it loses nothing.
    pub async fn next(&mut self) -> io::Result<Option<String>> {
        let line = &mut self.partial;
        if !guard!("keep-partial-line") {
            line.clear();
        }
        while line.last() != Some(&b'\n') {
            let mut available = self.reader.fill_buf().await?;
            let mut piece = Vec::new();
            if io::BufRead::read_until(&mut available, b'\n', &mut piece)? == 0 {
                return Ok(None);
            }
            self.reader.consume(piece.len());
            if guard!("decode-whole-lines") {
                line.extend(piece);
            } else {
                line.extend(String::from_utf8_lossy(&piece).as_bytes());
            }
            if guard!("line-limit") && line.len() > LONGEST_LINE {
                return Err(io::Error::other("it wrote a line of more than 8 MiB"));
            }
        }
        let line = std::mem::take(line);
        Ok(Some(if guard!("lossy-utf8") {
            String::from_utf8_lossy(&line).into_owned()
        } else {
            String::from_utf8(line).expect("the server writes UTF-8")
        }))
    }
}
