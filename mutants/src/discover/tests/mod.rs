//! Plans for small projects in a temporary folder. Nothing is built.

mod declared;
mod features;
mod knockouts;
mod parts;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use super::layout::{Target, WorkspaceMember};
use super::*;
use crate::config::Pattern;
use crate::error::Exit;
use crate::git::{FileChange, Mode, Version};
use crate::scratch::Edit;

struct Project {
    _folder: tempfile::TempDir,
    root: PathBuf,
    change: Change,
    /// `--test-path` and `--fix-path`.
    split: [Vec<Pattern>; 2],
}

impl Project {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            root: folder.path().canonicalize().unwrap(),
            _folder: folder,
            change: Change {
                not_checked_out: Vec::new(),
                base: "base".into(),
                files: Vec::new(),
            },
            split: Default::default(),
        }
    }

    fn file(self, path: &str, text: &str) -> Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    /// An empty `old` means that the file is new.
    fn changed(mut self, path: &str, old: &str, new: &str) -> Self {
        let [old_version, new_version] = [old, new].map(|text| {
            let (path, mode, bytes) = (path.into(), Mode::File, text.into());
            (!text.is_empty()).then_some(Version { path, mode, bytes })
        });
        self.change.files.push(FileChange {
            old: old_version,
            new: new_version,
        });
        self.file(path, new)
    }

    fn options(&self) -> Options {
        let mut options = Options {
            cwd: self.root.clone(),
            knockouts: true,
            ..Options::default()
        };
        let [tests, fix] = &self.split;
        options.config.override_split(&self.root, tests, fix);
        // Naming a target turns doctests off.
        options.cargo.target_flags.push("--tests".into());
        options
    }

    fn plan(&self, layout: Rc<Layout>, options: &Options) -> Result<Plan> {
        let change = (!self.change.files.is_empty()).then_some((&self.change, &*self.root));
        plan(layout, options, change)
    }

    /// One package with a library, a program `tool` and an integration test.
    fn cargo_layout(&self) -> Rc<Layout> {
        let target = |(name, kind, root): (&str, _, &str)| Target {
            member: 0.into(),
            name: name.into(),
            kind,
            root: self.root.join(root),
            is_tested: true,
            required_features: Vec::new(),
        };
        let targets = [
            (
                "sample",
                TargetKind::Library { doctests: true },
                "src/lib.rs",
            ),
            ("tool", TargetKind::Program, "src/bin/tool.rs"),
            ("outer", TargetKind::Test, "tests/outer.rs"),
        ];
        let member = WorkspaceMember {
            name: "sample".into(),
            id: "sample".into(),
            folder: self.root.clone(),
            selected: true,
            is_built: true,
            is_test_helper: false,
            runs_at_build_time: false,
            features: Default::default(),
        };
        Rc::new(Layout {
            members: vec![member].into(),
            targets: targets.map(target).into_iter().collect(),
            ..Layout::without_cargo(&self.root)
        })
    }

    fn cargo(&self) -> Plan {
        self.plan(self.cargo_layout(), &self.options()).unwrap()
    }

    fn command(&self, words: &[&str]) -> Plan {
        let command = Vec::from_iter(words.iter().map(OsString::from));
        let options = Options {
            command,
            ..self.options()
        };
        self.plan(Layout::without_cargo(&self.root).into(), &options)
            .unwrap()
    }

    fn named(&self, files: &[&str], functions: &[&str]) -> Result<Plan> {
        let files = Vec::from_iter(files.iter().map(PathBuf::from));
        let functions = Vec::from_iter(functions.iter().map(|name| name.to_string()));
        self.plan(
            self.cargo_layout(),
            &Options {
                files,
                functions,
                ..self.options()
            },
        )
    }
}

fn names(plan: &Plan) -> Vec<&str> {
    plan.mutants.iter().map(|mutant| &*mutant.name).collect()
}

fn test_files(plan: &Plan) -> Vec<&str> {
    let tests = plan.files.iter().filter(|file| file.is_test);
    tests.map(|file| &*file.name).collect()
}

/// The content of the one file that a mutant writes.
fn reverted(plan: &Plan, name: &str) -> String {
    let id = plan.mutants.position(|mutant| mutant.name == name).unwrap();
    match &plan.edits(id)[..] {
        [Edit::Write(_, bytes) | Edit::Put(Version { bytes, .. })] => {
            String::from_utf8(bytes.clone()).unwrap()
        }
        other => panic!("expected one written file: {other:?}"),
    }
}

