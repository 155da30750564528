//! Replaces a function's body with a value. It never panics, so only a test that checks something
//! fails.

use quote::ToTokens;
use syn::{GenericArgument, PathArguments, Type};

use crate::lang::edit::TextEdit;
use crate::lang::rust::syntax::{self, Node, RustFile};
use crate::lang::{Knockout, KnockoutKind, is_one_of};

const DEFAULT: &str = "Default::default()";

/// With `may_guess`, it tries the default of an unknown type, which may not compile.
pub fn of(source: &RustFile, function: &Node, may_guess: bool) -> Vec<Knockout> {
    let statements = &function.lists[0].nodes;
    let parsed =
        syntax::lex(source.slice(&function.range)).and_then(syntax::parse::<syn::ImplItemFn>);
    let (Ok(parsed), Some(first), Some(last)) = (parsed, statements.first(), statements.last())
    else {
        return Vec::new();
    };
    let text = |of: &Type| of.to_token_stream().to_string();
    let (known, guess) = match &parsed.sig.output {
        syn::ReturnType::Default => (vec![String::new()], None),
        syn::ReturnType::Type(_, of) => {
            let returns_self = parsed
                .sig
                .receiver()
                .is_some_and(|it| text(&it.ty) == text(of));
            let known = if returns_self {
                vec!["self".into()]
            } else {
                values(of, false)
            };
            let guess = values(of, true).into_iter().next();
            let guess = guess.filter(|_| may_guess && known.is_empty());
            (known, guess)
        }
    };
    let range = first.range.start..last.range.end;
    let is_guess = guess.is_some();
    let knockout = |(at, value): (usize, String)| Knockout {
        only_if_tested: (at > 0 || is_guess).then(|| function.name().into()),
        ..Knockout::new(
            KnockoutKind::Body,
            range.clone(),
            vec![TextEdit::new(range.clone(), value)],
        )
    };
    let differs = |value: &String| value != source.slice(&range);
    known
        .into_iter()
        .chain(guess)
        .filter(differs)
        .enumerate()
        .map(knockout)
        .collect()
}

/// Up to two different values of a type, the empty one first.
fn values(of: &Type, may_guess: bool) -> Vec<String> {
    let owned = |values: &[&str]| Vec::from_iter(values.iter().map(|it| it.to_string()));
    let last = match of {
        Type::Path(path) => path.path.segments.last().expect("a path has a segment"),
        Type::Tuple(tuple) => {
            let firsts = tuple
                .elems
                .iter()
                .map(|it| values(it, may_guess).into_iter().next());
            let fields = firsts.map(|it| Some(it? + ","));
            return Vec::from_iter(
                fields
                    .collect::<Option<String>>()
                    .map(|it| format!("({it})")),
            );
        }
        Type::Reference(to) if to.mutability.is_none() => {
            return match &*to.elem {
                Type::Slice(_) => owned(&["&[]"]),
                Type::Path(it) if it.path.is_ident("str") => owned(&["\"\"", "\"misfire\""]),
                _ => Vec::new(),
            };
        }
        _ => return Vec::new(),
    };
    let inner = match &last.arguments {
        PathArguments::AngleBracketed(list) => list.args.iter().find_map(|it| match it {
            GenericArgument::Type(inner) => Some(values(inner, may_guess)),
            _ => None,
        }),
        _ => None,
    };
    let name = last.ident.to_string();
    match &*name {
        "bool" => owned(&["false", "true"]),
        "f32" | "f64" => owned(&["0.0", "1.0"]),
        _ if is_one_of(name.trim_end_matches(char::is_numeric), "u i usize isize") => {
            owned(&["0", "1"])
        }
        "String" | "PathBuf" | "OsString" => owned(&[DEFAULT, "\"misfire\".into()"]),
        "Option" => {
            let some = inner
                .into_iter()
                .flatten()
                .take(1)
                .map(|it| format!("Some({it})"));
            ["None".into()].into_iter().chain(some).collect()
        }
        "Result" => {
            let inner = inner.unwrap_or_else(|| owned(&["()"]));
            inner.iter().map(|it| format!("Ok({it})")).collect()
        }
        _ if may_guess
            || is_one_of(
                &name,
                "Vec VecDeque HashMap HashSet BTreeMap BTreeSet Duration char",
            ) =>
        {
            owned(&[DEFAULT])
        }
        _ => Vec::new(),
    }
}
