//! A spec above `#[rstest]` or `#[test_case]`: those make one function for each case, and copy our
//! attribute to it.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

use crate::function::{Parts, calls_rest_method};
use crate::tokens::{braces, code, flatten, is_punct, is_word};

const RSTEST: &str = "rstest";
const TEST_CASE: [&str; 2] = ["test_case", "test_matrix"];

/// The function with our attribute last and no `Stage` parameter, if it has cases.
pub fn delegate(options: &TokenStream, parts: &Parts) -> Option<TokenStream> {
    let has = |name: &str| parts.attributes.iter().any(|it| it.name == name);
    let uses_test_case = TEST_CASE.into_iter().any(has);
    if !uses_test_case && !has(RSTEST) {
        return None;
    }
    let mut item = parts.item.clone();
    let keyword = item.iter().position(|token| is_word(token, "fn"))?;
    let list = keyword + item[keyword..].iter().position(is_parameter_list)?;
    let (TokenTree::Group(parameters), body) = (&item[list], item.last()?) else {
        return None;
    };

    let (mut own_options, mut inside, mut kept) = (code(""), code(""), code(""));
    for parameter in flatten(parameters.stream()).split_inclusive(|token| is_punct(token, ',')) {
        let Some(stage) = as_stage(parameter) else {
            kept.extend(parameter.iter().cloned());
            continue;
        };
        inside.extend(code("let"));
        inside.extend(stage.iter().cloned());
        inside.extend(code("= ::misfire::__private::stage();"));
        if calls_rest_method(body, stage) {
            own_options.extend(code("__needs_rest,"));
        }
    }
    if let TokenTree::Group(body) = body {
        inside.extend(body.stream());
    }
    *item.last_mut()? = braces(inside);
    item[list] = Group::new(Delimiter::Parenthesis, kept).into();
    // test-case adds `#[test]` to each case of a plain function, which would then run twice.
    if uses_test_case && !item[..keyword].iter().any(|token| is_word(token, "async")) {
        item.splice(keyword..keyword, code("async"));
        own_options.extend(code("__never_awaits,"));
    }

    own_options.extend(options.clone());
    let mut attribute = code("::misfire::test");
    attribute.extend([TokenTree::from(Group::new(
        Delimiter::Parenthesis,
        own_options,
    ))]);
    let mut output = TokenStream::from_iter(parts.attributes.iter().map(|it| it.tokens.clone()));
    output.extend(code("#"));
    output.extend([TokenTree::from(Group::new(Delimiter::Bracket, attribute))]);
    output.extend(item);
    Some(output)
}

fn is_parameter_list(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Parenthesis)
}

/// `stage: Stage`, without its comma and without attributes such as rstest's `#[ignore]`.
fn as_stage(mut parameter: &[TokenTree]) -> Option<&[TokenTree]> {
    if is_punct(parameter.last()?, ',') {
        parameter = &parameter[..parameter.len() - 1];
    }
    while parameter.first().is_some_and(|token| is_punct(token, '#')) {
        parameter = parameter.get(2..)?;
    }
    let is_plain = |token: &TokenTree| matches!(token, TokenTree::Ident(_)) || is_punct(token, ':');
    let is_stage = parameter.len() > 2 && is_word(parameter.last()?, "Stage");
    (is_stage && parameter.iter().all(is_plain)).then_some(parameter)
}
