//! A temporary folder and a trace file for each run under way.
//!
//! Making and removing them costs a seventh of a small test's run, so the next run gets those that
//! the last one left as it found them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Mutex;

use misfire_process::{Backend, Launch, Tree};

/// A longer trace is not appended to, but replaced.
const LONGEST_TRACE: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Rooms(Mutex<Option<House>>);

struct House {
    folder: PathBuf,
    /// An empty tree, whose warden removes `folder` when we end, however that is.
    _keeper: Tree,
    vacant: Vec<Room>,
    made: usize,
}

pub(super) struct Room {
    pub temporary: PathBuf,
    pub trace: PathBuf,
    /// At the end of what earlier runs wrote.
    reader: File,
    traced: usize,
    permissions: fs::Permissions,
}

impl Rooms {
    pub fn take(&self) -> io::Result<Room> {
        let mut house = self.0.lock().unwrap();
        let house = match &mut *house {
            Some(house) => house,
            none => none.insert(House::new()?),
        };
        if let Some(room) = house.vacant.pop() {
            return Ok(room);
        }
        house.made += 1;
        Room::new(house.folder.join(house.made.to_string()))
    }

    /// Gives what the run traced. Its whole tree must have ended.
    pub fn leave(&self, mut room: Room) -> io::Result<Vec<u8>> {
        let mut traced = Vec::new();
        room.traced += room.reader.read_to_end(&mut traced)?;
        // A line that a killed process left unfinished would swallow the next run's first.
        let is_whole = traced.last().is_none_or(|last| *last == b'\n');
        // The portable back end can lose track of a process, which might still write here.
        if Backend::current() == Backend::Linux && is_whole && room.is_as_new() {
            let mut house = self.0.lock().unwrap();
            house
                .as_mut()
                .expect("a room has a house")
                .vacant
                .push(room);
        } else {
            // What resists is left to the keeper.
            let _ = (
                fs::remove_dir_all(&room.temporary),
                fs::remove_file(&room.trace),
            );
        }
        Ok(traced)
    }
}

impl House {
    fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("misfire-")
            .tempdir()?
            .keep();
        Ok(Self {
            _keeper: Tree::spawn(Launch::new("/bin/sh").args(["-c", ":"]).scratch(&folder))?,
            folder,
            vacant: Vec::new(),
            made: 0,
        })
    }
}

impl Room {
    fn new(temporary: PathBuf) -> io::Result<Self> {
        fs::create_dir(&temporary)?;
        let trace = temporary.with_extension("trace");
        Ok(Self {
            reader: File::create_new(&trace)?,
            traced: 0,
            permissions: temporary.metadata()?.permissions(),
            temporary,
            trace,
        })
    }

    fn is_as_new(&self) -> bool {
        let folder = self.temporary.symlink_metadata();
        self.traced < LONGEST_TRACE
            && self
                .trace
                .metadata()
                .is_ok_and(|trace| trace.len() == self.traced as u64)
            && folder.is_ok_and(|folder| folder.permissions() == self.permissions)
            && fs::read_dir(&self.temporary).is_ok_and(|mut entries| entries.next().is_none())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_run_sees_nothing_of_the_last() {
        let rooms = Rooms::default();
        for (line, litters) in [("one\n", false), ("two\n", true), ("three\n", false)] {
            let room = rooms.take().unwrap();
            assert_eq!(fs::read_dir(&room.temporary).unwrap().count(), 0);
            if litters {
                fs::write(room.temporary.join("litter"), "").unwrap();
            }
            let mut trace = File::options().append(true).open(&room.trace).unwrap();
            trace.write_all(line.as_bytes()).unwrap();
            assert_eq!(rooms.leave(room).unwrap(), line.as_bytes());
        }
        let house = rooms.take().unwrap().temporary.parent().unwrap().to_owned();
        drop(rooms);
        assert!(!house.exists());
    }
}
