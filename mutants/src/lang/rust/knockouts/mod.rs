//! Finds safeguards that can be removed one at a time, whether or not the code has an older
//! version.

mod conditions;
mod locks;
mod statements;
mod swaps;
mod timeouts;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use syn::visit::{self, Visit};

use super::syntax::{self, ItemKind, Node, RustFile, contains};
use crate::lang::edit::TextEdit;
use crate::lang::{Knockout, KnockoutKind, Piece, Role};

/// Every safeguard in the functions whose names `wanted` accepts. Test code has none.
pub fn all(source: &RustFile, mut wanted: impl FnMut(&str) -> bool) -> Vec<Knockout> {
    let functions = functions(source)
        .into_iter()
        .filter(|path| wanted(&syntax::qualified_name(path.iter().copied())));
    functions
        .flat_map(|path| in_function(source, &path))
        .collect()
}

/// The safeguards that are in `new` and not in `old`, and the statements that changed order.
///
/// `moved` tells whether a function that is new in this file was moved from another.
pub fn added(
    old: &RustFile,
    new: &RustFile,
    pieces: &[Piece],
    moved: impl Fn(&str) -> bool,
) -> Vec<Knockout> {
    let mut before = HashMap::<_, Vec<_>>::new();
    for path in functions(old) {
        before
            .entry(syntax::qualified_name(path.iter().copied()))
            .or_default()
            .push(path);
    }
    let mut found = Vec::new();
    for path in functions(new) {
        let function = path[path.len() - 1];
        let name = syntax::qualified_name(path.iter().copied());
        let old_versions = before.get(&name).map_or(&[][..], Vec::as_slice);
        let tokens = new.code_tokens(&function.range);
        if old_versions
            .iter()
            .any(|path| old.code_tokens(&path[path.len() - 1].range) == tokens)
        {
            continue;
        }
        let is_moved = old_versions.is_empty() && moved(&name);
        let edits = pieces
            .iter()
            .filter(|piece| !is_moved || piece.role == Role::Fix)
            .flat_map(|piece| &piece.edits);
        let written: Vec<_> = edits
            .map(|edit| &edit.range)
            .filter(|range| range.start <= function.range.end && function.range.start <= range.end)
            .collect();

        let mut old_counts = HashMap::<_, usize>::new();
        for knockout in old_versions.iter().flat_map(|path| in_function(old, path)) {
            *old_counts.entry(knockout.identity(old)).or_default() += 1;
        }
        // Match the unedited ones first, so that of two equal statements the new one remains.
        let is_written = |knockout: &Knockout| match knockout.kind {
            KnockoutKind::Statement | KnockoutKind::EarlyReturn | KnockoutKind::Await => {
                written.iter().any(|range| contains(range, &knockout.range))
            }
            _ => written
                .iter()
                .any(|range| range.start < knockout.range.end && knockout.range.start < range.end),
        };
        let mut candidates = in_function(new, &path);
        candidates.sort_by_key(is_written);
        candidates.retain(
            |knockout| match old_counts.get_mut(&knockout.identity(new)) {
                Some(count @ 1..) => {
                    *count -= 1;
                    false
                }
                _ => is_written(knockout),
            },
        );
        if let [old_versions] = old_versions {
            candidates.extend(swaps::between(
                old,
                old_versions[old_versions.len() - 1],
                new,
                &path,
            ));
        }
        candidates.sort_by_key(|knockout| knockout.range.start);
        found.extend(candidates);
    }
    found
}

/// The names of the functions that are in `old` and not in `new`.
pub fn removed_functions(old: &RustFile, new: &RustFile) -> Vec<String> {
    let names = |source| functions(source).into_iter().map(syntax::qualified_name);
    let kept: HashSet<_> = names(new).collect();
    names(old).filter(|name| !kept.contains(name)).collect()
}

impl Knockout {
    fn identity<'a>(&self, source: &'a RustFile) -> (KnockoutKind, Vec<&'a str>, bool) {
        let forces_true = self.edits.iter().any(|edit| edit.text == "true");
        // A `Drop` that already had a body is not a new safeguard, whatever was added to it.
        let code = if self.kind == KnockoutKind::Drop {
            Vec::new()
        } else {
            source.code_tokens(&self.range)
        };
        (self.kind, code, forces_true)
    }
}

fn functions(source: &RustFile) -> Vec<Vec<&Node>> {
    let mut functions = Vec::new();
    source.root.walk(&mut |path| {
        let node = path[path.len() - 1];
        if node.is_function() && !node.attributes.test_only && !node.lists.is_empty() {
            functions.push(path.to_vec());
        }
        !node.attributes.test_only
    });
    functions
}

