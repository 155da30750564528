//! Knockouts that replace the body of a function, or the value of a constant.
//!
//! The replacement returns a value and never throws, so only a test that checks something fails.

use super::names::Sort;
use super::tree::{Grammar, Node, Source};
use crate::lang::edit::TextEdit;
use crate::lang::{Knockout, KnockoutKind, is_one_of};

/// For each definition outside a function: its knockouts, each with the hash of the definition.
pub fn all(source: &Source) -> Vec<(Knockout, u64)> {
    let lists = source
        .root
        .walk(|it| !it.is_function())
        .filter(|it| it.is_list());
    let mut found = Vec::new();
    for (list, element) in lists.flat_map(|list| list.children.iter().map(move |it| (list, it))) {
        let Some(definition) = source.definition(element) else {
            continue;
        };
        let (name, Some(value)) = (definition.names[0], definition.value) else {
            continue;
        };
        let edits = match definition.sort {
            Sort::Function if !is_one_of(name, "__init__ __new__ constructor") => {
                bodies(source, element, value)
            }
            Sort::Value
                if std::ptr::eq(list, source.top()) || source.grammar == Grammar::Python =>
            {
                Vec::from_iter(other_value(source, value))
            }
            _ => continue,
        };
        for (at, edit) in edits.into_iter().enumerate() {
            let is_extra = at > 0 || definition.sort == Sort::Value;
            let knockout = Knockout {
                only_if_tested: is_extra.then(|| name.into()),
                ..Knockout::new(KnockoutKind::Body, value.range.clone(), vec![edit])
            };
            found.push((knockout, value.hash));
        }
    }
    found
}

/// One edit that returns nothing or zero and, if the function has a result, one that returns
/// something else.
fn bodies(source: &Source, definition: &Node, function: &Node) -> Vec<TextEdit> {
    let Some(body) = function.get("body") else {
        return Vec::new();
    };
    let own = || body.walk(|it| !it.is_function());
    let is_block = body.is("block statement_block");
    let is_placeholder = |it: &Node| {
        it.is("pass_statement raise_statement throw_statement") || it.child("ellipsis").is_some()
    };
    if is_block && body.statements().iter().all(is_placeholder) {
        return Vec::new();
    }
    let has_result =
        !is_block || own().any(|it| it.kind == "return_statement" && it.named().count() > 0);
    let results = |values: [&str; 2]| {
        Vec::from_iter(
            values
                .into_iter()
                .take(1 + usize::from(has_result))
                .map(String::from),
        )
    };
    let start = body.range.start + 1;
    let replace = |text| TextEdit::new(body.range.clone(), text);
    match source.grammar {
        Grammar::Python if own().any(|it| it.kind == "yield") => {
            // A context manager or a fixture must yield once.
            let header = &source.text[definition.range.start..body.range.start];
            let must_yield = header.contains("contextmanager") || header.contains("fixture");
            vec![replace(
                if must_yield { "yield" } else { "return; yield" }.to_owned(),
            )]
        }
        Grammar::Python => results(["return None", "return True"])
            .into_iter()
            .map(replace)
            .collect(),
        Grammar::Go => {
            let returns = go_results(source, function).into_iter();
            Vec::from_iter(
                returns.map(|it| TextEdit::insert(start, format!(" if true {{ return {it} }};"))),
            )
        }
        grammar => {
            let is_typed = grammar != Grammar::JavaScript;
            let edit = |value: String| match (is_block, is_typed) {
                (false, false) => replace(value),
                (false, true) => replace(format!("({value} as any)")),
                (true, false) => replace(format!("{{ return {value}; }}")),
                // The rest stays reachable, or a type checker would find its imports unused.
                (true, true) => TextEdit::insert(
                    start,
                    format!(" if (true as boolean) return {value} as any;"),
                ),
            };
            results(["undefined", "true"])
                .into_iter()
                .map(edit)
                .collect()
        }
    }
}

/// The zero values of a Go function's results, and then other values if there are simple ones.
fn go_results(source: &Source, function: &Node) -> Vec<String> {
    let types = match function.get("result") {
        Some(list) if list.kind == "parameter_list" => {
            Vec::from_iter(list.named().flat_map(|it| {
                let names = it.children.iter().filter(|it| it.field == "name").count();
                std::iter::repeat_n(source.of(it.get("type").unwrap_or(it)), names.max(1))
            }))
        }
        result => Vec::from_iter(result.map(|it| source.of(it))),
    };
    let values = |of: &str| match of {
        "bool" => ["false", "true"].map(String::from),
        "string" => ["\"\"", "\"misfire\""].map(String::from),
        "error" => ["nil", "nil"].map(String::from),
        _ if is_one_of(of.trim_end_matches(char::is_numeric), "int uint float") => {
            ["0", "1"].map(String::from)
        }
        _ if of.starts_with('*') => [(); 2].map(|()| format!("new({})", &of[1..])),
        _ => [(); 2].map(|()| format!("*new({of})")),
    };
    let list = |at: usize| Vec::from_iter(types.iter().map(|it| values(it)[at].clone())).join(", ");
    let mut lists = vec![list(0), list(1)];
    lists.dedup();
    lists
}

/// Another literal of the same type.
fn other_value(source: &Source, value: &Node) -> Option<TextEdit> {
    let value = match &value.children[..] {
        [only] if value.kind == "expression_list" => only,
        _ => value,
    };
    let is_python = source.grammar == Grammar::Python;
    let other = match value.kind {
        "integer" | "float" | "number" | "int_literal" | "float_literal" => {
            format!("({} + 1)", source.of(value))
        }
        "string" | "interpreted_string_literal" => "\"misfire\"".into(),
        "true" => if is_python { "False" } else { "false" }.into(),
        "false" => if is_python { "True" } else { "true" }.into(),
        _ => return None,
    };
    Some(TextEdit::new(value.range.clone(), other))
}
