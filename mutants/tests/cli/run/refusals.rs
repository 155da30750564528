//! Wrong input is exit code 2, before anything starts. Loose input is accepted.

use super::run;
use crate::support::{Project, Ran};

#[test]
fn nothing_starts_on_wrong_input() {
    let project = Project::empty();
    project.write("latin1.plan", b"on start: mark a\non eof: mark caf\xe9");
    project.write("typo.plan", "speak mcp\r\non signal TREM: hang\r\n");
    for (options, says) in [
        (&["--plan", "on strat: hang"][..], "did you mean `start`?"),
        (
            &["--plan-file", "typo.plan"],
            "typo.plan at line 2, column 11",
        ),
        (
            &["--plan-file", "latin1.plan"],
            "line 2, column 17: this is not UTF-8",
        ),
        (&["--plan-file", "missing"], "cannot read missing"),
        (&["--plan-file", "/dev/zero"], "limit of 1 MiB"),
        (
            &["--plan", "", "--plan-file", "typo.plan"],
            "cannot be used with",
        ),
        (&[], "--plan <TEXT>"),
        (&["--plan", "", "--name", "a/b"], "without `/`"),
        (
            &["--plan", "", "--wrap", "no-such-program"],
            "no executable",
        ),
        (
            &["--plan", "", "--wrap", "sh -c 'open"],
            "close every quote",
        ),
        (&["--plan", "", "--timeout", "5"], "30s"),
    ] {
        let args = [&["run"], options, &["--", "touch", "started"]].concat();
        project.misfire(&args).exits(2).says(says);
    }
    let mut command = project.misfire_command(&["run", "--plan", "", "--", "touch", "started"]);
    let ran = Ran::of(command.env("MISFIRE_HANG_ON", "eog"));
    ran.exits(2).says("MISFIRE_HANG_ON").says("`eof`");
    assert!(!project.root().join("started").exists());
    assert!(project.temporary_files().is_empty());
}

#[test]
fn a_command_that_cannot_run_is_named_in_one_document() {
    for program in ["no-such-program", "/dev/null", "/"] {
        let report = run("", &[], &[program]).exits(2).json();
        assert!(report["error"]["cause"].as_str().unwrap().contains(program));
    }
}

#[test]
fn a_plan_file_may_be_saved_as_windows_saves_it() {
    let text = "\u{feff}# why\r\n\r\nON Signal sigterm: Ignore;\r\non EOF: mark é, exit 4;\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let project = Project::empty();
    for saved in [
        text.as_bytes().to_vec(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        project.write("plan", saved);
        let ran = project.misfire(&["run", "--plan-file", "plan", "--", "{}"]);
        ran.says("mark é").says("exited with code 4");
    }
}
