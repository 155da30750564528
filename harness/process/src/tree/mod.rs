//! A running process tree.

mod pipes;

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use crate::backend::{self, Backend};
use crate::backoff::Backoff;
use crate::cancel::Cancel;
use crate::end::{End, Status, classify};
use crate::intercept::Tracer;
use crate::launch::{Launch, Stdin};
use crate::memory::MemoryMonitor;
use crate::process::{self, Process, State};
use crate::procfs;
use crate::rest::{Look, Watch};
use crate::sys::{self, PollFd};
use crate::tail::Tail;
use crate::text::printable;
use crate::warden::{RootExit, Warden};
use pipes::{Input, Output};

/// One of a program's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Descriptor 1.
    Stdout,
    /// Descriptor 2.
    Stderr,
}

/// Why [`Tree::pump`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The root ended, and all that it wrote is in the tails. This is returned once.
    Ended(End),
    /// One of the caller's descriptors is readable. There may be new output too.
    Ready,
    /// There is new output.
    Output,
    /// The timeout passed.
    TimedOut,
}

type Sink = Box<dyn FnMut(Stream, &[u8]) + Send>;

/// A program and all its descendants. Dropping it ends them all.
pub struct Tree {
    warden: Warden,
    outputs: [Output; 2],
    input: Option<Input>,
    sink: Option<Sink>,
    cancel: Option<Cancel>,
    memory: Option<MemoryMonitor>,
    root_exit: Option<RootExit>,
    end_reported: bool,
}

impl Tree {
    /// Starts a program below a warden. An error names the program.
    pub fn spawn(launch: &Launch) -> io::Result<Self> {
        Self::start(launch, false)
    }

    /// With `exit_when_empty`, the warden cleans up and exits as soon as the tree is empty.
    pub(crate) fn start(launch: &Launch, exit_when_empty: bool) -> io::Result<Self> {
        Self::try_start(launch, exit_when_empty).map_err(|error| {
            if let Some(scratch) = &launch.scratch {
                // There may have been no warden to do it.
                let _ = fs::remove_dir_all(scratch);
            }
            let program = printable(&launch.program.to_string_lossy());
            io::Error::new(error.kind(), format!("cannot run `{program}`: {error}"))
        })
    }

    fn try_start(launch: &Launch, exit_when_empty: bool) -> io::Result<Self> {
        backend::check_variables()?;
        if launch.cancel.as_ref().is_some_and(Cancel::is_cancelled) {
            return Err(cancelled());
        }
        let (stdin, input): (Option<OwnedFd>, _) = match &launch.stdin {
            Stdin::Inherit => (None, None),
            Stdin::Null => (Some(fs::File::open("/dev/null")?.into()), None),
            Stdin::Bytes(bytes) => {
                let (input, stdin) = Input::new(bytes.clone())?;
                (Some(stdin.into()), Some(input))
            }
        };
        let (mut stdout, stdout_writer) = Output::new(launch.tail)?;
        let (stderr, stderr_writer) = Output::new(launch.tail)?;
        let mut stdio = [
            stdin.as_ref().map_or(0, AsRawFd::as_raw_fd),
            stdout_writer.as_raw_fd(),
            stderr_writer.as_raw_fd(),
        ];
        if launch.has_terminal {
            if let Backend::Portable { reason } = Backend::current() {
                let why = format!("a terminal needs Linux's /proc, but {reason}");
                return Err(io::Error::new(io::ErrorKind::Unsupported, why));
            }
            stdio = [stdout.open_terminal()?.as_raw_fd(); 3];
        }
        let mut tree = Self {
            warden: Warden::spawn(launch, stdio, exit_when_empty)?,
            outputs: [stdout, stderr],
            input,
            sink: None,
            cancel: launch.cancel.clone(),
            memory: launch
                .memory_cap
                .filter(|_| Backend::current() == Backend::Linux)
                .map(MemoryMonitor::new),
            root_exit: None,
            end_reported: false,
        };
        tree.write_input();
        Ok(tree)
    }

    /// The warden's pid.
    pub fn warden(&self) -> u32 {
        self.warden.pid
    }

    /// The pid of the program itself.
    pub fn root(&self) -> u32 {
        self.warden.root
    }

    /// The tracer, if the tree was launched with [`Launch::intercept`].
    #[doc(hidden)]
    pub fn tracer(&self) -> Option<&Tracer> {
        self.warden.tracer.as_ref()
    }

    /// Also passes all later output to `sink`, as it arrives.
    pub fn stream(&mut self, sink: impl FnMut(Stream, &[u8]) + Send + 'static) {
        self.sink = Some(Box::new(sink));
    }

