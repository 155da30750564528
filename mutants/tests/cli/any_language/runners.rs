//! Each known runner, as the real tool. `.ci/runners` installs those that Python and Node lack, and
//! runs the ignored tests.

use crate::support::{Project, Ran};

/// How one runner's tests are written.
struct Dialect {
    library: &'static str,
    /// With `N` for the value of `n`.
    code: &'static str,
    tests: &'static str,
    header: &'static str,
    /// With `NAME` and `BODY`.
    test: &'static str,
    /// With `N` for the expected value.
    check: &'static str,
    /// Fails the first time in each process.
    check_once: &'static str,
    /// Ends the process unless `n` is 2.
    crash: Option<&'static str>,
}

const PYTEST: Dialect = Dialect {
    library: "lib.py",
    code: "def n():\n    return N\n",
    tests: "test_lib.py",
    header: "import os, lib\ntries = []\n",
    test: "def test_NAME():\n    BODY\n",
    check: "assert lib.n() == N",
    check_once: "tries.append(1); assert len(tries) > 1",
    crash: Some("lib.n() == 2 or os.abort()"),
};

const UNITTEST: Dialect = Dialect {
    header: "import os, unittest, lib\nclass T(unittest.TestCase):\n",
    test: "  def test_NAME(self):\n    BODY\n",
    ..PYTEST
};

const JAVASCRIPT: Dialect = Dialect {
    library: "lib.js",
    code: "exports.n = () => N;\n",
    tests: "lib.test.js",
    header: "const assert = require('assert'), lib = require('./lib.js');\nlet tries = 0;\n",
    test: "describe('a (b)', () => {\n  it('NAME', () => {\n    BODY\n  });\n});\n",
    check: "assert.equal(lib.n(), N);",
    check_once: "assert.ok(tries++);",
    crash: None,
};

const GO: Dialect = Dialect {
    library: "lib.go",
    code: "package lib\n\nfunc n() int { return N }\n",
    tests: "lib_test.go",
    header: "package lib\n\nimport \"testing\"\n\n",
    test: "func Test_NAME(t *testing.T) {\n\tBODY\n}\n",
    check: "t.Run(\"row\", func(t *testing.T) { if n() != N { t.Fatal(n()) } })",
    check_once: "",
    crash: Some("if n() != 2 { panic(1) }"),
};

impl Dialect {
    fn test(&self, name: &str, body: &str) -> String {
        self.test.replace("NAME", name).replace("BODY", body)
    }

    /// A fix that changes `n` from 1 to 2, with an old test that needs it.
    fn project(&self, files: &[(&str, &str)]) -> Project {
        let project = Project::named("my projét");
        for (name, text) in files {
            project.write(name, text);
        }
        let old = self.test("old", &self.check.replace('N', "2"));
        project.write(self.tests, [self.header, &old].concat());
        project.write(self.library, self.code.replace('N', "1"));
        project.commit("base");
        project.write(self.library, self.code.replace('N', "2"));
        project
    }

    /// Each added test gets its own verdict, also after another has ended the process.
    fn judges_each_test(&self, files: &[(&str, &str)], command: &[&str]) -> Ran {
        let project = self.project(files);
        let sharp = self.check.replace('N', "2");
        let blunt = sharp.replace("== 2", "> 0").replace("!= 2", "< 1");
        let blunt = blunt.replace("equal(lib.n(), 2)", "ok(lib.n())");
        let tests = [
            ("a_crash", self.crash.unwrap_or(&sharp)),
            ("blunt", &blunt),
            ("sharp", &sharp),
        ];
        for (name, body) in tests {
            project.append(self.tests, &self.test(name, body));
        }
        let ran = prove(&project, command).exits(1);
        let short = |it: &String| {
            it.trim_start_matches("a (b) ")
                .replace("Test_", "")
                .replace("test_", "")
        };
        assert_eq!(
            Vec::from_iter(ran.verdicts("tests").iter().map(short)),
            ["a_crash can-fail", "blunt cannot-fail", "sharp can-fail"],
            "{ran}"
        );
        assert!(
            ran.list("tests").iter().all(|it| it["added"] == true),
            "{ran}"
        );
        assert!(!ran.stderr.contains("apart from the others"), "{ran}");
        ran
    }

