//! Locks that are held over a scope.

use syn::{Expr, Pat, Stmt};

use super::statements::{only_logs, without_error_handling};
use super::{KnockoutFinder, KnockoutKind};
use crate::lang::edit::TextEdit;

impl KnockoutFinder<'_> {
    /// If `local` takes a lock, adds a knockout that releases it early and takes it again where
    /// `rest` uses it. Returns whether `local` takes a lock.
    pub(super) fn lock(&mut self, local: &syn::Local, rest: &[Stmt]) -> bool {
        let pattern = match &local.pat {
            Pat::Type(typed) => &*typed.pat,
            pattern => pattern,
        };
        let (Pat::Ident(guard), Some(init)) = (pattern, &local.init) else {
            return false;
        };
        if !takes_lock(&init.expr) {
            return false;
        }
        let name = guard.ident.to_string();
        let acquire = self.range(local);
        let rest = rest.iter().filter(|it| !only_logs(it));
        let rest = Vec::from_iter(rest.map(|it| self.range(it)));
        let uses = |at: &usize| self.source.words(&rest[*at]).any(|word| word == name);
        let drop = ["drop", "(", &name, ")", ";"];
        let dropped_at = rest
            .iter()
            .position(|it| self.source.code_tokens(it).ends_with(&drop));
        let held = dropped_at.unwrap_or(rest.len());

        // The first statement that runs under the lock without using it, else the second that uses it.
        let Some(release) = (0..held).find(|at| !uses(at)).or((held > 1).then_some(1)) else {
            return true;
        };
        let insert = |at: usize, text: &str| {
            let separator = self.source.separator_before(rest[at].start);
            let mut edit = TextEdit::insert(rest[at].start, format!("{text}{separator}"));
            edit.binds = true;
            edit.anchored_at(&(acquire.start..rest[at].end))
        };
        let mut edits = vec![insert(release, &format!("::std::mem::drop({name});"))];
        let next_use = (release..rest.len()).find(uses);
        edits.extend(next_use.map(|at| insert(at, self.source.slice(&acquire))));
        self.push(KnockoutKind::Lock, acquire, edits);
        true
    }
}

fn takes_lock(value: &Expr) -> bool {
    match without_error_handling(value) {
        Expr::Await(await_expr) => takes_lock(&await_expr.base),
        Expr::MethodCall(call) if call.args.is_empty() => {
            let name = call.method.to_string();
            let is_stream = matches!(&*call.receiver, Expr::Call(_));
            let is_mutex = name.split('_').any(|it| matches!(it, "lock" | "acquire"));
            let base_name = name
                .trim_start_matches("blocking_")
                .trim_end_matches("_owned");
            is_mutex && !is_stream || matches!(base_name, "read" | "write")
        }
        _ => false,
    }
}