    /// The tail of stdout so far.
    pub fn stdout(&self) -> &Tail {
        &self.outputs[0].tail
    }

    /// The tail of stderr so far.
    pub fn stderr(&self) -> &Tail {
        &self.outputs[1].tail
    }

    /// How the root ended, once a pump or [`end`](Self::end) has seen it.
    pub fn ended(&self) -> Option<End> {
        self.root_exit
            .map(|exit| classify(Status::from_wait(exit.status)))
    }

    /// Whether the tree was ended for exceeding its [memory cap](Launch::memory_cap).
    pub fn memory_cap_hit(&self) -> bool {
        self.memory.as_ref().is_some_and(MemoryMonitor::is_over)
    }

    /// The peak memory in bytes: that of the root, or under a memory cap the largest sample of the
    /// whole tree if that is more. `None` if it was too small to measure apart from the warden's.
    pub fn peak_memory(&self) -> Option<u64> {
        let sampled = self.memory.as_ref().map_or(0, |memory| memory.peak);
        Some(sampled.max(self.root_exit.map_or(0, |exit| exit.peak_memory)))
            .filter(|&peak| peak > 0)
    }

    /// The CPU time, user and system, that the whole tree used. Zero until it has been ended.
    ///
    /// A process whose parent ignores SIGCHLD is not counted.
    pub fn cpu(&self) -> Duration {
        self.warden.cpu
    }

    /// A watch over this tree. It reports busy until [`pump`](Self::pump) has read all output and,
    /// if the root has ended, its end.
    pub fn watch(&self) -> io::Result<Watch> {
        let mut watch = Watch::below(self.warden())?;
        watch.set_tracer(self.tracer().cloned());
        for pipe in self.outputs.iter().flat_map(|output| &output.pipe) {
            watch.drained(pipe);
        }
        if let Some((master, program)) = self.outputs[0].pipe.as_ref().zip(self.terminal()) {
            watch.inside(master).set_terminal(program)?;
        }
        if self.root_exit.is_none() {
            watch.inside(&self.warden.socket);
        }
        Ok(watch)
    }

    fn terminal(&self) -> Option<&fs::File> {
        self.outputs[0].terminal.as_ref()
    }

