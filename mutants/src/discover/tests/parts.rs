//! The parts of a change in Python, JavaScript, TypeScript and Go.

use proptest::prelude::*;

use super::*;
use crate::report::GuardSource;

/// The file under each part, in order.
fn parts(path: &str, old: &str, new: &str, tested: &str) -> Vec<String> {
    let plan = plan_of(path, old, new, tested);
    let parts = plan
        .mutants
        .iter()
        .filter(|it| it.source == GuardSource::Part);
    parts.map(|it| reverted(&plan, &it.name)).collect()
}

#[test]
fn one_edit_is_one_part_that_gives_the_old_code() {
    for (path, old, new) in [
        // A wrapped block.
        (
            "a.py",
            "def f():\n    a()\n    b()\n",
            "def f():\n    try:\n        a()\n    finally:\n        b()\n",
        ),
        (
            "a.py",
            "def f():\n  a('''\n  x''')\n  b()\n",
            "def f():\n  with l:\n    a('''\n  x''')\n  b()\n",
        ),
        (
            "a.py",
            "if a:\n    b()\n",
            "if c:\n    if a:\n        b()\n",
        ),
        (
            "a.js",
            "function f() {\n  a();\n}\n",
            "function f() {\n  try {\n    a();\n  } catch {}\n}\n",
        ),
        (
            "a.js",
            "if (a) {\n  b()\n} else {\n  c()\n}\n",
            "if (x) {\n  y()\n} else if (a) {\n  b()\n} else {\n  c()\n}\n",
        ),
        // A branch.
        (
            "a.py",
            "if a:\n    b()\nelse:\n    c()\n",
            "if a:\n    b()\nelif x:\n    y()\nelse:\n    c()\n",
        ),
        ("a.py", "if a: b()\n", "if a:\n    b()\n    c()\n"),
        // Two cases that became one.
        (
            "a.go",
            "package a\nfunc f() {\n\tswitch {\n\tcase a:\n\t\tfallthrough\n\tcase b:\n\t\tg()\n\t}\n}\n",
            "package a\nfunc f() {\n\tswitch {\n\tcase c:\n\t\tg()\n\t}\n}\n",
        ),
        // A move.
        (
            "a.py",
            "with l:\n    a()\nb()\nc()\n",
            "with l:\n    a()\n    c()\nb()\n",
        ),
        // A rename.
        (
            "a.js",
            "class B {\n  _old() { return 1; }\n  a() { this._old(); }\n  b() { this._old(); }\n}\n",
            "class B {\n  _new() { return 1; }\n  a() { this._new(); }\n  b() { this._new(); }\n}\n",
        ),
        (
            "a.py",
            "def f():\n    a = g()\n    h()\n    return a\n",
            "def f():\n    b = g()\n    h()\n    return b\n",
        ),
        // A signature with its callers.
        (
            "a.py",
            "def f(a):\n    pass\ndef g():\n    f(1)\n",
            "def f(a, b):\n    pass\ndef g():\n    f(1, 2)\n",
        ),
        (
            "a.go",
            "package a\nfunc f() int {\n\treturn 1\n}\nfunc g() {\n\tf()\n}\n",
            "package a\nfunc f() error {\n\treturn nil\n}\nfunc g() {\n\t_ = f()\n}\n",
        ),
        // Go refuses what is unused.
        (
            "a.go",
            "package a\nimport (\n\t\"fmt\"\n)\nfunc f() {\n\tfmt.A()\n}\n",
            "package a\nimport (\n\t\"fmt\"\n\t\"gopkg.in/yaml.v3\"\n)\nfunc f() {\n\tyaml.B()\n\tfmt.A()\n}\n",
        ),
        (
            "a.go",
            "package a\nfunc f() {\n\ta()\n}\n",
            "package a\nfunc f() {\n\tx := g()\n\ta()\n\tb(x)\n}\n",
        ),
        // What takes effect although no code names it.
        (
            "a.py",
            "class A:\n    x = 1\n",
            "class A:\n    x = 1\n    def __eq__(self, other):\n        return True\n",
        ),
        ("a.py", "open(a)\n", "from io import open\nopen(a)\n"),
        ("a.ts", "a();\n", "a();\nimport './polyfill';\n"),
        (
            "a.js",
            "x = {\n  a: 1,\n}\n",
            "x = {\n  a: 1,\n  b: 2,\n}\n",
        ),
    ] {
        let found = Vec::from_iter(
            parts(path, old, new, "")
                .iter()
                .map(|it| it.trim_start().to_owned()),
        );
        assert_eq!(found, [old], "{new}");
    }
}

