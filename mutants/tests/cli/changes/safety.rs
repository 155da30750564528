//! Odd projects work, and nothing outlives a run or reaches the user's tree.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Stdio};
use std::time::Duration;

use super::{changed, prove, runs};
use crate::support::{Project, Ran, sees_rest};

#[test]
fn an_unusual_workspace_works() {
    let project = Project::named("naïve project");
    let function = |n: u8| format!("// é\r\npub fn n() -> u8 {{\r\n    {n}\r\n}}\r\n");
    let library = |name: &str| {
        let library = Project::named(name);
        library
            .write("Cargo.toml", Project::manifest(name, ""))
            .write("src/lib.rs", function(0))
            .commit("Start");
        library
    };
    let (inner, outer) = (library("inner"), library("outer"));
    project.write(".gitignore", "Cargo.lock\n").commit("Start");
    project.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        inner.root().to_str().unwrap(),
        "rust/inner",
    ]);
    project.write(
        "rust/Cargo.toml",
        "[workspace]\nmembers = ['old app', 'inner', 'idle']\ndefault-members = ['idle']\n",
    );
    project
        .write("rust/idle/Cargo.toml", Project::manifest("idle", ""))
        .write("rust/idle/src/lib.rs", "");
    let dependencies = format!(
        "inner = {{ path = '../inner' }}\nouter = {{ path = {:?} }}\n",
        outer.root()
    );
    project.write(
        "rust/old app/Cargo.toml",
        format!("[package]\nname = 'app'\nversion = '0.1.0'\n[dependencies]\n{dependencies}"),
    );
    let script = |n: u8| format!("fn main() {{\n    println!(\"cargo:rustc-env=N={n}\");\n}}\n");
    let root = |module: &str| {
        format!(
            "extern crate inner;\nextern crate outer;\npub mod linked;\n#[path = \"{module}.rs\"] pub mod named;\n"
        )
    };
    let old_style = "pub trait T { fn f(u8); }\npub fn g(async: u8) -> Result<u8, ()> { Ok(try!(Ok(async))) }\n";
    project
        .write("rust/old app/build.rs", script(0))
        .write("rust/old app/src/lib.rs", root("before"));
    project
        .write("rust/old app/src/before.rs", function(0) + old_style)
        .write("rust/real.rs", function(0));
    std::os::unix::fs::symlink(
        "../../real.rs",
        project.root().join("rust/old app/src/linked.rs"),
    )
    .unwrap();
    project.commit("Before the fix");

    project.git(&[
        "mv",
        "rust/old app/src/before.rs",
        "rust/old app/src/après.rs",
    ]);
    project
        .write("rust/old app/src/après.rs", function(1) + old_style)
        .write("rust/old app/build.rs", script(1));
    project
        .write("rust/real.rs", function(1))
        .write("rust/inner/src/lib.rs", function(1));
    let test = "#[test] fn t() { assert_eq!((named::n(), linked::n(), inner::n(), outer::n(), env!(\"N\")), (1, 1, 1, 0, \"1\")) }";
    project.write("rust/old app/src/lib.rs", root("après") + test);
    let before = (project.snapshot(), outer.snapshot());

    let ran = prove(
        &project,
        &["--manifest-path", "rust/Cargo.toml", "--runs", "1"],
    )
    .exits(0);
    let parts = [
        "inner/src/lib.rs:3",
        "old app/build.rs:2",
        "old app/src/après.rs:3",
        "old app/src/lib.rs:4",
        "real.rs:3",
    ];
    let pinned: Vec<_> = ["change"]
        .iter()
        .chain(&parts)
        .map(|name| format!("{name} pinned"))
        .collect();
    assert_eq!(ran.verdicts("guards"), pinned);
    assert_eq!((project.snapshot(), outer.snapshot()), before);
}

