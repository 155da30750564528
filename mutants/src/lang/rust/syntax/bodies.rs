//! Builds the outline of function bodies.

use syn::visit::{self, Visit};

use super::items::{OutlineBuilder, list, node};
use super::range_of;
use super::tree::{List, ListKind, Node};
use crate::lang::is_one_of;

pub fn macro_name(call: &syn::Macro) -> String {
    let last = call.path.segments.last();
    last.map(|last| last.ident.to_string()).unwrap_or_default()
}

/// Any other macro may expand to a `let`, as `pin!(future);` does.
fn binds_nothing(name: &str) -> bool {
    let known =
        "bail debug ensure error info log panic select todo trace unreachable warn write writeln";
    is_one_of(name, known) || name.contains("assert") || name.contains("print")
}

impl OutlineBuilder<'_> {
    pub fn block(&mut self, block: &syn::Block) -> List {
        let mut nodes = Vec::from_iter(block.stmts.iter().map(|it| self.statement(it)));
        if let (Some(node), Some(last)) = (nodes.last_mut(), block.stmts.last()) {
            node.is_tail = match last {
                syn::Stmt::Expr(syn::Expr::If(if_expr), None) => if_expr.else_branch.is_some(),
                syn::Stmt::Expr(syn::Expr::ForLoop(_) | syn::Expr::While(_), _) => false,
                syn::Stmt::Expr(_, semicolon) => semicolon.is_none(),
                syn::Stmt::Macro(call) => call.semi_token.is_none(),
                _ => false,
            };
        }
        list(ListKind::Statements, &block.brace_token.span, nodes)
    }

    fn statement(&mut self, statement: &syn::Stmt) -> Node {
        if let syn::Stmt::Item(item) = statement {
            return self.item(item);
        }
        Node {
            binds: match statement {
                syn::Stmt::Local(_) => true,
                syn::Stmt::Macro(call) => !binds_nothing(&macro_name(&call.mac)),
                _ => false,
            },
            lists: self.lists(|finder| finder.visit_stmt(statement)),
            ..node(statement)
        }
    }

    /// The body of a closure or of an arm.
    fn body(&mut self, body: &syn::Expr) -> List {
        match body {
            syn::Expr::Block(body) if body.label.is_none() && body.attrs.is_empty() => {
                if let [syn::Stmt::Expr(_, None)] = &body.block.stmts[..] {
                    let braces = body.block.brace_token.span;
                    self.cosmetic.extend(
                        [braces.open(), braces.close()].map(|brace| brace.byte_range().start),
                    );
                }
                self.block(&body.block)
            }
            _ => {
                let node = Node {
                    is_tail: true,
                    lists: self.lists(|finder| finder.visit_expr(body)),
                    ..node(body)
                };
                List {
                    kind: ListKind::Expression,
                    range: node.range.clone(),
                    captures: false,
                    nodes: vec![node],
                }
            }
        }
    }

    fn arm(&mut self, arm: &syn::Arm) -> Node {
        let mut node = node(arm);
        node.range.end = range_of(&arm.body).end;
        self.cosmetic
            .extend(arm.comma.map(|comma| comma.span.byte_range().start));
        node.lists.push(self.body(&arm.body));
        node
    }

    fn lists(&mut self, visit: impl FnOnce(&mut ListFinder)) -> Vec<List> {
        let mut finder = ListFinder {
            builder: self,
            lists: Vec::new(),
        };
        visit(&mut finder);
        finder.lists.sort_by_key(|list| list.range.start);
        finder.lists
    }
}

/// Collects the outermost lists of whatever it visits.
struct ListFinder<'a, 'text> {
    builder: &'a mut OutlineBuilder<'text>,
    lists: Vec<List>,
}

impl ListFinder<'_, '_> {
    fn push_capturing(&mut self, mut body: List) {
        body.captures = true;
        self.lists.push(body);
    }
}

impl<'ast> Visit<'ast> for ListFinder<'_, '_> {
    fn visit_block(&mut self, block: &'ast syn::Block) {
        self.lists.push(self.builder.block(block));
    }

    fn visit_expr_async(&mut self, future: &'ast syn::ExprAsync) {
        let body = self.builder.block(&future.block);
        self.push_capturing(body);
    }

    fn visit_expr_closure(&mut self, closure: &'ast syn::ExprClosure) {
        let body = self.builder.body(&closure.body);
        self.push_capturing(body);
    }

    fn visit_expr_match(&mut self, match_expr: &'ast syn::ExprMatch) {
        visit::visit_expr(self, &match_expr.expr);
        let arms = match_expr.arms.iter().map(|arm| self.builder.arm(arm));
        let arms = list(
            ListKind::Entries,
            &match_expr.brace_token.span,
            arms.collect(),
        );
        self.lists.push(arms);
    }

    fn visit_expr_struct(&mut self, value: &'ast syn::ExprStruct) {
        let fields = value.fields.iter().map(|field| Node {
            lists: self.builder.lists(|finder| finder.visit_expr(&field.expr)),
            ..node(field)
        });
        let mut fields = list(ListKind::Entries, &value.brace_token.span, fields.collect());
        if let Some(dots) = &value.dot2_token {
            fields.range.end = range_of(dots).start;
        }
        self.lists.push(fields);
    }

    // These are evaluated by the compiler, so nothing inside can be switched at run time.
    fn visit_expr_const(&mut self, _: &'ast syn::ExprConst) {}
    fn visit_generic_argument(&mut self, _: &'ast syn::GenericArgument) {}
    fn visit_type(&mut self, _: &'ast syn::Type) {}
    fn visit_attribute(&mut self, _: &'ast syn::Attribute) {}
}
