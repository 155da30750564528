//! The parents of `cargo xtask soak last-words` that need no Go and no crate, once each way.

use std::process::Command;

use misfire_macros::needs_rest;

use super::{run, timeline};
use crate::support::{Project, Ran};

fn source(name: &str) -> String {
    let path = Project::checkout().join("xtask/clients").join(name);
    path.to_str().unwrap().to_owned()
}

fn assert_only_the_bug_loses_them(parent: &[&str]) {
    let plan = r#"on start: write stderr "bye\n", exit 1"#;
    let late = |mode| {
        let command = [parent, &[mode, "{}"]].concat();
        run(plan, &["--last", "@read[child.stderr]"], &command)
    };
    let lost = late("bug").exits(1);
    assert_eq!(lost.json()["code"], 7, "{lost}");
    let kept = late("fix").exits(0);
    assert!(timeline(&kept).contains("main held at @read"), "{kept}");
}

#[needs_rest]
#[test]
fn node() {
    assert_only_the_bug_loses_them(&["node", &source("last_words.mjs")]);
}

#[needs_rest]
#[test]
fn python_threads() {
    assert_only_the_bug_loses_them(&["python3", &source("last_words_threads.py")]);
}

#[needs_rest]
#[test]
fn asyncio() {
    assert_only_the_bug_loses_them(&["python3", &source("last_words_asyncio.py")]);
}

#[needs_rest]
#[test]
fn rust_threads() {
    let project = Project::empty();
    let parent = project.root().join("parent");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", &source("last_words_threads.rs"), "-o"]);
    Ran::of(rustc.arg(&parent)).exits(0);
    assert_only_the_bug_loses_them(&[parent.to_str().unwrap()]);
}
