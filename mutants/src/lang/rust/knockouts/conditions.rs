//! Conditions of `if` and of match arms, and the operands of `&&` and `||`.

use syn::visit::{self, Visit};
use syn::{BinOp, Expr};

use super::statements::leaves;
use super::{Finder, KnockoutKind};
use crate::lang::edit::TextEdit;

impl Finder<'_> {
    /// With `is_statement`, the `if` gives no value, and one with no `else` was removed whole.
    pub(super) fn branch(&mut self, test: &syn::ExprIf, is_statement: bool) {
        let otherwise = test.else_branch.as_ref().map(|(_, otherwise)| &**otherwise);
        // Always leaving early breaks any test, which says nothing about the safeguard.
        if !leaves(&test.then_branch) {
            self.force(&test.cond, true);
        }
        if otherwise.is_some() || !is_statement {
            self.force(&test.cond, false);
        }
        self.visit_expr(&test.cond);
        self.value_is_unit = is_statement || otherwise.is_none();
        self.block(&test.then_branch, otherwise.is_none());
        match otherwise {
            Some(Expr::If(next)) => self.branch(next, is_statement && next.else_branch.is_some()),
            Some(Expr::Block(last)) if is_statement => self.unit_block(&last.block),
            Some(last) => self.visit_expr(last),
            None => {}
        }
    }

    /// Makes `condition` always or never hold.
    pub(super) fn force(&mut self, condition: &Expr, holds: bool) {
        if !is_fixed(condition) {
            self.replace(
                KnockoutKind::Condition,
                self.range(condition),
                holds.to_string(),
            );
        }
    }

    /// Drops each operand of a chain such as `a && b && c`.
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
            if !is_fixed(operand) {
                let with_operator = match at {
                    0 => ranges[0].start..ranges[1].start,
                    _ => ranges[at - 1].end..ranges[at].end,
                };
                self.push(
                    KnockoutKind::Condition,
                    ranges[at].clone(),
                    vec![TextEdit::new(with_operator, "")],
                );
            }
            self.visit_expr(operand);
        }
    }
}

/// A condition that binds names, is constant, or is a `guard!` or `fault!` with a proof of its own.
fn is_fixed(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) | Expr::Lit(_) => true,
        Expr::Macro(call) => matches!(
            &*crate::lang::rust::syntax::macro_name(&call.mac),
            "cfg" | "guard" | "fault"
        ),
        Expr::Binary(chain) if matches!(chain.op, BinOp::And(_)) => [&chain.left, &chain.right]
            .into_iter()
            .any(|side| matches!(**side, Expr::Let(_) | Expr::Binary(_)) && is_fixed(side)),
        _ => false,
    }
}
