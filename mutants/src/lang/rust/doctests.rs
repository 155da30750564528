//! Examples in doc comments, rewritten as ordinary tests so that each run needs no rustdoc.

use std::collections::HashSet;

use itertools::Itertools;

use super::syntax::{self, ItemKind, RustFile};

/// `ExitCode` cannot be compared in older versions of Rust, but its text can.
const RUN_MAIN: &str = "::std::assert_eq!(\
    ::std::format!(\"{:?}\", ::std::process::Termination::report(main())), \
    ::std::format!(\"{:?}\", ::std::process::ExitCode::SUCCESS));";

/// An example that rustdoc would run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Example {
    /// The line of its opening code fence.
    pub line: u32,
    /// The path, within its file, of the item that it documents.
    pub item: Vec<String>,
    cfgs: Vec<String>,
    should_panic: bool,
    /// Its lines, hidden ones included.
    code: Vec<String>,
}

/// The examples of `new` whose code is not in `old`.
pub fn changed(old: &RustFile, new: &RustFile) -> Vec<Example> {
    let before: HashSet<_> = examples(old).iter().map(Example::normalized_code).collect();
    let mut changed = examples(new);
    changed.retain(|example| !before.contains(&example.normalized_code()));
    changed
}

pub fn examples(source: &RustFile) -> Vec<Example> {
    let mut examples = Vec::new();
    // The open code fence, and its example if rustdoc would run it.
    let mut open: Option<(&str, Option<Example>)> = None;
    let mut end = 0;
    for line in source.text.split_inclusive('\n') {
        end += line.len();
        let line = line.trim_start();
        let Some(doc) = line.strip_prefix("///").or(line.strip_prefix("//!")) else {
            open = None;
            continue;
        };
        let doc = doc.strip_prefix(' ').unwrap_or(doc).trim_end();
        let tags = doc.trim_start().trim_start_matches(['`', '~']);
        let fence = &doc.trim_start()[..doc.trim_start().len() - tags.len()];
        match &mut open {
            None if fence.len() >= 3 => {
                open = Some((fence, empty_example(source, end - line.len(), tags)))
            }
            Some((opened, example)) if fence.starts_with(*opened) && tags.is_empty() => {
                examples.extend(example.take());
                open = None;
            }
            Some((_, Some(example))) => example.code.push(without_hide_marker(doc)),
            _ => {}
        }
    }
    examples
}

fn empty_example(source: &RustFile, at: usize, tags: &str) -> Option<Example> {
    let tags = Vec::from_iter(tags.split([',', ' ']).filter(|tag| !tag.is_empty()));
    let runs = |tag: &&str| match tag.strip_prefix("ignore-") {
        Some(target) => !env!("MISFIRE_TARGET").contains(target),
        None => {
            matches!(*tag, "rust" | "should_panic" | "standalone_crate")
                || tag.starts_with("edition")
        }
    };
    if !tags.iter().all(runs) {
        return None;
    }
    let around = source.root.nodes_around(&(at..at + 1));
    let named = around
        .iter()
        .filter(|node| !matches!(node.kind(), None | Some(ItemKind::MacroCall)));
    Some(Example {
        line: source.line_of(at),
        item: named.map(|node| node.name().into()).collect(),
        cfgs: syntax::cfgs_of(&around),
        should_panic: tags.contains(&"should_panic"),
        code: Vec::new(),
    })
}

fn without_hide_marker(line: &str) -> String {
    match line.trim_start() {
        "#" => String::new(),
        escaped if escaped.starts_with("##") => escaped[1..].into(),
        trimmed => trimmed.strip_prefix("# ").unwrap_or(line).into(),
    }
}

impl Example {
    fn normalized_code(&self) -> String {
        let code = self.code.join("\n");
        syntax::to_one_line(&code)
            .unwrap_or(code)
            .split_whitespace()
            .collect()
    }

    /// A test called `name` that does what the example does. `None` if that would not parse.
    pub fn as_test(&self, name: &str) -> Option<String> {
        let is_crate_attribute =
            |line: &str| line.starts_with("#![") || line.starts_with("#[macro_use]");
        let lines = self.code.iter();
        let code = lines
            .filter(|it| !is_crate_attribute(it.trim_start()))
            .join("\n");
        let block = syntax::lex(&format!("{{{code}\n}}"))
            .and_then(syntax::parse::<syn::Block>)
            .ok()?;
        let has_main = block.stmts.iter().any(|statement| {
            matches!(statement, syn::Stmt::Item(syn::Item::Fn(it)) if it.sig.ident == "main")
        });
        let is_item = |it: &syn::Stmt| matches!(it, syn::Stmt::Item(_));
        let body = match has_main {
            // In a module, as at the top of a crate, inner modules reach its items by `super`.
            true if block.stmts.iter().all(is_item) => {
                format!(
                    "mod example {{\n{code}\npub fn misfire_run() {{ {RUN_MAIN} }}\n}}\nexample::misfire_run();"
                )
            }
            true => format!("{code}\n{RUN_MAIN}"),
            false if self.normalized_code().ends_with("(())") => {
                format!(
                    "fn main() -> ::std::result::Result<(), impl ::std::fmt::Debug> {{\n{code}\n}}\nmain().unwrap();"
                )
            }
            false => code,
        };
        let cfgs = String::from_iter(self.cfgs.iter().map(|cfg| format!("#[cfg({cfg})]\n")));
        let should_panic = String::from_iter(self.should_panic.then_some("#[should_panic]\n"));
        Some(format!(
            "#[test]\n{cfgs}{should_panic}fn {name}() {{\n{body}\n}}\n"
        ))
    }
}
