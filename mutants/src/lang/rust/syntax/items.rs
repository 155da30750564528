//! Builds the outline of items.

use std::collections::BTreeSet;
use std::ops::Range;

use proc_macro2::extra::DelimSpan;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;

use super::attributes::Attributes;
use super::bodies::macro_name;
use super::range_of;
use super::tokens::trees_of;
use super::tree::{Import, Item, ItemKind, List, ListKind, Node};

pub struct OutlineBuilder<'a> {
    pub text: &'a str,
    /// The offsets of tokens that a formatter may add or remove.
    pub cosmetic: BTreeSet<usize>,
}

pub fn node(syntax: &impl ToTokens) -> Node {
    let stream = syntax.to_token_stream();
    Node {
        range: range_of(&stream),
        attributes: Attributes::leading(stream),
        ..Node::default()
    }
}

pub fn list(kind: ListKind, delimiters: &DelimSpan, nodes: Vec<Node>) -> List {
    List {
        kind,
        range: delimiters.open().byte_range().end..delimiters.close().byte_range().start,
        captures: false,
        nodes,
    }
}

impl Node {
    /// Makes this node an item. Its identity is its namespace, its name and its `cfg`s.
    fn named(mut self, kind: ItemKind, namespace: &str, name: impl ToString) -> Self {
        let name = name.to_string();
        let identity = format!("{namespace} {name} {}", self.attributes.cfgs.join(" "));
        self.item = Some(Box::new(Item {
            kind,
            name,
            identity,
        }));
        self
    }

    fn add_list(&mut self, kind: ListKind, braces: &DelimSpan, nodes: Vec<Node>) {
        self.lists.push(list(kind, braces, nodes));
    }
}

impl OutlineBuilder<'_> {
    pub fn file(&mut self, file: &syn::File) -> Node {
        let mut root = node(&TokenStream::new());
        root.range = 0..self.text.len();
        root.attributes.read_inner(&file.attrs);
        let start = file.attrs.last().map_or(0, |last| range_of(last).end);
        root.lists.push(List {
            kind: ListKind::Items,
            range: start..self.text.len(),
            captures: false,
            nodes: self.items(&file.items),
        });
        root
    }

    fn items(&mut self, items: &[syn::Item]) -> Vec<Node> {
        items.iter().map(|item| self.item(item)).collect()
    }

    pub fn item(&mut self, item: &syn::Item) -> Node {
        use syn::Item::*;
        let mut node = node(item);
        match item {
            Fn(function) => self.function(node, &function.sig, Some(&function.block)),
            Impl(block) => self.implementation(node, block),
            Trait(definition) => {
                let members = definition.items.iter().map(|it| self.trait_member(it));
                let members = members.collect();
                node.add_list(ListKind::Items, &definition.brace_token.span, members);
                node.named(ItemKind::Trait, "type", &definition.ident)
            }
            Mod(module) => {
                node.attributes.read_inner(&module.attrs);
                if let Some((braces, items)) = &module.content {
                    node.add_list(ListKind::Items, &braces.span, self.items(items));
                }
                let inline = module.content.is_some();
                node.named(ItemKind::Module { inline }, "mod", &module.ident)
            }
            Struct(data) => {
                if let syn::Fields::Named(fields) = &data.fields {
                    let members = fields.named.iter().map(self::node).collect();
                    node.add_list(ListKind::Members, &fields.brace_token.span, members);
                }
                node.named(ItemKind::Data, "type", &data.ident)
            }
            Enum(data) => {
                let members = data.variants.iter().map(self::node).collect();
                node.add_list(ListKind::Members, &data.brace_token.span, members);
                node.named(ItemKind::Data, "type", &data.ident)
            }
            Union(data) => node.named(ItemKind::Data, "type", &data.ident),
            Use(item) => {
                let visibility = match item.vis {
                    syn::Visibility::Inherited => String::new(),
                    _ => format!("{} ", &self.text[range_of(&item.vis)]),
                };
                let root = item.leading_colon.map_or("", |_| "::");
                let mut imports = Vec::new();
                collect_imports(&item.tree, root, &node.range, &visibility, &mut imports);
                node.named(ItemKind::Imports(imports), "use", "")
            }
            Macro(item) => match &item.ident {
                Some(name) => node.named(ItemKind::Other, "macro", name),
                None => self.macro_call(node, &item.mac),
            },
            Const(item) => node.named(ItemKind::Other, "value", &item.ident),
            Static(item) => node.named(ItemKind::Other, "value", &item.ident),
            Type(item) => node.named(ItemKind::Other, "type", &item.ident),
            ExternCrate(item) => node.named(ItemKind::Other, "crate", &item.ident),
            _ => node.named(ItemKind::Other, "other", ""),
        }
    }

    fn function(
        &mut self,
        mut node: Node,
        signature: &syn::Signature,
        body: Option<&syn::Block>,
    ) -> Node {
        node.lists.extend(body.map(|body| self.block(body)));
        let constant = signature.constness.is_some();
        node.named(ItemKind::Function { constant }, "value", &signature.ident)
    }

    fn implementation(&mut self, mut node: Node, block: &syn::ItemImpl) -> Node {
        let members = block.items.iter().map(|it| self.impl_member(it)).collect();
        node.add_list(ListKind::Items, &block.brace_token.span, members);
        let of = block.trait_.as_ref().and_then(|it| it.1.segments.last());
        let (of_tokens, self_type) = (of.to_token_stream(), block.self_ty.to_token_stream());
        let namespace = format!("impl {of_tokens} for {self_type}");
        let of_trait = of.map(|segment| segment.ident.to_string());
        let name = type_name(&block.self_ty);
        node.named(ItemKind::Impl { of_trait }, &namespace, name)
    }

    fn impl_member(&mut self, member: &syn::ImplItem) -> Node {
        let node = node(member);
        match member {
            syn::ImplItem::Fn(function) => {
                self.function(node, &function.sig, Some(&function.block))
            }
            syn::ImplItem::Const(item) => node.named(ItemKind::Other, "value", &item.ident),
            syn::ImplItem::Type(item) => node.named(ItemKind::Other, "type", &item.ident),
            syn::ImplItem::Macro(item) => self.macro_call(node, &item.mac),
            _ => node.named(ItemKind::Other, "other", ""),
        }
    }

    fn trait_member(&mut self, member: &syn::TraitItem) -> Node {
        let node = node(member);
        match member {
            syn::TraitItem::Fn(function) => {
                self.function(node, &function.sig, function.default.as_ref())
            }
            syn::TraitItem::Const(item) => node.named(ItemKind::Other, "value", &item.ident),
            syn::TraitItem::Type(item) => node.named(ItemKind::Other, "type", &item.ident),
            syn::TraitItem::Macro(item) => self.macro_call(node, &item.mac),
            _ => node.named(ItemKind::Other, "other", ""),
        }
    }

    /// Looks inside macros that wrap items, such as `cfg_if!` and tokio's `cfg_rt!`.
    fn macro_call(&mut self, mut node: Node, call: &syn::Macro) -> Node {
        let name = macro_name(call);
        if name == "cfg_if" {
            node.lists = self.cfg_if(call.tokens.clone());
        } else if let Ok(file) = syn::parse2::<syn::File>(call.tokens.clone()) {
            let items = self.items(&file.items);
            node.add_list(ListKind::Items, call.delimiter.span(), items);
        }
        let has_tests = call.tokens.to_string().contains("# [test]");
        node.attributes.test_only |= has_tests && node.lists.is_empty();
        node.named(ItemKind::MacroCall, "call", name)
    }

    fn cfg_if(&mut self, branches: TokenStream) -> Vec<List> {
        let mut lists = Vec::new();
        let mut earlier_conditions = Vec::new();
        let mut condition = Attributes::default();
        for tree in branches {
            let TokenTree::Group(group) = tree else {
                continue;
            };
            if group.delimiter() == Delimiter::Bracket {
                condition.read(&trees_of(&group));
                continue;
            }
            let condition = std::mem::take(&mut condition);
            if let Ok(file) = syn::parse2::<syn::File>(group.stream()) {
                let mut nodes = self.items(&file.items);
                for node in &mut nodes {
                    node.attributes
                        .cfgs
                        .extend(earlier_conditions.iter().chain(&condition.cfgs).cloned());
                    node.attributes.test_only |= condition.test_only;
                }
                lists.push(list(ListKind::Items, &group.delim_span(), nodes));
            }
            earlier_conditions.extend(condition.cfgs.iter().map(|cfg| format!("not(all({cfg}))")));
        }
        lists
    }
}

