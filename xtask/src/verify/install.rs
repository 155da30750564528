//! The two ways to install misfire: from git and from packages.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{places, usage};
use crate::sample::Sample;
use crate::task::{self, Result};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PUBLISHED: [&str; 7] = [
    "cargo-misfire",
    "misfire",
    "misfire-engine",
    "misfire-fixtures",
    "misfire-macros",
    "misfire-points",
    "misfire-process",
];

pub fn from_git() -> Result {
    // Always the same URL, so that cargo keeps one clone of it.
    let repository = task::root().join("target/verify/repository");
    commit_working_tree(&repository)?;
    let url = format!("file://{}", repository.display());
    let sample = Sample::new(|_| format!("git = {url:?}"))?;
    sample.trim_build()?;
    install(&sample, &["--git", &url, "--locked", "cargo-misfire"])?;
    usage::first_steps(&sample)
}

pub fn from_packages() -> Result {
    let sample = Sample::new(|_| format!("version = {VERSION:?}"))?;
    sample.trim_build()?;
    let target = task::root().join("target/verify/package");
    let mut package = task::cargo();
    package.args([
        "package",
        "--no-verify",
        "--allow-dirty",
        "--locked",
        "--target-dir",
    ]);
    task::output(
        package
            .arg(&target)
            .args(PUBLISHED.iter().flat_map(|name| ["--package", name])),
    )?;

    // The unpacked packages replace the registry.
    let mut config = "[patch.crates-io]\n".to_owned();
    for name in PUBLISHED {
        let archive = target.join(format!("package/{name}-{VERSION}.crate"));
        task::output(
            Command::new("tar")
                .arg("-xmzf")
                .arg(archive)
                .current_dir(sample.outside("")),
        )?;
        let unpacked = sample.outside(format!("{name}-{VERSION}"));
        for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
            if fs::read(unpacked.join(file)).ok() != Some(fs::read(task::root().join(file))?) {
                return Err(format!("the package {name} lacks {file}").into());
            }
        }
        if name != "cargo-misfire" {
            config += &format!("{name} = {{ path = {unpacked:?} }}\n");
        }
    }
    sample.write("../.cargo/config.toml", &config)?;
    println!(
        "ok: {} packages, each with the README and both licences",
        PUBLISHED.len()
    );

    install(&sample, &["--path", &format!("../cargo-misfire-{VERSION}")])?;
    usage::first_steps(&sample)?;
    usage::nextest(&sample)?;
    places::all(&sample)?;
    usage::portable(&sample)
}

/// With the workspace's own profile and target folder, where the dependencies are already built.
fn install(sample: &Sample, source: &[&str]) -> Result {
    let mut cargo = sample.command("cargo");
    cargo.args(["install", "--debug"]).args(source);
    cargo.args(["--config", "profile.dev.debug='line-tables-only'"]);
    cargo.args(["--config", "profile.dev.package.'*'.debug=false"]);
    cargo.env("CARGO_INCREMENTAL", "0");
    cargo.arg("--root").arg(sample.outside("installed"));
    task::output(cargo.arg("--target-dir").arg(task::root().join("target")))?;
    println!("ok: cargo install {}", source.join(" "));
    Ok(())
}

/// Makes a repository whose one commit is the working tree, committed or not.
fn commit_working_tree(repository: &Path) -> Result {
    let _ = fs::remove_dir_all(repository);
    fs::create_dir_all(repository)?;
    task::output(Command::new("git").arg("init").current_dir(repository))?;
    task::commit_all(|| {
        let mut git = Command::new("git");
        git.env("GIT_DIR", repository.join(".git"))
            .env("GIT_WORK_TREE", task::root());
        git.current_dir(task::root());
        git
    })
}
