//! How a process ended.

use std::fmt;

/// A process's raw exit status, before [`classify`] interprets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It exited with this code. Windows reports crashes this way too.
    Code(i32),
    /// This signal ended it.
    Signal(i32),
    /// It did not end within its limits.
    GivenUp,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// It exited with code 0.
    Clean,
    /// It exited with another code.
    Exit(i32),
    /// It crashed, as after a bad memory access or an abort.
    Crash(Crash),
    /// This signal killed it. Signals that mean a crash give [`Crash`](Self::Crash) instead.
    Killed(i32),
    /// It did not end.
    Hang,
}

/// The cause of a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    /// A Unix signal such as SEGV or ABRT.
    Signal(i32),
    /// A Windows exception code such as `0xC0000005`.
    Exception(u32),
}

const CRASH_SIGNALS: [i32; 7] = [
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGSEGV,
    libc::SIGSYS,
    libc::SIGTRAP,
];
const WINDOWS_BREAKPOINT: u32 = 0x8000_0003;
const WINDOWS_CONTROL_C: u32 = 0xC000_013A;

/// Interprets a raw exit status.
///
/// A shell's `128 + N` stays an exit: a program is free to choose such a code.
pub fn classify(status: Status) -> End {
    match status {
        Status::Code(0) => End::Clean,
        Status::Code(code) => match code.cast_unsigned() {
            WINDOWS_CONTROL_C => End::Killed(libc::SIGINT),
            exception @ (WINDOWS_BREAKPOINT | 0xC000_0000..=0xC000_FFFF) => {
                End::Crash(Crash::Exception(exception))
            }
            _ => End::Exit(code),
        },
        Status::Signal(signal) if CRASH_SIGNALS.contains(&signal) => {
            End::Crash(Crash::Signal(signal))
        }
        Status::Signal(signal) => End::Killed(signal),
        Status::GivenUp => End::Hang,
    }
}

impl Status {
    pub(crate) fn from_wait(status: i32) -> Self {
        if libc::WIFSIGNALED(status) {
            Self::Signal(libc::WTERMSIG(status))
        } else {
            Self::Code(libc::WEXITSTATUS(status))
        }
    }
}

impl End {
    /// `clean`, `exit`, `crash`, `killed` or `hang`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Exit(_) => "exit",
            Self::Crash(_) => "crash",
            Self::Killed(_) => "killed",
            Self::Hang => "hang",
        }
    }

    /// The exit code, if the process exited.
    pub fn code(self) -> Option<i32> {
        match self {
            Self::Clean => Some(0),
            Self::Exit(code) => Some(code),
            _ => None,
        }
    }

    /// The signal, if one ended the process.
    pub fn signal(self) -> Option<i32> {
        match self {
            Self::Crash(Crash::Signal(signal)) | Self::Killed(signal) => Some(signal),
            _ => None,
        }
    }
}

/// Formats as `clean`, `exit 1`, `crash SEGV`, `killed TERM` or `hang`.
impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match *self {
            Self::Clean | Self::Hang => Ok(()),
            Self::Exit(code) => write!(f, " {code}"),
            Self::Crash(Crash::Exception(code)) => write!(f, " {code:#010X}"),
            Self::Crash(Crash::Signal(signal)) | Self::Killed(signal) => {
                match signal_name(signal) {
                    Some(name) => write!(f, " {name}"),
                    None => write!(f, " signal {signal}"),
                }
            }
        }
    }
}

/// A signal's name without its `SIG`, such as `TERM`.
pub fn signal_name(signal: i32) -> Option<&'static str> {
    macro_rules! names {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => stringify!($name).strip_prefix("SIG"),)*
                _ => None,
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
           SIGPIPE SIGALRM SIGTERM SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU
           SIGXFSZ SIGVTALRM SIGPROF SIGWINCH SIGIO SIGSYS)
}

/// The number of a signal, from a name such as `TERM` or `sigterm`.
pub fn signal_number(name: &str) -> Option<i32> {
    let name = name.trim().to_ascii_uppercase();
    let name = name.strip_prefix("SIG").unwrap_or(&name);
    (1..32).find(|&number| signal_name(number) == Some(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_status_is_classified() {
        let windows = |code: u32| Status::Code(code.cast_signed());
        for (status, expected) in [
            (Status::Code(0), "clean"),
            (Status::Code(101), "exit 101"),
            (Status::Code(139), "exit 139"),
            (Status::Code(-1), "exit -1"),
            (Status::Signal(libc::SIGSEGV), "crash SEGV"),
            (Status::Signal(libc::SIGABRT), "crash ABRT"),
            (Status::Signal(libc::SIGKILL), "killed KILL"),
            (Status::Signal(libc::SIGPIPE), "killed PIPE"),
            (Status::Signal(40), "killed signal 40"),
            (windows(0xC000_0005), "crash 0xC0000005"),
            (windows(0xC000_00FD), "crash 0xC00000FD"),
            (windows(0xC000_013A), "killed INT"),
            (Status::GivenUp, "hang"),
        ] {
            assert_eq!(classify(status).to_string(), expected);
        }
    }
}
