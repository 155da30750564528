//! Which added and deleted elements only provide a name, and so do not change behaviour.

use std::collections::BTreeSet;

use super::Differ;
use crate::lang::treesitter::names::{Definition, Sort};
use crate::lang::treesitter::tree::{ENTRIES, Grammar, Node, Source};

impl<'a> Differ<'a> {
    /// What `element` of `list` defines, if other code can find it by that name.
    pub(super) fn named(
        &self,
        source: &'a Source,
        list: &Node,
        element: &'a Node,
    ) -> Option<Definition<'a>> {
        let definition = source.definition(element)?;
        let parent = self.path.iter().rev().map(|it| it[1]).nth(1);
        let counts = match (self.function(), list.kind == ENTRIES) {
            (Some(_), true) => false,
            (Some(_), false) => {
                definition.sort != Sort::Value && !definition.identity.contains('.')
            }
            (None, true) => {
                definition.sort == Sort::Function
                    || parent.is_some_and(|it| it.kind == "enum_declaration")
                    || matches!(self.owners[..], ["exports" | "default"])
            }
            (None, false) => true,
        };
        counts.then_some(definition)
    }

    /// Whether `element`, which only the new version of `list` has, stays under every revert. With
    /// `is_new` false, whether one that only the old version has is restored only when needed.
    pub(super) fn only_provides_name(&self, is_new: bool, lists: [&'a Node; 2], at: usize) -> bool {
        let [source, other] = match is_new {
            true => [self.new, self.old],
            false => [self.old, self.new],
        };
        let (list, other_list) = (lists[usize::from(is_new)], lists[usize::from(!is_new)]);
        let element = &list.children[at];
        if is_new && self.initialises_new_member(element) {
            return true;
        }
        let Some(definition) = self.named(source, list, element) else {
            return false;
        };
        let same_identity = |it: &'a Node| {
            (other.definition(it)).is_some_and(|it| it.identity == definition.identity)
        };
        // A name that is assigned in a branch may also be assigned outside it.
        let is_branch =
            |it: &Node| it.is("if_statement try_statement with_statement for_statement");
        let is_in_branch = is_branch(element) || self.path.iter().any(|it| is_branch(it[1]));
        let exists = match is_in_branch {
            true => !other
                .declared_in(&other.root)
                .is_disjoint(&names(&definition)),
            false => other_list.children.iter().any(same_identity),
        };
        let text = source.of(element);
        let is_mentioned = |name: &&str| self.mentions.is_used(is_new, name, text);
        let is_part_of_type = definition
            .receiver
            .is_some_and(|it| self.mentions.is_one_sided(it));
        let is_go_check = source.grammar == Grammar::Go && definition.names == ["_"];
        match definition.sort {
            _ if is_part_of_type || is_go_check => true,
            _ if exists => false,
            Sort::Type => true,
            _ if self.overrides(source, other, element, &definition) => false,
            // Something that no changed code names can matter only if a framework finds it.
            _ => definition.names.iter().any(is_mentioned),
        }
    }

    /// Whether the added `element` of `list` is a plain function or class, which is part of the fix
    /// only because no changed code names it.
    pub(super) fn is_unused(&self, list: &Node, element: &'a Node) -> bool {
        self.named(self.new, list, element).is_some_and(|it| {
            matches!(it.sort, Sort::Function | Sort::Class)
                && !self
                    .mentions
                    .is_used(true, it.names[0], self.new.of(element))
                && !self.overrides(self.new, self.old, element, &it)
        })
    }

    /// Whether a definition takes the place of an inherited or built-in one.
    fn overrides(&self, source: &Source, other: &Source, element: &Node, it: &Definition) -> bool {
        let name = it.names[0];
        let is_member = self
            .path
            .iter()
            .any(|it| it[1].is("class_definition class_body"));
        if !is_member {
            return match source.grammar {
                Grammar::Go => it.identity == "init",
                _ if name.starts_with("__") => !self.mentions.is_used_by_tests(name),
                _ => self.owners.is_empty() && other.free_names().contains(name),
            };
        }
        let accesses = |source: &Source, within: &Node, objects: &[&str]| {
            within.all().any(|node| {
                let member = node.get("attribute").or(node.get("property"));
                member.is_some_and(|it| source.of(it) == name)
                    && (node.get("object")).is_some_and(|it| objects.contains(&source.of(it)))
            })
        };
        let is_marked = |it: &Node| it.kind == "override_modifier" || source.of(it) == "@override";
        let class = self
            .path
            .iter()
            .rev()
            .find(|it| it[1].is("class_definition class_body"));
        let other_class = class.map(|it| it[usize::from(std::ptr::eq(other, self.new))]);
        matches!(name, "constructor" | "toString" | "valueOf")
            || name.starts_with("__") && name.ends_with("__")
            || element.walk(|it| !it.is_list()).any(is_marked)
            || accesses(source, element, &["super", "super()"])
            || other_class.is_some_and(|it| accesses(other, it, &["self", "this", "cls"]))
    }

    /// A constructor's `self.x = …` for a new `x`, or the value of a new field in a Go literal.
    fn initialises_new_member(&self, element: &Node) -> bool {
        if element.kind == "keyed_element" {
            let key = element.get("key").map(|it| self.new.of(it));
            return key.is_some_and(|it| self.mentions.is_one_sided(it));
        }
        let is_direct = self.path.last().is_some_and(|it| it[1].field == "body")
            && self
                .path
                .iter()
                .rev()
                .nth(1)
                .is_some_and(|it| it[1].is_function());
        is_direct
            && matches!(self.owners.last(), Some(&"__init__" | &"constructor"))
            && self.new.assigned_member(element).is_some_and(|(name, _)| {
                !self.old.identifiers(&self.old.root).any(|it| it == name)
                    && self.mentions.is_used_by_fix(name, self.new.of(element))
            })
    }

    /// Whether `new` is `old` under another name, which no test uses.
    pub(super) fn is_rename(&self, old: &'a Node, new: &'a Node) -> bool {
        let (Some(a), Some(b)) = (self.old.definition(old), self.new.definition(new)) else {
            return false;
        };
        let tokens = |source: &'a Source, node: &'a Node, name: &str| {
            let leaves = node
                .all()
                .filter(|it| it.children.is_empty() && it.is_named);
            let leaves = leaves.filter(|it| source.of(it) != name);
            Vec::from_iter(leaves.map(|it| it.hash))
        };
        let (before, after) = (
            tokens(self.old, old, a.names[0]),
            tokens(self.new, new, b.names[0]),
        );
        let same = super::equal_pairs(&before, &after).len();
        let is_similar = match a.sort {
            Sort::Function | Sort::Class => same * 3 > before.len() + after.len(),
            _ => before == after,
        };
        (a.sort, a.receiver) == (b.sort, b.receiver)
            && a.names != b.names
            && is_similar
            && !self.mentions.is_used_by_tests(b.names[0])
    }
}

fn names<'a>(definition: &Definition<'a>) -> BTreeSet<&'a str> {
    definition.names.iter().copied().collect()
}
