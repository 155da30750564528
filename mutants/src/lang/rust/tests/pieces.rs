use proptest::prelude::*;

use super::{apply, parse};
use crate::lang::Role;
use crate::lang::rust::diff;
use crate::lang::rust::manifest;

/// What each piece with this role leaves of `new`.
fn reverts(old: &str, new: &str, role: Role) -> Vec<String> {
    let new = parse(new);
    let pieces = diff::pieces_of_files(&[(&parse(old), &new)]);
    let chosen = pieces[0].iter().filter(|piece| piece.role == role);
    chosen.map(|piece| apply(&new, &piece.edits)).collect()
}

#[test]
fn comments_docs_lints_and_layout_give_no_piece() {
    let old = "use a::{b, c}; use std::fmt; fn f(x: u8) -> u8 { match x { 0 => g(1, 2), _ => x } }";
    let new = "\u{feff}//! É\r\nuse a::c;\r\nuse a::b;\r\nuse core::fmt;\r\n/// Docs.\r\n#[inline]\r\n#[allow(unused)]\r\n\
               fn f(\r\n x: u8,\r\n) -> u8 {\r\n // why\r\n match x { 0 => { g(1, 2,) } _ => x, } }";
    assert_eq!(diff::pieces(&parse(old), &parse(new)).len(), 0);
}

#[test]
fn test_code_gives_no_piece() {
    let new = "fn f() { #[cfg(test)] hook(); } #[cfg(all(test, unix))] mod t { fn g() {} } \
               #[tokio::test] async fn h() {} #[cfg(test)] use a::b;";
    assert_eq!(diff::pieces(&parse("fn f() {}"), &parse(new)).len(), 0);
}

#[test]
fn separate_edits_are_separate_pieces() {
    assert_eq!(
        reverts(
            "fn f() { a(); if x < 1 { b(); } c(); }",
            "fn f() { z(); a(); if x <= 1 { b(); y(); } }",
            Role::Fix
        ),
        [
            "fn f() { a(); if x <= 1 { b(); y(); } }",
            "fn f() { z(); a(); if x < 1 { b(); y(); } }",
            "fn f() { z(); a(); if x <= 1 { b(); } }",
            "fn f() { z(); a(); if x <= 1 { b(); y(); } c(); }",
        ]
    );
}

#[test]
fn a_moved_statement_is_one_piece() {
    let old = "fn f() { a(); b(); c(); }";
    assert_eq!(reverts(old, "fn f() { b(); c(); a(); }", Role::Fix), [old]);
}

#[test]
fn items_that_take_effect_implicitly_are_fixes_and_the_rest_stay() {
    let old = "struct S; trait T { fn a(&self) {} } impl T for S {} fn gone() {}";
    let new = "#[derive(Debug)] pub struct S; trait T { fn a(&self) {} fn b(&self); } \
               impl T for S { fn a(&self) { x() } fn b(&self) {} } impl Drop for S { fn drop(&mut self) {} } fn came() {}";
    let fixes = reverts(old, new, Role::Fix);
    assert_eq!(fixes.len(), 2, "{fixes:?}");
    assert!(
        !fixes[0].contains("x()") && !fixes[1].contains("Drop"),
        "{fixes:?}"
    );
    assert_eq!(reverts(old, new, Role::Added).len(), 4);
    assert!(reverts(old, new, Role::Deleted)[0].contains("fn gone() {}"));
}

#[test]
fn code_required_by_a_new_or_deleted_member_is_not_a_fix() {
    let old = "enum E { A } struct S { a: u8 } fn new() -> S { S { a: 0 } } \
               fn f(e: E) -> u8 { match e { E::A => 0 } } fn g(e: E) { match e { E::A => {} } }";
    let new = "enum E { A, B(u8) } struct S { a: u8, b: B } fn new() -> S { let (b, _) = pair(); S { a: 0, b } } \
               fn f(e: E) -> u8 { match e { E::A => 0, E::B(n) => n } } fn g(e: E) { match e { E::A | E::B(_) => {} } }";
    assert_eq!(reverts(old, new, Role::Fix), [""; 0]);
    assert_eq!(
        reverts(new, old, Role::Fix).len(),
        1,
        "only the `let` is left"
    );

    let held = old
        .replace("a: u8", "a: u8, _held: H")
        .replace("a: 0", "a: 0, _held: hold()");
    assert_eq!(reverts(old, &held, Role::Fix).len(), 1);
    let guarded = old.replace("E::A => 0", "E::A if idle() => 1, E::A => 0");
    assert_eq!(reverts(old, &guarded, Role::Fix).len(), 1);
    let [old, chosen] = [old, new].map(|code| {
        code.replace("=> 0", "=> 0, _ => 9")
            .replace("_ => 9, E::B(n) => n", "E::B(n) => n, _ => 9")
    });
    assert_eq!(reverts(&old, &chosen, Role::Fix).len(), 1);
}

#[test]
fn importing_a_name_from_elsewhere_is_a_fix() {
    assert_eq!(
        reverts("use a::{M, N};", "use a::N; use b::M;", Role::Fix),
        ["use a::M; use a::N;"]
    );
}

