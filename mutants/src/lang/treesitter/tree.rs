//! A parsed file, as a tree without comments in which equal code has equal hashes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;

use crate::lang::is_one_of;

/// The kind of a list of statements, members or cases, which line breaks can separate.
pub const STATEMENTS: &str = "<statements>";
/// The kind of a list that commas separate. The range of an entry includes its comma.
pub const ENTRIES: &str = "<entries>";
/// The kind of Python statements that share a line, and so cannot be edited one by one.
const ONE_LINE: &str = "<line>";

/// Deeper nodes become leaves, so that recursion cannot overflow the stack.
const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grammar {
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    Go,
}

impl Grammar {
    pub fn of(path: &Path, text: &[u8]) -> Option<Self> {
        let first_line = text.split(|&byte| byte == b'\n').next()?;
        let runs = |program: &[u8]| {
            first_line.starts_with(b"#!") && memchr::memmem::find(first_line, program).is_some()
        };
        match path.extension().map(|it| it.to_str()) {
            Some(Some("py" | "pyi")) => Some(Self::Python),
            Some(Some("js" | "mjs" | "cjs" | "jsx")) => Some(Self::JavaScript),
            Some(Some("ts" | "mts" | "cts")) => Some(Self::TypeScript),
            Some(Some("tsx")) => Some(Self::Tsx),
            Some(Some("go")) => Some(Self::Go),
            None if runs(b"python") => Some(Self::Python),
            None if runs(b"node") => Some(Self::JavaScript),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Python => "Python",
            Self::JavaScript => "JavaScript",
            Self::TypeScript | Self::Tsx => "TypeScript",
            Self::Go => "Go",
        }
    }

    /// JavaScript or TypeScript.
    pub fn is_script(self) -> bool {
        !matches!(self, Self::Python | Self::Go)
    }

