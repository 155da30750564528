//! Conditions of `if` and of match arms, and the operands of `&&` and `||`.

use syn::visit::{self, Visit};
use syn::{BinOp, Expr};

use super::statements::ends_with_exit;
use super::{KnockoutFinder, KnockoutKind};
use crate::lang::edit::TextEdit;
use crate::lang::rust::syntax::macro_name;

impl KnockoutFinder<'_> {
    /// With `is_statement`, the value of the `if` is unused. If it has no `else`, another knockout
    /// already removes all of it.
    pub(super) fn branch(&mut self, if_expr: &syn::ExprIf, is_statement: bool) {
        let else_expr = if_expr.else_branch.as_ref().map(|(_, it)| &**it);
        // Always returning early would break any test, which says nothing about the safeguard.
        if !ends_with_exit(&if_expr.then_branch) {
            self.force(&if_expr.cond, true);
        }
        if else_expr.is_some() || !is_statement {
            self.force(&if_expr.cond, false);
        }
        self.visit_expr(&if_expr.cond);
        self.value_is_unit = is_statement || else_expr.is_none();
        self.block(&if_expr.then_branch, else_expr.is_none());
        match else_expr {
            Some(Expr::If(next)) => self.branch(next, is_statement && next.else_branch.is_some()),
            Some(Expr::Block(last)) if is_statement => self.unit_block(&last.block),
            Some(last) => self.visit_expr(last),
            None => {}
        }
    }

    /// Replaces `condition` with a constant.
    pub(super) fn force(&mut self, condition: &Expr, value: bool) {
        if !must_stay(condition) {
            let range = self.range(condition);
            self.replace(KnockoutKind::Condition, range, value.to_string());
        }
    }

    /// Removes each operand of a chain such as `a && b && c`.
    pub(super) fn operands(&mut self, chain: &syn::ExprBinary) {
        if !matches!(chain.op, BinOp::And(_) | BinOp::Or(_)) {
            return visit::visit_expr_binary(self, chain);
        }
        let mut operands = vec![&*chain.right];
        let mut rest = &*chain.left;
        while let Expr::Binary(inner) = rest
            && std::mem::discriminant(&inner.op) == std::mem::discriminant(&chain.op)
        {
            operands.insert(0, &inner.right);
            rest = &inner.left;
        }
        operands.insert(0, rest);

        let ranges: Vec<_> = operands.iter().map(|operand| self.range(operand)).collect();
        for (at, operand) in operands.into_iter().enumerate() {
            if !must_stay(operand) {
                let with_operator = match at {
                    0 => ranges[0].start..ranges[1].start,
                    _ => ranges[at - 1].end..ranges[at].end,
                };
                let edits = vec![TextEdit::new(with_operator, "")];
                self.push(KnockoutKind::Condition, ranges[at].clone(), edits);
            }
            self.visit_expr(operand);
        }
    }
}

/// Whether a condition binds names, is constant, or is a `guard!` or `fault!`, which are judged
/// separately.
fn must_stay(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) | Expr::Lit(_) => true,
        Expr::Macro(call) => matches!(&*macro_name(&call.mac), "cfg" | "guard" | "fault"),
        Expr::Binary(chain) if matches!(chain.op, BinOp::And(_)) => [&chain.left, &chain.right]
            .into_iter()
            .any(|side| matches!(**side, Expr::Let(_) | Expr::Binary(_)) && must_stay(side)),
        _ => false,
    }
}
