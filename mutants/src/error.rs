//! Exit codes, and the error that stops a command.

use std::fmt::{self, Display};

use crate::text;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// A guard is not pinned, a scenario failed, or a check is broken.
    Finding = 1,
    /// Wrong usage or input.
    Usage = 2,
    /// The unchanged code does not build or pass its tests, or there was nothing to judge.
    CouldNotJudge = 3,
    /// What a shell reports for Ctrl-C.
    Interrupted = 130,
}

#[derive(Debug)]
pub struct Error {
    pub exit: Exit,
    pub cause: String,
    /// Output of another program, such as the compiler.
    pub evidence: Option<String>,
    /// What the user can do about it. The JSON key is `mend`.
    pub help: Option<String>,
    /// Nothing went wrong: the user or the time budget stopped the work.
    pub is_stop: bool,
}

impl Error {
    pub fn usage(cause: impl Display) -> Self {
        Self::new(Exit::Usage, cause)
    }

    pub fn could_not_judge(cause: impl Display) -> Self {
        Self::new(Exit::CouldNotJudge, cause)
    }

    pub fn interrupted() -> Self {
        Self {
            is_stop: true,
            ..Self::new(Exit::Interrupted, "interrupted")
        }
    }

    pub fn out_of_time() -> Self {
        Self {
            is_stop: true,
            ..Self::could_not_judge("the time budget ran out").help("raise --time-budget")
        }
    }

    fn new(exit: Exit, cause: impl Display) -> Self {
        Self {
            exit,
            cause: cause.to_string(),
            evidence: None,
            help: None,
            is_stop: false,
        }
    }

    pub fn help(mut self, help: impl Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// Suggests the name among `known` that is most like `name`. If none is, gives the help `or`.
    pub fn suggest<'a>(self, name: &str, known: impl Iterator<Item = &'a str>, or: &str) -> Self {
        match misfire_fixtures::text::nearest(name, known) {
            Some(nearest) => self.help(format!("did you mean {nearest:?}?")),
            None => self.help(or),
        }
    }

    pub fn evidence(mut self, evidence: impl Display) -> Self {
        let evidence = evidence.to_string().trim_end().to_owned();
        self.evidence = Some(evidence).filter(|text| !text.is_empty());
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error: {}", text::printable_lines(&self.cause))?;
        if let Some(evidence) = &self.evidence {
            let evidence = text::printable_lines(evidence);
            write!(f, "\n\n{}\n", text::indent(&evidence, "  "))?;
        }
        if let Some(help) = &self.help {
            write!(f, "\nhelp: {}", text::printable_lines(help))?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Turns a system error, such as a full disk or a missing program, into exit code 3.
pub trait Context<T> {
    /// `doing` completes "could not …", as in `format!("read {}", path.display())`.
    fn could_not<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn could_not<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| Error::could_not_judge(format!("could not {}: {error}", doing())))
    }
}