    /// If the root is a [terminal's job](Launch::terminal) and is stopped: the signal that stopped it.
    /// It is 0 where the kernel does not say.
    #[doc(hidden)]
    pub fn job_stop_signal(&self) -> Option<i32> {
        const STOPS: [i32; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
        const EXIT_CODE_FIELD: usize = 49;
        self.terminal().filter(|_| self.root_exit.is_none())?;
        let stat = fs::read(format!("/proc/{}/stat", self.root())).ok()?;
        let fields = Vec::from_iter(procfs::stat_fields(&stat)?);
        let code = fields
            .get(EXIT_CODE_FIELD)
            .and_then(|code| code.parse().ok());
        let signal = code.filter(|code| STOPS.contains(code));
        match *fields.first()? {
            "T" => Some(signal.unwrap_or(0)),
            // A traced process is also in this state at a system call.
            "t" => signal,
            _ => None,
        }
    }

    /// Waits for output or for the root to end, for `timeout` at most. `None` means no limit.
    ///
    /// It never waits for a pipe to close, because any descendant could keep it open.
    pub fn pump(&mut self, timeout: impl Into<Option<Duration>>) -> io::Result<Event> {
        self.pump_with(timeout, &[])
    }

    /// Like [`pump`](Self::pump), and also returns when one of `others` is readable or hung up.
    pub fn pump_with(
        &mut self,
        timeout: impl Into<Option<Duration>>,
        others: &[BorrowedFd<'_>],
    ) -> io::Result<Event> {
        let deadline = timeout
            .into()
            .and_then(|timeout| Instant::now().checked_add(timeout));
        loop {
            if let Some(end) = self.ended().filter(|_| !self.end_reported) {
                self.end_reported = true;
                return Ok(Event::Ended(end));
            }
            let sample = self
                .memory
                .as_ref()
                .filter(|_| !self.warden.has_exited)
                .map(|memory| memory.due);
            let event = self.step([deadline, sample].into_iter().flatten().min(), others)?;
            if self.root_exit.is_some() && !self.end_reported {
                continue;
            }
            if let Some(event) = event {
                return Ok(event);
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(Event::TimedOut);
            }
        }
    }

    /// Waits once, and handles whatever is ready.
    fn step(
        &mut self,
        until: Option<Instant>,
        others: &[BorrowedFd<'_>],
    ) -> io::Result<Option<Event>> {
        fn raw(fd: Option<&impl AsFd>) -> RawFd {
            fd.map_or(-1, |fd| fd.as_fd().as_raw_fd())
        }
        let mut fds = vec![
            PollFd::readable(raw(self.outputs[0].pipe.as_ref())),
            PollFd::readable(raw(self.outputs[1].pipe.as_ref())),
            PollFd::readable(raw(self.root_exit.is_none().then_some(&self.warden.socket))),
            PollFd::readable(raw(self.cancel.as_ref())),
            PollFd::writable(raw(self.input.as_ref().map(|input| &input.pipe))),
        ];
        let ours = fds.len();
        fds.extend(others.iter().map(|fd| PollFd::readable(fd.as_raw_fd())));
        sys::poll(
            &mut fds,
            until.map(|until| until.saturating_duration_since(Instant::now())),
        )?;
        let [stdout, stderr, warden, cancel, stdin] =
            std::array::from_fn(|index| fds[index].was_ready());

        if cancel {
            return Err(cancelled());
        }
        if stdin {
            self.write_input();
        }
        if warden {
            self.root_exit = Some(self.warden.read_root_exit());
        }
        let output = (stdout || stderr || warden) && self.read_output();
        if let Some(memory) = self.memory.as_mut().filter(|_| !self.warden.has_exited) {
            memory.sample(self.warden.pid);
            if memory.is_over() {
                self.end()?;
            }
        }
        let ready = fds[ours..].iter().any(PollFd::was_ready);
        Ok((ready.then_some(Event::Ready)).or(output.then_some(Event::Output)))
    }

    fn write_input(&mut self) {
        // Dropping the input closes the pipe, so that the program sees its end.
        self.input.take_if(|input| input.write());
    }

    /// Reads what the pipes hold now, and returns whether there was any output.
    fn read_output(&mut self) -> bool {
        let mut any = false;
        let mut buffer = [0; 16 * 1024];
        for (output, stream) in self
            .outputs
            .iter_mut()
            .zip([Stream::Stdout, Stream::Stderr])
        {
            output.read(&mut buffer, |bytes| {
                any = true;
                if let Some(sink) = &mut self.sink {
                    sink(stream, bytes);
                }
            });
        }
        any
    }

    fn is_empty(&self) -> bool {
        self.warden.has_exited || self.root_exit.is_some_and(|exit| exit.was_last)
    }

    /// The processes that are running or stopped now, including the root.
    ///
    /// One of them may be about to end. [`leaks`](Self::leaks) waits for rest first.
    pub fn survivors(&self) -> io::Result<Vec<Process>> {
        let mut processes = match Backend::current() {
            _ if self.is_empty() => Vec::new(),
            Backend::Linux => Process::below(self.warden()),
            Backend::Portable { .. } => process::group_members(self.root())?,
        };
        processes.retain(|process| process.state != State::Zombie && process.pid != self.warden());
        Ok(processes)
    }

    /// Pumps until the tree is at rest, and returns the processes that are running or stopped then.
    ///
    /// If it is still busy after `timeout`, as when a leaked process spins, it returns the survivors.
    /// The portable back end can only confirm that there are none. Otherwise it fails with
    /// [`Unsupported`](io::ErrorKind::Unsupported).
    pub fn leaks(&mut self, timeout: Duration) -> io::Result<Vec<Process>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let started = Instant::now();
        let mut watch = self.watch()?;
        let mut backoff = Backoff::new();
        while started.elapsed() < timeout && !self.is_empty() {
            if let Look::Rest(rest) = watch.look()? {
                let mut processes = rest.processes().to_vec();
                processes.retain(|process| process.state != State::Zombie);
                return Ok(processes);
            }
            let had_ended = self.root_exit.is_some();
            self.step(Some(Instant::now() + backoff.next_pause()), &[])?;
            if !had_ended && self.root_exit.is_some() {
                watch = self.watch()?;
            }
        }
        self.survivors()
    }

    /// Kills every process of the tree, waits until they are gone, and removes the scratch folder.
    ///
    /// The tails then hold all that was written. It is an error if a process could not be killed.
    /// A second call does nothing.
    pub fn end(&mut self) -> io::Result<()> {
        if self.warden.has_exited {
            return Ok(());
        }
        self.input = None;
        let result = self.warden.stop();
        if self.root_exit.is_none() {
            self.root_exit = Some(self.warden.read_root_exit());
        }
        self.read_output();
        result
    }
}

fn cancelled() -> io::Error {
    io::Error::new(io::ErrorKind::Interrupted, "cancelled")
}

impl Drop for Tree {
    fn drop(&mut self) {
        // A caller that needs the error calls `end` itself.
        let _ = self.end();
    }
}

impl fmt::Debug for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tree")
            .field("warden", &self.warden())
            .field("root", &self.root())
            .field("ended", &self.ended())
            .finish_non_exhaustive()
    }
}
