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
        let rest: Vec<_> = rest
            .iter()
            .filter(|statement| !only_logs(statement))
            .map(|statement| self.range(statement))
            .collect();
        let uses: Vec<_> = rest
            .iter()
            .map(|range| self.source.words(range).any(|word| word == name))
            .collect();
        let is_dropped = |at: usize| {
            self.source
                .code_tokens(&rest[at])
                .ends_with(&["drop", "(", &name, ")", ";"])
        };
        let held = (0..rest.len())
            .find(|at| is_dropped(*at))
            .unwrap_or(rest.len());

        // The first statement that runs under the lock without using it, else the second that uses it.
        let Some(release) = uses[..held]
            .iter()
            .position(|uses| !uses)
            .or((held > 1).then_some(1))
        else {
            return true;
        };
        let insert = |at: usize, text: &str| {
            let start = rest[at].start;
            let edit = TextEdit::new(
                start..start,
                text.to_owned() + &self.source.separator_before(start),
            );
            TextEdit {
                binds: true,
                ..edit.anchored_at(&(acquire.start..rest[at].end))
            }
        };
        let mut edits = vec![insert(release, &format!("::std::mem::drop({name});"))];
        edits.extend(
            (release..rest.len())
                .find(|at| uses[*at])
                .map(|again| insert(again, self.source.slice(&acquire))),
        );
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
            !is_stream
                && name
                    .split('_')
                    .any(|word| matches!(word, "lock" | "acquire"))
                || matches!(
                    name.trim_start_matches("blocking_")
                        .trim_end_matches("_owned"),
                    "read" | "write"
                )
        }
        _ => false,
    }
}