    fn counts_a_failed_try(&self, files: &[(&str, &str)], setting: &str, command: &[&str]) {
        let project = self.project(files);
        let test = self.test("retried", self.check_once);
        project.append(self.tests, &[setting, &test].concat());
        let ran = prove(&project, command).exits(3);
        assert!(
            ran.verdicts("tests")
                .iter()
                .any(|it| it.ends_with("retried broken")),
            "{ran}"
        );
    }

    /// The only new test checks nothing, and its file does not load without the fix.
    fn catches_nothing_by_loading(
        &self,
        files: &[(&str, &str)],
        load: &str,
        command: &[&str],
    ) -> Ran {
        let project = self.project(files);
        project.append(self.tests, &[&self.test("nothing", "''"), load].concat());
        let ran = prove(&project, command).exits(1);
        assert_eq!(ran.verdicts("guards"), ["change inconclusive"], "{ran}");
        ran
    }
}

fn prove(project: &Project, command: &[&str]) -> Ran {
    let flags = [
        "--verbose",
        "--base",
        "main",
        "--runs",
        "1",
        "--guard",
        "change",
        "--",
    ];
    let flags = [&["prove", "--json"], &flags[..], command].concat();
    let mut misfire = project.misfire_command(&flags);
    Ran::of(misfire.env("GOCACHE", go_cache()))
}

/// Otherwise each project would compile Go's library anew.
fn go_cache() -> std::path::PathBuf {
    Project::checkout().join("target/lint/go-cache")
}

const LOAD_PYTHON: &str = "1 / (lib.n() - 1)\n";
const LOAD_JAVASCRIPT: &str = "if (lib.n() !== 2) throw new Error('too small');\n";

#[test]
fn unittest() {
    let command = ["python3", "-m", "unittest", "--failfast"];
    UNITTEST.judges_each_test(&[], &command);
    let ran = UNITTEST.catches_nothing_by_loading(&[], LOAD_PYTHON, &command);
    ran.says("failed outside its tests");
}

#[test]
fn node() {
    let header = "const assert = require('assert'), lib = require('./lib.js');\n\
                  const { describe, it } = require('node:test');\n";
    let node = Dialect {
        header,
        ..JAVASCRIPT
    };
    node.judges_each_test(&[], &[])
        .says("Testing with `node --test`");
    let command = ["node", "--test", "--test-reporter=dot"];
    node.catches_nothing_by_loading(&[], LOAD_JAVASCRIPT, &command)
        .says("too small");
    let misspelt = ["node", "--test", "--test-name-pattern=misspelt"];
    prove(&node.project(&[]), &misspelt)
        .exits(3)
        .says("runs no test");
}

#[test]
fn a_test_that_only_calls_a_name_that_is_missing_catches_nothing() {
    let project = UNITTEST.project(&[]);
    project.write(
        "misfire.toml",
        "[[guard]]\nname = 'change-name'\nfile = 'lib.py'\nfind = 'def n'\nreplace = 'def m'\n",
    );
    let ran = project.prove(&["--", "python3", "-m", "unittest"]).exits(1);
    assert_eq!(ran.verdicts("guards"), ["change-name inconclusive"]);
    ran.says("a name is missing: AttributeError");
}

