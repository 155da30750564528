//! Dependencies that are built once, and copied into the target folder of each generated project.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{Project, Ran};

/// The seeds that this process has brought up to date.
static FRESH: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Gives `project` a lock file, and a `target` folder in which `dependencies` are built.
pub fn copy_into(name: &str, dependencies: &str, project: &Project, target: &Path) {
    let seed = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("seed-{name}"));
    fs::create_dir_all(seed.join("src")).unwrap();
    // A file, since cargo-nextest gives each test a process of its own.
    let lock = File::create(seed.join("lock")).unwrap();
    lock.lock().unwrap();
    if !FRESH.lock().unwrap().contains(&seed) {
        let manifest = Project::manifest("seed", &format!("[workspace]\n{dependencies}"));
        fs::write(seed.join("Cargo.toml"), manifest).unwrap();
        fs::write(seed.join("src/lib.rs"), "").unwrap();
        // The versions that our own build has downloaded.
        fs::copy(
            Project::checkout().join("Cargo.lock"),
            seed.join("Cargo.lock"),
        )
        .unwrap();
        let mut cargo = project.command("cargo");
        cargo.args(["build", "--tests"]).current_dir(&seed);
        cargo.env("CARGO_TARGET_DIR", seed.join("target"));
        Ran::of(&mut cargo).exits(0);
        FRESH.lock().unwrap().push(seed.clone());
    }
    let mut copy = project.command("cp");
    Ran::of(copy.arg("-Rp").arg(seed.join("target")).arg(target)).exits(0);
    let versions = fs::read_to_string(seed.join("Cargo.lock")).unwrap();
    project.write("Cargo.lock", versions);
}
