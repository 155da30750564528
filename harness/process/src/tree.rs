//! A running process tree.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use crate::memory::Meter;
use crate::sys::{self, PollFd, Report, Warden};
use crate::text::printable;
use crate::{
    Backend, Backoff, Cancel, End, Launch, Look, Process, State, Status, Stdin, Tail, Watch,
};
use crate::{backend, classify, process};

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
    /// The root ended, and all that it wrote is in the tails. This comes once.
    Ended(End),
    /// One of the caller's descriptors is readable. Output may have come too.
    Ready,
    /// Output came.
    Output,
    /// The time passed.
    TimedOut,
}

type Sink = Box<dyn FnMut(Stream, &[u8]) + Send>;

struct Output {
    stream: Stream,
    pipe: Option<PipeReader>,
    tail: Tail,
}

struct Input {
    pipe: PipeWriter,
    /// Held so that a write can never raise SIGPIPE here.
    _reader: PipeReader,
    unsent: io::Cursor<Vec<u8>>,
}

/// A program and all its descendants. Dropping it ends them all.
pub struct Tree {
    warden: Warden,
    outputs: [Output; 2],
    input: Option<Input>,
    sink: Option<Sink>,
    cancel: Option<Cancel>,
    meter: Option<Meter>,
    report: Option<Report>,
    end_announced: bool,
}

impl Tree {
    /// Starts a program below a warden. An error names the program.
    pub fn spawn(launch: &Launch) -> io::Result<Self> {
        Self::start(launch, false)
    }

    /// With `leave_when_empty`, the warden cleans up unasked if the root leaves nothing behind.
    pub(crate) fn start(launch: &Launch, leave_when_empty: bool) -> io::Result<Self> {
        Self::try_start(launch, leave_when_empty).map_err(|error| {
            if let Some(scratch) = &launch.scratch {
                // There may have been no warden to do it.
                let _ = fs::remove_dir_all(scratch);
            }
            let program = printable(&launch.program.to_string_lossy());
            io::Error::new(error.kind(), format!("cannot run `{program}`: {error}"))
        })
    }

    fn try_start(launch: &Launch, leave_when_empty: bool) -> io::Result<Self> {
        backend::check_switches()?;
        if launch.cancel.as_ref().is_some_and(Cancel::is_cancelled) {
            return Err(cancelled());
        }
        let (stdin, input): (Option<OwnedFd>, _) = match &launch.stdin {
            Stdin::Inherit => (None, None),
            Stdin::Null => (Some(fs::File::open("/dev/null")?.into()), None),
            Stdin::Bytes(bytes) => {
                let (reader, pipe) = io::pipe()?;
                sys::set_nonblocking(pipe.as_raw_fd())?;
                let stdin = reader.try_clone()?.into();
                (
                    Some(stdin),
                    Some(Input {
                        pipe,
                        _reader: reader,
                        unsent: io::Cursor::new(bytes.clone()),
                    }),
                )
            }
        };
        let output = |stream| -> io::Result<_> {
            let (pipe, writer) = io::pipe()?;
            sys::set_nonblocking(pipe.as_raw_fd())?;
            Ok((
                Output {
                    stream,
                    pipe: Some(pipe),
                    tail: Tail::new(launch.tail),
                },
                writer,
            ))
        };
        let (stdout, stdout_writer) = output(Stream::Stdout)?;
        let (stderr, stderr_writer) = output(Stream::Stderr)?;
        let stdio = [
            stdin.as_ref().map_or(0, AsRawFd::as_raw_fd),
            stdout_writer.as_raw_fd(),
            stderr_writer.as_raw_fd(),
        ];
        let mut tree = Self {
            warden: Warden::spawn(launch, stdio, leave_when_empty)?,
            outputs: [stdout, stderr],
            input,
            sink: None,
            cancel: launch.cancel.clone(),
            meter: launch
                .memory_cap
                .filter(|_| Backend::current() == Backend::Linux)
                .map(Meter::new),
            report: None,
            end_announced: false,
        };
        tree.feed();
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

    /// Also hands all later output to `sink`, as it comes.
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
        self.report
            .map(|report| classify(Status::from_wait(report.status)))
    }

    /// Whether the tree was ended for passing its [memory cap](Launch::memory_cap).
    pub fn memory_cap_hit(&self) -> bool {
        self.meter.as_ref().is_some_and(Meter::is_over)
    }

    /// The most memory seen, in bytes: the root's own peak, or under a cap the largest sample of
    /// the whole tree if that is more. `None` if it was too small to tell from the warden's.
    pub fn peak_memory(&self) -> Option<u64> {
        let sampled = self.meter.as_ref().map_or(0, |meter| meter.peak);
        Some(sampled.max(self.report.map_or(0, |report| report.peak_memory)))
            .filter(|&peak| peak > 0)
    }

    /// The CPU time, user and system, that the whole tree used. Zero until it has been ended.
    ///
    /// A process whose parent ignores SIGCHLD is not counted.
    pub fn cpu(&self) -> Duration {
        self.warden.cpu
    }

    /// A watch over this tree. It is busy while there is output, or an end, left to pump.
    pub fn watch(&self) -> io::Result<Watch> {
        let mut watch = Watch::below(self.warden())?;
        for pipe in self
            .outputs
            .iter()
            .filter_map(|output| output.pipe.as_ref())
        {
            watch.drained(pipe);
        }
        if self.report.is_none() {
            watch.inside(&self.warden.lifeline);
        }
        Ok(watch)
    }

