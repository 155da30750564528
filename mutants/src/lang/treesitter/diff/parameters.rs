//! A changed list of parameters. An added parameter is an added name, so it stays if it can.

use itertools::Itertools;

use super::Differ;
use crate::lang::Role;
use crate::lang::treesitter::tree::{Grammar, Node};

impl<'a> Differ<'a> {
    pub(super) fn parameters(&mut self, old: &'a Node, new: &'a Node) {
        let grammar = self.new.grammar;
        let (olds, news) = (old.named().collect_vec(), new.named().collect_vec());
        let is_same = |a: &Node, b: &Node| {
            let (a_names, b_names) = (self.old.pattern_names(a), self.new.pattern_names(b));
            match grammar {
                Grammar::Go => a.hash == b.hash,
                _ if is_destructured(a) && is_destructured(b) => is_subsequence(&a_names, &b_names),
                _ => a_names == b_names && (!a_names.is_empty() || a.hash == b.hash),
            }
        };
        // Each old parameter must keep its position, unless callers can only name it.
        let (mut pairs, mut added) = (Vec::new(), Vec::new());
        let mut shifts = false;
        for &parameter in &news {
            match olds.get(pairs.len()) {
                Some(&old) if is_same(old, parameter) => {
                    let by_name = |it: &&Node| it.range.start <= old.range.start && is_star(it);
                    shifts |= !added.is_empty() && !olds.iter().any(by_name);
                    pairs.push((old, parameter));
                }
                _ => added.push(parameter),
            }
        }
        let only_adds = pairs.len() == olds.len();
        if only_adds && !shifts && added.iter().all(|it| is_optional(grammar, it)) {
            for (old, new) in pairs {
                let gained_keys = is_destructured(new) && {
                    let leaves = |it: &Node| {
                        let leaves = it.all().filter(|it| it.children.is_empty() && it.is_named);
                        leaves.map(|it| it.hash).collect_vec()
                    };
                    is_subsequence(&leaves(old), &leaves(new))
                };
                if old.hash != new.hash && !gained_keys {
                    let edits = vec![self.edit(old.range.clone(), new.range.clone())];
                    let is_type_only = self.differ_only_in_types(&[vec![old], vec![new]]);
                    let nodes = [old, new].map(|it| it.all().collect());
                    self.push(Role::Fix, edits, nodes).is_type_only = is_type_only;
                }
            }
            return;
        }

        let only_adds = only_adds && pairs.iter().all(|(a, b)| a.hash == b.hash);
        let role = if only_adds { Role::Added } else { Role::Fix };
        let name = match self.owners[..] {
            [.., class, "__init__" | "constructor"] => Some(class),
            _ => self.owners.last().copied(),
        };
        let body = self.function().map(|it| it[1].range.clone());
        let edits = vec![self.edit(old.range.clone(), new.range.clone())];
        let piece = self.push(role, edits, [old, new].map(|it| it.all().collect()));
        piece.names.signature = name.map(Into::into);
        piece.names.signature_body = body.filter(|_| grammar == Grammar::Go && !only_adds);
    }
}

fn is_destructured(parameter: &Node) -> bool {
    (parameter.get("pattern")).is_some_and(|it| it.kind == "object_pattern")
}

/// Python's `*`, `*args` or `**kwargs`.
fn is_star(parameter: &Node) -> bool {
    let first = parameter.all().find(|it| it.children.is_empty());
    first.is_some_and(|it| it.is("* **"))
}

/// Whether an old call works without it.
fn is_optional(grammar: Grammar, parameter: &Node) -> bool {
    match grammar {
        Grammar::Python => parameter.get("value").is_some() || is_star(parameter),
        Grammar::Go => parameter.kind == "variadic_parameter_declaration",
        _ => true,
    }
}

fn is_subsequence<T: PartialEq>(short: &[T], long: &[T]) -> bool {
    let mut long = long.iter();
    short.iter().all(|wanted| long.any(|it| it == wanted))
}
