use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Ran, seed};

/// A folder of files, removed on drop, with a temporary folder and a target folder beside it.
pub struct Project {
    home: tempfile::TempDir,
    root: PathBuf,
}

impl Project {
    pub fn empty() -> Self {
        Self::named("project")
    }

    /// An empty project whose folder has this name.
    pub fn named(folder: &str) -> Self {
        // Outside this checkout, so that neither cargo nor git finds our workspace above it.
        let home = tempfile::Builder::new()
            .prefix("misfire-test-")
            .tempdir()
            .unwrap();
        let root = home.path().canonicalize().unwrap().join(folder);
        fs::create_dir_all(&root).unwrap();
        fs::create_dir(home.path().join("tmp")).unwrap();
        Self { home, root }
    }

    /// A crate named `sample` with no dependencies, and this `src/lib.rs`.
    pub fn cargo(lib: &str) -> Self {
        let project = Self::empty();
        project
            .write("Cargo.toml", Self::manifest("sample", ""))
            .write("src/lib.rs", lib);
        project.write(".gitignore", "/target\nCargo.lock\n");
        project
    }

    /// As [`Project::cargo`], with `misfire-points` armed for its tests.
    pub fn guarded(lib: &str) -> Self {
        let project = Self::cargo(lib);
        project.write(
            "Cargo.toml",
            Self::manifest("sample", &Self::points_dependency()),
        );
        project.seed_points(&project.outside("target"));
        project
    }

    /// As [`Project::cargo`], with the dependencies that the README gives, already built.
    pub fn with_specs(lib: &str) -> Self {
        let project = Self::cargo(lib);
        let [points, misfire] =
            ["harness/points", "harness"].map(|path| Self::checkout().join(path));
        let dependencies = format!(
            "[dependencies]\nmisfire-points = {{ path = {points:?} }}\n\
             tokio = {{ version = \"1\", features = [\"full\"] }}\n\n\
             [dev-dependencies]\nmisfire = {{ path = {misfire:?} }}\n"
        );
        project.write("Cargo.toml", Self::manifest("sample", &dependencies));
        seed::copy_into("specs", &dependencies, &project, &project.outside("target"));
        project
    }

    /// Makes the folder `target`, with [`Project::points_dependency`] already built in it.
    pub fn seed_points(&self, target: &Path) {
        seed::copy_into("points", &Self::points_dependency(), self, target);
    }

    pub fn manifest(name: &str, rest: &str) -> String {
        format!("[package]\nname = {name:?}\nversion = \"0.1.0\"\nedition = \"2021\"\n\n{rest}")
    }

    pub fn points_dependency() -> String {
        let path = Self::checkout().join("harness/points");
        format!(
            "[dependencies]\nmisfire-points = {{ path = {path:?} }}\n\n\
             [dev-dependencies]\nmisfire-points = {{ path = {path:?}, features = [\"armed\"] }}\n"
        )
    }

    /// The root of misfire's own workspace.
    pub fn checkout() -> &'static Path {
        Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A place for files that are not part of the project.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn append(&self, path: &str, more: &str) -> &Self {
        self.write(path, self.read(path) + more)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Ran::of(self.command("git").args(args))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// Commits everything, first making a repository on the branch `main` if there is none.
    #[track_caller]
    pub fn commit(&self, message: &str) -> &Self {
        if !self.root.join(".git").exists() {
            self.git(&["init", "--quiet", "--initial-branch=main"]);
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
        self
    }

    /// `program`, in the project's folder and free of the settings of whoever runs this suite.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            let prefixes = [
                "MISFIRE_",
                "GIT_",
                "NEXTEST",
                "CARGO_PKG_",
                "CARGO_MANIFEST_",
                "CARGO_BUILD_",
                "CARGO_TERM_",
                "RUSTFLAGS",
            ];
            if prefixes.iter().any(|prefix| text.starts_with(prefix)) && text != "MISFIRE_BACKEND" {
                command.env_remove(name);
            }
        }
        command.current_dir(&self.root).stdin(Stdio::null()).envs([
            ("CARGO_NET_OFFLINE", "true"),
            ("CARGO_INCREMENTAL", "0"),
            ("CARGO_PROFILE_DEV_DEBUG", "false"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_AUTHOR_NAME", "Test"),
            ("GIT_AUTHOR_EMAIL", "test@example.com"),
            ("GIT_COMMITTER_NAME", "Test"),
            ("GIT_COMMITTER_EMAIL", "test@example.com"),
        ]);
        command
            .env("TMPDIR", self.outside("tmp"))
            .env("CARGO_TARGET_DIR", self.outside("target"));
        command.env("XDG_CACHE_HOME", self.outside("cache"));
        // SAFETY: `signal` is async-signal-safe. A suite run in the background inherits SIGINT ignored.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        command
    }

    pub fn misfire_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_misfire"));
        command.args(args);
        command
    }

    pub fn misfire(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.misfire_command(args))
    }

    /// `misfire prove --json ARGS`, with 3 runs unless `args` says otherwise.
    pub fn prove(&self, args: &[&str]) -> Ran {
        let runs: &[&str] = if args.contains(&"--runs") {
            &[]
        } else {
            &["--runs", "3"]
        };
        self.misfire(&[&["prove", "--json"], runs, args].concat())
    }

    /// The content of every file outside `.git`, to show that a command changed none.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = BTreeMap::new();
        let mut folders = vec![self.root.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                if !entry.file_type().unwrap().is_dir() {
                    files.insert(entry.path(), fs::read(entry.path()).unwrap_or_default());
                } else if entry.file_name() != ".git" {
                    folders.push(entry.path());
                }
            }
        }
        files
    }

    /// What commands have left in their temporary folder.
    pub fn temporary_files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.outside("tmp"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect()
    }
}
