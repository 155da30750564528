use super::{apply, parse};
use crate::lang::rust::diff;
use crate::lang::rust::exemptions;
use crate::lang::rust::knockouts;
use crate::lang::rust::syntax::RustFile;
use crate::lang::{Knockout, KnockoutKind};

/// `kind: what is left of the body`.
fn describe(source: &RustFile, found: &[Knockout]) -> Vec<String> {
    let describe = |knockout: &Knockout| {
        let text = apply(source, &knockout.edits);
        let body = text[text.find('{').unwrap() + 1..text.len() - 1].trim();
        format!("{}: {body}", knockout.kind).trim().to_owned()
    };
    found.iter().map(describe).collect()
}

fn all(body: &str) -> Vec<String> {
    let source = parse(&format!("async fn f() {{ {body} }}"));
    describe(&source, &knockouts::all(&source, |_| true))
}

fn added(old: &str, new: &str) -> Vec<String> {
    let [old, new] = [old, new].map(|body| parse(&format!("fn f() {{ {body} }}")));
    describe(&new, &new_safeguards(&old, &new))
}

fn new_safeguards(old: &RustFile, new: &RustFile) -> Vec<Knockout> {
    let mut found = knockouts::added(old, new, &diff::pieces(old, new), |_| false);
    found.retain(|it| !it.is_old && it.kind != KnockoutKind::Body);
    found
}

#[test]
fn adjacent_statements_are_removed_one_at_a_time() {
    assert_eq!(
        all("let x = a(); b(x); c()"),
        [
            "statement: let x = a(); c()",
            "statement: let x = a(); b(x);"
        ]
    );
    assert_eq!(
        all("let n = n.min(9); let m = n.min(9);"),
        ["statement: let m = n.min(9);"]
    );
}

#[test]
fn an_early_return_and_each_operand_of_its_condition_are_removed() {
    assert_eq!(
        all("if a || b { return; }"),
        [
            "early-return:",
            "condition: if b { return; }",
            "condition: if a { return; }"
        ]
    );
    assert_eq!(
        all("check()?;"),
        ["statement:", "early-return: let _ = check();"]
    );
}

#[test]
fn a_formatter_keeps_its_question_marks() {
    assert_eq!(all("f.write_str(\"a\")?;"), ["statement:"]);
}

#[test]
fn a_wait_on_a_handle_is_removed_but_its_work_stays() {
    assert_eq!(all("let _ = task.await;"), ["await:"]);
    assert_eq!(
        all("spawn(work()).await?;"),
        ["await: let _ = spawn(work());"]
    );
    assert_eq!(all("thread.join().unwrap();"), ["await:"]);
}

#[test]
fn a_timeout_is_extended_to_a_year() {
    let year = "::std::time::Duration::from_secs(31_536_000)";
    assert_eq!(
        all("let r = timeout(CAP, a()).await;"),
        [format!("timeout: let r = timeout({year}, a()).await;")]
    );
    assert_eq!(
        all("let r = rx.recv_timeout(CAP);"),
        [format!("timeout: let r = rx.recv_timeout({year});")]
    );
    assert!(
        all("select! { _ = sleep(CAP) => {} _ = a() => {} };")
            .iter()
            .any(|it| it.contains(&format!("sleep({year})")))
    );
}

#[test]
fn a_lock_is_released_early_and_taken_again_where_needed() {
    assert_eq!(
        all("let g = m.lock(); let n = *g; let w = work(); let k = *g;"),
        [
            "lock: let g = m.lock(); let n = *g; ::std::mem::drop(g); let w = work(); let g = m.lock(); let k = *g;"
        ]
    );
}

#[test]
fn a_drop_body_is_removed_whole_and_line_by_line() {
    let source = parse("impl Drop for S { fn drop(&mut self) { a(); b(); } }");
    let mut found = describe(&source, &knockouts::all(&source, |name| name == "S::drop"));
    found.sort();
    assert_eq!(
        found,
        [
            "drop: fn drop(&mut self) { }",
            "statement: fn drop(&mut self) { a(); }",
            "statement: fn drop(&mut self) { b(); }"
        ]
    );
}

#[test]
fn a_drop_that_only_gained_a_line_is_not_emptied() {
    let [old, new] = ["a();", "a(); b();"].map(|body| {
        parse(&format!(
            "impl Drop for S {{ fn drop(&mut self) {{ {body} }} }}"
        ))
    });
    let found = new_safeguards(&old, &new);
    assert_eq!(
        describe(&new, &found),
        ["statement: fn drop(&mut self) { a(); }"]
    );
}

#[test]
fn logging_is_left_alone() {
    assert_eq!(
        all(
            "log::warn!(\"a\"); if a && b { eprintln!(\"b\"); } let _s = info_span!(\"c\").entered();"
        ),
        [""; 0]
    );
}

#[test]
fn a_change_has_knockouts_only_for_what_it_added() {
    assert_eq!(
        added("a(); b();", "a(); c(); b();"),
        ["statement: a(); b();"]
    );
    assert_eq!(
        added("if x { a(); }", "if x && y { a(); }").last().unwrap(),
        "condition: if x { a(); }"
    );
    assert!(
        !added("if x { a(); }", "if x && y { a(); }").contains(&"condition: if y { a(); }".into())
    );
}

#[test]
fn reordered_statements_are_swapped_back() {
    assert_eq!(
        added("a(); b(); c(); d();", "b(); a(); d(); c();"),
        ["swap: a(); b(); d(); c();", "swap: b(); a(); c(); d();"]
    );
}

#[test]
fn an_exemption_covers_its_line_or_what_follows_and_needs_a_reason() {
    let source = parse(
        "fn f() {\n a(); // misfire: skip one\n // misfire: skip: two\n if b {\n c(\"// misfire: skip\");\n }\n}",
    );
    let found = exemptions::find(&source).unwrap();
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| (it.covers.clone(), &*it.reason))),
        [(2..=2, "one"), (4..=6, "two")]
    );
    assert_eq!(
        exemptions::find(&parse("fn f() {\n a(); // misfire: skip\n}"))
            .unwrap_err()
            .line,
        2
    );
}