/// Proves with a new test that needs the fix, and fails each intact run whose `turn` meets `condition`.
/// The runs of turns 3 and 4 start together.
fn prove_with_failures(condition: &str) -> Ran {
    let project = UNITTEST.project(&[]);
    let body = format!(
        "assert lib.n() == 2; os.chdir({:?})\n    \
         turn = next(n for n in range(999) if claim(n)); assert not ({condition})",
        project.outside("")
    );
    let claim = "def claim(n):\n  try: os.mkdir(f'turn-{n}'); return True\n  except OSError: return False\n";
    project.append(UNITTEST.tests, &(UNITTEST.test("new", &body) + claim));
    let flags = ["prove", "--json", "--base=main", "--jobs=2", "--"];
    let command = ["python3", "-m", "unittest"];
    Ran::of(&mut project.misfire_command(&[&flags[..], &command].concat()))
}

#[test]
fn a_failure_of_overlapping_runs_counts_only_if_runs_also_fail_alone() {
    let ran = prove_with_failures("turn in (3, 4)").exits(0);
    assert_eq!(ran.test("test_new")["intact"]["runs"], 20);
    ran.says("disturbed each other");

    let ran = prove_with_failures("turn in (3, 9)").exits(1);
    assert_eq!(ran.test("test_new")["verdict"], "flaky");
    prove_with_failures("turn >= 3")
        .exits(3)
        .says("ever since two of its runs overlapped");
}

#[test]
fn a_hang_is_traced_to_its_test_though_the_runner_does_not_name_it() {
    let header = "const lib = require('./lib.js'), { describe, it } = require('node:test');\n";
    let node = Dialect {
        header,
        check: "",
        ..JAVASCRIPT
    };
    let project = node.project(&[]);
    project.append(
        node.tests,
        &(node.test("blunt", "") + &node.test("sharp", "while (lib.n() !== 2);")),
    );
    let flags = [
        "prove",
        "--json",
        "--base=main",
        "--runs=1",
        "--timeout=5s",
        "--",
        "node",
        "--test",
    ];
    let ran = Ran::of(&mut project.misfire_command(&flags)).exits(1);
    assert_eq!(
        ran.verdicts("tests"),
        ["a (b) blunt cannot-fail", "a (b) sharp can-fail"]
    );
}

#[test]
fn a_script_that_runs_every_test_script_is_replaced_by_the_one_with_a_runner() {
    let scripts =
        r#"{"scripts": {"test": "run-s test:*", "test:lint": "xo", "test:unit": "node --test"}}"#;
    let project = JAVASCRIPT.project(&[("package.json", scripts)]);
    project.write(
        JAVASCRIPT.tests,
        "require('assert').equal(require('./lib.js').n(), 2);\n",
    );
    prove(&project, &[])
        .exits(0)
        .says("Testing with `npm run test:unit`");
}

/// A `go` whose test passes, but whose first build of the old code outlasts any short timeout.
const SLOW_COMPILER: &str = r#"#!/bin/sh
[ "$1" = test ] || exit 0
case $* in *-exec=true*) touch "$0.cache" ;; esac
grep -q 2 lib.go || [ -e "$0.cache" ] || exec sleep 600
for action in run pass; do echo '{"Action":"'$action'","Package":"p","Test":"Test_new"}'; done
"#;

#[test]
fn a_slow_compiler_is_not_a_test_that_hangs() {
    use std::os::unix::fs::PermissionsExt;

    let project = GO.project(&[("go.mod", "module p\n")]);
    project.append(GO.tests, &GO.test("new", ""));
    let go = project.outside("go");
    std::fs::write(&go, SLOW_COMPILER).unwrap();
    std::fs::set_permissions(&go, std::fs::Permissions::from_mode(0o755)).unwrap();
    let flags = ["--base=main", "--guard=change", "--timeout=3s", "--"];
    let ran = project.prove(&[&flags[..], &[go.to_str().unwrap(), "test"]].concat());
    assert_eq!(ran.exits(1).verdicts("guards"), ["change unpinned"]);
}

#[test]
#[ignore = "needs pytest"]
fn pytest() {
    PYTEST.judges_each_test(&[], &["pytest", "-x", "--lf", "-n", "1"]);
    PYTEST.catches_nothing_by_loading(&[], LOAD_PYTHON, &["python3", "-m", "pytest"]);
    PYTEST.counts_a_failed_try(&[], "", &["pytest", "--reruns", "1"]);
}

