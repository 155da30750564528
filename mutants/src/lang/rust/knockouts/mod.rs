//! Finds safeguards that can be removed one at a time, whether or not the code has an older
//! version.

mod bodies;
mod conditions;
mod locks;
mod statements;
mod swaps;
mod timeouts;

use std::collections::HashSet;
use std::ops::Range;

use itertools::Itertools;
use syn::visit::{self, Visit};

use super::syntax::{self, Function, RustFile};
use crate::lang::edit::{TextEdit, contains, overlaps, touches};
use crate::lang::{Knockout, KnockoutKind, Piece, Role};

/// Every safeguard in the functions whose names `wanted` accepts. Test code has none.
pub fn all(source: &RustFile, mut wanted: impl FnMut(&str) -> bool) -> Vec<Knockout> {
    let functions = functions(source).filter(|function| wanted(&function.name));
    functions.flat_map(|it| in_function(source, &it)).collect()
}

/// The safeguards on the changed lines of `new`, the statements that changed order, and the bodies
/// of the changed functions.
///
/// `moved` tells whether a function that is new in this file was moved from another.
pub fn added(
    old: &RustFile,
    new: &RustFile,
    pieces: &[Piece],
    moved: impl Fn(&str) -> bool,
) -> Vec<Knockout> {
    let before = functions(old).into_group_map_by(|function| function.name.clone());
    let mut found = Vec::new();
    for function in functions(new) {
        let old_versions = before.get(&function.name).map_or(&[][..], Vec::as_slice);
        let old_tokens = old.tokens_of(old_versions.iter().map(|it| it.node));
        if old_tokens.contains(&new.code_tokens(&function.node.range)) {
            continue;
        }
        let is_moved = old_versions.is_empty() && moved(&function.name);
        let pieces = pieces.iter().filter(|it| !is_moved || it.role == Role::Fix);
        let mut edited = pieces
            .flat_map(|it| &it.edits)
            .map(|it| &it.range)
            .collect_vec();
        edited.retain(|range| touches(range, &function.node.range));
        let is_edited = |Knockout { kind, range, .. }: &Knockout| {
            use KnockoutKind::{Await, EarlyReturn, Statement};
            let must_be_new = matches!(kind, Statement | EarlyReturn | Await);
            let is_hit = if must_be_new { contains } else { overlaps };
            edited.iter().any(|edit| is_hit(edit, range))
        };

        let old_knockouts = old_versions.iter().flat_map(|it| in_function(old, it));
        let mut old_counts = old_knockouts.counts_by(|knockout| knockout.identity(old));
        let mut candidates = in_function(new, &function);
        let bodies = bodies::of(new, function.node, candidates.is_empty());
        // Match the unedited ones first, so that of two equal statements the new one remains.
        candidates.sort_by_key(is_edited);
        candidates.retain_mut(|it| {
            it.is_old = !is_edited(it);
            if let Some(count @ 1..) = old_counts.get_mut(&it.identity(new)) {
                (*count, it.is_old) = (*count - 1, true);
            }
            let line = new.line_of(it.range.start);
            is_edited(it) || edited.iter().any(|edit| new.lines(edit)[0] == line)
        });
        for mut body in bodies.into_iter().filter(|_| !edited.is_empty()) {
            candidates.extend(set_cfgs(new, &mut body).then_some(body));
        }
        if let [only] = old_versions {
            candidates.extend(swaps::between(old, only.node, new, function.node));
        }
        candidates.sort_by_key(|knockout| knockout.range.start);
        found.extend(candidates);
    }
    found
}

/// The names of the functions that are in `old` and not in `new`.
pub fn removed_functions(old: &RustFile, new: &RustFile) -> HashSet<String> {
    let names = |source| HashSet::from_iter(functions(source).map(|function| function.name));
    &names(old) - &names(new)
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

/// The functions that have a body.
fn functions(source: &RustFile) -> impl Iterator<Item = Function<'_>> {
    let all = source.root.functions().into_iter();
    all.filter(|function| !function.node.lists.is_empty())
}

fn in_function(source: &RustFile, function: &Function) -> Vec<Knockout> {
    let is_drop = function.implemented_trait() == Some("Drop");
    let function = function.node;
    let inside = &function.lists[0].range;
    let body = inside.start - 1..inside.end + 1;
    let Ok(block) = syntax::lex(source.slice(&body)).and_then(syntax::parse::<syn::Block>) else {
        return Vec::new();
    };
    let signature = source.code_tokens(&(function.range.start..body.start));
    let mut finder = KnockoutFinder {
        source,
        start: body.start,
        found: Vec::new(),
        value_is_unit: !signature.windows(2).any(|pair| pair == ["-", ">"]),
    };
    finder.visit_block(&block);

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
    let around = source.root.nodes_around(&knockout.range);
    for edit in &mut knockout.edits {
        edit.cfgs = syntax::cfgs_of(&around);
    }
    !around.iter().any(|node| node.attributes.test_only)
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
        self.found.push(Knockout::new(kind, range, edits));
    }

    fn replace(&mut self, kind: KnockoutKind, range: Range<usize>, text: impl Into<String>) {
        self.push(kind, range.clone(), vec![TextEdit::new(range, text)]);
    }

    fn remove(&mut self, kind: KnockoutKind, range: Range<usize>) {
        self.push(kind, range.clone(), vec![self.source.deletion(range)]);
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
