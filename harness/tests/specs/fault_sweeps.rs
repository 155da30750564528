//! `each_fault`.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use misfire::Stage;
use misfire_points::guard;

const PLAN: &str = r#"on start: write stdout "done", exit 0"#;

fn save(path: &Path) -> io::Result<()> {
    if !guard!("rename-into-place") {
        return std::fs::write(path, "new");
    }
    std::fs::write(path.with_extension("new"), "new")?;
    std::fs::rename(path.with_extension("new"), path)
}

#[misfire::test(intercept, fails_without("rename-into-place", saying = "fail ENOSPC"))]
fn a_full_disk_loses_nothing(stage: Stage) {
    let mut failures = 0;
    for fault in stage.each_fault() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("state");
        std::fs::write(&path, "old").unwrap();

        let saved = fault.run(|| save(&path));

        assert_eq!(saved.is_err(), fault.is_harsh());
        assert_ne!(std::fs::read_to_string(&path).unwrap(), "");
        failures += usize::from(saved.is_err());
    }
    // ENOSPC and EMFILE from `open`, and ENOSPC from `write`.
    assert_eq!(failures, 3);
}

fn output_of(program: &Path) -> io::Result<Vec<u8>> {
    let mut child = Command::new(program).stdout(Stdio::piped()).spawn()?;
    let (mut stdout, mut bytes) = (child.stdout.take().unwrap(), vec![0; 16]);
    let length = match guard!("read-to-the-end") {
        true => stdout
            .read_to_end(&mut bytes)
            .inspect(|_| _ = bytes.drain(..16)),
        false => stdout.read(&mut bytes),
    };
    child.wait()?;
    bytes.truncate(length?);
    Ok(bytes)
}

#[misfire::test(intercept, fails_without("read-to-the-end", saying = "short 1"))]
fn each_round_disturbs_its_own_child(stage: Stage) {
    let (child, mut outputs) = (stage.fixture("child", PLAN), Vec::new());
    for fault in stage.each_fault() {
        let output = fault.run(|| output_of(child.path())).ok();

        assert!(output.as_deref() == Some(b"done") || fault.is_harsh());
        outputs.push(output);
    }
    // The child could not start, and it was killed.
    assert!(outputs.contains(&None) && outputs.contains(&Some(Vec::new())));
}

#[misfire::test(intercept)]
async fn a_future_is_swept_too(stage: Stage) {
    let (child, mut failures) = (stage.fixture("child", PLAN), 0);
    for fault in stage.each_fault() {
        let mut command = tokio::process::Command::new(&child);
        let output = fault.run_async(async { command.output().await }).await;

        let is_whole = output.is_ok_and(|output| output.stdout == b"done");
        assert!(is_whole || fault.is_harsh());
        failures += usize::from(!is_whole);
    }
    assert_ne!(failures, 0);
}
