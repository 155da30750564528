//! The errors with which a call can be made to fail.

use std::fmt;
use std::str::FromStr;

use super::point::ParseError;
use crate::text::{nearest, printable};

/// An error number that has a name on this system. It parses from `ENOSPC` or `enospc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Errno(i32);

/// Second names, which nix's list lacks.
const ALIASES: [(&str, i32); 2] = [
    ("EWOULDBLOCK", libc::EWOULDBLOCK),
    ("ENOTSUP", libc::ENOTSUP),
];

impl Errno {
    /// Its number on this system.
    pub fn code(self) -> i32 {
        self.0
    }
}

impl FromStr for Errno {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_known = |&code: &i32| nix::errno::Errno::from_raw(code) as i32 == code;
        let known: Vec<_> = ((1..256).filter(is_known))
            .map(|code| (Self(code).to_string(), code))
            .chain(ALIASES.map(|(name, code)| (name.to_owned(), code)))
            .collect();
        if let Some(&(_, code)) = (known.iter()).find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            return Ok(Self(code));
        }
        let by_number = known.iter().find(|(_, code)| text.parse() == Ok(*code));
        let near = (by_number.map(|(name, _)| name.as_str()))
            .or_else(|| nearest(text, known.iter().map(|(name, _)| name.as_str())));
        Err(ParseError::new(
            format!("`{}` is not the name of an error", printable(text)),
            near,
            "use a name such as ENOSPC, EAGAIN or EMFILE",
        ))
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", nix::errno::Errno::from_raw(self.0))
    }
}
