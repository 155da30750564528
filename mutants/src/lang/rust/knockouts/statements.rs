//! Statements, early returns and waits on a handle.

use syn::visit::Visit;
use syn::{Expr, Stmt};

use super::{KnockoutFinder, KnockoutKind};
use crate::lang::edit::TextEdit;
use crate::lang::is_one_of;
use crate::lang::rust::syntax::macro_name;

const EXITS: &str = "bail panic unreachable todo unimplemented";
const LOGGING: &str = "dbg debug eprint eprintln error event info log print println trace warn";

impl KnockoutFinder<'_> {
    pub(super) fn unit_block(&mut self, block: &syn::Block) {
        self.value_is_unit = true;
        self.block(block, false);
    }

    /// With `is_removed_whole`, another knockout removes the whole block, so removing its only
    /// statement would be a duplicate.
    pub(super) fn block(&mut self, block: &syn::Block, is_removed_whole: bool) {
        let is_unit = std::mem::take(&mut self.value_is_unit);
        let statements = block.stmts.iter().filter(|it| !only_logs(it));
        let is_duplicate = is_removed_whole && statements.count() == 1;
        for (at, statement) in block.stmts.iter().enumerate() {
            if only_logs(statement) {
                continue;
            }
            let rest = &block.stmts[at + 1..];
            let gives_value = rest.is_empty() && !is_unit && may_give_value(statement);
            let is_lock = matches!(statement, Stmt::Local(local) if self.lock(local, rest));
            if !gives_value && !is_lock {
                self.statement(statement, is_duplicate);
            }
            match statement {
                Stmt::Expr(Expr::If(if_expr), None) => self.branch(if_expr, !gives_value),
                _ => self.visit_stmt(statement),
            }
        }
    }

    /// A statement that evaluates `value` and ignores the result.
    fn discard(&self, value: &Expr) -> String {
        format!("let _ = {};", self.text(value))
    }

    fn statement(&mut self, statement: &Stmt, is_duplicate: bool) {
        let range = self.range(statement);
        let value = match statement {
            Stmt::Expr(value, _) => Some(value),
            Stmt::Local(syn::Local {
                pat,
                init: Some(init),
                ..
            }) if is_unused(pat) => Some(&*init.expr),
            Stmt::Local(local) if is_same_type_shadowing(local) => None,
            Stmt::Macro(call) if !is_exempt_macro(&macro_name(&call.mac)) => None,
            _ => return,
        };
        if let Some(handle) = value.and_then(awaited_handle) {
            return match handle {
                Expr::Path(_) | Expr::Field(_) if is_duplicate => {}
                Expr::Path(_) | Expr::Field(_) => self.remove(KnockoutKind::Await, range),
                _ => self.replace(KnockoutKind::Await, range, self.discard(handle)),
            };
        }
        if let Stmt::Expr(Expr::Try(try_expr), Some(_)) = statement
            && !is_formatter_write(&try_expr.expr)
        {
            let edit = TextEdit::new(range.clone(), self.discard(&try_expr.expr));
            let question_mark = self.range(&try_expr.question_token);
            self.push(KnockoutKind::EarlyReturn, question_mark, vec![edit]);
        }
        let kind = match value {
            Some(Expr::If(if_expr))
                if if_expr.else_branch.is_none() && ends_with_exit(&if_expr.then_branch) =>
            {
                KnockoutKind::EarlyReturn
            }
            // The statements inside these have their own knockouts.
            Some(Expr::If(if_expr)) if if_expr.else_branch.is_some() => return,
            Some(Expr::Block(_) | Expr::Loop(_)) => return,
            _ if is_exit(statement) => KnockoutKind::EarlyReturn,
            None if matches!(statement, Stmt::Macro(call) if macro_name(&call.mac) == "ensure") => {
                KnockoutKind::EarlyReturn
            }
            _ => KnockoutKind::Statement,
        };
        if !is_duplicate {
            self.remove(kind, range);
        }
    }
}

/// Whether a block's last statement may decide the block's type, as its value or by diverging.
fn may_give_value(statement: &Stmt) -> bool {
    match statement {
        Stmt::Expr(Expr::If(if_expr), None) => if_expr.else_branch.is_some(),
        Stmt::Expr(Expr::ForLoop(_) | Expr::While(_) | Expr::Assign(_), _) => false,
        Stmt::Expr(_, None)
        | Stmt::Macro(syn::StmtMacro {
            semi_token: None, ..
        }) => true,
        _ => is_exit(statement),
    }
}

/// Macros whose removal would not compile, or that no test could notice.
fn is_exempt_macro(name: &str) -> bool {
    name.starts_with("debug_assert")
        || is_one_of(name, "pin pin_mut point point_async thread_local")
}

