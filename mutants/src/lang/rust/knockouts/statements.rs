//! Statements, early returns and waits on a handle.

use syn::visit::Visit;
use syn::{Expr, Stmt};

use super::{Finder, KnockoutKind};
use crate::lang::edit::TextEdit;
use crate::lang::rust::syntax::macro_name;

const LOGGING: [&str; 12] = [
    "dbg", "debug", "eprint", "eprintln", "error", "event", "info", "log", "print", "println",
    "trace", "warn",
];

impl Finder<'_> {
    pub(super) fn unit_block(&mut self, block: &syn::Block) {
        self.value_is_unit = true;
        self.block(block, false);
    }

    /// With `goes_whole`, removing all of the block is a knockout already, so that of its only
    /// statement would be a duplicate.
    pub(super) fn block(&mut self, block: &syn::Block, goes_whole: bool) {
        let is_unit = std::mem::take(&mut self.value_is_unit);
        let is_covered = goes_whole
            && block
                .stmts
                .iter()
                .filter(|statement| !only_logs(statement))
                .count()
                == 1;
        for (at, statement) in block.stmts.iter().enumerate() {
            if only_logs(statement) {
                continue;
            }
            let rest = &block.stmts[at + 1..];
            let gives_value = rest.is_empty() && !is_unit && may_give_value(statement);
            let is_lock = matches!(statement, Stmt::Local(local) if self.lock(local, rest));
            if !gives_value && !is_lock {
                self.statement(statement, is_covered);
            }
            match statement {
                Stmt::Expr(Expr::If(test), None) => self.branch(test, !gives_value),
                _ => self.visit_stmt(statement),
            }
        }
    }

    fn statement(&mut self, statement: &Stmt, is_covered: bool) {
        let range = self.range(statement);
        let value = match statement {
            Stmt::Expr(value, _) => Some(value),
            Stmt::Local(syn::Local {
                pat,
                init: Some(init),
                ..
            }) if is_unused(pat) => Some(&*init.expr),
            Stmt::Local(local) if narrows(local) => None,
            Stmt::Macro(call) if !is_scaffolding(&macro_name(&call.mac)) => None,
            _ => return,
        };
        if let Some(handle) = value.and_then(awaited_handle) {
            return match handle {
                Expr::Path(_) | Expr::Field(_) if is_covered => {}
                Expr::Path(_) | Expr::Field(_) => self.remove(KnockoutKind::Await, range),
                _ => self.replace(
                    KnockoutKind::Await,
                    range,
                    format!("let _ = {};", self.text(handle)),
                ),
            };
        }
        if let Stmt::Expr(Expr::Try(attempt), Some(_)) = statement
            && !formats(&attempt.expr)
        {
            let edit = TextEdit::new(
                range.clone(),
                format!("let _ = {};", self.text(&attempt.expr)),
            );
            self.push(
                KnockoutKind::EarlyReturn,
                self.range(&attempt.question_token),
                vec![edit],
            );
        }
        let kind = match value {
            Some(Expr::If(test)) if test.else_branch.is_none() && leaves(&test.then_branch) => {
                KnockoutKind::EarlyReturn
            }
            // What these hold is taken out on its own.
            Some(
                Expr::If(syn::ExprIf {
                    else_branch: Some(_),
                    ..
                })
                | Expr::Block(_)
                | Expr::Loop(_),
            ) => return,
            _ if is_exit(statement) => KnockoutKind::EarlyReturn,
            None if matches!(statement, Stmt::Macro(call) if macro_name(&call.mac) == "ensure") => {
                KnockoutKind::EarlyReturn
            }
            _ => KnockoutKind::Statement,
        };
        if !is_covered {
            self.remove(kind, range);
        }
    }
}

/// Whether a block's last statement may be what gives it its type, by its value or by leaving.
fn may_give_value(statement: &Stmt) -> bool {
    match statement {
        Stmt::Expr(Expr::If(test), None) => test.else_branch.is_some(),
        Stmt::Expr(Expr::ForLoop(_) | Expr::While(_) | Expr::Assign(_), _) => false,
        Stmt::Expr(_, None)
        | Stmt::Macro(syn::StmtMacro {
            semi_token: None, ..
        }) => true,
        _ => is_exit(statement),
    }
}

/// Macros whose removal cannot compile, or could be noticed by no test.
fn is_scaffolding(name: &str) -> bool {
    name.starts_with("debug_assert")
        || matches!(
            name,
            "pin" | "pin_mut" | "point" | "point_async" | "thread_local"
        )
}

/// The `?` after a formatter's write is a formality.
fn formats(value: &Expr) -> bool {
    match value {
        Expr::Macro(call) => matches!(&*macro_name(&call.mac), "write" | "writeln"),
        Expr::MethodCall(call) => ["fmt", "write_char", "write_fmt", "write_str"]
            .iter()
            .any(|name| call.method == name),
        _ => false,
    }
}

/// `let limit = limit.min(MOST);`: without it, the name still means something of the same type.
fn narrows(local: &syn::Local) -> bool {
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
        Stmt::Macro(call) => LOGGING.contains(&&*macro_name(&call.mac)),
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
            LOGGING.contains(&&*name) || name.ends_with("span")
        }
        Expr::MethodCall(call) => value_only_logs(&call.receiver),
        Expr::Block(inner) => all_log(&inner.block),
        // `if let Err(error) = flush() { warn!(..) }` does flush.
        Expr::If(test) => {
            !matches!(&*test.cond, Expr::Let(binding) if !matches!(&*binding.expr, Expr::Path(_) | Expr::Field(_) | Expr::Reference(_)))
                && all_log(&test.then_branch)
                && test
                    .else_branch
                    .as_ref()
                    .is_none_or(|(_, otherwise)| value_only_logs(otherwise))
        }
        _ => false,
    }
}

fn is_exit(statement: &Stmt) -> bool {
    let exits = |call| {
        matches!(
            &*macro_name(call),
            "bail" | "panic" | "unreachable" | "todo" | "unimplemented"
        )
    };
    match statement {
        Stmt::Expr(Expr::Return(_) | Expr::Break(_) | Expr::Continue(_), _) => true,
        Stmt::Expr(Expr::Macro(call), _) => exits(&call.mac),
        Stmt::Macro(call) => exits(&call.mac),
        _ => false,
    }
}

pub(super) fn leaves(block: &syn::Block) -> bool {
    block.stmts.last().is_some_and(is_exit)
}

/// The last word of a called path.
pub(super) fn callee(function: &Expr) -> Option<String> {
    match function {
        Expr::Path(path) => path.path.segments.last().map(|last| last.ident.to_string()),
        _ => None,
    }
}

/// `value` without the `?`, `.unwrap()` and the like that only deal with its error.
pub(super) fn without_error_handling(value: &Expr) -> &Expr {
    match value {
        Expr::Try(attempt) => without_error_handling(&attempt.expr),
        Expr::Paren(inner) => without_error_handling(&inner.expr),
        Expr::MethodCall(call) => {
            let name = call.method.to_string();
            match name.starts_with("unwrap")
                || matches!(
                    &*name,
                    "expect" | "ok" | "map_err" | "context" | "with_context"
                ) {
                true => without_error_handling(&call.receiver),
                false => value,
            }
        }
        _ => value,
    }
}

/// The handle in `handle.await`, `spawn(..).await` or `handle.join()`: work that goes on unawaited.
fn awaited_handle(value: &Expr) -> Option<&Expr> {
    let handle = match without_error_handling(value) {
        Expr::Await(wait) => &*wait.base,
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
