//! Finds each `guard!("…")` in a crate's source, whatever `cfg` it lies under.
//!
//! It reads tokens, not syntax, so it also sees into macros such as `cfg_if!` and `select!`. It follows
//! `mod` and `include!`, so a stray `.rs` file that no crate uses adds nothing.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use proc_macro2::{Delimiter, Group, LineColumn, TokenStream, TokenTree};

use crate::report::Site;

#[derive(Debug)]
pub struct Written {
    pub name: String,
    pub site: Site,
    pub diff: String,
}

/// The guards of the crates that begin at `crate_roots`, with their files named from `root`.
pub fn scan(root: &Path, crate_roots: &[PathBuf]) -> Vec<Written> {
    let mut pending: Vec<_> = crate_roots
        .iter()
        .map(|path| Module::owning_its_folder(path.clone()))
        .collect();
    let (mut seen, mut guards) = (BTreeSet::new(), Vec::new());
    while let Some(module) = pending.pop() {
        // A file for another platform may be missing, or not even lex: the compiler never reads it.
        let Ok(real) = module.path.canonicalize() else {
            continue;
        };
        let Some(Ok(text)) = seen
            .insert(real)
            .then(|| std::fs::read_to_string(&module.path))
        else {
            continue;
        };
        let path = tidy(&module.path);
        let name = path.strip_prefix(root).unwrap_or(&path).to_string_lossy();
        let file = File::read(&name, &text, &module);
        guards.extend(file.guards);
        pending.extend(file.modules);
    }
    guards.sort_by(|a, b| a.site.cmp(&b.site));
    guards
}

/// `path` without `.` and `..`.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if tidied.file_name().is_some() => drop(tidied.pop()),
            Component::CurDir => {}
            part => tidied.push(part),
        }
    }
    tidied
}

#[derive(Debug)]
struct Module {
    path: PathBuf,
    /// Where the files of its modules are.
    children: PathBuf,
}

impl Module {
    fn owning_its_folder(path: PathBuf) -> Self {
        Self {
            children: path.parent().unwrap_or(Path::new("")).to_owned(),
            path,
        }
    }
}

struct File<'a> {
    name: &'a str,
    lines: Vec<&'a str>,
    folder: &'a Path,
    guards: Vec<Written>,
    /// Every file that a `mod` may mean.
    modules: Vec<Module>,
}

impl<'a> File<'a> {
    fn read(name: &'a str, text: &'a str, module: &'a Module) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let folder = module.path.parent().unwrap_or(Path::new(""));
        let mut file = Self {
            name,
            lines: text.lines().collect(),
            folder,
            guards: Vec::new(),
            modules: Vec::new(),
        };
        if ["guard", "mod", "include"]
            .iter()
            .any(|word| text.contains(word))
        {
            file.walk(
                text.parse().unwrap_or_default(),
                &module.children,
                folder,
                None,
            );
        }
        file
    }

    /// `paths` is where a `#[path]` starts from. `within` is the lines of the `if` whose condition this is.
    fn walk(
        &mut self,
        stream: TokenStream,
        children: &Path,
        paths: &Path,
        within: Option<[u32; 2]>,
    ) {
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut condition: Option<(usize, [u32; 2])> = None;
        let mut path_attributes = Vec::new();
        let mut at = 0;
        while at < tokens.len() {
            let lines = condition
                .filter(|(block, _)| at < *block)
                .map(|(_, lines)| lines)
                .or(within);
            match &tokens[at..] {
                [TokenTree::Ident(word), ..] if word == "if" || word == "while" => {
                    condition = branch(&tokens, at)
                }
                [
                    TokenTree::Ident(word),
                    TokenTree::Punct(bang),
                    TokenTree::Group(args),
                    ..,
                ] if bang.as_char() == '!' => match only_string(args) {
                    Some(name) if word == "guard" => {
                        self.guard(name, path_start(&tokens, at), args.span().end(), lines)
                    }
                    Some(path) if word == "include" => self
                        .modules
                        .push(Module::owning_its_folder(self.folder.join(path))),
                    _ => {}
                },
                [TokenTree::Punct(hash), TokenTree::Group(attribute), ..]
                    if hash.as_char() == '#' =>
                {
                    find_paths(attribute, &mut path_attributes);
                    at += 1;
                }
                [TokenTree::Ident(word), TokenTree::Ident(name), body, ..] if word == "mod" => {
                    let name = name.to_string();
                    self.module(
                        name.trim_start_matches("r#"),
                        body,
                        std::mem::take(&mut path_attributes),
                        children,
                        paths,
                    );
                    at += 2;
                }
                [TokenTree::Group(group), ..] => {
                    let lines = lines.filter(|_| group.delimiter() != Delimiter::Brace);
                    self.walk(group.stream(), children, paths, lines);
                }
                _ => {}
            }
            at += 1;
        }
    }

    fn module(
        &mut self,
        name: &str,
        body: &TokenTree,
        attributes: Vec<PathAttribute>,
        children: &Path,
        paths: &Path,
    ) {
        if let TokenTree::Group(body) = body {
            let folder = attributes.first().map_or_else(
                || children.join(name),
                |attribute| paths.join(&attribute.path),
            );
            return self.walk(body.stream(), &folder, &folder, None);
        }
        if attributes.iter().all(|attribute| attribute.conditional) {
            let folder = children.join(name);
            for path in [children.join(format!("{name}.rs")), folder.join("mod.rs")] {
                self.modules.push(Module {
                    path,
                    children: folder.clone(),
                });
            }
        }
        self.modules.extend(
            attributes
                .iter()
                .map(|attribute| Module::owning_its_folder(paths.join(&attribute.path))),
        );
    }