fn type_name(of: &syn::Type) -> String {
    match of {
        syn::Type::Path(of) => of.path.segments.last().map(|last| last.ident.to_string()),
        syn::Type::Reference(to) => Some(type_name(&to.elem)),
        _ => None,
    }
    .unwrap_or_else(|| "impl".into())
}

fn collect_imports(
    tree: &syn::UseTree,
    prefix: &str,
    range: &Range<usize>,
    visibility: &str,
    imports: &mut Vec<Import>,
) {
    let full = |name: &syn::Ident| match prefix.strip_suffix("::") {
        Some(parent) if name == "self" => parent.to_owned(),
        _ => format!("{prefix}{name}"),
    };
    let last = |path: &str| path.rsplit("::").next().unwrap_or(path).to_owned();
    let (path, target, binds) = match tree {
        syn::UseTree::Path(step) => {
            let prefix = format!("{prefix}{}::", step.ident);
            return collect_imports(&step.tree, &prefix, range, visibility, imports);
        }
        syn::UseTree::Group(group) => {
            for branch in &group.items {
                let own = range_of(branch);
                let range = if group.items.len() == 1 { range } else { &own };
                collect_imports(branch, prefix, range, visibility, imports);
            }
            return;
        }
        syn::UseTree::Name(leaf) => {
            let path = full(&leaf.ident);
            (path.clone(), last(&path), Some(last(&path)))
        }
        syn::UseTree::Rename(leaf) => {
            let path = full(&leaf.ident);
            let binds = (leaf.rename != "_").then(|| leaf.rename.to_string());
            (format!("{path} as {}", leaf.rename), last(&path), binds)
        }
        syn::UseTree::Glob(_) => (format!("{prefix}*"), "*".into(), None),
    };
    imports.push(Import {
        path,
        binds,
        target,
        visibility: visibility.into(),
        range: range.clone(),
    });
}
