//! misfire's own threads in the body's process.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::thread::JoinHandle;

use misfire_engine::protocol::{Inspection, Notice};
use misfire_process::internal::{
    block_all_signals, can_copy_descriptors, lend_descriptors, own_alarm_is_set,
};
use misfire_process::{Watch, link};

use super::socket::Socket;
use super::{Client, lock};

/// What the thread that acts on the director's notices needs from the body.
pub(crate) struct Agent {
    /// Answers [`Notice::Inspect`].
    pub inspect: fn(&Client, &[(u32, String)], bool) -> Inspection,
    /// Called once the director has its verdict. If it returns, the thread ends.
    pub on_verdict: fn(),
}

impl Client {
    /// Starts the thread that acts on the director's notices, and gives its id.
    pub fn start_agent(&'static self, agent: Agent) -> io::Result<(u32, JoinHandle<()>)> {
        spawn("misfire", move || {
            loop {
                let (slot, filled) = &self.notices;
                let socket = filled.wait_while(lock(slot), |slot| slot.is_none());
                let socket = socket.ok().and_then(|mut slot| slot.take());
                if socket.is_some_and(|socket| self.serve(socket, &agent).is_ok()) {
                    self.has_verdict.store(true, Ordering::SeqCst);
                    return (agent.on_verdict)();
                }
            }
        })
    }

    /// Returns at the verdict, or with an error if the spec has closed the connection.
    fn serve(&self, mut socket: Socket, agent: &Agent) -> io::Result<()> {
        while socket.is_open() {
            match socket.receive()? {
                Notice::Wake(ticket) => self.wake(ticket),
                Notice::AdvanceTo(time) => {
                    (self.clock.get().into_iter()).for_each(|clock| clock.advance_to(time));
                }
                Notice::Exit => return Ok(()),
                _ if !socket.is_open() => break,
                Notice::AskAlarm => socket.send(own_alarm_is_set())?,
                Notice::Inspect {
                    threads,
                    wants_stacks,
                } => socket.send((agent.inspect)(self, &threads, wants_stacks))?,
            }
        }
        Err(io::ErrorKind::NotConnected.into())
    }

    /// Starts a thread that lends descriptors, if the director cannot copy them, and gives its id.
    pub fn start_lender(&self) -> io::Result<Option<(u32, JoinHandle<()>)>> {
        if can_copy_descriptors() || cfg!(not(target_os = "linux")) {
            return Ok(None);
        }
        let socket = link::connect(&self.dir.body_socket())?;
        spawn("misfire-lender", move || lend_descriptors(socket)).map(Some)
    }
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<(u32, JoinHandle<()>)> {
    let (started, id) = mpsc::channel();
    let thread = std::thread::Builder::new()
        .name(name.into())
        .spawn(move || {
            // A signal to the process must go to a thread of the spec, as it would without misfire.
            block_all_signals();
            let _ = started.send(Watch::current_thread());
            run();
        })?;
    Ok((id.recv().map_err(io::Error::other)?, thread))
}
