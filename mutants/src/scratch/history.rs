//! Gives the copy a repository of its own, for builds and tests that ask git for a version.
//!
//! It borrows the user's objects, which git only reads. Whatever git writes stays in the copy.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use super::files::{self, Content};
use crate::git::Repo;

pub(super) fn lend(original: &Path, copy: &Path) -> io::Result<()> {
    let git_dir = copy.join(".git");
    let Some(wanted) = describe(original) else {
        return files::remove(&git_dir);
    };
    // Branches that a test made would otherwise win over the packed ones.
    for folder in ["refs/heads", "refs/tags"] {
        files::remove(&git_dir.join(folder))?;
    }
    for folder in ["refs", "objects/info"] {
        fs::create_dir_all(git_dir.join(folder))?;
    }
    files::remove(&git_dir.join("index.lock"))?;
    for (name, bytes) in wanted {
        let path = git_dir.join(name);
        let content = bytes.map(|bytes| Content::File { bytes, mode: 0o644 });
        // Build scripts watch these files, so they change only when they must.
        match &content {
            _ if files::read(&path)? == content => {}
            Some(content) => files::write(&path, content)?,
            None => files::remove(&path)?,
        }
    }
    Ok(())
}

fn describe(original: &Path) -> Option<Vec<(String, Option<Vec<u8>>)>> {
    let repo = Repo::discover(original)
        .ok()
        .filter(|repo| repo.root() == original)?;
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
    let refs = [
        "for-each-ref",
        "--format=%(objectname) %(refname)",
        "refs/heads",
        "refs/tags",
    ];
    let mut files = vec![
        ("HEAD".into(), line(head)),
        ("config".into(), Some(config.into())),
        ("packed-refs".into(), repo.git(refs).ok()),
        (
            "objects/info/alternates".into(),
            line(path(objects).as_os_str().as_bytes()),
        ),
        ("index".into(), fs::read(path(index)).ok()),
        ("shallow".into(), fs::read(path(shallow)).ok()),
    ];
    if !shared_index.is_empty() {
        let shared = path(shared_index);
        files.push((shared.file_name()?.to_str()?.into(), fs::read(&shared).ok()));
    }
    Some(files)
}
