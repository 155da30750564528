//! Generates a spec's test, and a module of the same name with one test for each `fails_without`.

use proc_macro::{TokenStream, TokenTree};

use crate::function::Function;
use crate::options::Options;
use crate::tokens::{braces, code};

/// Attributes that belong on a test. All others stay on the body.
const ON_EVERY_TEST: [&str; 3] = ["cfg", "cfg_attr", "ignore"];
const ON_SPEC_TEST: [&str; 2] = ["should_panic", "doc"];

const DEFAULT_CASES: u64 = 64;

pub fn tests(function: &Function, options: &Options) -> TokenStream {
    let mut output = spec_test(function, options);
    if !options.claims.is_empty() {
        output.extend(attributes(function, |name| name == "cfg"));
        output.extend(code("#[cfg(test)] #[allow(non_snake_case)] mod"));
        output.extend([
            function.name.clone().into(),
            braces(claim_tests(function, options)),
        ]);
    }
    output
}

fn spec_test(function: &Function, options: &Options) -> TokenStream {
    let name = &function.name;
    let for_the_test = |name: &str| ON_EVERY_TEST.contains(&name) || ON_SPEC_TEST.contains(&name);
    // The body keeps the test's name, which is how insta names its snapshots.
    let mut inside = attributes(function, |name| !for_the_test(name));
    inside.extend(function.item.clone());
    inside.extend(code(&format!(
        "{spec}.{run}({body})",
        spec = spec_expression(
            function,
            options,
            &format!("::core::concat!(::core::module_path!(), \"::{name}\")")
        ),
        run = if options.is_async { "run_async" } else { "run" },
        body = match (function.takes_stage, function.takes_plan) {
            _ if function.is_async != options.is_async => {
                format!("|_| ::misfire::__private::without_runtime({name}())")
            }
            (false, _) => format!("|_| {name}()"),
            (true, false) => name.to_string(),
            (true, true) => format!("|stage| {name}(stage.clone(), stage.__generated_plan())"),
        },
    )));

    let mut test = test_attributes(function, options.needs_rest);
    test.extend(attributes(function, |name| ON_SPEC_TEST.contains(&name)));
    test.extend(code("#[allow(non_snake_case)] fn"));
    test.extend([TokenTree::from(name.clone())]);
    test.extend(code("()"));
    test.extend([braces(inside)]);
    test
}

fn claim_tests(function: &Function, options: &Options) -> TokenStream {
    let spec = spec_expression(function, options, "::core::module_path!()");
    let mut names: Vec<String> = Vec::new();
    let mut tests = code(if options.plans.is_some() {
        "#[allow(unused_imports)] use super::*;"
    } else {
        ""
    });
    for claim in &options.claims {
        let word = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let base = format!(
            "fails_without_{}",
            claim.guard.chars().map(word).collect::<String>()
        );
        let name = std::iter::once(base.clone())
            .chain((2..).map(|repeat| format!("{base}_{repeat}")))
            .find(|name| !names.contains(name))
            .expect("some number is free");
        tests.extend(test_attributes(
            function,
            options.needs_rest || claim.needs_rest,
        ));
        tests.extend(code(&format!(
            "fn {name}() {{ {spec}.check({}) }}",
            claim.source
        )));
        names.push(name);
    }
    tests
}

/// An expression that makes a `Spec`. `path` is an expression for the test's full path.
fn spec_expression(function: &Function, options: &Options, path: &str) -> String {
    let mut spec = format!(
        "::misfire::__private::Spec::new({path}, ::core::file!(), ::core::line!(), \
         ::core::cfg!(debug_assertions)){}",
        options.calls
    );
    if function.attribute("ignore").is_some() {
        spec += ".ignored()";
    }
    if let Some(should_panic) = function.attribute("should_panic") {
        spec += &format!(
            ".should_panic({})",
            should_panic.text().as_deref().unwrap_or("\"\"")
        );
    }
    if let Some(strategy) = &options.plans {
        spec = format!(
            "::misfire::__with_plans!({spec}, {strategy}, {})",
            options.cases.unwrap_or(DEFAULT_CASES)
        );
    }
    // Naming the variable makes cargo expand this again when the back end is switched.
    format!("let _ = ::core::option_env!(\"MISFIRE_BACKEND\"); {spec}")
}

fn test_attributes(function: &Function, needs_rest: bool) -> TokenStream {
    let mut output = code("#[::core::prelude::v1::test]");
    output.extend(attributes(function, |name| ON_EVERY_TEST.contains(&name)));
    if (needs_rest || function.needs_rest) && function.attribute("ignore").is_none() {
        output.extend(ignore_without_rest());
    }
    if function.attribute("ignore").is_none() {
        let ignore = "#[cfg_attr(miri, ignore = \"Miri cannot start a spec's process\")]";
        output.extend(code(ignore));
    }
    output
}

/// The attribute that ignores a test on the portable back end.
pub fn ignore_without_rest() -> TokenStream {
    let portable = std::env::var("MISFIRE_BACKEND").is_ok_and(|name| name == "portable");
    let condition = if portable {
        "all()"
    } else {
        "not(target_os = \"linux\")"
    };
    let why = "needs rest detection, which the portable back end does not have";
    code(&format!(
        "#[cfg_attr(all(not(miri), {condition}), ignore = {why:?})]"
    ))
}

fn attributes(function: &Function, wanted: impl Fn(&str) -> bool) -> TokenStream {
    let chosen = function
        .attributes
        .iter()
        .filter(|attribute| wanted(&attribute.name));
    chosen.map(|attribute| attribute.tokens.clone()).collect()
}
