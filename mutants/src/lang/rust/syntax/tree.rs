//! The outline of a file: just enough structure to cut it at places where the rest still parses.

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
    /// What makes an item of the old file and one of the new file the same item.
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
    /// The last word of the path.
    pub target: String,
    /// `pub `, `pub(crate) ` or nothing.
    pub visibility: String,
    /// The largest piece of the item that holds no other leaf.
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

    /// Visits this node and, wherever `visit` says true, those inside. It is given each node's
    /// ancestors, outermost first, followed by the node.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&[&'a Node]) -> bool) {
        fn go<'a>(
            node: &'a Node,
            path: &mut Vec<&'a Node>,
            visit: &mut impl FnMut(&[&'a Node]) -> bool,
        ) {
            path.push(node);
            if visit(path) {
                node.children().for_each(|child| go(child, path, visit));
            }
            path.pop();
        }
        go(self, &mut Vec::new(), visit);
    }

    /// The lists that hold all of `range`, outermost first, each with the node that owns it.
    pub fn lists_around(&self, range: &Range<usize>) -> Vec<(&Node, &List)> {
        let mut found = Vec::new();
        let mut next = Some(self);
        while let Some(node) = next {
            let Some(list) = node.lists.iter().find(|list| holds(&list.range, range)) else {
                break;
            };
            found.push((node, list));
            let at = list
                .nodes
                .partition_point(|node| node.range.end <= range.start);
            next = list.nodes.get(at).filter(|node| holds(&node.range, range));
        }
        found
    }
}

pub fn holds(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// `Type::method` or `function`, for the innermost named item of `path`.
pub fn place<'a>(path: impl IntoIterator<Item = &'a Node>) -> String {
    let mut place = String::new();
    let mut owner = None;
    for node in path {
        match node.kind() {
            None | Some(ItemKind::Imports(_)) => continue,
            _ if node.name().is_empty() => continue,
            _ => {}
        }
        place = match owner {
            Some(owner) => format!("{owner}::{}", node.name()),
            None => node.name().into(),
        };
        owner = matches!(node.kind(), Some(ItemKind::Impl { .. } | ItemKind::Trait))
            .then(|| node.name());
    }
    place
}
