//! The outline of a file: enough structure to edit it so that the result still parses.

use std::ops::Range;

use super::attributes::Attributes;
use crate::lang::edit::contains;

/// An item, statement, match arm, field or lone expression, with its attributes and docs.
#[derive(Clone, Debug, Default)]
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

    pub fn is_module(&self) -> bool {
        matches!(self.kind(), Some(ItemKind::Module { .. }))
    }

    /// For `impl Trait for Type`, the name of the trait.
    pub fn implemented_trait(&self) -> Option<&str> {
        match self.kind()? {
            ItemKind::Impl { of_trait } => of_trait.as_deref(),
            _ => None,
        }
    }

    /// Calls `visit` with each node inside this one and that node's ancestors, outermost first. If
    /// it returns false, the children of that node are skipped.
    pub fn walk<'a>(&'a self, mut visit: impl FnMut(&'a Node, &[&'a Node]) -> bool) {
        let mut ancestors = vec![self];
        let mut pending = vec![self.children()];
        while let Some(children) = pending.last_mut() {
            match children.next() {
                Some(node) if visit(node, &ancestors) => {
                    ancestors.push(node);
                    pending.push(node.children());
                }
                Some(_) => {}
                None => _ = (pending.pop(), ancestors.pop()),
            }
        }
    }

    /// This node and those inside it that contain all of `range`, outermost first.
    pub fn nodes_around(&self, range: &Range<usize>) -> Vec<&Node> {
        let path = std::iter::successors(Some(self), |node| {
            node.lists.iter().find_map(|list| {
                let at = list.nodes.partition_point(|it| it.range.end <= range.start);
                list.nodes.get(at).filter(|it| contains(&it.range, range))
            })
        });
        path.collect()
    }

    /// The lists that contain all of `range`, outermost first, each with the node that owns it.
    pub fn lists_around(&self, range: &Range<usize>) -> Vec<(&Node, &List)> {
        let is_around = |list: &&List| contains(&list.range, range);
        let nodes = self.nodes_around(range).into_iter();
        Vec::from_iter(nodes.map_while(|node| Some((node, node.lists.iter().find(is_around)?))))
    }

    /// The functions inside this node, except test code.
    pub fn functions(&self) -> Vec<Function<'_>> {
        let mut functions = Vec::new();
        self.walk(|node, ancestors| {
            let is_test = node.attributes.test_only || self.attributes.test_only;
            functions
                .extend((node.is_function() && !is_test).then(|| Function::new(node, ancestors)));
            !is_test
        });
        functions
    }
}

pub struct Function<'a> {
    /// `function` or `Type::method`.
    pub name: String,
    pub node: &'a Node,
    /// Outermost first.
    pub ancestors: Vec<&'a Node>,
}

impl<'a> Function<'a> {
    fn new(node: &'a Node, ancestors: &[&'a Node]) -> Self {
        let is_type =
            |it: &&&Node| matches!(it.kind(), Some(ItemKind::Impl { .. } | ItemKind::Trait));
        let name = match ancestors.last().filter(is_type) {
            Some(owner) => format!("{}::{}", owner.name(), node.name()),
            None => node.name().into(),
        };
        let ancestors = ancestors.into();
        Self {
            name,
            node,
            ancestors,
        }
    }

    /// The trait that this method implements.
    pub fn implemented_trait(&self) -> Option<&str> {
        self.ancestors.last()?.implemented_trait()
    }
}

/// The `cfg` predicates of all these nodes.
pub fn cfgs_of(nodes: &[&Node]) -> Vec<String> {
    Vec::from_iter(nodes.iter().flat_map(|node| node.attributes.cfgs.clone()))
}