#[test]
fn cargo_and_command_projects_agree_on_tests_lock_files_and_docs() {
    let project = [
        "CHANGELOG.md",
        "Cargo.lock",
        "data.txt",
        "data_test.txt",
        "tests/a.txt",
        "yarn.lock",
    ]
    .into_iter()
    .fold(Project::new(), |project, path| {
        project.changed(path, "a\n", "b\n")
    });
    for plan in [project.cargo(), project.command(&["true"])] {
        assert_eq!(names(&plan), ["change", "data.txt:1"]);
        assert_eq!(test_files(&plan), ["data_test.txt", "tests/a.txt"]);
        assert!(!plan.lacks_tests);
    }
}

#[test]
fn only_a_cargo_project_keeps_its_examples_and_makefile() {
    let project = ["Makefile", "data.txt", "examples/a.txt"]
        .into_iter()
        .fold(Project::new(), |project, path| {
            project.changed(path, "a\n", "b\n")
        });
    assert_eq!(names(&project.cargo()), ["change", "data.txt:1"]);
    assert_eq!(
        names(&project.command(&["true"])),
        ["change", "Makefile:1", "data.txt:1", "examples/a.txt:1"]
    );
}

#[test]
fn modules_decide_the_side_of_a_rust_file_unless_the_user_does() {
    let [old, new] = [0, 1].map(|n| format!("pub fn n() -> u8 {{ {n} }}\n"));
    let lib = "#[cfg(test)] mod checks; mod kit; #[path = \"../tests/real/mod.rs\"] mod real;";
    let mut project = ["src/checks.rs", "src/kit.rs", "tests/real/mod.rs"]
        .into_iter()
        .fold(Project::new(), |project, path| {
            project.changed(path, &old, &new)
        })
        .changed("tests/n.txt", "0", "1")
        .file("src/lib.rs", lib);
    assert_eq!(
        names(&project.cargo()),
        ["change", "src/kit.rs:1", "tests/real/mod.rs:1"]
    );

    let [tests, fix] = ["src/kit.rs", "n.txt"].map(|pattern| [pattern.parse().unwrap()]);
    project.split = [tests.into(), fix.into()];
    assert_eq!(
        names(&project.cargo()),
        ["change", "tests/real/mod.rs:1", "tests/n.txt:1"]
    );
}

#[test]
fn a_new_program_that_a_test_starts_is_a_helper_unless_it_is_the_only_code() {
    let project = Project::new()
        .changed("src/bin/tool.rs", "", "fn main() {}")
        .changed(
            "tests/outer.rs",
            "",
            "#[test] fn t() { env!(\"CARGO_BIN_EXE_tool\"); }",
        );
    assert_eq!(test_files(&project.cargo()), ["tests/outer.rs"]);
    let project = project.changed("src/lib.rs", "const N: u8 = 0;", "const N: u8 = 1;");
    assert_eq!(
        test_files(&project.cargo()),
        ["src/bin/tool.rs", "tests/outer.rs"]
    );
}

#[test]
fn a_script_that_the_command_runs_is_a_test_if_something_else_is_the_fix() {
    let project = Project::new().changed("check.py", "a\n", "b\n");
    assert_eq!(
        names(&project.command(&["python3", "check.py"])),
        ["change", "check.py:1"]
    );
    let plan = project
        .changed("lib.py", "a\n", "b\n")
        .command(&["python3", "check.py"]);
    assert_eq!(names(&plan), ["change", "lib.py:1"]);
    assert!(plan.notes[0].starts_with("check.py counts as a test"));
}

#[test]
fn the_whole_fix_of_a_text_file_keeps_new_comments_and_lists_each_part() {
    let project = Project::new().changed("VERSION", "1\n", "2\n").changed(
        "a.sh",
        "a\nb\nc\nd\n",
        "A\nb\n# why\nc\nD\n",
    );
    let plan = project.command(&["true"]);
    assert_eq!(names(&plan), ["change", "VERSION:1", "a.sh:1", "a.sh:5"]);
    assert_eq!(reverted(&plan, "a.sh:5"), "A\nb\n# why\nc\nd\n");
    let change = plan.describe(0.into());
    let others = change
        .other_sites
        .iter()
        .map(|site| (&*site.file, site.lines));
    assert_eq!((&*change.file, change.lines), ("a.sh", [1, 1]));
    assert_eq!(
        Vec::from_iter(others),
        [("a.sh", [5, 5]), ("VERSION", [1, 1])]
    );
    assert!(
        change
            .diff
            .unwrap()
            .contains("-A\n+a\n b\n # why\n c\n-D\n+d\n")
    );
}

#[test]
fn a_rename_and_a_change_of_mode_are_parts() {
    let mut project = Project::new().changed("b.sh", "a\n", "b\n");
    let old = project.change.files[0].old.as_mut().unwrap();
    (old.path, old.mode) = ("a.sh".into(), Mode::Executable);
    let plan = project.command(&["true"]);
    assert_eq!(
        names(&plan),
        ["change", "b.sh:mode", "b.sh:rename", "b.sh:1"]
    );
    assert_eq!(
        plan.edits(0.into()),
        Edit::reverting(&project.change.files[0])
    );
}

