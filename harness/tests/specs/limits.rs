//! A body that lowers its limits or its rights, and misfire's own failures.

use std::fs::File;
use std::process::Command;

use misfire::{SpawnState, Stage, Stream};
use misfire_points::{guard, point};

use crate::support::{fails, finish, launch, program, run};

macro_rules! limit {
    ($resource:ident, $soft:expr) => {
        // SAFETY: all zeros is a valid `rlimit`, and each call reads or writes one.
        unsafe {
            let mut limit: libc::rlimit = std::mem::zeroed();
            libc::getrlimit(libc::$resource, &mut limit);
            let old = std::mem::replace(&mut limit.rlim_cur, $soft);
            assert_eq!(libc::setrlimit(libc::$resource, &limit), 0);
            old
        }
    };
}

/// Stands for a full disk, in this process and its children.
fn refuse_writes() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    limit!(RLIMIT_FSIZE, 10);
}

#[misfire::test(needs_rest, fails_without("backs-off", saying = "gave up"))]
fn the_stage_works_without_descriptors(stage: Stage) {
    let server = stage.fixture("server", "on start: write stdout 'up', mark up, hang");
    let mut child = Command::new(&server).spawn().unwrap();
    server.nth(1).event("mark up").wait();

    let before = limit!(RLIMIT_NOFILE, 0);
    assert!(File::open("/dev/null").is_err());
    assert_eq!(server.nth(1).state(), SpawnState::Running);
    assert_eq!(server.nth(1).bytes_written(Stream::Stdout), 2);
    let tool = stage.fixture("tool", "on start: exit 3");
    let backs_off = guard!("backs-off");
    limit!(RLIMIT_NOFILE, before);

    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(Command::new(tool).status().unwrap().code(), Some(3));
    assert!(backs_off, "gave up");
}

#[misfire::test(needs_rest)]
fn a_body_may_close_every_descriptor(stage: Stage) {
    for fd in 3..64 {
        // SAFETY: this spec owns none of them, and misfire must cope.
        unsafe { libc::close(fd) };
    }
    let files = [(); 4].map(|()| tempfile::tempfile().unwrap());
    stage.settle().wait();
    assert_eq!(files.map(|file| file.metadata().unwrap().len()), [0; 4]);
}

/// Only root can change its user. Any process can make itself as hard to inspect.
#[cfg(target_os = "linux")]
#[misfire::test(timeout = "20s", fails_without("drops-rights", saying = "still root"))]
fn a_body_may_drop_its_privileges() {
    // SAFETY: neither call takes a pointer.
    unsafe {
        libc::setuid(65534);
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
    }
    assert!(guard!("drops-rights"), "still root");
}

#[misfire::test]
#[ignore = "must be inconclusive"]
fn has_a_fixture_that_cannot_record(stage: Stage) {
    let tool = stage.fixture("tool", "on start: exit 0");
    refuse_writes();
    assert!(Command::new(tool).status().unwrap().success());
}

#[test]
fn a_lost_event_is_inconclusive() {
    fails(
        "limits::has_a_fixture_that_cannot_record",
        &["is inconclusive: cannot record the timeline: File too large"],
    );
}

#[test]
#[ignore = "an armed program"]
fn without_descriptors() {
    let before = limit!(RLIMIT_NOFILE, 0);
    point!("out-of-descriptors");
    let holds = guard!("in-a-child");
    limit!(RLIMIT_NOFILE, before);
    assert!(holds);
}

#[misfire::test(fails_without("in-a-child"))]
#[ignore = "must be inconclusive"]
fn runs_a_child_that_cannot_report(stage: Stage) {
    let _hold = std::env::var_os("HOLD").map(|_| stage.hold("out-of-descriptors"));
    let status = program("child", "limits::without_descriptors").status();
    assert!(status.unwrap().success());
}

#[test]
fn a_lost_guard_or_arrival_is_inconclusive_with_its_cause() {
    let spec = "limits::runs_a_child_that_cannot_report";
    run(spec, &[]).passed_saying(&[]);
    run(spec, &[("HOLD", "1")]).failed_saying(&["could not report a point", "Too many open"]);
    fails(
        &format!("{spec}::fails_without_in_a_child"),
        &["is inconclusive: cannot record which guards were reached: Too many open files"],
    );
}

#[misfire::test(needs_rest)]
#[ignore = "run by the test beside it"]
fn keeps_many_fixtures_waiting(stage: Stage) {
    assert_eq!(limit!(RLIMIT_NOFILE, 32), 32);
    let worker = stage.fixture("worker", "on start: wait released, exit 0");
    let workers = Vec::from_iter((0..32).map(|_| Command::new(&worker).spawn().unwrap()));
    stage.settle().wait();
    worker.spawns().iter().for_each(misfire::Spawn::release);
    for mut worker in workers {
        assert!(worker.wait().unwrap().success());
    }
}

#[misfire::test(needs_rest)]
fn only_the_host_raises_a_low_limit() {
    limit!(RLIMIT_NOFILE, 32);
    finish(&launch("limits::keeps_many_fixtures_waiting")).passed_saying(&[]);
}
