//! Gives the copy a repository of its own, for builds and tests that ask git for a version.
//!
//! It uses the user's objects as read-only alternates. Whatever git writes stays in the copy.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::files::{self, Content};
use crate::git::Repo;

/// The list of untracked files that git does not show.
const EXCLUDE_FILE: &str = "info/exclude";

const REFS: [&str; 3] = ["refs/heads", "refs/remotes", "refs/tags"];

pub(super) fn create(original: &Path, copy: &Path) -> io::Result<()> {
    let git_dir = copy.join(".git");
    let Some(wanted) = git_files(original) else {
        return files::remove(&git_dir);
    };
    // Branches that a test made would otherwise override the packed ones.
    for folder in REFS {
        files::remove(&git_dir.join(folder))?;
    }
    for folder in ["refs", "objects/info", "info"] {
        fs::create_dir_all(git_dir.join(folder))?;
    }
    files::remove(&git_dir.join("index.lock"))?;
    for (name, bytes) in wanted {
        let path = git_dir.join(name);
        let content = bytes.map(|bytes| Content::File { bytes, mode: 0o644 });
        // Build scripts watch these files, so write them only if they differ.
        match &content {
            _ if files::read(&path)? == content => {}
            Some(content) => files::write(&path, content)?,
            None => files::remove(&path)?,
        }
    }
    Ok(())
}

/// Hides changes to `files` from git, or shows them again. Errors are ignored: if git does not
/// work in the copy, no test can use it to see the changes.
pub(super) fn hide(files: &[PathBuf], hidden: bool, tree: &Path) {
    let mut by_repository = BTreeMap::<&Path, Vec<&Path>>::new();
    for file in files {
        let mut folders = file.ancestors().skip(1).take_while(|f| f.starts_with(tree));
        if let Some(top) = folders.find(|folder| folder.join(".git/HEAD").is_file()) {
            let files = by_repository.entry(top).or_default();
            files.extend(file.strip_prefix(top));
        }
    }
    let flag = if hidden {
        "--skip-worktree"
    } else {
        "--no-skip-worktree"
    };
    for (top, files) in by_repository {
        let Some(repo) = repository_at(top) else {
            continue;
        };
        let tracked: HashSet<PathBuf> = repo.indexed().into_iter().flatten().collect();
        let (in_index, untracked): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| tracked.contains(*file));
        for chunk in in_index.chunks(200) {
            let command = ["update-index", flag, "--"].map(Path::new);
            let _ = repo.git(command.iter().chain(chunk));
        }
        let mut patterns = Vec::new();
        for file in untracked.iter().filter(|_| hidden) {
            patterns.push(b'/');
            for byte in file.as_os_str().as_bytes() {
                patterns.extend(br"*?[\ ".contains(byte).then_some(b'\\'));
                patterns.push(*byte);
            }
            patterns.push(b'\n');
        }
        let _ = fs::write(top.join(".git").join(EXCLUDE_FILE), patterns);
    }
}

fn repository_at(top: &Path) -> Option<Repo> {
    Repo::discover(top).ok().filter(|repo| repo.root() == top)
}

/// Each file of the copy's `.git` folder, with its content. `None` means that it must not exist.
fn git_files(original: &Path) -> Option<Vec<(String, Option<Vec<u8>>)>> {
    let repo = repository_at(original)?;
    let facts = "rev-parse --show-object-format --git-path objects --git-path index --git-path shallow HEAD --shared-index-path";
    let facts = repo.git(facts.split(' ')).ok()?;
    let facts: Vec<&[u8]> = facts.split(|&byte| byte == b'\n').collect();
    let [format, objects, index, shallow, head, shared_index, ..] = facts[..] else {
        return None;
    };
    let path = |bytes: &[u8]| original.join(OsStr::from_bytes(bytes));
    let config = match format {
        b"sha1" => "[core]\nrepositoryformatversion = 0\n",
        _ => "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n",
    };
    let line = |bytes: &[u8]| Some([bytes, b"\n"].concat());
    let refs = ["for-each-ref", "--format=%(objectname) %(refname)"];
    let refs = refs.into_iter().chain(REFS);
    let alternates = line(path(objects).as_os_str().as_bytes());
    let mut files = vec![
        ("HEAD".into(), line(head)),
        (EXCLUDE_FILE.into(), None),
        ("config".into(), Some(config.into())),
        ("packed-refs".into(), repo.git(refs).ok()),
        ("objects/info/alternates".into(), alternates),
        ("index".into(), fs::read(path(index)).ok()),
        ("shallow".into(), fs::read(path(shallow)).ok()),
    ];
    if !shared_index.is_empty() {
        let shared = path(shared_index);
        files.push((shared.file_name()?.to_str()?.into(), fs::read(&shared).ok()));
    }
    Some(files)
}