#[test]
fn separate_edits_are_separate_parts() {
    let code = |a, b| format!("def f():\n    if {a}:\n        x()\n        y({b})\n");
    assert_eq!(
        parts("a.py", &code("p", 1), &code("q", 2), ""),
        [code("q", 1), code("p", 2)]
    );
    let code = |a, b| format!("it(() => {{\n  a({a})\n  x()\n  b({b})\n}})\n");
    assert_eq!(
        parts("a.ts", &code(1, 1), &code(2, 2), ""),
        [code(1, 2), code(2, 1)]
    );
}

#[test]
fn added_names_stay() {
    for (path, old, added, [before, after]) in [
        (
            "a.py",
            "def f():\n",
            "import os\nN = 1\ndef g():\n    pass\ndef f(a=N):\n",
            ["    return 1\n", "    return g(os)\n"],
        ),
        (
            "a.py",
            "__all__ = ['f']\n",
            "__all__ = ['f', 'g']\ntry:\n    from x import g\nexcept E:\n    g = None\n",
            ["f()\n", "g()\n"],
        ),
        (
            "a.py",
            "class A:\n  def __init__(self):\n    pass\n",
            "class A:\n  def __init__(self):\n    self.n = 0\n",
            ["f(1)\n", "f(a.n)\n"],
        ),
        (
            "a.ts",
            "import { a } from 'a';\nfunction f({ x }) {}\n",
            "import { a, b } from 'a';\ntype T = 1;\nexport function f({ x, y }, z?: T) {}\n",
            ["a();\n", "b();\n"],
        ),
        (
            "a.js",
            "module.exports = { f };\n",
            "const { g } = require('g');\nmodule.exports = { f, g };\n",
            ["f();\n", "g();\n"],
        ),
        (
            "a.go",
            "package a\ntype T struct {\n}\nvar t = T{}\n",
            "package a\ntype T struct {\n\tn int\n}\nvar t = T{n: 1}\n",
            ["var v = 1\n", "var v = t.n\n"],
        ),
    ] {
        let plan = plan_of(
            path,
            &format!("{old}{before}"),
            &format!("{added}{after}"),
            "",
        );
        assert_eq!(reverted(&plan, "change"), format!("{added}{before}"));
    }
}

#[test]
fn deleted_names_return_only_with_the_code_that_needs_them() {
    let old = "import os\nfrom a import b, c\ndef g():\n    return os.x\ndef f():\n    g()\n    k()\n    c()\n";
    let new = "from a import b\ndef f():\n    one()\n    k()\n    two()\n";
    assert_eq!(
        parts("a.py", old, new, ""),
        [
            "import os\ndef g():\n    return os.x\nfrom a import b\ndef f():\n    g()\n    k()\n    two()\n",
            "from a import c\nfrom a import b\ndef f():\n    one()\n    k()\n    c()\n"
        ]
    );
}

#[test]
fn a_function_that_moved_to_another_module_is_one_part_with_its_import() {
    let old = "function f() { return 1; }\nf();\n";
    let plan = Project::new()
        .changed("a.js", old, "import { f } from './b';\nf();\n")
        .changed("b.js", "", "export function f() { return 2; }\n")
        .changed("a.test.js", "", "f()")
        .command(&["true"]);
    assert_eq!(
        reverted(&plan, "change").trim(),
        old.replace("}\nf", "}\n\nf").trim()
    );
}

#[test]
fn a_statement_without_a_semicolon_does_not_run_into_the_next() {
    let found = parts("a.js", "a()\n;[1].map(f)\n", "a()\nb()\n;[1].map(f)\n", "");
    assert_eq!(found, ["a()\n;[1].map(f)\n"]);
}

#[test]
fn comments_and_formatting_are_no_fix() {
    let is_fix = |path, old, new| {
        let project = Project::new().changed(path, old, new);
        (project.plan(
            Layout::without_cargo(&project.root).into(),
            &project.options(),
        ))
        .is_ok()
    };
    for (path, old, new) in [
        (
            "a.py",
            "def f():\n  return g('a', 2)\n",
            "def f():\n    \"\"\"Docs.\"\"\"\n    # why\n    return (g(\n        \"a\", 2,\n    ))\n",
        ),
        ("a.py", "import a\nimport b\n", "import b\nimport a\n"),
        (
            "a.js",
            "x = /'/.test('y')\n",
            "x = /'/.test(\"y\"); // isn't\n",
        ),
        (
            "a.go",
            "package a\nfunc a() {}\nfunc b() {}\n",
            "package a\nfunc b() {}\n// A.\nfunc a() {\n}\n",
        ),
    ] {
        assert!(!is_fix(path, old, new), "{new}");
    }
    for (path, old, new) in [
        ("a.py", "if a:\n    b\n    c\n", "if a:\n    b\nc\n"),
        ("a.py", "x = '\\n# a'\n", "x = '\\n# b'\n"),
        ("a.py", "x = f'{a: d}'\n", "x = f'{a:d}'\n"),
        ("a.py", "x = a[1]\n", "x = a[1,]\n"),
        ("a.py", "x = '\\n'\n", "x = r'\\n'\n"),
        ("a.py", "import a\nb()\n", "b()\nimport a\n"),
        (
            "a.js",
            "function f() { return\na }",
            "function f() { return a }",
        ),
        ("a.js", "x = `\n// a\n`", "x = `\n// b\n`"),
        ("a.js", "x = (a?.b).c", "x = a?.b.c"),
        (
            "a.go",
            "//go:build linux\npackage a\n",
            "//go:build unix\npackage a\n",
        ),
    ] {
        assert!(is_fix(path, old, new), "{new}");
    }
}

