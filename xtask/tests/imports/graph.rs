//! Which top-level module of a crate names which other, and where.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Expr, ExprLit, Item, Lit, Meta, Token, UseTree};

/// For each pair of modules, the first place where one imports the other.
#[derive(Default)]
pub struct Graph(BTreeMap<String, BTreeMap<String, String>>);

impl Graph {
    /// Reads the crate whose root is this file. Code behind any `cfg` counts, and so do unit tests.
    pub fn of(root: &Path) -> Self {
        let file = parse(root);
        let mut walker = Walker {
            owners: owners(&file),
            graph: Self::default(),
            module: Vec::new(),
            file: root.to_owned(),
            folder: root.parent().unwrap().to_owned(),
        };
        walker.visit_file(&file);
        walker.graph
    }

    /// The shortest cycle through each module, as a line for each import.
    pub fn cycles(&self) -> BTreeSet<Vec<String>> {
        let cycles = self.0.keys().filter_map(|start| self.cycle_from(start));
        let describe = |mut cycle: Vec<(&str, &str)>| {
            // The same cycle is found from each of its modules.
            let first = (0..cycle.len()).min_by_key(|&at| cycle[at]).unwrap();
            cycle.rotate_left(first);
            let line = |(from, to): (&str, &str)| format!("{from} -> {to} at {}", self.0[from][to]);
            cycle.into_iter().map(line).collect()
        };
        cycles.map(describe).collect()
    }

    fn cycle_from<'a>(&'a self, start: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
        let mut seen = BTreeSet::new();
        let mut queue = VecDeque::from([(start, Vec::new())]);
        while let Some((from, path)) = queue.pop_front() {
            for to in self.0.get(from).into_iter().flat_map(BTreeMap::keys) {
                let path = [&path[..], &[(from, to.as_str())]].concat();
                if to == start {
                    return Some(path);
                }
                if seen.insert(to) {
                    queue.push_back((to, path));
                }
            }
        }
        None
    }

    /// A place for each module that imports `module`.
    pub fn importers_of(&self, module: &str) -> Vec<&String> {
        self.0
            .values()
            .filter_map(|imports| imports.get(module))
            .collect()
    }
}

fn parse(file: &Path) -> syn::File {
    let text = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    syn::parse_file(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"))
}

/// The full path of each name that a `use` brings in, with that name. A glob is called `*`.
fn imports(tree: &UseTree, prefix: &[String]) -> Vec<(Vec<String>, String)> {
    let path = |last: String| [prefix, &[last]].concat();
    match tree {
        UseTree::Path(it) => imports(&it.tree, &path(name(&it.ident))),
        UseTree::Name(it) if it.ident == "self" => {
            vec![(prefix.into(), prefix[prefix.len() - 1].clone())]
        }
        UseTree::Name(it) => vec![(path(name(&it.ident)), name(&it.ident))],
        UseTree::Rename(it) => vec![(path(name(&it.ident)), name(&it.rename))],
        UseTree::Glob(_) => vec![(path("*".into()), "*".into())],
        UseTree::Group(it) => it
            .items
            .iter()
            .flat_map(|tree| imports(tree, prefix))
            .collect(),
    }
}

fn name(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// Each name in the crate's root that comes from a module, with that module.
fn owners(root: &syn::File) -> BTreeSet<(String, String)> {
    let mut owners = BTreeSet::new();
    for item in &root.items {
        if let Item::Mod(module) = item {
            owners.insert((name(&module.ident), name(&module.ident)));
        }
    }
    let modules = BTreeSet::from_iter(owners.iter().map(|(module, _)| module.clone()));
    for item in &root.items {
        let Item::Use(item) = item else { continue };
        for (path, name) in imports(&item.tree, &[]) {
            let first = path
                .into_iter()
                .find(|part| part != "crate" && part != "self");
            owners.extend(
                first
                    .filter(|first| modules.contains(first))
                    .map(|module| (name, module)),
            );
        }
    }
    owners
}

struct Walker {
    owners: BTreeSet<(String, String)>,
    graph: Graph,
    /// The current module's path from the root.
    module: Vec<String>,
    file: PathBuf,
    /// Where the files of the current module's children are.
    folder: PathBuf,
}

impl Walker {
    /// Records a path, if it goes through the root to another top-level module.
    fn record(&mut self, path: &[String], line: usize) {
        let path = path.strip_prefix(&["self".to_owned()]).unwrap_or(path);
        let supers = path.iter().take_while(|part| *part == "super").count();
        let name = match path {
            [first, name, ..] if first == "crate" => name,
            _ if supers == self.module.len() && supers < path.len() => &path[supers],
            _ => return,
        };
        let Some(from) = self.module.first() else {
            return;
        };
        // A name that the root does not list may come from any of its glob imports.
        let is_listed = self.owners.iter().any(|(listed, _)| listed == name);
        let wanted = if is_listed { name } else { "*" };
        for (listed, to) in &self.owners {
            if (name == "*" || listed == wanted) && to != from {
                let imports = self.graph.0.entry(from.clone()).or_default();
                let place = format!("{}:{line}", self.file.display());
                imports.entry(to.clone()).or_insert(place);
            }
        }
    }

    /// Finds paths in what syn does not parse: the arguments and bodies of macros and attributes.
    fn scan(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Vec::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(ident) => {
                    if colons != 2 {
                        path.clear();
                    }
                    path.push(name(&ident));
                    self.record(&path, ident.span().start().line);
                }
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => path.clear(),
            }
            colons = 0;
        }
    }

    /// A module has several files if `cfg_attr` chooses its path.
    fn files_of(&self, module: &syn::ItemMod) -> Vec<PathBuf> {
        let metas = module.attrs.iter().flat_map(|attribute| {
            let list = attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
            list.into_iter().flatten().chain([attribute.meta.clone()])
        });
        let explicit = Vec::from_iter(metas.filter_map(|meta| match meta {
            Meta::NameValue(it) if it.path.is_ident("path") => match it.value {
                Expr::Lit(ExprLit {
                    lit: Lit::Str(path),
                    ..
                }) => Some(self.file.with_file_name(path.value())),
                _ => None,
            },
            _ => None,
        }));
        let plain = self.folder.join(name(&module.ident) + ".rs");
        match (explicit.is_empty(), plain.exists()) {
            (false, _) => explicit,
            (true, true) => vec![plain],
            (true, false) => vec![plain.with_extension("").join("mod.rs")],
        }
    }
}

impl Visit<'_> for Walker {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        let outer = (self.file.clone(), self.folder.clone());
        self.module.push(name(&module.ident));
        if module.content.is_some() {
            self.folder.push(name(&module.ident));
            visit::visit_item_mod(self, module);
        } else {
            for file in self.files_of(module) {
                self.file = file;
                self.folder = match self.file.ends_with("mod.rs") {
                    true => self.file.with_file_name(""),
                    false => self.file.with_extension(""),
                };
                self.visit_file(&parse(&self.file));
            }
        }
        self.module.pop();
        (self.file, self.folder) = outer;
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        for (path, _) in imports(&item.tree, &[]) {
            self.record(&path, item.use_token.span.start().line);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let parts = Vec::from_iter(path.segments.iter().map(|part| name(&part.ident)));
        self.record(&parts, path.segments[0].ident.span().start().line);
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.scan(list.tokens.clone());
    }
}
