//! Which knockouts judge the tests of new code, and those of a refactor.

use super::*;
use crate::report::NewCode;

fn new_code(plan: &Plan) -> Vec<(&str, NewCode)> {
    let mutants = plan.mutants.iter();
    mutants
        .filter_map(|it| Some((&*it.name, it.new_code?)))
        .collect()
}

#[test]
fn a_helper_judges_tests_only_if_they_name_it_and_never_pins_the_change() {
    let (old, new) = (
        "def f():\n  a()\n",
        "def f():\n  g()\ndef g():\n  h()\ndef h():\n  x = 1\n",
    );
    assert_eq!(
        names(&plan_of("a.py", old, new, "f")),
        ["change", "a.py:2", "a.py:2:statement", "a.py:4:statement"]
    );
    assert_eq!(
        new_code(&plan_of("a.py", old, new, "h")),
        [("a.py:5:body", NewCode::Mixed)]
    );
}

#[test]
fn a_change_that_only_adds_code_is_not_run() {
    let plan = plan_of(
        "a.py",
        "a = 1\n",
        "a = 1\ndef g():\n  h()\ndef h():\n  x = 1\n",
        "g",
    );
    assert!(plan.mutants[0].not_run.is_some());
    let expected = ["a.py:2:body", "a.py:3:statement", "a.py:4:body"];
    assert_eq!(
        new_code(&plan),
        expected.map(|it| (it, NewCode::Standalone))
    );
}

#[test]
fn a_function_that_only_moved_is_not_a_feature() {
    let function = "def g():\n  return 1\n";
    let plan = Project::new()
        .changed("a.py", function, "from b import g\n")
        .changed("b.py", "", function)
        .changed("test_a.py", "", "from b import g")
        .command(&["true"]);
    assert!(new_code(&plan).iter().all(|it| it.1 == NewCode::Mixed));
    assert_eq!(plan.mutants[0].not_run, None);
}

#[test]
fn a_rust_body_is_replaced_by_values_of_its_type() {
    for (result, values) in [
        ("", &[""][..]),
        ("-> bool", &["false", "true"]),
        ("-> io::Result<Option<u8>>", &["Ok(None)", "Ok(Some(0))"]),
        ("-> (usize, &str)", &["(0,\"\",)"]),
        ("-> Pool", &["Default::default()"]),
        ("-> impl Fn()", &[]),
    ] {
        let code =
            |body| format!("fn a() {{}} fn f() {result} {{ {body} }} #[test] fn t() {{ f(); }}");
        let plan = Project::new()
            .changed("src/lib.rs", "fn a() {}", &code("x"))
            .cargo();
        let bodies = new_code(&plan).into_iter().map(|it| reverted(&plan, it.0));
        assert_eq!(
            Vec::from_iter(bodies),
            Vec::from_iter(values.iter().map(|it| code(it)))
        );
    }
}

#[test]
fn a_change_with_no_tests_gets_knockouts_for_all_its_changed_lines() {
    let new = "def f():\n  with l:\n    a()\n  b()\n";
    let plan = Project::new()
        .changed("a.py", "def f():\n  a()\n  b()\n", new)
        .command(&["true"]);
    assert_eq!(
        names(&plan),
        ["change", "a.py:2", "a.py:1:body", "a.py:3:statement"]
    );
}

#[test]
fn new_code_pins_the_change_only_if_no_existing_code_was_edited() {
    let old = "def f():\n  a()\n";
    let kind = |rest: &str| {
        new_code(&plan_of(
            "a.py",
            old,
            &format!("def size():\n  x = 1\n{rest}"),
            "size",
        ))[0]
            .1
    };
    assert_eq!(
        kind(&format!("{old}def unused():\n  x = 1\n")),
        NewCode::Standalone
    );
    assert_eq!(kind("def f():\n  fixed()\n"), NewCode::Mixed);
}