#[test]
fn all_pieces_together_give_the_old_code() {
    let versions = [
        "struct P { a: u8, b: u8 } fn f(p: P) -> P { match p.a { 0 => p, _ => P { a: 1, b: 2 } } }",
        "struct P { b: u8, a: u8, c: u8 } fn f(p: P) -> P { match p.a { 0 if p.b > 1 => { log(); p } 1 => p, _ => P { c: 0, ..p } } }",
        "struct P { a: u16 } fn f(p: P, n: u8) -> P { let g = |x| x + n; for _ in 0..g(1) { h(\"a\nb\") } p }",
        "struct P {} const fn f() -> P { P {} }",
        "struct P(u8); async fn f() { let Some(x) = g().await else { return }; spawn(async move { x }); }",
        "struct P; fn f() {}",
    ];
    for old in versions.map(parse) {
        for new in versions.map(parse) {
            let pieces = diff::pieces(&old, &new);
            pieces
                .iter()
                .for_each(|piece| _ = apply(&new, &piece.edits));
            let back = parse(&apply(&new, pieces.iter().flat_map(|piece| &piece.edits)));
            let tokens = |source: &crate::lang::rust::syntax::RustFile| {
                source
                    .code_tokens(&source.root.range)
                    .join(" ")
                    .replace('\n', " ")
            };
            assert_eq!(tokens(&back), tokens(&old), "from {}", new.text);
        }
    }
}

#[test]
fn a_deleted_item_is_restored_in_place_of_an_added_one() {
    let (old, new) = (
        parse("mod m {\n    fn gone() {}\n}"),
        parse("mod m {\n    fn came() {}\n}"),
    );
    let pieces = diff::pieces(&old, &new);
    assert_eq!(
        apply(&new, pieces.iter().flat_map(|piece| &piece.edits)),
        "mod m { fn gone() {} }"
    );
}

#[test]
fn rust_2015_is_read() {
    let old = "trait T { fn f(u8, &str); } fn g(async: u8) -> R { try!(h(async)); Ok(()) }";
    assert_eq!(
        reverts(old, &old.replace("Ok(", "i(); Ok("), Role::Fix),
        [old]
    );
}

#[test]
fn a_fix_inside_a_moved_function_is_found() {
    let (old, empty) = (parse("fn f() { a(); }"), parse(""));
    let new = parse("fn f() { a(); b(); }");
    let files = [(&old, &empty), (&empty, &new)];
    let mut pieces = diff::pieces_of_files(&files).remove(1);
    pieces.retain(|piece| piece.role == Role::Fix);
    let [piece] = &pieces[..] else {
        panic!("expected one fix, in the second file")
    };
    assert_eq!(apply(&new, &piece.edits), old.text);
}

#[test]
fn only_a_changed_dependency_is_a_fix_of_a_manifest() {
    let old = "[package]\nversion = '1.0.0'\n[dependencies]\na = '1'\nb = '1'\nc = '1'\nd = '1'\n";
    let new = "[package]\nversion = '1.0.1'\n[dependencies]\na = { version = '1' }\nb = '2'\n\
               c = { version = '1', features = ['x'] }\ne = '1'\n[dev-dependencies]\nf = '1'\n";
    let pieces = manifest::pieces(old, new).unwrap();
    let roles: Vec<_> = pieces
        .iter()
        .map(|piece| (piece.defines.first().unwrap().as_str(), piece.role))
        .collect();
    assert_eq!(
        roles,
        [
            ("b", Role::Fix),
            ("c", Role::Added),
            ("d", Role::Deleted),
            ("e", Role::Added)
        ]
    );
    let reverted = crate::lang::edit::apply(new, &pieces[0].edits).text;
    assert_eq!(reverted, new.replace("'2'", "'1'"));
}

/// A function of random nested statements.
fn function() -> impl Strategy<Value = String> {
    let simple = [
        "a();",
        "b(1);",
        "b(2);",
        "let x = c();",
        "return;",
        "// why\n",
        "\n",
    ];
    let simple = proptest::sample::select(simple.to_vec()).prop_map(String::from);
    let block = |statement| {
        proptest::collection::vec(statement, 0..4).prop_map(|it: Vec<String>| it.join(" "))
    };
    let statement = simple.prop_recursive(2, 12, 4, move |inner| {
        (0..4, block(inner)).prop_map(|(kind, body)| match kind {
            0 => format!("if x {{ {body} }}"),
            1 => format!("while y {{\n{body}\n}}"),
            2 => format!("run(|| {{ {body} }});"),
            _ => format!("match x {{ 0 => {{ {body} }} _ => d(), }};"),
        })
    });
    block(statement.boxed()).prop_map(|body| format!("fn f() {{\n{body}\n}}"))
}

proptest! {
    #[test]
    fn each_piece_parses_and_all_pieces_give_the_old_code(old in function(), new in function()) {
        let (old, new) = (parse(&old), parse(&new));
        let pieces = diff::pieces(&old, &new);
        pieces.iter().for_each(|piece| _ = apply(&new, &piece.edits));
        let edits = pieces.iter().flat_map(|piece| &piece.edits);
        let reverted = parse(&crate::lang::edit::apply(&new.text, edits).text);
        prop_assert_eq!(reverted.code_tokens(&reverted.root.range), old.code_tokens(&old.root.range));
    }
}
