//! `doctor`, completions, help and colour: the first things that a new user sees.

use misfire_macros::needs_rest;

use crate::support::{Project, Ran};

fn doctor(variable: &str, value: &str) -> Ran {
    let project = Project::empty();
    let ran = Ran::of(
        project
            .misfire_command(&["doctor", "--json"])
            .env(variable, value),
    );
    assert_eq!(project.temporary_files(), [] as [std::path::PathBuf; 0]);
    ran
}

/// Checks one line of the output of `doctor`.
#[track_caller]
fn assert_check(ran: &Ran, name: &str, status: &str, words: &str) {
    let checks = ran.list("checks");
    let check = checks.iter().find(|check| check["name"] == name).unwrap();
    assert_eq!(check["status"], status, "{ran}");
    assert!(check["detail"].as_str().unwrap().contains(words), "{ran}");
}

#[needs_rest]
#[test]
fn doctor_reports_working_features_and_missing_kernel_support() {
    let ran = doctor("MISFIRE_WITHOUT", "").exits(0);
    assert_eq!(ran.json()["backend"], "linux");
    for name in [
        "system",
        "fixtures",
        "rest",
        "leaks",
        "deadlocks",
        "intercept",
        "cargo",
        "git",
    ] {
        assert_check(&ran, name, "ok", "");
    }
    let ran = doctor("MISFIRE_WITHOUT", "syscall,sock_diag").exits(0);
    assert_check(&ran, "rest", "ok", "");
    assert_check(&ran, "deadlocks", "limited", "waits for the timeout");
    assert_check(&ran, "kernel", "limited", "sock_diag");
    let ran = doctor("MISFIRE_WITHOUT", "ptrace").exits(0);
    assert_check(&ran, "intercept", "limited", "system points cannot be used");
}

#[needs_rest]
#[test]
fn the_manual_shows_what_doctor_says() {
    let page = std::fs::read_to_string(Project::checkout().join("docs/platforms.md")).unwrap();
    let output = Project::empty().misfire(&["doctor"]).exits(0).stdout;
    for line in output.lines() {
        let name = line.split_whitespace().nth(1).unwrap();
        let shown = match name {
            "rest" | "leaks" | "deadlocks" | "intercept" => line.to_owned(),
            _ => format!("\nok       {name} "),
        };
        assert!(page.contains(&shown), "{line}");
    }
}

#[test]
fn doctor_says_what_the_portable_back_end_cannot_do() {
    let ran = doctor("MISFIRE_BACKEND", "portable").exits(0);
    assert_eq!(ran.json()["backend"], "portable");
    assert_check(&ran, "system", "limited", "because");
    assert_check(&ran, "fixtures", "ok", "");
    assert_check(&ran, "rest", "limited", "skipped");
}

#[test]
fn doctor_names_a_missing_tool_and_an_invalid_variable() {
    assert_check(
        &doctor("PATH", "/no/such").exits(0),
        "git",
        "limited",
        "--base",
    );
    let ran = doctor("MISFIRE_DEADLOCK", "of").exits(1);
    assert_check(&ran, "fixtures", "broken", "set it to on or off");
}

#[test]
fn bash_completes_commands_and_flags() {
    let project = Project::empty();
    let script = project.misfire(&["completions", "bash"]).exits(0).stdout;
    project.write("misfire.bash", script);
    for (typed, expected) in [("doc", "doctor\n"), ("prove --sha", "--shard\n")] {
        let ask = format!(
            "source misfire.bash; COMP_WORDS=(misfire {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _misfire misfire ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[@]}}"
        );
        assert_eq!(
            Ran::of(project.command("bash").args(["-c", &ask])).stdout,
            expected
        );
    }
}

#[test]
fn the_help_of_every_command_has_examples() {
    let project = Project::empty();
    let help = project
        .misfire(&["--help"])
        .exits(0)
        .says("Examples:")
        .stdout;
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = lines
        .map_while(|line| line.split_whitespace().next())
        .collect();
    assert!(commands.contains(&"prove"), "{help}");
    for command in commands.into_iter().filter(|command| *command != "help") {
        let help = project.misfire(&[command, "--help"]).exits(0).stdout;
        let (_, examples) = help.split_once("Examples:").expect(command);
        assert!(examples.contains(&format!("misfire {command}")), "{help}");
    }
}

/// What `misfire ARGS` writes to a terminal.
fn on_a_terminal(project: &Project, args: &[&str], no_color: &str) -> String {
    use std::io::Read;
    use std::os::fd::FromRawFd;
    use std::ptr::null_mut;

    let (mut master, mut slave) = (-1, -1);
    // SAFETY: it writes two new descriptors, and the other arguments may be null.
    let (mut master, slave) = unsafe {
        assert_eq!(
            libc::openpty(&mut master, &mut slave, null_mut(), null_mut(), null_mut()),
            0
        );
        (
            std::fs::File::from_raw_fd(master),
            std::fs::File::from_raw_fd(slave),
        )
    };
    let mut command = project.misfire_command(args);
    command.env_remove("CLICOLOR").env_remove("CLICOLOR_FORCE");
    command.envs([("TERM", "xterm"), ("NO_COLOR", no_color)]);
    command
        .stdout(slave.try_clone().unwrap())
        .stderr(slave.try_clone().unwrap());
    // Another test's child may inherit the terminal, so this reads up to a NUL, not to end of file.
    std::thread::scope(|scope| {
        scope.spawn(|| {
            command.status().unwrap();
            std::io::Write::write_all(&mut &slave, b"\0").unwrap();
        });
        let (mut shown, mut chunk) = (Vec::new(), [0; 4096]);
        while shown.last() != Some(&0) {
            let count = master.read(&mut chunk).unwrap();
            shown.extend(&chunk[..count]);
        }
        String::from_utf8(shown).unwrap()
    })
}

#[test]
fn colour_and_progress_are_only_for_a_terminal() {
    let project = Project::empty();
    project.write("check.sh", "true\n").write(
        "misfire.toml",
        "[[guard]]\nname = 'g'\nfile = 'check.sh'\nfind = 'true'\nreplace = 'false'\n",
    );
    let is_coloured = |text: &str| text.contains("\x1b[0m");
    let prove = ["prove", "--runs", "1", "--", "sh", "check.sh"];
    for args in [&["doctor"][..], &["--help"], &prove] {
        assert!(is_coloured(&on_a_terminal(&project, args, "")), "{args:?}");
        assert!(
            !is_coloured(&on_a_terminal(&project, args, "1")),
            "{args:?}"
        );
        let piped = Ran::of(project.misfire_command(args).env_remove("CLICOLOR_FORCE")).exits(0);
        assert!(
            !piped.stdout.contains(['\x1b', '\r']) && piped.stderr.is_empty(),
            "{piped}"
        );
    }
    // The progress bar redraws its line with this code, which would erase the log.
    let redraws = |args: &[&str]| on_a_terminal(&project, args, "1").contains("\x1b[2K");
    assert!(redraws(&prove));
    assert!(!redraws(&[&["--verbose"], &prove[..]].concat()));
}
