use super::parse;
use crate::lang::rust::changed_tests::{find, removed_tests};
use crate::lang::rust::doctests;

fn changed(old: &str, new: &str) -> Vec<String> {
    let (old, new) = (parse(old), parse(new));
    let found = find(
        &old,
        &new,
        true,
        &removed_tests(&old, &new).into_iter().collect(),
    );
    let found = found.iter().map(|test| {
        format!(
            "{} {}",
            if test.added { "added" } else { "edited" },
            test.path.join("::")
        )
    });
    found.collect()
}

#[test]
fn tests_are_added_edited_or_only_renamed() {
    let old = "#[test] fn same() { a() } #[test] fn edited() { b() } #[test] fn old_name() { c() }";
    let new = "#[test] fn same() { /* why */ a() } #[test] fn edited() { b(); b() } #[test] fn new_name() { c() } \
               mod m { #[test] fn copy() { a() } }";
    assert_eq!(changed(old, new), ["edited edited", "added m::copy"]);
}

#[test]
fn a_test_is_edited_through_its_helpers() {
    let old =
        "fn data() -> u8 { 1 } fn check() { data(); } #[test] fn t() { check() } #[test] fn u() {}";
    assert_eq!(changed(old, &old.replace('1', "2")), ["edited t"]);
}

#[test]
fn a_new_entry_of_a_macro_may_be_a_test() {
    assert_eq!(
        changed("cases! { empty: 0, }", "cases! { empty: 0, full: 9, }"),
        ["added full"]
    );
}

#[test]
fn only_doc_examples_that_run_and_differ_count() {
    let old = "/// ```\n/// a();\n/// ```\nfn a() {}";
    let new = "/// ```\n/// a(); // why\n/// ```\nfn a() {}\nimpl S {\n /// ```no_run\n /// b();\n /// ```\n \
               /// ```rust\n /// # use x::y;\n /// c()?;\n /// # Ok::<(), E>(())\n /// ```\n fn c() {}\n}";
    let [example] = &doctests::changed(&parse(old), &parse(new))[..] else {
        panic!("expected one example")
    };
    assert_eq!((example.line, example.item.join("::")), (9, "S::c".into()));
    let test = example.as_test("t").unwrap();
    assert!(
        test.contains("\nuse x::y;\n") && test.contains("main().unwrap();"),
        "{test}"
    );
}
