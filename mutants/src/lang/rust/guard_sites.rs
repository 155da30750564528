//! Finds each `guard!("…")` in a file, whatever `cfg` it is under.
//!
//! It reads tokens, not syntax, so it also finds guards inside macros such as `select!`.

use proc_macro2::{Delimiter, LineColumn, TokenStream, TokenTree};

use super::modules::LexedFile;
use super::syntax::{is_punct, string_argument};

#[derive(Debug)]
pub struct GuardSite {
    pub name: String,
    /// For a guard in a condition, the lines of the `if` or `while` up to the end of its block.
    pub lines: [u32; 2],
    /// The hunk of a unified diff that replaces the guard with `false`.
    pub hunk: String,
}

pub fn find(file: &LexedFile) -> Vec<GuardSite> {
    let mut found = Vec::new();
    if file.text.contains("guard") {
        find_in(&file.text, file.tokens.clone(), None, &mut found);
    }
    found
}

/// If `stream` is inside a condition, `outer` is the lines of its `if` or `while`.
fn find_in(text: &str, stream: TokenStream, outer: Option<[u32; 2]>, found: &mut Vec<GuardSite>) {
    use TokenTree::{Group, Ident};
    let tokens = Vec::from_iter(stream);
    let mut condition = None;
    for at in 0..tokens.len() {
        let current = condition.filter(|(block, _)| at < *block);
        let lines = current.map(|(_, lines)| lines).or(outer);
        match &tokens[at..] {
            [Ident(word), ..] if word == "if" || word == "while" => {
                condition = block_of_condition(&tokens, at)
            }
            [Ident(word), bang, Group(argument), ..] if word == "guard" && is_punct(bang, '!') => {
                let (start, end) = (path_start(&tokens, at), argument.span().end());
                found.extend(string_argument(argument).map(|name| GuardSite {
                    name,
                    lines: lines.unwrap_or([start.line as u32, end.line as u32]),
                    hunk: replace_with_false(text, start, end),
                }));
            }
            [Group(group), ..] => {
                let lines = lines.filter(|_| group.delimiter() != Delimiter::Brace);
                find_in(text, group.stream(), lines, found);
            }
            _ => {}
        }
    }
}

fn replace_with_false(text: &str, start: LineColumn, end: LineColumn) -> String {
    let old = Vec::from_iter(text.lines().take(end.line).skip(start.line - 1));
    let before: String = old[0].chars().take(start.column).collect();
    let after: String = old[old.len() - 1].chars().skip(end.column).collect();
    let removed: String = old.iter().map(|line| format!("-{line}\n")).collect();
    let (line, count) = (start.line, old.len());
    format!("@@ -{line},{count} +{line},1 @@\n{removed}+{before}false{after}\n")
}

/// For the `if` or `while` at `at`: the index of its block, and its lines up to the end of that block.
fn block_of_condition(tokens: &[TokenTree], at: usize) -> Option<(usize, [u32; 2])> {
    let mut in_pattern = false;
    for index in at + 1..tokens.len() {
        match &tokens[index..] {
            [TokenTree::Ident(word), ..] if word == "let" => in_pattern = true,
            // The `if` of a match arm has no block.
            [a, b, ..] if is_punct(a, '=') && is_punct(b, '>') => return None,
            [token, ..] if is_punct(token, '=') => in_pattern = false,
            [token, ..] if is_punct(token, ';') => return None,
            [TokenTree::Group(block), ..]
                if block.delimiter() == Delimiter::Brace && !in_pattern =>
            {
                let lines = [tokens[at].span().start().line, block.span().end().line];
                return Some((index, lines.map(|line| line as u32)));
            }
            _ => {}
        }
    }
    None
}

/// Where a macro's path begins, as in `misfire_points::guard`.
fn path_start(tokens: &[TokenTree], mut at: usize) -> LineColumn {
    while at >= 2 && tokens[at - 2..at].iter().all(|token| is_punct(token, ':')) {
        at -= 2;
        match tokens[..at].last() {
            Some(TokenTree::Ident(word)) if word != "if" && word != "while" && word != "return" => {
                at -= 1
            }
            _ => break,
        }
    }
    tokens[at].span().start()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guards(text: &str) -> Vec<String> {
        let (text, tokens) = (text.into(), text.parse().unwrap());
        let found = find(&LexedFile { text, tokens });
        Vec::from_iter(
            found
                .iter()
                .map(|site| format!("{} {:?}", site.name, site.lines)),
        )
    }

    #[test]
    fn comments_strings_and_other_macros_are_ignored() {
        let text = r##"
            // guard!("a")
            /* /* guard!("b") */ */
            /// guard!("c")
            fn f() { let _ = (r#"guard!("d")"#, "guard!(\"e\")", '"'); my_guard!("f"); guard!(let Some(x) = y); }
            #[cfg(windows)] fn g() -> bool { guard!(r"real",) }
        "##;
        assert_eq!(guards(text), ["real [6, 6]"]);
    }

    #[test]
    fn a_guard_in_a_condition_spans_its_block() {
        let text = "fn f() {
            if x
                && !(guard!(\"a\")) {
                guard!(\"b\");
            } else {
            }
            match x { 1 if guard!(\"c\") => {
            } }
            if let S { x } = s && guard!(\"d\") {
            }
        }";
        assert_eq!(
            guards(text),
            ["a [2, 5]", "b [4, 4]", "c [7, 7]", "d [9, 10]"]
        );
    }
}
