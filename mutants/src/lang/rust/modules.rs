//! Follows `mod` and `include!` from a crate's root to its files, whatever `cfg` they are under.
//!
//! It reads tokens, not syntax, so it also finds modules inside macros such as `cfg_if!`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::syntax::{Attributes, is_punct, lex, string_argument, trees_of};

/// One use of a file by a crate.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// As the compiler opens it, so it may contain `..`.
    pub file: PathBuf,
    /// The folder that holds the files of its child modules.
    pub folder: PathBuf,
    /// The module names from the crate root down.
    pub path: Vec<String>,
    /// It, or a module around it, is `#[cfg(test)]`.
    pub test_only: bool,
    /// The `cfg` predicates on its `mod` item, and on those around it.
    pub cfgs: Vec<String>,
    /// `include!` brings it in, so it may hold only an expression.
    pub is_included: bool,
}

/// A file's text without its byte order mark, and its tokens.
pub struct LexedFile {
    pub text: String,
    pub tokens: TokenStream,
}

/// Reads each file once, however many crates use it.
#[derive(Default)]
pub struct ModuleWalker {
    files: HashMap<PathBuf, Rc<LexedFile>>,
}

impl ModuleWalker {
    /// The modules of the crate whose root file is `root`, parents first. A module that `enter`
    /// rejects is left out, and so are those inside it.
    pub fn walk(
        &mut self,
        root: &Path,
        mut enter: impl FnMut(&Module) -> bool,
    ) -> Vec<(Module, Rc<LexedFile>)> {
        let mut found = Vec::new();
        // Each with the real paths of the files that led to it, so that a cycle ends.
        let mut pending = vec![(Module::default().with_file(root.into()), Vec::new())];
        while let Some((mut module, mut ancestors)) = pending.pop() {
            // The file of a module for another platform may be missing.
            let real = module.file.canonicalize().ok();
            let Some(real) = real.filter(|real| !ancestors.contains(real) && enter(&module)) else {
                continue;
            };
            let file = self
                .files
                .entry(real.clone())
                .or_insert_with(|| read(&real));
            ancestors.push(real);
            let mut children = Vec::new();
            let scope = Scope {
                module: &module,
                path_base: parent(&module.file),
                test_only: module.test_only,
            };
            module.test_only = scope.find_modules(file.tokens.clone(), &mut children);
            let children = children.into_iter().rev();
            pending.extend(children.map(|child| (child, ancestors.clone())));
            found.push((module, file.clone()));
        }
        found
    }
}

/// A file that cannot be read or lexed has no tokens. It may be one that the compiler never opens.
fn read(path: &Path) -> Rc<LexedFile> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text).to_owned();
    // Lexing is slow, and without one of these a file has nothing that a caller looks for.
    let words = ["guard", "mod", "include", "#!"];
    let tokens = match words.iter().any(|word| text.contains(word)) {
        true => lex(&text).unwrap_or_default(),
        false => TokenStream::new(),
    };
    Rc::new(LexedFile { text, tokens })
}

fn parent(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

impl Module {
    /// For a crate root, a `#[path]` or an `include!`, whose child modules are beside the file.
    fn with_file(&self, file: PathBuf) -> Self {
        Self {
            folder: parent(&file).into(),
            file,
            ..self.clone()
        }
    }
}

/// Where a stream of tokens is.
#[derive(Clone, Copy)]
struct Scope<'a> {
    module: &'a Module,
    /// The folder that a `#[path]` starts from.
    path_base: &'a Path,
    test_only: bool,
}

