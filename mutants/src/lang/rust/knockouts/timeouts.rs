//! Timeouts.

use proc_macro2::{Delimiter, TokenTree};
use syn::Expr;

use super::statements::callee;
use super::{KnockoutFinder, KnockoutKind};
use crate::lang::rust::syntax::{is_punct, macro_name};

/// Not `Duration::MAX`: adding that to an instant panics, and a test would seem to notice.
const ONE_YEAR: &str = "::std::time::Duration::from_secs(31_536_000)";

impl KnockoutFinder<'_> {
    /// Extends the timeout, if the function or method `name` takes one.
    pub(super) fn timeout(&mut self, name: &str, arguments: &[&Expr]) {
        let words: Vec<_> = name.split('_').collect();
        let is_instant = words.contains(&"deadline") || name == "timeout_at";
        if !is_instant && !words.contains(&"timeout") || words.contains(&"ms") {
            return;
        }
        let is_duration = |argument: &&&Expr| self.text(**argument).contains("Duration");
        let bound = match arguments {
            // `Condvar::wait_timeout(guard, bound)`.
            [_, bound, ..] if name.starts_with("wait_timeout") => bound,
            [bound, _] if matches!(name, "timeout" | "timeout_at") => bound,
            [bound] => bound,
            _ => match arguments.iter().find(is_duration) {
                Some(bound) => bound,
                None => return,
            },
        };
        let bound = match bound {
            Expr::Call(some)
                if some.args.len() == 1
                    && callee(&some.func).is_some_and(|name| name == "Some") =>
            {
                &some.args[0]
            }
            Expr::Lit(_) | Expr::Closure(_) => return,
            _ if self.text(*bound) == "None" => return,
            _ => bound,
        };
        self.extend_timeout(self.range(bound), is_instant);
    }

    /// A `sleep` that is a branch of `select!` is a timeout for the other branches.
    pub(super) fn timeouts_of_select(&mut self, call: &syn::Macro) {
        if !macro_name(call).starts_with("select") {
            return;
        }
        let trees: Vec<_> = call.tokens.clone().into_iter().collect();
        for window in trees.windows(3) {
            if let [TokenTree::Ident(name), TokenTree::Group(arguments), next] = window
                && (name == "sleep" || name == "sleep_until" || name == "after")
                && arguments.delimiter() == Delimiter::Parenthesis
                && (is_punct(next, '=') || is_punct(next, ','))
                && let Ok(bound) = syn::parse2::<Expr>(arguments.stream())
            {
                self.extend_timeout(self.range(&bound), name == "sleep_until");
            }
        }
    }

    fn extend_timeout(&mut self, bound: std::ops::Range<usize>, is_instant: bool) {
        let extended = match is_instant {
            true => format!("({}) + {ONE_YEAR}", self.source.slice(&bound)),
            false => ONE_YEAR.into(),
        };
        self.replace(KnockoutKind::Timeout, bound, extended);
    }
}
