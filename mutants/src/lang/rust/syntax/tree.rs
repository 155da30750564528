//! The outline of a file: enough structure to edit it so that the result still parses.

use std::ops::Range;

use super::attributes::Attributes;

/// An item, statement, match arm, field or lone expression, with its attributes and docs.
#[derive(Clone, Debug)]
pub struct Node {
    pub range: Range<usize>,
    pub attributes: Attributes,
    pub item: Option<Box<Item>>,
    /// A statement that may bring names into scope.
    pub binds: bool,
    /// A statement that gives its block's value.
    pub is_tail: bool,
    /// The outermost lists inside it, in order.
    pub lists: Vec<List>,
}

#[derive(Clone, Debug)]
pub struct List {
    pub kind: ListKind,
    /// Without its delimiters.
    pub range: Range<usize>,
    /// The body of a closure or an `async` block, which captures whatever it names.
    pub captures: bool,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListKind {
    Items,
    Statements,
    /// The body of a closure or an arm that has no braces.
    Expression,
    /// Match arms, or the fields of a struct expression. Commas lie between the nodes.
    Entries,
    /// The fields or variants of a type. Commas lie between the nodes.
    Members,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub kind: ItemKind,
    /// For an `impl`, the name of its type.
    pub name: String,
    /// An item of the old file and one of the new file are the same item if this is equal.
    pub identity: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ItemKind {
    Function {
        constant: bool,
    },
    Impl {
        of_trait: Option<String>,
    },
    Trait,
    Module {
        inline: bool,
    },
    Imports(Vec<Import>),
    /// A struct, enum or union.
    Data,
    MacroCall,
    Other,
}

/// One leaf of a `use` tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Import {
    /// As a `use` of its own would write it: `a::b as c`.
    pub path: String,
    /// The name that it binds. A glob or `as _` binds none.
    pub binds: Option<String>,
    /// The last segment of the path.
    pub target: String,
    /// `pub `, `pub(crate) ` or nothing.
    pub visibility: String,
    /// The largest range of the item that contains no other import.
    pub range: Range<usize>,
}

impl Node {
    pub fn kind(&self) -> Option<&ItemKind> {
        self.item.as_ref().map(|item| &item.kind)
    }

    pub fn name(&self) -> &str {
        self.item.as_ref().map_or("", |item| &item.name)
    }

    pub fn is_function(&self) -> bool {
        matches!(self.kind(), Some(ItemKind::Function { .. }))
    }

    pub fn children(&self) -> impl Iterator<Item = &Node> {
        self.lists.iter().flat_map(|list| &list.nodes)
    }

    /// Visits this node, and its children if `visit` returns true. `visit` gets the ancestors of
    /// each node, outermost first, followed by the node.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&[&'a Node]) -> bool) {
        fn walk_from<'a>(
            node: &'a Node,
            path: &mut Vec<&'a Node>,
            visit: &mut impl FnMut(&[&'a Node]) -> bool,
        ) {
            path.push(node);
            if visit(path) {
                node.children()
                    .for_each(|child| walk_from(child, path, visit));
            }
            path.pop();
        }
        walk_from(self, &mut Vec::new(), visit);
    }

    /// The lists that hold all of `range`, outermost first, each with the node that owns it.
    pub fn lists_around(&self, range: &Range<usize>) -> Vec<(&Node, &List)> {
        let mut found = Vec::new();
        let mut next = Some(self);
        while let Some(node) = next {
            let Some(list) = node.lists.iter().find(|list| contains(&list.range, range)) else {
                break;
            };
            found.push((node, list));
            let at = list
                .nodes
                .partition_point(|node| node.range.end <= range.start);
            next = list
                .nodes
                .get(at)
                .filter(|node| contains(&node.range, range));
        }
        found
    }
}

pub fn contains(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// `Type::method` or `function`, for the innermost named item of `path`.
pub fn qualified_name<'a>(path: impl IntoIterator<Item = &'a Node>) -> String {
    let mut name = String::new();
    let mut owner = None;
    for node in path {
        match node.kind() {
            None | Some(ItemKind::Imports(_)) => continue,
            _ if node.name().is_empty() => continue,
            _ => {}
        }
        name = match owner {
            Some(owner) => format!("{owner}::{}", node.name()),
            None => node.name().into(),
        };
        owner = matches!(node.kind(), Some(ItemKind::Impl { .. } | ItemKind::Trait))
            .then(|| node.name());
    }
    name
}