    /// Waits for output or the root's end, for `timeout` at most (`None`: for ever).
    ///
    /// It never waits for the end of a pipe, which any descendant could hold open.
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
            if let Some(end) = self.ended().filter(|_| !self.end_announced) {
                self.end_announced = true;
                return Ok(Event::Ended(end));
            }
            let sample = self
                .meter
                .as_ref()
                .filter(|_| !self.warden.is_gone())
                .map(|meter| meter.due);
            let event = self.step([deadline, sample].into_iter().flatten().min(), others)?;
            if self.report.is_some() && !self.end_announced {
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

    /// Waits once, and serves whatever is ready.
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
            PollFd::readable(raw(self.report.is_none().then_some(&self.warden.lifeline))),
            PollFd::readable(raw(self.cancel.as_ref())),
            PollFd::writable(raw(self.input.as_ref().map(|input| &input.pipe))),
        ];
        let ours = fds.len();
        fds.extend(others.iter().map(|fd| PollFd::readable(fd.as_raw_fd())));
        sys::poll(
            &mut fds,
            until.map(|until| until.saturating_duration_since(Instant::now())),
        )?;
        let [stdout, stderr, lifeline, cancel, stdin] =
            std::array::from_fn(|index| fds[index].was_ready());

        if cancel {
            return Err(cancelled());
        }
        if stdin {
            self.feed();
        }
        if lifeline {
            self.report = Some(self.warden.read_report());
        }
        let output = (stdout || stderr || lifeline) && self.drain();
        if let Some(meter) = self.meter.as_mut().filter(|_| !self.warden.is_gone()) {
            meter.sample(self.warden.pid);
            if meter.is_over() {
                self.end()?;
            }
        }
        let ready = fds[ours..].iter().any(PollFd::was_ready);
        Ok(if ready {
            Some(Event::Ready)
        } else {
            output.then_some(Event::Output)
        })
    }

    fn feed(&mut self) {
        let Some(Input { pipe, unsent, .. }) = &mut self.input else {
            return;
        };
        let rest = &unsent.get_ref()[unsent.position() as usize..];
        let sent = pipe.write(rest).unwrap_or(0);
        if sent == rest.len() {
            self.input = None;
        } else {
            unsent.set_position(unsent.position() + sent as u64);
        }
    }

    /// Reads what the pipes hold now, and no more: a flood must not keep us here.
    fn drain(&mut self) -> bool {
        let mut any = false;
        let mut buffer = [0; 16 * 1024];
        for output in &mut self.outputs {
            let Some(pipe) = &mut output.pipe else {
                continue;
            };
            // One read of an empty pipe tells whether it has ended.
            let mut left = sys::unread_bytes(pipe.as_raw_fd()).unwrap_or(0).max(1);
            while left > 0 {
                match pipe.read(&mut buffer) {
                    Ok(0) => {
                        output.pipe = None;
                        break;
                    }
                    Ok(count) => {
                        any = true;
                        left = left.saturating_sub(count as u64);
                        output.tail.push(&buffer[..count]);
                        if let Some(sink) = &mut self.sink {
                            sink(output.stream, &buffer[..count]);
                        }
                    }
                    Err(_) => break,
                }
            }
        }
        any
    }

    fn is_empty(&self) -> bool {
        self.warden.is_gone() || self.report.is_some_and(|report| report.alone)
    }

    /// The processes that are running or stopped just now, the root among them if it is.
    ///
    /// One of them may be about to end. [`leaks`](Self::leaks) waits for rest first.
    pub fn survivors(&self) -> io::Result<Vec<Process>> {
        let mut processes = match Backend::current() {
            _ if self.is_empty() => Vec::new(),
            Backend::Linux => process::descendants(self.warden()),
            Backend::Portable { .. } => process::group_members(self.root())?,
        };
        processes.retain(|process| process.state != State::Zombie && process.pid != self.warden());
        Ok(processes)
    }

    /// Pumps until the tree is at rest, and gives the processes that are running or stopped then.
    ///
    /// If it is still busy after `patience`, as when a leak spins, they are taken as they are.
    /// The portable back end can only tell that there are none: otherwise it fails with
    /// [`Unsupported`](io::ErrorKind::Unsupported).
    pub fn leaks(&mut self, patience: Duration) -> io::Result<Vec<Process>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let started = Instant::now();
        let mut watch = self.watch()?;
        let mut backoff = Backoff::new();
        while started.elapsed() < patience && !self.is_empty() {
            if let Look::Rest(rest) = watch.look()? {
                return Ok(rest
                    .processes()
                    .iter()
                    .filter(|process| process.state != State::Zombie)
                    .cloned()
                    .collect());
            }
            let had_ended = self.report.is_some();
            self.step(Some(Instant::now() + backoff.next_pause()), &[])?;
            if !had_ended && self.report.is_some() {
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
        if self.warden.is_gone() {
            return Ok(());
        }
        self.input = None;
        let result = self.warden.dismiss();
        if self.report.is_none() {
            self.report = Some(self.warden.read_report());
        }
        self.drain();
        result
    }
}

fn cancelled() -> io::Error {
    io::Error::new(io::ErrorKind::Interrupted, "cancelled")
}

impl Drop for Tree {
    fn drop(&mut self) {
        // Whoever wants the error calls `end`.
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