    fn guard(
        &mut self,
        name: String,
        start: LineColumn,
        end: LineColumn,
        branch: Option<[u32; 2]>,
    ) {
        let old = &self.lines[start.line - 1..end.line];
        let before: String = old[0].chars().take(start.column).collect();
        let after: String = old[old.len() - 1].chars().skip(end.column).collect();
        let removed: String = old.iter().map(|line| format!("-{line}\n")).collect();
        let (file, line) = (self.name, start.line);
        let diff = format!(
            "--- a/{file}\n+++ b/{file}\n@@ -{line},{} +{line},1 @@\n{removed}+{before}false{after}\n",
            old.len()
        );
        let lines = branch.unwrap_or([start.line as u32, end.line as u32]);
        self.guards.push(Written {
            name,
            site: Site {
                file: file.into(),
                lines,
            },
            diff,
        });
    }
}

/// For the `if` or `while` at `at`: the index of its block, and its lines up to that block's end.
fn branch(tokens: &[TokenTree], at: usize) -> Option<(usize, [u32; 2])> {
    let mut in_pattern = false;
    for (index, token) in tokens.iter().enumerate().skip(at + 1) {
        match (token, tokens.get(index + 1)) {
            (TokenTree::Ident(word), _) if word == "let" => in_pattern = true,
            // The `if` of a match arm has no block.
            (TokenTree::Punct(a), Some(TokenTree::Punct(b)))
                if (a.as_char(), b.as_char()) == ('=', '>') =>
            {
                return None;
            }
            (TokenTree::Punct(punct), _) if punct.as_char() == '=' => in_pattern = false,
            (TokenTree::Punct(punct), _) if punct.as_char() == ';' => return None,
            (TokenTree::Group(block), _)
                if block.delimiter() == Delimiter::Brace && !in_pattern =>
            {
                return Some((
                    index,
                    [
                        tokens[at].span().start().line as u32,
                        block.span().end().line as u32,
                    ],
                ));
            }
            _ => {}
        }
    }
    None
}

/// Where a macro's path begins, as in `misfire_points::guard`.
fn path_start(tokens: &[TokenTree], mut at: usize) -> LineColumn {
    let is_colon =
        |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ':');
    while at >= 2 && tokens[at - 2..at].iter().all(is_colon) {
        at -= 2;
        match at.checked_sub(1).map(|before| &tokens[before]) {
            Some(TokenTree::Ident(word)) if word != "if" && word != "while" && word != "return" => {
                at -= 1
            }
            _ => break,
        }
    }
    tokens[at].span().start()
}

fn only_string(args: &Group) -> Option<String> {
    syn::parse::Parser::parse2(
        |input: syn::parse::ParseStream<'_>| {
            let text: syn::LitStr = input.parse()?;
            input.parse::<Option<syn::Token![,]>>()?;
            Ok(text.value())
        },
        args.stream(),
    )
    .ok()
}

struct PathAttribute {
    path: String,
    /// Under `cfg_attr`.
    conditional: bool,
}

fn find_paths(attribute: &Group, found: &mut Vec<PathAttribute>) {
    let tokens: Vec<_> = attribute.stream().into_iter().collect();
    for at in 0..tokens.len() {
        match &tokens[at..] {
            [
                TokenTree::Ident(word),
                TokenTree::Punct(_),
                TokenTree::Literal(path),
                ..,
            ] if word == "path" => {
                if let syn::Lit::Str(path) = syn::Lit::new(path.clone()) {
                    found.push(PathAttribute {
                        path: path.value(),
                        conditional: attribute.delimiter() != Delimiter::Bracket,
                    });
                }
            }
            [TokenTree::Ident(word), TokenTree::Group(inner), ..] if word == "cfg_attr" => {
                find_paths(inner, found)
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<R>(text: &str, look: impl FnOnce(File<'_>) -> R) -> R {
        look(File::read(
            "src/a.rs",
            text,
            &Module {
                path: "src/a.rs".into(),
                children: "src/a".into(),
            },
        ))
    }

    fn guards(text: &str) -> Vec<String> {
        read(text, |file| {
            file.guards
                .iter()
                .map(|guard| format!("{} {:?}", guard.name, guard.site.lines))
                .collect()
        })
    }

    #[test]
    fn comments_strings_and_other_macros_hold_no_guard() {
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

    #[test]
    fn the_diff_puts_false_in_the_macros_place() {
        let diff = read(
            "\u{feff}fn é() { if ::points::guard!(\r\n\"a\") { } }\r\n",
            |file| file.guards[0].diff.clone(),
        );
        assert_eq!(
            diff,
            "--- a/src/a.rs\n+++ b/src/a.rs\n@@ -1,2 +1,1 @@\n-fn é() { if ::points::guard!(\n-\"a\") { } }\n+fn é() { if false { } }\n"
        );
    }

    #[test]
    fn modules_are_followed_as_the_compiler_would() {
        let text = r#"
            #[path = "x.rs"] pub(crate) mod moved;
            #[cfg_attr(windows, path = "win.rs")] mod sys;
            cfg_if! { if #[cfg(a)] { mod inner { #[path = "y.rs"] mod r#type; } } }
            include!("more.rs");
        "#;
        let paths: Vec<_> = read(text, |file| {
            file.modules
                .iter()
                .map(|module| module.path.display().to_string())
                .collect()
        });
        assert_eq!(
            paths,
            [
                "src/x.rs",
                "src/a/sys.rs",
                "src/a/sys/mod.rs",
                "src/win.rs",
                "src/a/inner/y.rs",
                "src/more.rs"
            ]
        );
    }
}
