//! The indexing itself, without any process handling.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{fs, io, thread};

use misfire_points::{guard, point};

/// One pass over every file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    /// Finds the names that a file defines, as `def NAME`.
    Extract,
    /// Finds the names that it uses, as `use NAME`, and that some file defines.
    Resolve,
}

impl Pass {
    pub(super) const ALL: [Self; 2] = [Self::Extract, Self::Resolve];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Extract => "extract",
            Self::Resolve => "resolve",
        }
    }
}

/// The progress that an indexer reports.
#[derive(Debug)]
pub enum Message {
    /// The file that was started last, or `None` between passes.
    At(Option<(Pass, String)>),
    /// This pass found these names in this file.
    Found(Pass, String, Vec<String>),
}

/// One indexing of a folder.
#[derive(Clone, Debug)]
pub struct Job {
    /// The folder.
    pub root: PathBuf,
    /// The names of its files.
    pub files: Vec<String>,
    /// The files that no pass may read.
    pub quarantined: Vec<String>,
    /// How many files are read at once.
    pub threads: usize,
}

impl Job {
    /// A job for every file in `root`, on one thread.
    pub fn of(root: impl Into<PathBuf>) -> io::Result<Self> {
        let (root, mut files) = (root.into(), Vec::new());
        for entry in fs::read_dir(&root)? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                files.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
        files.sort();
        Ok(Self {
            root,
            files,
            quarantined: Vec::new(),
            threads: 1,
        })
    }

    pub(super) fn run(&self, send: &(impl Fn(Message) + Sync)) -> io::Result<()> {
        let defined = Mutex::new(BTreeSet::new());
        self.each_file(Pass::Extract, send, &|text| {
            let names = names_after("def ", text);
            defined.lock().expect("not poisoned").extend(names.clone());
            names
        })?;
        let defined = defined.into_inner().expect("not poisoned");
        self.each_file(Pass::Resolve, send, &|text| {
            let mut names = names_after("use ", text);
            names.retain(|name| defined.contains(name));
            names
        })
    }

    /// Every pass reads its files through this function.
    fn each_file(
        &self,
        pass: Pass,
        send: &(impl Fn(Message) + Sync),
        find: &(impl Fn(&str) -> Vec<String> + Sync),
    ) -> io::Result<()> {
        // The old code checked only in the first pass.
        let skips = guard!("skip-quarantined") || pass == Pass::Extract;
        let is_wanted = |file: &&String| !(skips && self.quarantined.contains(file));
        let queue = Mutex::new(self.files.iter().filter(is_wanted));
        let take = || {
            let mut queue = queue.lock().expect("not poisoned");
            let file = queue.next()?;
            send(Message::At(Some((pass, file.clone()))));
            Some(file)
        };
        let work = || {
            while let Some(file) = take() {
                point!("parse", file);
                let text = fs::read(self.root.join(file))?;
                let names = find(&String::from_utf8_lossy(&text));
                send(Message::Found(pass, file.clone(), names));
            }
            io::Result::Ok(())
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..self.threads).map(|_| scope.spawn(work)).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().expect("it panicked"))
        })?;
        send(Message::At(None));
        Ok(())
    }
}

fn names_after(keyword: &str, text: &str) -> Vec<String> {
    let names = text.lines().filter_map(|line| line.strip_prefix(keyword));
    names.map(|name| name.trim().to_owned()).collect()
}