impl Scope<'_> {
    /// Adds every file that `stream` may declare. Returns whether all of `stream` is test code.
    fn find_modules(mut self, stream: TokenStream, found: &mut Vec<Module>) -> bool {
        use TokenTree::{Group, Ident};
        let tokens = Vec::from_iter(stream);
        // The attributes of the item that is being read.
        let mut attributes = Attributes::default();
        let mut rest = &tokens[..];
        while !rest.is_empty() {
            let mut item = self;
            item.test_only |= attributes.test_only;
            let mut length = 1;
            match rest {
                [hash, Group(attribute), ..] if is_punct(hash, '#') => {
                    attributes.read(&trees_of(attribute));
                    length = 2;
                }
                [hash, bang, Group(attribute), ..]
                    if is_punct(hash, '#') && is_punct(bang, '!') =>
                {
                    let mut inner = Attributes::default();
                    inner.read(&trees_of(attribute));
                    self.test_only |= inner.test_only;
                    length = 3;
                }
                [Ident(word), Ident(name), body, ..] if word == "mod" => {
                    let attributes = std::mem::take(&mut attributes);
                    item.add_module(name.to_string(), body, attributes, found);
                    length = 3;
                }
                [Ident(word), bang, Group(file), ..]
                    if word == "include" && is_punct(bang, '!') =>
                {
                    let folder = parent(&self.module.file);
                    found.extend(string_argument(file).map(|file| Module {
                        test_only: item.test_only,
                        is_included: true,
                        ..self.module.with_file(folder.join(file))
                    }));
                }
                [Group(group), ..] => {
                    item.find_modules(group.stream(), found);
                    if group.delimiter() == Delimiter::Brace {
                        attributes = Attributes::default();
                    }
                }
                [end, ..] if is_punct(end, ';') || is_punct(end, ',') => {
                    attributes = Attributes::default()
                }
                _ => {}
            }
            rest = &rest[length..];
        }
        self.test_only
    }

    fn add_module(
        self,
        name: String,
        body: &TokenTree,
        attributes: Attributes,
        found: &mut Vec<Module>,
    ) {
        let file_name = name.trim_start_matches("r#");
        let mut module = Module {
            folder: self.module.folder.join(file_name),
            test_only: self.test_only,
            is_included: false,
            ..self.module.clone()
        };
        module.path.push(name.clone());
        module.cfgs.extend(attributes.cfgs.iter().cloned());
        let mut paths = attributes.paths.iter().map(|it| self.path_base.join(it));
        if let TokenTree::Group(body) = body {
            module.folder = paths.next().unwrap_or(module.folder);
            let inline = Scope {
                module: &module,
                path_base: &module.folder,
                ..self
            };
            inline.find_modules(body.stream(), found);
            return;
        }
        found.extend(paths.map(|file| module.with_file(file)));
        if !attributes.always_has_path {
            let beside = self.module.folder.join(format!("{file_name}.rs"));
            let files = [beside, module.folder.join("mod.rs")];
            found.extend(files.map(|file| Module {
                file,
                ..module.clone()
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `file = module path`, with any flags, for each module that `lib.rs` leads to.
    fn modules(files: &[(&str, &str)]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(parent(&path)).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let found = ModuleWalker::default().walk(&root.path().join("lib.rs"), |_| true);
        let describe = |(module, _): &(Module, _)| {
            let file = module.file.strip_prefix(&root).unwrap().display();
            let test = if module.test_only { " (test)" } else { "" };
            let included = if module.is_included {
                " (included)"
            } else {
                ""
            };
            format!("{file} = {}{test}{included}", module.path.join("::"))
        };
        found[1..].iter().map(describe).collect()
    }

    #[test]
    fn modules_are_found_where_the_compiler_looks() {
        let a = r#"
            #[path = "x.rs"] pub(crate) mod moved;
            #[cfg_attr(windows, path = "win.rs")] mod sys;
            cfg_if! { if #[cfg(a)] { mod inner { #[path = "y.rs"] mod other; mod r#type; } } }
            mod missing;
            include!("more.rs");
        "#;
        let empty = [
            "x.rs",
            "a/moved.rs",
            "win.rs",
            "a/sys/mod.rs",
            "a/inner/y.rs",
            "a/inner/type.rs",
            "more.rs",
            "stray.rs",
        ];
        let files = [
            &[("lib.rs", "mod a;"), ("a.rs", a)][..],
            &empty.map(|file| (file, "")),
        ]
        .concat();
        assert_eq!(
            modules(&files),
            [
                "a.rs = a",
                "x.rs = a::moved",
                "win.rs = a::sys",
                "a/sys/mod.rs = a::sys",
                "a/inner/y.rs = a::inner::other",
                "a/inner/type.rs = a::inner::r#type",
                "more.rs = a (included)"
            ]
        );
    }

    #[test]
    fn cfg_test_covers_one_item_and_everything_inside_it() {
        let lib = "#[cfg(test)] pub(crate) mod a; mod b; #[cfg(test)] use x::y; mod c; #[cfg(test)] fn f() {} mod d;
                   cfg_if! { if #[cfg(test)] { mod e; } else { mod f; } } mod g { #![cfg(test)] mod h; }";
        let empty = ["a/i.rs", "b.rs", "c.rs", "e.rs", "f.rs", "g/h.rs"].map(|file| (file, ""));
        let files = [
            ("lib.rs", lib),
            ("a.rs", "mod i;"),
            ("d.rs", "//! Docs.\n#![cfg(test)]"),
        ];
        assert_eq!(
            modules(&[&files[..], &empty].concat()),
            [
                "a.rs = a (test)",
                "a/i.rs = a::i (test)",
                "b.rs = b",
                "c.rs = c",
                "d.rs = d (test)",
                "e.rs = e (test)",
                "f.rs = f",
                "g/h.rs = g::h (test)"
            ]
        );
    }

    #[test]
    fn a_cycle_ends_and_a_file_that_does_not_lex_is_still_a_module() {
        let files = [
            ("lib.rs", "#[path = \"lib.rs\"] mod again; mod a;"),
            ("a.rs", "mod ("),
        ];
        assert_eq!(modules(&files), ["a.rs = a"]);
    }
}
