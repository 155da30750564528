//! Reading and writing tokens.

use proc_macro::{Delimiter, Group, Ident, Literal, Span, TokenStream, TokenTree};

pub struct Error {
    span: Span,
    message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

pub fn error<T>(span: Span, message: impl Into<String>) -> Result<T> {
    Err(Error {
        span,
        message: message.into(),
    })
}

impl Error {
    pub fn into_compile_error(self) -> TokenStream {
        let call = format!("::core::compile_error! {{ {:?} }}", self.message);
        let with_error_span = |mut token: TokenTree| {
            token.set_span(self.span);
            token
        };
        code(&call).into_iter().map(with_error_span).collect()
    }
}

pub fn code(source: &str) -> TokenStream {
    source
        .parse()
        .expect("generated code is made of whole tokens")
}

pub fn braces(inside: TokenStream) -> TokenTree {
    Group::new(Delimiter::Brace, inside).into()
}

/// The tokens, without the invisible groups that `macro_rules!` puts around its fragments.
pub fn flatten(stream: TokenStream) -> Vec<TokenTree> {
    let unwrap = |token| match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => flatten(group.stream()),
        token => vec![token],
    };
    stream.into_iter().flat_map(unwrap).collect()
}

pub fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

pub fn is_word(token: &TokenTree, wanted: &str) -> bool {
    matches!(token, TokenTree::Ident(word) if word.to_string() == wanted)
}

/// One item of a comma-separated list.
pub enum Argument {
    /// `"text"`
    Bare(Literal),
    /// `name`
    Flag(Ident),
    /// `name = "text"` or `name = 3`
    Value(Ident, Literal),
    /// `name = an::expression()`
    Expression(Ident, TokenStream),
    /// `name(…)`
    List(Ident, Vec<Argument>),
}

impl Argument {
    pub fn parse_list(stream: TokenStream) -> Result<Vec<Self>> {
        flatten(stream)
            .split(|token| is_punct(token, ','))
            .filter(|tokens| !tokens.is_empty())
            .map(Self::parse)
            .collect()
    }

    fn parse(tokens: &[TokenTree]) -> Result<Self> {
        use TokenTree::{Group, Ident, Literal};
        match tokens {
            [Literal(text)] => Ok(Self::Bare(text.clone())),
            [Ident(name)] => Ok(Self::Flag(name.clone())),
            [Ident(name), equals, Literal(value)] if is_punct(equals, '=') => {
                Ok(Self::Value(name.clone(), value.clone()))
            }
            [Ident(name), equals, value @ ..] if is_punct(equals, '=') && !value.is_empty() => Ok(
                Self::Expression(name.clone(), value.iter().cloned().collect()),
            ),
            [Ident(name), Group(list)] => {
                Ok(Self::List(name.clone(), Self::parse_list(list.stream())?))
            }
            _ => error(
                tokens[0].span(),
                "expected `name`, `name = \"text\"`, `name = 3` or `name(…)`",
            ),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Bare(text) => text.to_string(),
            Self::Flag(name)
            | Self::Value(name, _)
            | Self::Expression(name, _)
            | Self::List(name, _) => name.to_string(),
        }
    }

    pub fn span(&self) -> Span {
        match self {
            Self::Bare(text) => text.span(),
            Self::Flag(name)
            | Self::Value(name, _)
            | Self::Expression(name, _)
            | Self::List(name, _) => name.span(),
        }
    }
}

/// The text between the quotes of a string literal. Escapes are not decoded.
pub fn text(literal: &Literal) -> Result<String> {
    let source = literal.to_string();
    let quoted = source
        .strip_prefix('r')
        .map_or(&*source, |raw| raw.trim_matches('#'));
    match quoted
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(text) => Ok(text.to_owned()),
        None => error(literal.span(), "expected text in double quotes"),
    }
}

pub fn number(literal: &Literal) -> Result<u64> {
    match literal.to_string().replace('_', "").parse() {
        Ok(number) => Ok(number),
        Err(_) => error(literal.span(), "expected a whole number"),
    }
}