#[test]
#[ignore = "needs Jest"]
fn jest() {
    let files = [(
        "package.json",
        r#"{"scripts": {"test": "xo && jest --bail"}}"#,
    )];
    JAVASCRIPT
        .judges_each_test(&files, &[])
        .says("was not run: xo");
    JAVASCRIPT.catches_nothing_by_loading(&files, LOAD_JAVASCRIPT, &["jest"]);
    JAVASCRIPT.counts_a_failed_try(&files, "jest.retryTimes(1);\n", &["jest"]);
}

#[test]
#[ignore = "needs vitest"]
fn vitest() {
    let vitest = Dialect {
        code: "export const n = () => N;\n",
        header: "import assert from 'assert';\nimport * as lib from './lib.js';\nlet tries = 0;\n",
        ..JAVASCRIPT
    };
    let files = [("package.json", r#"{"type": "module"}"#)];
    let command = ["vitest", "--globals", "--retry", "1"];
    vitest.judges_each_test(&files, &command);
    vitest.catches_nothing_by_loading(&files, LOAD_JAVASCRIPT, &command);
    vitest.counts_a_failed_try(&files, "", &command);
}

#[test]
#[ignore = "needs Mocha"]
fn mocha() {
    let mocha = Dialect {
        crash: Some("if (lib.n() !== 2) process.abort();"),
        ..JAVASCRIPT
    };
    let command = ["mocha", "-b", "-R", "dot", "--retries", "1", "lib.test.js"];
    mocha.judges_each_test(&[], &command);
    mocha.catches_nothing_by_loading(&[], LOAD_JAVASCRIPT, &command);
    mocha.counts_a_failed_try(&[], "", &command);
}

#[test]
#[ignore = "needs Go"]
fn go() {
    let files = [("go.mod", "module example.com/lib\n\ngo 1.21\n")];
    GO.judges_each_test(&files, &[])
        .says("Testing with `go test ./...`");

    // It fails only in its third intact run, which neither a cache nor a kept program may hide.
    let project = GO.project(&files);
    let calls = project.outside("calls");
    let body = format!(
        "if n() != 2 {{ t.Fatal() }}; b, _ := os.ReadFile({calls:?}); os.WriteFile({calls:?}, append(b, 0), 0o600); if len(b) == 2 {{ t.Fatal() }}"
    );
    let header = "package lib\n\nimport (\"os\"; \"testing\")\n";
    project.write("new_test.go", header.to_owned() + &GO.test("new", &body));
    let mut misfire =
        project.misfire_command(&["prove", "--json", "--base=main", "--guard=change"]);
    let ran = Ran::of(misfire.env("GOCACHE", go_cache())).exits(1);
    assert_eq!(ran.test("Test_new")["verdict"], "flaky");

    let project = GO.project(&files);
    project.write(
        GO.library,
        GO.code.replace("int { return N", "int8 { return 2"),
    );
    project.append(GO.tests, &GO.test("nothing", "var _ int8 = n()"));
    let ran = prove(&project, &["go", "test", "./..."]).exits(1);
    assert_eq!(
        ran.says("cannot use n()").verdicts("guards"),
        ["change unbuildable"]
    );

    // The new method hides that of an embedded type, and its test passes without it.
    let project = Project::named("embedded");
    let old = "package lib\n\ntype inner struct{}\n\nfunc (inner) N() int { return 2 }\n\ntype outer struct{ inner }\n";
    project
        .write(files[0].0, files[0].1)
        .write(GO.library, old)
        .commit("base");
    project.append(GO.library, "\nfunc (outer) N() int { return 1 + 1 }\n");
    let test = GO.test("new", "if (outer{}).N() != 2 { t.Fatal() }");
    project.write(GO.tests, GO.header.to_owned() + &test);
    assert_eq!(
        prove(&project, &[]).exits(1).verdicts("guards"),
        ["change unpinned"]
    );
}
