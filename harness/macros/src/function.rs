//! The function under the attribute.

use proc_macro::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};

use crate::tokens::{Argument, Result, error, flatten, is_punct, is_word};

/// The stage's methods that need rest detection.
const NEED_REST: [&str; 6] = [
    "last",
    "order",
    "strict_order",
    "settle",
    "assert_blocked",
    "each_cancellation",
];

pub struct Function {
    pub name: Ident,
    pub is_async: bool,
    pub takes_stage: bool,
    pub takes_plan: bool,
    /// Whether the body visibly calls one of [`NEED_REST`].
    pub needs_rest: bool,
    pub attributes: Vec<Attribute>,
    /// Everything after the attributes.
    pub item: TokenStream,
}

pub struct Attribute {
    pub name: String,
    pub tokens: TokenStream,
    inside: Vec<TokenTree>,
}

/// An item's attributes, and everything after them.
pub struct Parts {
    pub attributes: Vec<Attribute>,
    pub item: Vec<TokenTree>,
}

impl Parts {
    pub fn parse(item: TokenStream) -> Result<Self> {
        let tokens = flatten(item);
        let mut rest = tokens.as_slice();
        let mut attributes = Vec::new();
        while let [hash, TokenTree::Group(group), after @ ..] = rest
            && is_punct(hash, '#')
        {
            attributes.push(Attribute::parse(hash, group)?);
            rest = after;
        }
        let item = rest.to_vec();
        Ok(Self { attributes, item })
    }
}

impl Function {
    pub fn parse(Parts { attributes, item }: Parts) -> Result<Self> {
        let rest = item.as_slice();
        let keyword = rest.iter().position(|token| is_word(token, "fn"));
        let (qualifiers, signature) = rest.split_at(keyword.unwrap_or(rest.len()));
        let [_, TokenTree::Ident(name), parameters, .., body] = signature else {
            return error(
                Span::call_site(),
                "`#[misfire::test]` can be used only on a function",
            );
        };
        let TokenTree::Group(parameters) = parameters else {
            return error(parameters.span(), "a spec cannot be generic");
        };
        let parameters = flatten(parameters.stream());
        let mut each = parameters
            .split(|token| is_punct(token, ','))
            .filter(|one| !one.is_empty());
        let (stage, plan) = (each.next(), each.next());
        if let Some(third) = each.next() {
            return error(
                third[0].span(),
                "too many parameters: a spec can take `stage: Stage` and, with the `plans` option, `plan: Plan`; with rstest or test-case, put `#[misfire::test]` first",
            );
        }
        Ok(Self {
            name: name.clone(),
            is_async: qualifiers.iter().any(|token| is_word(token, "async")),
            takes_stage: stage.is_some(),
            takes_plan: plan.is_some(),
            needs_rest: stage.is_some_and(|stage| calls_rest_method(body, stage)),
            attributes,
            item: rest.iter().cloned().collect(),
        })
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes
            .iter()
            .find(|attribute| attribute.name == name)
    }
}

impl Attribute {
    fn parse(hash: &TokenTree, group: &Group) -> Result<Self> {
        let inside = flatten(group.stream());
        let path = inside
            .iter()
            .take_while(|token| matches!(token, TokenTree::Ident(_)) || is_punct(token, ':'));
        let name = path.last().map(ToString::to_string).unwrap_or_default();
        if name == "test" {
            return error(
                group.span(),
                "`#[misfire::test]` already makes this function a test: remove this attribute",
            );
        }
        let tokens = [hash.clone(), group.clone().into()].into_iter().collect();
        Ok(Self {
            name,
            tokens,
            inside,
        })
    }

    /// The literal in `#[name = "text"]` or `#[name(expected = "text")]`.
    pub fn text(&self) -> Option<String> {
        match self.inside.last()? {
            TokenTree::Literal(text) => Some(text.to_string()),
            TokenTree::Group(list) => match Argument::parse_list(list.stream()).ok()?.first()? {
                Argument::Value(_, text) => Some(text.to_string()),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Whether `token` holds a call of one of [`NEED_REST`] on the parameter `stage`.
pub fn calls_rest_method(token: &TokenTree, stage: &[TokenTree]) -> bool {
    let name = stage.iter().find(|token| !is_word(token, "mut"));
    let (TokenTree::Group(group), Some(name)) = (token, name.map(ToString::to_string)) else {
        return false;
    };
    let tokens = flatten(group.stream());
    let is_call = |call: &[TokenTree]| {
        is_word(&call[0], &name)
            && is_punct(&call[1], '.')
            && NEED_REST.iter().any(|method| is_word(&call[2], method))
            && matches!(&call[3], TokenTree::Group(list) if list.delimiter() == Delimiter::Parenthesis)
    };
    tokens.windows(4).any(is_call) || tokens.iter().any(|token| calls_rest_method(token, stage))
}