    fn language(self) -> tree_sitter::Language {
        match self {
            Self::Python => tree_sitter_python::LANGUAGE.into(),
            Self::JavaScript | Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX.into(),
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
            Self::Go => tree_sitter_go::LANGUAGE.into(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub kind: &'static str,
    /// Its role in its parent, such as `body`. It may be empty.
    pub field: &'static str,
    pub range: Range<usize>,
    /// False for keywords and punctuation.
    pub is_named: bool,
    /// Ignores comments, docstrings, layout and the kind of quotes.
    pub hash: u64,
    pub children: Vec<Node>,
}

impl Node {
    pub fn is(&self, kinds: &str) -> bool {
        is_one_of(self.kind, kinds)
    }

    pub fn is_list(&self) -> bool {
        self.kind == STATEMENTS || self.kind == ENTRIES
    }

    pub fn is_function(&self) -> bool {
        self.is_named
            && self.is(
                "function_definition function_declaration generator_function_declaration \
                 function_expression generator_function arrow_function method_definition \
                 method_declaration func_literal",
            )
    }

    pub fn get(&self, field: &str) -> Option<&Node> {
        self.children.iter().find(|child| child.field == field)
    }

    pub fn child(&self, kinds: &str) -> Option<&Node> {
        self.children.iter().find(|child| child.is(kinds))
    }

    pub fn named(&self) -> impl DoubleEndedIterator<Item = &Node> + Clone {
        self.children.iter().filter(|child| child.is_named)
    }

    /// The statements of a block.
    pub fn statements(&self) -> &[Node] {
        let list = self.child("<statements> <line>");
        list.map_or(&[], |list| &list.children)
    }

    pub fn without_parentheses(&self) -> &Node {
        match self.named().next() {
            Some(inner) if self.kind == "parenthesized_expression" => inner.without_parentheses(),
            _ => self,
        }
    }

    /// This node and all below it, in order. It does not look inside those that `enter` rejects.
    pub fn walk(&self, enter: impl Fn(&Node) -> bool) -> impl Iterator<Item = &Node> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            if enter(node) {
                pending.extend(node.children.iter().rev());
            }
            Some(node)
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &Node> {
        self.walk(|_| true)
    }
}

pub struct Source {
    pub grammar: Grammar,
    pub text: String,
    pub root: Node,
    pub comments: Vec<Range<usize>>,
    /// What the grammar could not read.
    pub errors: Vec<Range<usize>>,
    /// Strings that span lines, whose indentation is data.
    pub long_strings: Vec<Range<usize>>,
}

impl Source {
    pub fn parse(grammar: Grammar, text: &str) -> Self {
        let mut parser = tree_sitter::Parser::new();
        let language = grammar.language();
        (parser.set_language(&language)).expect("the grammars match this tree-sitter");
        let tree = parser.parse(text, None).expect("nothing cancels a parse");
        let mut source = Self {
            grammar,
            text: text.into(),
            root: Node::default(),
            comments: Vec::new(),
            errors: Vec::new(),
            long_strings: Vec::new(),
        };
        source.root = source.convert(&mut tree.walk(), 0);
        source
    }

    pub fn of(&self, node: &Node) -> &str {
        &self.text[node.range.clone()]
    }

    /// The top-level statements.
    pub fn top(&self) -> &Node {
        &self.root.children[0]
    }

    /// Counts from 1.
    pub fn line_of(&self, at: usize) -> u32 {
        1 + memchr::memchr_iter(b'\n', &self.text.as_bytes()[..at]).count() as u32
    }

    pub fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |end| end + 1)
    }

    pub fn starts_line(&self, at: usize) -> bool {
        self.text[self.line_start(at)..at].trim().is_empty()
    }

    fn convert(&mut self, cursor: &mut tree_sitter::TreeCursor, depth: usize) -> Node {
        let raw = cursor.node();
        let mut node = Node {
            kind: raw.kind(),
            field: cursor.field_name().unwrap_or_default(),
            range: raw.byte_range(),
            is_named: raw.is_named(),
            ..Node::default()
        };
        if raw.is_error() || raw.is_missing() {
            self.errors.push(raw.byte_range());
        }
        if node.is("string template_string raw_string_literal") && self.of(&node).contains('\n') {
            self.long_strings.push(raw.byte_range());
        }
        // These hold text that is in none of their children.
        let is_opaque = depth >= MAX_DEPTH
            || node.is("ERROR string_content interpolation template_literal_type");
        if depth < MAX_DEPTH && cursor.goto_first_child() {
            loop {
                let child = self.convert(cursor, depth + 1);
                self.add_child(&mut node, child, depth);
                if !cursor.goto_next_sibling() {
                    break;
                }
            }
            cursor.goto_parent();
        }
        if let ([first, ..], [.., last], false) =
            (&node.children[..], &node.children[..], is_opaque)
        {
            node.range = first.range.start..last.range.end;
        }
        if self.grammar == Grammar::Python && node.kind == "block" && node.children.is_empty() {
            // It holds only a docstring.
            node.children.push(Node {
                kind: "pass_statement",
                range: node.range.clone(),
                ..Node::default()
            });
        }
        self.find_list(&mut node, depth == 0);
        node.hash = self.hash(&node, is_opaque && depth > 0);
        node
    }

    fn add_child(&mut self, parent: &mut Node, child: Node, depth: usize) {
        let is_docstring = self.grammar == Grammar::Python
            && (depth == 0 || parent.kind == "block")
            && child.kind == "expression_statement"
            && matches!(&child.children[..], [only] if only.kind == "string" && only.child("interpolation").is_none());
        if child.kind == "comment" && !self.is_directive(&child) {
            self.comments.push(child.range);
        } else if child.kind == "statement_list" {
            parent.children.extend(child.children);
        } else if !is_docstring
            && child.kind != "line_continuation"
            && (child.is_named || !self.of(&child).trim().is_empty())
            && !(child.kind == "jsx_text" && self.is_line_break(&child))
        {
            parent.children.push(child);
        }
    }

    fn is_line_break(&self, node: &Node) -> bool {
        self.of(node).contains('\n') && self.of(node).trim().is_empty()
    }

    /// Whether a comment affects a compiler or an interpreter.
    fn is_directive(&self, comment: &Node) -> bool {
        let text = self.of(comment);
        match self.grammar {
            Grammar::Python => {
                text.starts_with("#!") && comment.range.start == 0
                    || (text.contains("coding:") || text.contains("coding="))
                        && self.line_of(comment.range.start) <= 2
            }
            Grammar::Go => {
                let prefixes = ["//go:", "// +build", "//export "];
                let after = self.text[comment.range.end..].trim_start();
                prefixes.iter().any(|it| text.starts_with(it)) || after.starts_with("import \"C\"")
            }
            _ => text.starts_with("/// <reference") || text.contains("@jsx"),
        }
    }

    /// Gathers the children that can be added or removed one at a time under one list node.
    fn find_list(&self, node: &mut Node, is_root: bool) {
        let is_python = self.grammar == Grammar::Python;
        let after = |token: &str| Some(node.children.iter().position(|it| it.kind == token)? + 1);
        let count = node.children.len();
        let enclosed = |open| after(open).map(|first| first..(count - 1).max(first));
        let (kind, inside) = match node.kind {
            _ if is_root => (STATEMENTS, Some(0..count)),
            "block" if is_python && self.starts_line(node.range.start) => {
                (STATEMENTS, Some(0..count))
            }
            "block" if is_python => (ONE_LINE, Some(0..count)),
            "block"
            | "statement_block"
            | "class_body"
            | "interface_body"
            | "switch_body"
            | "field_declaration_list"
            | "interface_type"
            | "expression_switch_statement"
            | "type_switch_statement"
            | "select_statement" => (STATEMENTS, enclosed("{")),
            "const_declaration" | "type_declaration" | "var_spec_list" => {
                (STATEMENTS, enclosed("("))
            }
            "switch_case" | "switch_default" | "expression_case" | "type_case" | "default_case"
            | "communication_case" => (STATEMENTS, after(":").map(|first| first..count)),
            "object" | "enum_body" | "dictionary" | "literal_value" => (ENTRIES, enclosed("{")),
            _ => return,
        };
        let Some(inside) = inside else { return };
        let opener = node.children[..inside.start].last();
        let start = opener.map_or(node.range.end, |it| it.range.end);
        let elements = self.elements(node.children.drain(inside.clone()));
        let mut list = group(kind, elements);
        if list.children.is_empty() {
            list.range = start..start;
        }
        node.children.insert(inside.start, list);
    }

    /// Joins each separator with the element before it, and each decorator with the one after it.
    fn elements(&self, children: impl Iterator<Item = Node>) -> Vec<Node> {
        let mut elements: Vec<Node> = Vec::new();
        for child in children {
            match elements.last_mut() {
                Some(last) if child.is(", ;") => last.range.end = child.range.end,
                None if child.is(", ;") => {}
                Some(last) if last.kind == "decorator" => {
                    *last = group("decorated_definition", vec![last.clone(), child]);
                }
                Some(last)
                    if last.kind == "decorated_definition"
                        && last
                            .children
                            .last()
                            .is_some_and(|it| it.kind == "decorator") =>
                {
                    *last = group(last.kind, [&last.children[..], &[child]].concat());
                }
                Some(last)
                    if self.grammar == Grammar::Python
                        && self.of(last).ends_with(';')
                        && !self.starts_line(child.range.start) =>
                {
                    *last = group(ONE_LINE, vec![last.clone(), child]);
                }
                _ => elements.push(child),
            }
        }
        elements
    }

    fn hash(&self, node: &Node, is_opaque: bool) -> u64 {
        let (mut hasher, text) = (DefaultHasher::new(), self.of(node));
        if let ("parenthesized_expression", [_, inner, _]) = (node.kind, &node.children[..])
            && !text.contains("?.")
        {
            return inner.hash;
        } else if node.is("' \" string_start string_end") {
            text.trim_end_matches(['"', '\'']).hash(&mut hasher);
        } else if is_opaque || node.children.is_empty() {
            text.hash(&mut hasher);
        } else {
            node.kind.hash(&mut hasher);
            for (at, child) in node.children.iter().enumerate() {
                if !is_cosmetic(node, at) {
                    child.hash.hash(&mut hasher);
                }
            }
        }
        hasher.finish()
    }
}

/// Whether a formatter may add or remove the child of `node` at this index.
fn is_cosmetic(node: &Node, at: usize) -> bool {
    let (before, after) = (node.children[..at].last(), node.children.get(at + 1));
    match node.children[at].kind {
        ";" => after.is_none(),
        "," => {
            node.kind != "subscript"
                && before.is_some_and(|it| it.is_named)
                && after.is_some_and(|it| it.is(") ] } >"))
        }
        _ => false,
    }
}

fn group(kind: &'static str, children: Vec<Node>) -> Node {
    let mut hasher = DefaultHasher::new();
    children.iter().for_each(|it| it.hash.hash(&mut hasher));
    let ends = children.first().zip(children.last());
    Node {
        kind,
        range: ends.map_or(0..0, |(first, last)| first.range.start..last.range.end),
        is_named: true,
        hash: hasher.finish(),
        children,
        ..Node::default()
    }
}
