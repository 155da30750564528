//! Temporary repositories for unit tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A repository at `outer/a project é`, so that a test can put files beside it.
pub(crate) struct Sample {
    _temp_dir: tempfile::TempDir,
    pub outer: PathBuf,
    pub root: PathBuf,
}

impl Sample {
    /// Commits `files` on the branch `main`.
    pub fn new(files: &[(&str, &str)]) -> Sample {
        let temp_dir = tempfile::tempdir().unwrap();
        let outer = temp_dir.path().canonicalize().unwrap().join("outer");
        let root = outer.join("a project é");
        fs::create_dir_all(&root).unwrap();
        let sample = Sample {
            _temp_dir: temp_dir,
            outer,
            root,
        };
        sample.git(&["init", "-q", "-b", "main"]);
        for (path, text) in files {
            sample.write(path, text);
        }
        sample.commit();
        sample
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn commit(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "step"]);
    }

    pub fn git(&self, args: &[&str]) -> String {
        git_in(&self.root, args)
    }
}

pub(crate) fn git_in(dir: &Path, args: &[&str]) -> String {
    let mut git = Command::new("git");
    for name in super::REPOSITORY_VARIABLES {
        git.env_remove(name);
    }
    let output = git
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
        .args(["-c", "protocol.file.allow=always"])
        .args(args)
        .current_dir(dir)
        .output()
        .unwrap();
    assert!(output.status.success(), "git {args:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}
