use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use misfire::{SpawnState, Stage};
use misfire_points::{guard, point};

use super::threads::both;
use crate::support::program;

#[misfire::test(explore, fails_without("signal-under-the-lock", saying = "reaped"))]
fn signal_after_reap(stage: Stage) {
    let server = stage.fixture("server", "on start: exit 0");
    let child = Mutex::new(Some(Command::new(&server).spawn().unwrap()));
    both(|actor| {
        if actor == 0 {
            point!("reap");
            let mut child = child.lock().unwrap();
            child.take().unwrap().wait().unwrap();
            return;
        }
        point!("check");
        let child = child.lock().unwrap();
        let is_ours = child.is_some();
        let _held = guard!("signal-under-the-lock").then_some(child);
        if is_ours {
            point!("signal");
            // A signal sent now would go to whoever has that pid next.
            assert_ne!(
                server.nth(1).state(),
                SpawnState::Reaped,
                "signalled a reaped pid"
            );
        }
    });
}

/// Runs two processes of one program in an empty folder, and gives the folder.
fn race(test: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let start = |actor| {
        program("racer", &format!("bugs::processes::{test}"))
            .current_dir(&folder)
            .env("ACTOR", actor)
            .spawn()
            .unwrap()
    };
    for mut racer in ["1", "2"].map(start) {
        assert!(racer.wait().unwrap().success(), "a racer failed");
    }
    folder
}

#[test]
#[ignore = "a program for the spec beside it"]
fn counter() {
    let Ok(actor) = std::env::var("ACTOR") else {
        return;
    };
    let lock = File::create("lock").unwrap();
    point!("read", actor);
    if guard!("lock-the-file") {
        lock.lock().unwrap();
    }
    let count = fs::read_to_string("count").map_or(0, |count| count.parse().unwrap());
    point!("write", actor);
    fs::write("count", (count + 1u32).to_string()).unwrap();
}

#[misfire::test(explore, fails_without("lock-the-file", saying = "lost"))]
fn file_update_lost_between_processes() {
    assert_eq!(
        fs::read_to_string(race("counter").path().join("count")).unwrap(),
        "2",
        "an update was lost"
    );
}

#[test]
#[ignore = "a program for the spec beside it"]
fn daemon() {
    let Ok(actor) = std::env::var("ACTOR") else {
        return;
    };
    point!("check", actor);
    if !Path::new("pid").exists() {
        point!("claim", actor);
        let claim = if guard!("claim-exclusively") {
            File::create_new("pid")
        } else {
            File::create("pid")
        };
        if claim.is_ok() {
            File::create(format!("running-{actor}")).unwrap();
        }
    }
}

#[misfire::test(explore, fails_without("claim-exclusively", saying = "two daemons"))]
fn two_daemons_claim_one_pid_file() {
    assert_eq!(
        race("daemon").path().read_dir().unwrap().count(),
        2,
        "two daemons run"
    );
}

#[test]
#[ignore = "a program for the spec beside it"]
fn settings() {
    match std::env::var("ACTOR").as_deref() {
        Ok("1") => {
            let draft = if guard!("write-then-rename") {
                "draft"
            } else {
                "settings"
            };
            point!("create");
            File::create(draft).unwrap();
            point!("fill");
            fs::write(draft, "whole").unwrap();
            fs::rename(draft, "settings").unwrap();
        }
        Ok(_) => {
            point!("load");
            assert_ne!(fs::read_to_string("settings").ok().as_deref(), Some(""));
        }
        Err(_) => {}
    }
}

#[misfire::test(explore, fails_without("write-then-rename", saying = "a racer failed"))]
fn half_written_file_is_read() {
    assert!(race("settings").path().join("settings").exists());
}