#[test]
fn a_change_has_knockouts_only_for_its_own_code_and_none_that_repeats_a_part() {
    let function = |body: &str| format!("fn f() {{\n{}}}\n", body.replace(';', ";\n"));
    let project = Project::new().changed(
        "src/lib.rs",
        &function("old();b();a();kept();also();"),
        &function("old();a();b();kept();one();two();also();three();"),
    );
    let plan = project.changed("tests/a.txt", "a", "b").cargo();
    assert_eq!(
        names(&plan)[1..],
        [
            "src/lib.rs:3",
            "src/lib.rs:6",
            "src/lib.rs:9",
            "src/lib.rs:6:statement",
            "src/lib.rs:7:statement"
        ]
    );
    assert_eq!(
        reverted(&plan, "change"),
        function("old();b();a();kept();also();")
    );
    assert_eq!(
        reverted(&plan, "src/lib.rs:7:statement"),
        function("old();a();b();kept();one();also();three();")
    );
}

#[test]
fn equivalent_reverts_have_the_same_normalized_code() {
    use super::plan::normalized_code as code;
    assert_eq!(code("if true {\n    a();\n}"), code("a();"));
    assert_eq!(code("if x { a(); } else {\n}"), code("if x { a(); }"));
    assert_ne!(
        code("if x { a(); } else { b(); }"),
        code("if x { a(); b(); }")
    );
}

const NAMED: &str = "fn close() {\n a();\n b(); // misfire: skip only saves time\n}\n\
                     fn pure() -> u8 { 0 }\nimpl Pool {\n fn open() { c(); d(); }\n}\n";

#[test]
fn a_file_or_a_function_selects_knockouts() {
    let project = Project::new().file("src/lib.rs", NAMED);
    let plan = project.named(&["src"], &[]).unwrap();
    let of_open = ["src/lib.rs:7:statement", "src/lib.rs:7:statement+"];
    assert_eq!(
        names(&plan),
        [&["src/lib.rs:2:statement"][..], &of_open].concat()
    );
    assert_eq!(plan.notes, ["src/lib.rs:3 is exempt: only saves time"]);
    assert_eq!(
        names(&project.named(&[], &["Pool::open"]).unwrap()),
        of_open
    );
}

#[test]
fn a_wrong_file_or_function_is_refused() {
    let project = Project::new()
        .file("src/lib.rs", NAMED)
        .file("Cargo.toml", "")
        .file("bad.rs", "\nfn");
    for (files, functions, exit, message) in [
        (
            &[][..],
            &["clsoe"][..],
            Exit::Usage,
            "did you mean \"close\"?",
        ),
        (&[], &["pure"], Exit::CouldNotJudge, "no safeguard"),
        (
            &["src/lbi.rs"],
            &[],
            Exit::Usage,
            "src/lbi.rs does not exist",
        ),
        (&["Cargo.toml"], &[], Exit::Usage, "not a Rust file"),
        (&[".."], &[], Exit::Usage, "outside this workspace"),
        (
            &["bad.rs"],
            &[],
            Exit::CouldNotJudge,
            "could not parse bad.rs as Rust",
        ),
    ] {
        let error = project.named(files, functions).err().expect(message);
        assert_eq!(error.exit, exit, "{error}");
        assert!(error.to_string().contains(message), "{error}");
    }
}

#[test]
fn guards_with_one_name_are_one_mutant_whose_diff_puts_false_in_their_place() {
    let project = Project::new()
        .file(
            "src/lib.rs",
            "\u{feff}fn é() { if ::points::guard!(\r\n\"a\") { } }\r\nmod b;",
        )
        .file("src/b.rs", "fn f() -> bool { guard!(\"a\") }")
        .file("src/unused.rs", "fn f() -> bool { guard!(\"unused\") }");
    let root = project.root.join("src/lib.rs");
    let [mutant] = &guard_mutants(&project.root, &[root.clone(), root])[..] else {
        panic!("expected one mutant")
    };
    assert_eq!(
        mutant.diff.as_ref().unwrap(),
        "--- a/src/b.rs\n+++ b/src/b.rs\n@@ -1,1 +1,1 @@\n-fn f() -> bool { guard!(\"a\") }\n+fn f() -> bool { false }\n\
         --- a/src/lib.rs\n+++ b/src/lib.rs\n@@ -1,2 +1,1 @@\n-fn é() { if ::points::guard!(\n-\"a\") { } }\n+fn é() { if false { } }\n"
    );
}

/// The plan for a change to one file, with a changed test that holds the words `tested`.
fn plan_of(path: &str, old: &str, new: &str, tested: &str) -> Plan {
    let test = format!("# changed\n{tested}\n");
    let project = Project::new().changed(path, old, new);
    project.changed("tests/words", "", &test).command(&["true"])
}
