//! A connection to the host, whose descriptor the spec may close or reuse at any time.

use std::io::{self, BufRead, BufReader, Write};
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use misfire_engine::protocol::{self, Wire};
use misfire_engine::run_dir::RunDir;
use misfire_process::internal::inode;
use misfire_process::link;

pub(super) struct Socket {
    stream: BufReader<Unowned>,
    inode: Option<u64>,
}

/// It is never closed, since by then its number may be that of the spec's own file.
struct Unowned(ManuallyDrop<UnixStream>);

impl io::Read for Unowned {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Socket {
    pub fn connect(dir: &RunDir) -> io::Result<Self> {
        let stream = link::connect(&dir.body_socket())?;
        Ok(Self {
            inode: inode(stream.as_raw_fd()),
            stream: BufReader::new(Unowned(ManuallyDrop::new(stream))),
        })
    }

    /// Whether its descriptor is still this connection.
    pub fn is_open(&self) -> bool {
        inode(self.stream.get_ref().0.as_raw_fd()) == self.inode
    }

    pub fn send(&mut self, message: impl Wire) -> io::Result<()> {
        self.stream
            .get_mut()
            .0
            .write_all(&protocol::encode(message))
    }

    pub fn receive<T: Wire>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        self.stream.read_until(b'\n', &mut line)?;
        protocol::decode(&line)
    }
}
