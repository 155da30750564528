//! Finds the files that the test command runs.
//!
//! A new `check.py` does not have the name of a test. If it counted as the fix, the revert would
//! delete it, and `python check.py` would fail whatever it checks.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::git::{FileChange, Version};
use crate::lang::bytes_of;

/// Programs whose first plain argument is what they run, named without a version number.
const RUNNERS: [&str; 24] = [
    "sh", "bash", "dash", "zsh", "python", "pypy", "node", "deno", "bun", "tsx", "ruby", "perl",
    "php", "lua", "java", "Rscript", "pytest", "unittest", "mocha", "jest", "vitest", "tape",
    "bats", "prove",
];

/// Words that come before the real program.
const WRAPPERS: [&str; 12] = [
    "env", "exec", "time", "timeout", "nice", "npx", "uv", "poetry", "run", "go", "!", "valgrind",
];

/// The files that a test command and its build command mention.
#[derive(Default)]
pub struct CommandFiles {
    /// Programs and scripts.
    run: Vec<PathBuf>,
    /// Every word, as a path.
    named: Vec<PathBuf>,
    /// A makefile or `package.json`, and the text in it that declares a task which the command runs.
    tasks: Vec<(PathBuf, String)>,
}

impl CommandFiles {
    pub fn parse(command: &[OsString], build: Option<&str>, cwd: &Path) -> CommandFiles {
        let mut parsed = CommandFiles::default();
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
        parsed.read_words(&words.iter().map(AsRef::as_ref).collect::<Vec<_>>(), cwd);
        parsed.read_script(build.unwrap_or_default(), cwd);
        parsed
    }

    /// Whether the command runs `file`, which is at `path`, or compiles it as a new program.
    pub fn runs(&self, path: &Path, file: &FileChange) -> bool {
        let is_new_program = match (&file.old, &file.new) {
            (None, Some(new)) => memchr::memmem::find(&new.bytes, b"main(").is_some(),
            _ => false,
        };
        let is_in = |paths: &[PathBuf]| paths.iter().any(|known| known == path);
        is_in(&self.run) || is_new_program && is_in(&self.named) || self.uses_new_task(path, file)
    }

    /// Whether the change to `file` adds a make target or package script that the command runs.
    pub fn uses_new_task(&self, path: &Path, file: &FileChange) -> bool {
        let has = |version: &Option<Version>, task: &str| {
            let text = [b"\n", bytes_of(version)].concat();
            memchr::memmem::find(&text, task.as_bytes()).is_some()
        };
        let mut tasks = self.tasks.iter().filter(|(task_file, _)| task_file == path);
        tasks.any(|(_, task)| has(&file.new, task) && !has(&file.old, task))
    }

    fn read_script(&mut self, script: &str, cwd: &Path) {
        let mut cwd = cwd.to_owned();
        for command in script.split([';', '&', '|', '\n', '(', ')']) {
            let words = command
                .split_whitespace()
                .map(|word| word.trim_matches(['"', '\'']));
            match words.collect::<Vec<_>>()[..] {
                ["cd", folder] => cwd.push(folder),
                ref words => self.read_words(words, &cwd),
            }
        }
    }

    fn read_words(&mut self, words: &[&str], cwd: &Path) {
        // The file name is not resolved, because git lists a symlink and not its target.
        let locate = |word: &str| {
            let path = cwd.join(word.split("::").next()?);
            Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
        };
        self.named
            .extend(words.iter().filter_map(|word| locate(word)));
        for (at, &word) in words.iter().enumerate() {
            let name = word.rsplit('/').next().unwrap_or(word);
            let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            let before = words[..at].last().copied().unwrap_or_default();
            if before.starts_with('-') && before.ends_with('c') && !before.starts_with("--") {
                return self.read_script(word, cwd);
            }
            let is_prefix = word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                && !locate(word).is_some_and(|path| path.is_file())
                || word.contains('=')
                || RUNNERS.contains(&name)
                || WRAPPERS.contains(&name);
            for task in &words[at + 1..] {
                self.tasks.extend(match name {
                    "make" => locate("Makefile").zip(Some(format!("\n{task}:"))),
                    "npm" | "pnpm" | "yarn" => {
                        locate("package.json").zip(Some(format!("{task:?}:")))
                    }
                    _ => None,
                });
            }
            if !is_prefix {
                let module = format!("{}.py", word.replace('.', "/"));
                let module = (["-m", "unittest"].contains(&before)).then_some(module);
                self.run.extend(locate(word));
                return self.run.extend(module.as_deref().and_then(locate));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_found_after_its_interpreter_and_wrappers() {
        let folder = tempfile::tempdir().unwrap();
        let cwd = folder.path().canonicalize().unwrap();
        std::fs::create_dir(cwd.join("sub")).unwrap();
        let runs_check = |words: &[&str]| {
            let command: Vec<OsString> = words.iter().map(Into::into).collect();
            CommandFiles::parse(&command, None, &cwd)
                .run
                .contains(&cwd.join("check.py"))
        };
        for words in [
            &["./check.py"][..],
            &["/usr/bin/python3.11", "-B", "check.py", "lib.py"],
            &["python3", "-m", "check"],
            &["python3", "-m", "pytest", "-q", "check.py::test_a"],
            &["env", "A=1", "timeout", "5", "uv", "run", "check.py"],
            &["sh", "-ec", "make && cd sub && python3 '../check.py' > log"],
        ] {
            assert!(runs_check(words), "{words:?}");
        }
        for words in [
            &["python3", "run.py", "check.py"][..],
            &["grep", "-q", "fixed", "check.py"],
            &["sh", "-c", "cd sub; python3 check.py"],
        ] {
            assert!(!runs_check(words), "{words:?}");
        }
    }
}
