//! Parsing, printing and matching.

use misfire_process::intercept::{Actor, Call, CallId, Errno, Key, Operation, SystemPoint};

use super::point;

fn open(path: &str) -> Call {
    let (name, number) = ("main".into(), None);
    Call {
        id: CallId(1),
        pid: 77,
        tid: 77,
        actor: Actor { name, number },
        is_fixture: false,
        operation: Operation::Open,
        is_after: false,
        keys: vec![Key::path(path.into(), &|id| id == 77)],
    }
}

#[test]
fn a_point_prints_in_its_usual_form() {
    for (typed, printed) in [
        ("@write[*.json] #2", "@write[*.json]#2"),
        (
            " @after-read[child#2.stderr]#3  in  fork#1",
            "@after-read[child#2.stderr]#3 in fork#1",
        ),
        ("@kill[sigterm]", "@kill[TERM]"),
        ("@open[[ab]\\].txt] in main", "@open[[ab]\\].txt] in main"),
        ("@connect[8080]", "@connect[8080]"),
    ] {
        assert_eq!(point(typed).to_string(), printed);
        assert_eq!(point(printed), point(typed));
    }
}

#[test]
fn a_wrong_point_is_refused_with_the_nearest_right_one() {
    for (typed, help) in [
        ("@raed", "`@read`"),
        ("@after_spawn", "`@after-spawn`"),
        ("@unlink[a]", "`@remove`"),
        ("@banana", "the operations are"),
        ("@kill[TREM]", "`TERM`"),
        ("@read[child.stder]", "`child.stderr`"),
        ("@spawn[child]", "takes no key"),
        ("@connect[localhost:80]", "`80`"),
        ("@bind[70000]", "65535"),
        ("@open[a", "not closed"),
        ("@open#0", "count from"),
        ("@open in /bin/cat", "`cat`"),
        ("@open on main", "unexpected"),
        ("@after-exit", "`@wait`"),
    ] {
        let error = typed.parse::<SystemPoint>().unwrap_err().to_string();
        assert!(error.contains(help), "{typed}: {error}");
    }
    assert_eq!("enospc".parse::<Errno>().unwrap().code(), libc::ENOSPC);
    assert_eq!(
        "ENOSPACE".parse::<Errno>().unwrap_err().help,
        "did you mean `ENOSPC`?"
    );
}

#[test]
fn a_pattern_matches_the_last_components() {
    let call = open("/srv/data/state.json");
    for (pattern, matches) in [
        ("*.json", true),
        ("state", false),
        ("data", false),
        ("data/st?te.[h-k]son", true),
        ("/data/*", false),
        ("/srv/*", false),
        ("/srv/**", true),
        ("srv/**/state.json*", true),
        ("[!s]*", false),
    ] {
        assert_eq!(
            point(&format!("@open[{pattern}]")).matches(&call),
            matches,
            "{pattern}"
        );
    }
}

#[test]
fn a_spelling_holds_nothing_that_changes_between_runs() {
    for (path, key) in [
        ("/tmp/state.json", "state.json"),
        ("/tmp/lock-abcdef", "lock-*"),
        ("/srv/script-77", "script-*"),
        ("/srv/.tmpAbCdEf", ".tmp*"),
        ("/srv/3f9a0c1e.part", "*.part"),
        ("/proc/self/fd/5", "/proc/**/*"),
        ("/srv/a b,[c]", "a?b??c?"),
        ("/srv/stdout", "**/stdout"),
    ] {
        let spelling = open(path).point();
        assert_eq!(spelling, format!("@open[{key}] in main"));
        assert!(point(&spelling).matches(&open(path)), "{spelling}");
    }
}