/// Its test ignores SIGTERM, leaves a child that holds a socket of ours, says whether the fix is in,
/// and goes on when we answer.
fn leaky() -> (Project, UnixListener) {
    let project = changed("pub fn fixed() -> bool { false }\n", "");
    let socket = project.outside("socket");
    // Only the Linux back end can follow a child out of its process group.
    let detach = if sees_rest() { ".process_group(0)" } else { "" };
    let lib = format!(
        r#"pub fn fixed() -> bool {{ true }}
        #[test] fn leaks() {{
            use std::{{io::*, os::{{fd::OwnedFd, unix::{{net::UnixStream, process::CommandExt}}}}}};
            extern "C" {{ fn signal(signal: i32, action: usize) -> usize; }}
            unsafe {{ signal(15, 1) }};
            let mut socket = UnixStream::connect({socket:?}).unwrap();
            let output = OwnedFd::from(socket.try_clone().unwrap());
            std::process::Command::new("sleep").arg("600").stdout(output){detach}.spawn().unwrap();
            socket.write_all(&[fixed() as u8]).unwrap();
            socket.read_exact(&mut [0]).unwrap();
            assert!(fixed());
        }}"#
    );
    project.write("src/lib.rs", lib);
    let listener = UnixListener::bind(socket).unwrap();
    listener.set_nonblocking(true).unwrap();
    (project, listener)
}

fn start(project: &Project) -> Child {
    let mut prove = project.misfire_command(&[
        "prove",
        "--json",
        "--base",
        "HEAD",
        "--runs",
        "1",
        "--timeout",
        "10m",
    ]);
    prove
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// The socket of the next run that `prove` starts, which must have the fix as `expected`.
#[track_caller]
fn next_run(listener: &UnixListener, prove: &mut Child, expected: bool) -> UnixStream {
    let mut stream = loop {
        match listener.accept() {
            Ok((stream, _)) => break stream,
            Err(_) => assert_eq!(
                prove.try_wait().unwrap(),
                None,
                "prove ended before its test ran"
            ),
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    stream.set_nonblocking(false).unwrap();
    let mut fixed = [0];
    stream.read_exact(&mut fixed).unwrap();
    assert_eq!(fixed, [u8::from(expected)]);
    stream
}

#[track_caller]
fn assert_gone(mut stream: UnixStream) {
    // On macOS this fails once the other end is closed, and then the read does not wait.
    let _ = stream.set_read_timeout(Some(Duration::from_secs(120)));
    assert_eq!(stream.read(&mut [0]).expect("a process survived"), 0);
}

#[test]
fn two_runs_at_once_do_not_collide_and_neither_a_leak_nor_sigkill_leaves_anything() {
    let (project, listener) = leaky();
    let before = project.snapshot();
    let go_on = |mut stream: UnixStream| {
        stream.write_all(&[0]).unwrap();
        assert_gone(stream);
    };
    let finish = |mut prove: Child| {
        // The intact run, the reverted run and the control.
        for has_fix in [true, false, true] {
            go_on(next_run(&listener, &mut prove, has_fix));
        }
        assert_eq!(
            Ran::from(prove.wait_with_output().unwrap())
                .exits(0)
                .verdicts("tests"),
            ["leaks can-fail"]
        );
    };

    let mut first = start(&project);
    go_on(next_run(&listener, &mut first, true));
    let reverted = next_run(&listener, &mut first, false);
    finish(start(&project));

    first.kill().unwrap();
    first.wait().unwrap();
    assert_gone(reverted);
    assert_eq!(project.snapshot(), before);
    finish(start(&project));
}

#[misfire_macros::needs_rest]
#[test]
fn the_memory_cap_stops_a_runaway_revert() {
    let project = changed(
        "pub fn size() -> usize { 256 << 20 }\n",
        "pub fn size() -> usize { 1 }\n#[test] fn t() {
            let bytes = std::hint::black_box(vec![1_u8; size()]);
            if bytes.len() > 1 { std::thread::sleep(std::time::Duration::from_secs(60)) }
        }",
    );
    let ran = prove(
        &project,
        &["--runs", "1", "--memory", "64MiB", "--timeout", "2m"],
    )
    .exits(0);
    assert_eq!(runs(&ran, "change", "t")["failure"]["memory_cap"], true);
}
