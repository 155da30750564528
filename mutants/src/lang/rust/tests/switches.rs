use super::parse;
use crate::lang::rust::diff;
use crate::lang::rust::switch::{self, Blame, Form, Switched, Wanted};

fn forms(old: &str, new: &str) -> Vec<Form> {
    let new = parse(new);
    let pieces = diff::pieces(&parse(old), &new);
    pieces
        .iter()
        .map(|piece| switch::best_form(&new, &piece.edits))
        .collect()
}

fn weave(old: &str, new: &str) -> Switched {
    let new = parse(new);
    let pieces = diff::pieces(&parse(old), &new);
    let wanted = pieces.iter().enumerate().map(|(id, piece)| Wanted {
        id,
        edits: piece.edits.iter().collect(),
        form: Form::Switch,
    });
    let switched = switch::weave(&new, 0, &wanted.collect::<Vec<_>>(), &[]);
    parse(&switched.text);
    switched
}

#[test]
fn what_the_compiler_acts_on_is_not_switched() {
    assert_eq!(
        forms("fn f() { a(1); }", "fn f() { a(2); }"),
        [Form::Switch]
    );
    assert_eq!(
        forms("const fn f() { a(1); }", "const fn f() { a(2); }"),
        [Form::Marker]
    );
    assert_eq!(forms("fn f(a: u8) {}", "fn f(a: u16) {}"), [Form::Marker]);
    assert_eq!(
        forms(
            "fn f() { let a = 1; fn g() {} g(); }",
            "fn f() { let a = 2; fn g() {} g(); }"
        ),
        [Form::Probe]
    );
}

#[test]
fn items_at_the_end_of_a_block_stay_outside_the_switch() {
    let [old, new] = [1, 2].map(|n| format!("fn f() {{ let a = {n}; g(a); fn g(_: u8) {{}} }}"));
    assert_eq!(forms(&old, &new), [Form::Switch]);
    assert_eq!(weave(&old, &new).text.matches("fn g").count(), 1);
}

#[test]
fn every_line_keeps_its_number() {
    let text = weave(
        "fn f() {\n a(\"x\ny\", // why\n 1);\n z();\n}",
        "fn f() {\n b();\n z();\n}",
    )
    .text;
    assert_eq!(text.lines().position(|line| line.contains("z()")), Some(2));
}

#[test]
fn a_closure_that_would_capture_otherwise_exists_twice() {
    let text = weave(
        "fn f(tx: T) { run(move || { a(); }); }",
        "fn f(tx: T) { run(move || { a(); drop(tx); }); }",
    )
    .text;
    assert_eq!(text.matches("move ||").count(), 2, "{text}");
}

#[test]
fn an_error_is_blamed_on_the_mutant_whose_code_holds_it() {
    let switched = weave(
        "fn f() { one(); } fn g() { two(); }",
        "fn f() { } fn g() { }",
    );
    let at = switched.text.find("two").unwrap();
    assert!(
        matches!(switched.blame(&(at..at + 3)), Blame::Reverted(1, place) if place.is_reverted)
    );
}
