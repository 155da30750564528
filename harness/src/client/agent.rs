//! misfire's own threads in the body's process.

use std::io::{self, BufRead, BufReader, Write};
use std::sync::mpsc;
use std::time::Duration;

use misfire_engine::protocol::{self, Notice};
use misfire_process::internal::{block_all_signals, can_copy_descriptors, lend_descriptors};
use misfire_process::{Watch, link};

use super::Client;

/// A stuck thread may hold the lock of stdout, so the last flush has a time limit.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(100);

impl Client {
    /// Starts the thread that acts on the director's notices, and gives its id.
    pub fn start_agent(&'static self) -> io::Result<u32> {
        spawn("misfire", move || {
            let lines = BufReader::new(&self.notices).split(b'\n');
            for notice in lines.map_while(|line| protocol::decode(&line.ok()?).ok()) {
                match notice {
                    Notice::Wake(ticket) => self.wake(ticket),
                    Notice::AdvanceTo(time) => {
                        self.clock
                            .get()
                            .into_iter()
                            .for_each(|clock| clock.advance_to(time));
                    }
                    Notice::Exit => flush_and_exit(),
                }
            }
        })
    }

    /// Starts a thread that lends descriptors, if the director cannot copy them, and gives its id.
    pub fn start_lender(&self) -> io::Result<Option<u32>> {
        if can_copy_descriptors() || cfg!(not(target_os = "linux")) {
            return Ok(None);
        }
        let socket = link::connect(&self.dir.body_socket())?;
        spawn("misfire-lender", move || lend_descriptors(socket)).map(Some)
    }
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<u32> {
    let (started, id) = mpsc::channel();
    std::thread::Builder::new()
        .name(name.into())
        .spawn(move || {
            // A signal to the process must go to a thread of the spec, as it would without misfire.
            block_all_signals();
            let _ = started.send(Watch::current_thread());
            run();
        })?;
    id.recv().map_err(io::Error::other)
}

fn flush_and_exit() -> ! {
    let (flushed, flush) = mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || flushed.send(io::stdout().flush()));
    if thread.is_ok() {
        let _ = flush.recv_timeout(FLUSH_TIMEOUT);
    }
    std::process::exit(0)
}