#[test]
fn changed_code_that_does_not_parse_is_refused() {
    let refusal = |project: Project, layout: fn(&Project) -> Rc<Layout>| {
        let error = project.plan(layout(&project), &project.options()).err()?;
        assert_eq!(error.exit, Exit::CouldNotJudge);
        Some(error.cause)
    };
    let command = |project: &Project| Layout::without_cargo(&project.root).into();
    let python = |old, new| refusal(Project::new().changed("a.py", old, new), command);
    assert!(
        python("a\nb\n", "a\nb ? c\n")
            .unwrap()
            .contains("parse a.py:2")
    );
    assert_eq!(python("a ? c\nb\nc\n", "a ? c\nb\nd\n"), None);

    let rust = |old, new| {
        refusal(
            Project::new().changed("src/lib.rs", old, new),
            Project::cargo_layout,
        )
    };
    assert!(
        rust("fn f() {}", "\nfn f() { let }")
            .unwrap()
            .contains("parse src/lib.rs:2")
    );
    assert!(rust("fn", "fn f() {}").unwrap().contains("at the base"));
    let bare = "type A = Fn(u8) + Send; enum E { Fn(u8) }\n\
                fn f<F: Fn()>(a: &::std::ops::FnMut(&Fn()) -> u8) { let b: Box<FnOnce()> = E::Fn(1); }";
    assert_eq!(rust(bare, &bare.replace('1', "2")), None);
}

/// Nested Python statements, with few distinct lines.
fn python_block() -> impl Strategy<Value = String> {
    let simple = proptest::sample::select(vec![
        "a()\n",
        "b()\n",
        "x = {1: 2}\n",
        "c(); d()\n",
        "return\n",
    ]);
    let block = |statement| {
        proptest::collection::vec(statement, 1..4).prop_map(|it: Vec<String>| it.concat())
    };
    let statement = simple
        .prop_map(String::from)
        .prop_recursive(3, 12, 3, move |inner| {
            let forms = vec![
                "if p:\n1",
                "if q:\n1else:\n2",
                "if p:\n1elif q:\n2",
                "with l:\n1",
                "try:\n1finally:\n2",
            ];
            (
                proptest::sample::select(forms),
                block(inner.clone()),
                block(inner),
            )
                .prop_map(|(form, a, b)| {
                    let indented =
                        |text: &str| crate::text::indent(text, "  ").trim_end().to_owned() + "\n";
                    let part = |c| match c {
                        '1' => indented(&a),
                        '2' => indented(&b),
                        c => c.into(),
                    };
                    form.chars().map(part).collect()
                })
        });
    block(statement.boxed())
}

proptest! {
    #[test]
    fn the_whole_fix_gives_the_old_code(old in python_block(), new in python_block()) {
        prop_assume!(old != new);
        let [old, new] = [old, new].map(|it| format!("def f():\n{}\n", crate::text::indent(&it, "  ").trim_end()));
        prop_assert_eq!(reverted(&plan_of("a.py", &old, &new, ""), "change"), old);
    }
}

#[test]
fn a_new_name_that_a_test_uses_stays_and_its_callers_are_one_part() {
    let code = |name| format!("def {name}(): pass\ndef a():\n  {name}()\ndef b():\n  {name}()\n");
    let found = parts("a.py", &code("old"), &code("new"), "new");
    assert_eq!(
        found,
        [code("old").replace("def a", "def new(): pass\ndef a")]
    );
}

#[test]
fn a_type_annotation_is_reverted_only_with_the_whole_change() {
    for (path, old, new) in [
        ("a.py", "def f(a): pass\n", "def f(a: int) -> int: pass\n"),
        (
            "a.ts",
            "type T = 1;\nlet a: T = f<T>();\n",
            "type T = 2;\nlet a: U = f<U>();\n",
        ),
    ] {
        let plan = plan_of(path, old, new, "");
        assert_eq!(
            (names(&plan), &*reverted(&plan, "change")),
            (vec!["change"], old)
        );
    }
    assert_eq!(
        parts(
            "a.py",
            "def f(a: T = 1): pass\n",
            "def f(a: U = 2): pass\n",
            ""
        )
        .len(),
        1
    );
}