fn in_function(source: &RustFile, path: &[&Node]) -> Vec<Knockout> {
    let function = path[path.len() - 1];
    let inside = &function.lists[0].range;
    let body = inside.start - 1..inside.end + 1;
    let Ok(block) = syntax::lex(source.slice(&body)).and_then(syntax::parse::<syn::Block>) else {
        return Vec::new();
    };
    let mut finder = KnockoutFinder {
        source,
        start: body.start,
        found: Vec::new(),
        value_is_unit: !source
            .code_tokens(&(function.range.start..body.start))
            .windows(2)
            .any(|pair| pair == ["-", ">"]),
    };
    finder.visit_block(&block);

    let owner = path.iter().rev().nth(1).and_then(|owner| owner.kind());
    let is_drop = matches!(owner, Some(ItemKind::Impl { of_trait: Some(name) }) if name == "Drop");
    if is_drop && !block.stmts.iter().all(statements::only_logs) {
        let nodes = &function.lists[0].nodes;
        let all = nodes[0].range.start..nodes[nodes.len() - 1].range.end;
        finder.found.retain(|knockout| {
            knockout.edits[0].anchor != all || !knockout.edits[0].text.is_empty()
        });
        finder.remove(KnockoutKind::Drop, all);
    }

    let mut found = finder.found;
    found.retain_mut(|knockout| set_cfgs(source, knockout));
    found.sort_by_key(|knockout| knockout.range.start);
    found
}

/// Sets the `cfg`s of a knockout from the code around it. Returns false if it is in test code.
fn set_cfgs(source: &RustFile, knockout: &mut Knockout) -> bool {
    let mut around = Vec::new();
    source.root.walk(&mut |path| {
        let node = path[path.len() - 1];
        let is_around = contains(&node.range, &knockout.range);
        around.extend(is_around.then_some(&node.attributes));
        is_around
    });
    for edit in &mut knockout.edits {
        edit.cfgs = around
            .iter()
            .flat_map(|attributes| attributes.cfgs.clone())
            .collect();
    }
    !around.iter().any(|attributes| attributes.test_only)
}

/// Walks one function's body, which was parsed on its own.
struct KnockoutFinder<'a> {
    source: &'a RustFile,
    /// Where the body starts in the file.
    start: usize,
    found: Vec<Knockout>,
    /// The next block that is visited has the type `()`, so its last expression can be removed too.
    value_is_unit: bool,
}

impl KnockoutFinder<'_> {
    fn range(&self, syntax: &impl syn::spanned::Spanned) -> Range<usize> {
        let range = syntax::range_of(syntax);
        self.start + range.start..self.start + range.end
    }

    fn text(&self, syntax: &impl syn::spanned::Spanned) -> &str {
        self.source.slice(&self.range(syntax))
    }

    fn push(&mut self, kind: KnockoutKind, range: Range<usize>, edits: Vec<TextEdit>) {
        self.found.push(Knockout { kind, range, edits });
    }

    fn replace(&mut self, kind: KnockoutKind, range: Range<usize>, text: impl Into<String>) {
        self.push(kind, range.clone(), vec![TextEdit::new(range, text)]);
    }

    fn remove(&mut self, kind: KnockoutKind, range: Range<usize>) {
        let edit = TextEdit::new(self.source.with_whole_lines(&range), "").anchored_at(&range);
        self.push(kind, range, vec![edit]);
    }
}

impl<'ast> Visit<'ast> for KnockoutFinder<'_> {
    fn visit_block(&mut self, block: &'ast syn::Block) {
        self.block(block, false);
    }

    fn visit_expr_if(&mut self, if_expr: &'ast syn::ExprIf) {
        self.branch(if_expr, false);
    }

    fn visit_expr_while(&mut self, loop_expr: &'ast syn::ExprWhile) {
        self.visit_expr(&loop_expr.cond);
        self.unit_block(&loop_expr.body);
    }

    fn visit_expr_for_loop(&mut self, loop_expr: &'ast syn::ExprForLoop) {
        self.visit_expr(&loop_expr.expr);
        self.unit_block(&loop_expr.body);
    }

    fn visit_expr_loop(&mut self, loop_expr: &'ast syn::ExprLoop) {
        self.unit_block(&loop_expr.body);
    }

    fn visit_local_init(&mut self, init: &'ast syn::LocalInit) {
        self.visit_expr(&init.expr);
        if let Some((_, else_expr)) = &init.diverge
            && let syn::Expr::Block(else_expr) = &**else_expr
        {
            self.block(&else_expr.block, false);
        }
    }

    fn visit_arm(&mut self, arm: &'ast syn::Arm) {
        if let Some((_, guard)) = &arm.guard {
            self.force(guard, false);
        }
        visit::visit_arm(self, arm);
    }

    fn visit_expr_binary(&mut self, binary: &'ast syn::ExprBinary) {
        self.operands(binary);
    }

    fn visit_expr_call(&mut self, call: &'ast syn::ExprCall) {
        if let Some(name) = statements::callee(&call.func) {
            self.timeout(&name, &Vec::from_iter(&call.args));
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_expr_method_call(&mut self, call: &'ast syn::ExprMethodCall) {
        self.timeout(&call.method.to_string(), &Vec::from_iter(&call.args));
        visit::visit_expr_method_call(self, call);
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        self.timeouts_of_select(call);
    }

    // A nested function is walked on its own.
    fn visit_item(&mut self, _: &'ast syn::Item) {}
    fn visit_expr_const(&mut self, _: &'ast syn::ExprConst) {}
}
