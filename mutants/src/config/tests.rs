use std::fs;

use super::*;
use crate::git::sample::Sample;

const POOL: &str = "def get(self):\n    if self.closed:\n        raise Closed\n    return 1\n";
const GUARD: &str = "[[guard]]\nname = 'é'\nfile = 'pool.py'\nfind = '''\nclosed:\n        raise'''\nreplace = '''\nopen:\n        raise'''\n";
const PATCHED: &str = "[[guard]]\nname = 'g'\npatch = 'g.patch'\n";

/// The reverted text of each file of the first guard, or the error.
fn reverted(sample: &Sample, config: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    fs::write(sample.root.join("misfire.toml"), config).unwrap();
    let guards = Config::find(&sample.root).and_then(|config| config.guards());
    let text = |rewrite: &guard::Rewrite| {
        String::from_utf8(rewrite.reverted.clone().unwrap_or("gone".into())).unwrap()
    };
    Ok(guards.map_err(|error| error.to_string())?[0]
        .rewrites
        .iter()
        .map(text)
        .collect())
}

#[test]
fn it_reads_the_same_however_it_was_saved() {
    let sample = Sample::new(&[]);
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    let windows = format!("\u{feff}{}", GUARD.replace('\n', "\r\n"));
    let saved = [
        GUARD.into(),
        GUARD.replace('\n', "\r").into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        utf16(GUARD, u16::to_le_bytes),
        windows.into_bytes(),
    ];
    for pool in [POOL.into(), POOL.replace('\n', "\r\n")] {
        sample.write("pool.py", &pool);
        for config in &saved {
            assert_eq!(
                reverted(&sample, config),
                Ok(vec![pool.replace("closed", "open")])
            );
        }
    }
}

#[test]
fn each_error_gives_the_place_and_the_fix() {
    let sample = Sample::new(&[("pool.py", POOL)]);
    let find = |text: &str| {
        format!("[[guard]]\nname = 'g'\nfile = 'pool.py'\nfind = \"{text}\"\nreplace = ''\n")
    };
    let cases = [
        (
            find("if self.close:"),
            "toml:4:8: guard \"g\": in pool.py, `find` matches nothing",
            "line 2: if self.closed:",
        ),
        (
            find("if  self.closed"),
            "matches nothing",
            "different white space",
        ),
        (
            find("self"),
            "matches 2 times, on lines 1, 2",
            "exactly once",
        ),
        (find(""), "empty `find`", "set `find` to"),
        (find("\\d"), "toml:4:", "single quotes"),
        (
            find("a").replace("replace", "replase"),
            "toml:5:1: unknown key `replase`",
            "did you mean `replace`?",
        ),
        (
            find("a").replace("replace = ''", ""),
            "has no `replace`",
            "deletes the text",
        ),
        (
            find("a").replace("name = 'g'", ""),
            "missing key `name`",
            "add it",
        ),
        (
            find("a").replace("pool.py", "pol.py"),
            "could not read",
            "paths are relative to",
        ),
        (
            find("a").replace("[[guard]]", "[guard]"),
            "toml:1:1",
            "write [[guard]]",
        ),
        (
            find("a").replace("'g'", "“g”"),
            "toml:2:8",
            "straight quotes",
        ),
        (
            find("a").repeat(2),
            "toml:7:8: guard \"g\" is listed twice",
            "its own name",
        ),
        (find("a") + "patch = 'p'", "has both", "use either"),
        ("[[guards]]".into(), "unknown key `guards`", "`guard`"),
        (
            "[change]\ntests = 'checks'".into(),
            "toml:2:9",
            "write a list",
        ),
        (
            "[change]\ntests = ['a/***']".into(),
            "toml:2:9",
            "wildcards",
        ),
        (
            "[scratch]\ninclude = ['../none']".into(),
            "toml:2:12: cannot include",
            "paths are relative to",
        ),
        (
            "format = 2\nnovel = 1".into(),
            "has format 2",
            "newer misfire",
        ),
    ];
    for (config, cause, help) in cases {
        let error = reverted(&sample, &config).unwrap_err();
        assert!(
            error.contains(cause) && error.contains(help),
            "{config}\n{error}"
        );
    }
    assert!(
        reverted(&sample, b"\n# caf\xe9")
            .unwrap_err()
            .contains("toml:2: this line is not UTF-8")
    );
}

