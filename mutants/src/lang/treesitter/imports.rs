//! Import and export statements, as the single names that they bind.

use std::ops::Range;

use super::tree::{Grammar, Node, Source};
use crate::lang::edit::TextEdit;

pub struct Import<'a> {
    /// What it binds or exports. It is `*` for all the names of a module.
    pub name: &'a str,
    pub is_export: bool,
    /// A statement that does only this.
    pub alone: String,
    /// The node that names it.
    pub node: &'a Node,
    /// The node that holds it and its neighbours.
    parent: &'a Node,
}

impl Import<'_> {
    /// Equal for two imports of the same thing under the same name.
    pub fn key(&self) -> String {
        let text = self.alone.replace("type ", "");
        text.replace(|c: char| c.is_whitespace() || "'\"".contains(c), "")
    }
}

impl Source {
    /// Empty unless `statement` imports or exports names. An import for its side effects has none.
    pub fn imports<'a>(&'a self, statement: &'a Node) -> Vec<Import<'a>> {
        let found = match statement.kind {
            "import_statement" | "import_from_statement" | "future_import_statement"
                if self.grammar == Grammar::Python =>
            {
                Some(self.python_imports(statement))
            }
            "import_statement" | "export_statement" => self.module_imports(statement),
            "lexical_declaration" | "variable_declaration" => self.required(statement),
            "import_declaration" => Some(self.go_imports(statement)),
            _ => None,
        };
        found.unwrap_or_default()
    }

    fn python_imports<'a>(&'a self, statement: &'a Node) -> Vec<Import<'a>> {
        let keyword = statement.child("import").unwrap_or(statement);
        let prefix = &self.text[statement.range.start..keyword.range.end];
        let names = statement.named().filter(|it| it.field != "module_name");
        let import = |node: &'a Node| {
            let bound = self.of(node.get("alias").unwrap_or(node));
            Import {
                name: bound.split('.').next().unwrap_or(bound),
                is_export: false,
                alone: format!("{prefix} {}", self.of(node)),
                node,
                parent: statement,
            }
        };
        names
            .filter(|it| it.kind != "comment")
            .map(import)
            .collect()
    }

    fn module_imports<'a>(&'a self, statement: &'a Node) -> Option<Vec<Import<'a>>> {
        let is_export = statement.kind == "export_statement";
        let keyword = if is_export { "export" } else { "import" };
        let keyword = format!(
            "{keyword}{}",
            statement.child("type").map_or("", |_| " type")
        );
        let from = statement.get("source").map(|it| {
            let rest = &self.text[it.range.start..statement.range.end];
            format!(" from {}", rest.trim_end_matches(';').trim_end())
        });
        let from = from.unwrap_or_default();
        let import = |node: &'a Node, parent: &'a Node| {
            let (text, bound) = (self.of(node), node.named().next_back());
            let text = match node.is("import_specifier export_specifier") {
                true => format!("{{ {text} }}"),
                false => text.into(),
            };
            Import {
                name: self.of(bound.unwrap_or(node)),
                is_export,
                alone: format!("{keyword} {text}{from};"),
                node,
                parent,
            }
        };
        let clause = statement.child("import_clause").unwrap_or(statement);
        let mut found = Vec::new();
        for node in &clause.children {
            if node.is("named_imports export_clause") {
                found.extend(node.named().map(|it| import(it, node)));
            } else if node.is("* namespace_import namespace_export")
                || node.kind == "identifier" && !is_export
            {
                found.push(import(node, clause));
            }
        }
        Some(found)
    }

    /// `const a = require("a")`, or `const { a, b } = require("a")`.
    fn required<'a>(&'a self, statement: &'a Node) -> Option<Vec<Import<'a>>> {
        let [declarator] = Vec::from_iter(statement.named())[..] else {
            return None;
        };
        let (target, call) = (declarator.get("name")?, declarator.get("value")?);
        if self.of(call.get("function")?) != "require" {
            return None;
        }
        let keyword = self.of(&statement.children[0]);
        let import = |node: &'a Node, text: String| {
            let [name] = self.pattern_names(node)[..] else {
                return None;
            };
            Some(Import {
                name,
                is_export: false,
                alone: format!("{keyword} {text} = {};", self.of(call)),
                node,
                parent: target,
            })
        };
        match target.kind {
            "object_pattern" => {
                let in_braces = |it| import(it, format!("{{ {} }}", self.of(it)));
                target.named().map(in_braces).collect()
            }
            _ => Some(vec![import(target, self.of(target).into())?]),
        }
    }

    fn go_imports<'a>(&'a self, statement: &'a Node) -> Vec<Import<'a>> {
        let specs = statement.all().filter(|it| it.kind == "import_spec");
        let import = |node: &'a Node| {
            let path = self.of(node.get("path")?).trim_matches(['"', '`']);
            Some(Import {
                name: node
                    .get("name")
                    .map_or(package_name(path), |it| self.of(it)),
                is_export: false,
                alone: format!("import {}", self.of(node)),
                node,
                parent: statement,
            })
        };
        specs.filter_map(import).collect()
    }

    /// Removes one import of the statement `at` of `list`. Any of these edits can be combined.
    pub fn import_removal(&self, list: &Node, at: usize, import: &Import) -> TextEdit {
        let Range { start, end } = import.node.range;
        let siblings = &import.parent.children;
        let after = &siblings[siblings.partition_point(|it| it.range.start < end)..];
        if self.imports(&list.children[at]).len() == 1 {
            self.deletion(list, at..at + 1)
        } else if self.grammar == Grammar::Go {
            let end = end + usize::from(self.text[end..].starts_with(';'));
            TextEdit::new(self.text[..start].trim_end().len()..end, "")
        } else if self.grammar == Grammar::Python && !after.iter().any(|it| it.is_named) {
            // The list may neither become empty nor end with a comma.
            let is_module = import.parent.kind == "import_statement";
            let harmless = if is_module { "sys" } else { "__name__" };
            TextEdit::new(start..end, format!("{harmless} as _unused"))
        } else {
            let comma = after.first().filter(|it| it.kind == ",");
            TextEdit::new(start..comma.map_or(end, |it| it.range.end), "")
        }
    }
}

/// The usual name of the Go package at `path`, such as `yaml` for `gopkg.in/go-yaml.v3`.
fn package_name(path: &str) -> &str {
    let is_version = |word: &str| {
        word.strip_prefix('v')
            .is_some_and(|it| it.parse::<u8>().is_ok())
    };
    let last = path.rsplit('/').find(|it| !is_version(it)).unwrap_or(path);
    let mut words = last.split(['-', '.']);
    (words.rfind(|it| *it != "go" && !is_version(it))).unwrap_or(last)
}
