use super::parse;
use crate::lang::rust::diff;
use crate::lang::rust::switch::{self, Blame, Instrumented, Level, SwitchRequest};

fn levels(old: &str, new: &str) -> Vec<Level> {
    let new = parse(new);
    let pieces = diff::pieces(&parse(old), &new);
    pieces
        .iter()
        .map(|piece| switch::best_level(&new, &piece.edits))
        .collect()
}

fn instrument(old: &str, new: &str) -> Instrumented {
    let new = parse(new);
    let pieces = diff::pieces(&parse(old), &new);
    let wanted = pieces.iter().enumerate().map(|(id, piece)| SwitchRequest {
        id: id.into(),
        edits: piece.edits.iter().collect(),
        level: Level::Switch,
    });
    let switched = switch::instrument(&new, 0.into(), &wanted.collect::<Vec<_>>(), &[]);
    parse(&switched.text);
    switched
}

#[test]
fn compile_time_code_is_not_switched() {
    assert_eq!(
        levels("fn f() { a(1); }", "fn f() { a(2); }"),
        [Level::Switch]
    );
    assert_eq!(
        levels("const fn f() { a(1); }", "const fn f() { a(2); }"),
        [Level::Marker]
    );
    assert_eq!(levels("fn f(a: u8) {}", "fn f(a: u16) {}"), [Level::Marker]);
    assert_eq!(
        levels(
            "fn f() { let a = 1; fn g() {} g(); }",
            "fn f() { let a = 2; fn g() {} g(); }"
        ),
        [Level::Probe]
    );
}

#[test]
fn items_at_the_end_of_a_block_stay_outside_the_switch() {
    let [old, new] = [1, 2].map(|n| format!("fn f() {{ let a = {n}; g(a); fn g(_: u8) {{}} }}"));
    assert_eq!(levels(&old, &new), [Level::Switch]);
    assert_eq!(instrument(&old, &new).text.matches("fn g").count(), 1);
}

#[test]
fn every_line_keeps_its_number() {
    let text = instrument(
        "fn f() {\n a(\"x\ny\", // why\n 1);\n z();\n}",
        "fn f() {\n b();\n z();\n}",
    )
    .text;
    assert_eq!(text.lines().position(|line| line.contains("z()")), Some(2));
}

#[test]
fn a_closure_whose_captures_change_is_duplicated() {
    let text = instrument(
        "fn f(tx: T) { run(move || { a(); }); }",
        "fn f(tx: T) { run(move || { a(); drop(tx); }); }",
    )
    .text;
    assert_eq!(text.matches("move ||").count(), 2, "{text}");
}

#[test]
fn an_error_is_blamed_on_the_mutant_whose_code_holds_it() {
    let switched = instrument(
        "fn f() { one(); } fn g() { two(); }",
        "fn f() { } fn g() { }",
    );
    let at = switched.text.find("two").unwrap();
    assert!(
        matches!(switched.blame(&(at..at + 3)), Blame::Reverted(id, place) if id == 1 && place.is_reverted)
    );
}