#[test]
fn a_patch_from_git_applies_wherever_its_lines_have_moved() {
    let sample = Sample::new(&[("a é.py", POOL), ("bare", "x\ny"), ("gone", "1\n")]);
    sample.write("a é.py", &POOL.replace("self.closed", "False"));
    sample.write("bare", "x\nz");
    sample.write("new", "-- n\n");
    fs::remove_file(sample.root.join("gone")).unwrap();
    sample.commit();
    let patch = sample.git(&["diff", "HEAD~"]);
    sample.git(&["reset", "--hard", "HEAD~"]);
    sample.write(
        "a é.py",
        &format!("import os\n{POOL}").replace('\n', "\r\n"),
    );
    let pool = format!("import os\n{POOL}")
        .replace('\n', "\r\n")
        .replace("self.closed", "False");
    for patch in [patch.replace('\n', "\r\n"), patch] {
        sample.write("g.patch", &patch);
        assert_eq!(
            reverted(&sample, PATCHED).unwrap(),
            [&pool, "x\nz", "gone", "-- n\n"]
        );
    }
}

#[test]
fn a_patch_reads_the_same_however_it_was_saved() {
    let sample = Sample::new(&[("f", "a \n\nb\n")]);
    let patch = "--- a/f\n+++ b/f\n@@ -1,3 +1,2 @@\n a \n \n-b\n";
    for (from, to) in [("\n", "\n"), (" \n", "\n"), ("\n", "  \n"), ("\n", "\r")] {
        sample.write("g.patch", &patch.replace(from, to));
        assert_eq!(reverted(&sample, PATCHED).unwrap(), ["a \n\n"], "{to:?}");
    }
}

#[test]
fn a_patch_that_does_not_apply_is_refused() {
    let sample = Sample::new(&[("f", "a\nb\na\n")]);
    let cases = [
        (
            "@@ -2 +2 @@\n-c\n+d\n",
            "g.patch is stale: the hunk at line 3 does not apply to f",
        ),
        ("@@ -2 +2 @@\n-a\n+d\n", "matches more than one place in f"),
        ("@@ -2 +2 @@\n-old\n+b\n", "git diff -R"),
        ("@@ -2,2 +2 @@\n-b\n+d\n", "is damaged"),
        ("@@ -2 +2 @@\n-b\n+d\n+e\n", "is damaged"),
        ("", "changes nothing"),
    ];
    for (hunks, expected) in cases {
        sample.write("g.patch", &format!("--- a/f\n+++ b/f\n{hunks}"));
        let error = reverted(&sample, PATCHED).unwrap_err();
        assert!(error.contains(expected), "{hunks}\n{error}");
    }
}

#[test]
fn patterns_read_like_gitignore() {
    let matches = |pattern: &str, file: &str| {
        pattern
            .parse::<Pattern>()
            .unwrap()
            .matches("/top/app".as_ref(), &Path::new("/top").join(file))
    };
    for (pattern, file) in [
        ("*.t", "app/a/b.t"),
        ("checks/", "app/a/checks/b"),
        ("a/*.c", "app/a/b.c"),
        ("./a", "app/a/b"),
        ("/a", "app/a/b"),
        ("a/**/c", "app/a/b/b/c"),
        ("../lib", "lib/a"),
        ("/top/lib", "lib/a"),
    ] {
        assert!(matches(pattern, file), "{pattern} {file}");
    }
    for (pattern, file) in [
        ("top", "app/a"),
        ("a/*.c", "app/a/b/c.c"),
        ("./a", "app/b/a"),
        ("check", "app/checks/a"),
    ] {
        assert!(!matches(pattern, file), "{pattern} {file}");
    }
}