/// The `?` after a formatter's write is not a safeguard.
fn is_formatter_write(value: &Expr) -> bool {
    match value {
        Expr::Macro(call) => matches!(&*macro_name(&call.mac), "write" | "writeln"),
        Expr::MethodCall(call) => is_one_of(
            &call.method.to_string(),
            "fmt write_char write_fmt write_str",
        ),
        _ => false,
    }
}

/// A statement such as `let limit = limit.min(MAX);`. Without it, the name still has the same type.
fn is_same_type_shadowing(local: &syn::Local) -> bool {
    let (syn::Pat::Ident(bound), Some(Expr::MethodCall(call))) =
        (&local.pat, local.init.as_ref().map(|init| &*init.expr))
    else {
        return false;
    };
    let method = call.method.to_string();
    bound.mutability.is_none()
        && matches!(&*call.receiver, Expr::Path(same) if same.path.is_ident(&bound.ident))
        && (matches!(&*method, "abs" | "clamp" | "max" | "min") || method.starts_with("trim"))
}

/// `_` or `_guard`: the statement is there for its effect.
pub(super) fn is_unused(pattern: &syn::Pat) -> bool {
    match pattern {
        syn::Pat::Wild(_) => true,
        syn::Pat::Ident(name) => name.ident.to_string().starts_with('_'),
        syn::Pat::Type(typed) => is_unused(&typed.pat),
        _ => false,
    }
}

pub(super) fn only_logs(statement: &Stmt) -> bool {
    match statement {
        Stmt::Macro(call) => is_one_of(&macro_name(&call.mac), LOGGING),
        Stmt::Expr(value, _) => value_only_logs(value),
        Stmt::Local(local) if is_unused(&local.pat) => local
            .init
            .as_ref()
            .is_some_and(|init| value_only_logs(&init.expr)),
        _ => false,
    }
}

fn value_only_logs(value: &Expr) -> bool {
    let all_log = |block: &syn::Block| !block.stmts.is_empty() && block.stmts.iter().all(only_logs);
    match value {
        Expr::Macro(call) => {
            let name = macro_name(&call.mac);
            is_one_of(&name, LOGGING) || name.ends_with("span")
        }
        Expr::MethodCall(call) => value_only_logs(&call.receiver),
        Expr::Block(inner) => all_log(&inner.block),
        // `if let Err(error) = flush() { warn!(..) }` does flush.
        Expr::If(if_expr) => {
            !matches!(&*if_expr.cond, Expr::Let(binding) if !matches!(&*binding.expr, Expr::Path(_) | Expr::Field(_) | Expr::Reference(_)))
                && all_log(&if_expr.then_branch)
                && if_expr
                    .else_branch
                    .as_ref()
                    .is_none_or(|(_, else_expr)| value_only_logs(else_expr))
        }
        _ => false,
    }
}

fn is_exit(statement: &Stmt) -> bool {
    let exits = |call| is_one_of(&macro_name(call), EXITS);
    match statement {
        Stmt::Expr(Expr::Return(_) | Expr::Break(_) | Expr::Continue(_), _) => true,
        Stmt::Expr(Expr::Macro(call), _) => exits(&call.mac),
        Stmt::Macro(call) => exits(&call.mac),
        _ => false,
    }
}

pub(super) fn ends_with_exit(block: &syn::Block) -> bool {
    block.stmts.last().is_some_and(is_exit)
}

/// The last segment of a called path.
pub(super) fn callee(function: &Expr) -> Option<String> {
    match function {
        Expr::Path(path) => path.path.segments.last().map(|last| last.ident.to_string()),
        _ => None,
    }
}

/// `value` without the `?`, `.unwrap()` and the like that only deal with its error.
pub(super) fn without_error_handling(value: &Expr) -> &Expr {
    match value {
        Expr::Try(try_expr) => without_error_handling(&try_expr.expr),
        Expr::Paren(inner) => without_error_handling(&inner.expr),
        Expr::MethodCall(call) => {
            let name = call.method.to_string();
            match name.starts_with("unwrap")
                || is_one_of(&name, "expect ok map_err context with_context")
            {
                true => without_error_handling(&call.receiver),
                false => value,
            }
        }
        _ => value,
    }
}

/// The handle in `handle.await`, `spawn(..).await` or `handle.join()`. Its work continues if
/// nothing waits for it.
fn awaited_handle(value: &Expr) -> Option<&Expr> {
    let handle = match without_error_handling(value) {
        Expr::Await(await_expr) => &*await_expr.base,
        Expr::MethodCall(call) if call.method == "join" && call.args.is_empty() => &*call.receiver,
        _ => return None,
    };
    let called = match handle {
        Expr::Path(_) | Expr::Field(_) => return Some(handle),
        Expr::Call(call) => callee(&call.func)?,
        Expr::MethodCall(call) => call.method.to_string(),
        _ => return None,
    };
    called.starts_with("spawn").then_some(handle)
}
