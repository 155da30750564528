//! Keeps what each set of edits built, for as long as the user's tree and tools stay as they are.
//!
//! Builds overwrite each other in the target folder, so each one's programs are kept as hard links,
//! and linked back when it is wanted again. That cannot mislead cargo: a program differs between two
//! builds only if a source does, and going from one to the other makes that source new.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cargo::Outside;
use crate::discover::Layout;

/// Beyond this many bytes of programs, further builds are made again whenever they are wanted.
const ROOM: u64 = 4 << 30;
const HEADER: &str = "header.json";

pub struct Store {
    folder: PathBuf,
    version: String,
    has_header: bool,
}

#[derive(Serialize, Deserialize)]
struct Header<L> {
    version: String,
    outside: Outside,
    layout: L,
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    programs: Vec<(PathBuf, Identity)>,
    value: T,
}

/// Inode, size and modification time. Not the change time, which a new link alters.
type Identity = (u64, u64, i64, i64);

fn identity(path: &Path) -> Option<Identity> {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}

impl Store {
    /// Empties `folder` unless it was filled for this `version`. If it was, also gives the layout.
    pub fn open(folder: PathBuf, version: String) -> std::io::Result<(Self, Option<Layout>)> {
        let header = read::<Header<Layout>>(&folder.join(HEADER));
        let header =
            header.filter(|header| header.version == version && header.outside.is_unchanged());
        if header.is_none() && folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        let store = Self {
            folder,
            version,
            has_header: header.is_some(),
        };
        Ok((store, header.map(|header| header.layout)))
    }

    /// Lets later runs use what is kept, if `outside` can say what else the builds depend on.
    pub fn vouch(&mut self, layout: &Layout, outside: impl FnOnce() -> Option<Outside>) {
        if !self.has_header
            && let Some(outside) = outside()
        {
            let header = Header {
                version: self.version.clone(),
                outside,
                layout,
            };
            self.has_header = write(&self.folder.join(HEADER), &header).is_some();
        }
    }

    /// What was kept under `key`, with its programs back in their places.
    pub fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let record: Record<T> = read(&self.folder.join(format!("{key}.json")))?;
        for (at, (path, then)) in record.programs.iter().enumerate() {
            if identity(path) != Some(*then) {
                let kept = self.folder.join(format!("{key}-{at}"));
                identity(&kept).filter(|now| now == then)?;
                let _ = fs::remove_file(path);
                fs::hard_link(kept, path).ok()?;
            }
        }
        Some(record.value)
    }

    /// Failing to keep something only costs a build, so it is no error.
    pub fn keep<T: Serialize>(&self, key: &str, programs: &[&Path], value: &T) -> Option<()> {
        let has_room = self.size() < ROOM;
        let mut identities = Vec::new();
        for (at, path) in programs.iter().enumerate() {
            let kept = self.folder.join(format!("{key}-{at}"));
            let _ = fs::remove_file(&kept);
            if has_room {
                let _ = fs::hard_link(path, kept);
            }
            identities.push((path.to_path_buf(), identity(path)?));
        }
        write(
            &self.folder.join(format!("{key}.json")),
            &Record {
                programs: identities,
                value,
            },
        )
    }

    fn size(&self) -> u64 {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        files
            .filter_map(|file| file.metadata().ok())
            .map(|file| file.len())
            .sum()
    }
}

/// A file that a killed run left half written does not parse, and so counts as absent.
fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn write(path: &Path, value: &impl Serialize) -> Option<()> {
    fs::write(path, serde_json::to_vec(value).ok()?).ok()
}
