//! The last part of a stream.

use std::collections::VecDeque;
use std::fmt;

/// The last bytes of a stream, in bounded memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tail {
    kept: VecDeque<u8>,
    limit: usize,
    total: u64,
}

impl Tail {
    /// An empty tail that keeps at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self {
            kept: VecDeque::new(),
            limit,
            total: 0,
        }
    }

    /// Appends `bytes`, which may start or end anywhere in a line or a character.
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let bytes = &bytes[bytes.len().saturating_sub(self.limit)..];
        let excess = (self.kept.len() + bytes.len()).saturating_sub(self.limit);
        self.kept.drain(..excess);
        self.kept.extend(bytes);
        if self.dropped() > 0 {
            // Drop the rest of a character whose first byte was dropped.
            let start = self.kept.iter().take(3);
            let partial = start.take_while(|&&byte| byte & 0xC0 == 0x80).count();
            self.kept.drain(..partial);
        }
    }

    /// The bytes that are kept.
    pub fn bytes(&self) -> Vec<u8> {
        let (front, back) = self.kept.as_slices();
        [front, back].concat()
    }

    /// The bytes that are kept, with invalid UTF-8 replaced. Control characters are left as they are.
    pub fn text(&self) -> String {
        String::from_utf8(self.bytes())
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    /// How many bytes the stream has had in total.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// How many bytes were dropped from the front.
    pub fn dropped(&self) -> u64 {
        self.total - self.kept.len() as u64
    }

    /// Whether the stream has had no bytes.
    pub fn is_empty(&self) -> bool {
        self.total == 0
    }
}

/// The text, after a line that says how much was dropped, if anything was.
impl fmt::Display for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dropped() {
            0 => {}
            1 => writeln!(f, "[1 earlier byte dropped]")?,
            dropped => writeln!(f, "[{dropped} earlier bytes dropped]")?,
        }
        f.write_str(&self.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_split_and_any_limit_keep_a_whole_suffix() {
        let text = "añ€\n😀 partial 😀é";
        for limit in 0..=text.len() + 1 {
            for chunk in 1..=text.len() {
                let mut tail = Tail::new(limit);
                text.as_bytes()
                    .chunks(chunk)
                    .for_each(|bytes| tail.push(bytes));
                let start = (text.len().saturating_sub(limit)..)
                    .find(|&at| text.is_char_boundary(at))
                    .unwrap();
                assert_eq!(tail.text(), text[start..], "limit {limit}, chunk {chunk}");
                assert_eq!(tail.dropped(), start as u64);
            }
        }
    }

    #[test]
    fn reports_dropped_bytes_and_replaces_invalid_utf8() {
        let mut tail = Tail::new(4);
        tail.push(b"0123456\xff9");
        assert_eq!(tail.to_string(), "[5 earlier bytes dropped]\n56\u{fffd}9");
    }
}
