//! The `test` attribute of `misfire`. Use it from there.
//!
//! Every user compiles this crate, so it reads the few tokens that it needs with no parser crate.
//! All behaviour lives in `misfire`: the attribute only describes the spec to it.

mod cases;
mod expand;
mod function;
mod options;
mod tokens;

use proc_macro::TokenStream;

use crate::function::{Function, Parts};
use crate::options::Options;

/// Defines a spec: a test that runs in a process tree of its own, and may take a `Stage`.
#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    let spec = Parts::parse(item.clone()).and_then(|parts| {
        if let Some(with_cases) = cases::delegate(&options, &parts) {
            return Ok(with_cases);
        }
        let function = Function::parse(parts)?;
        let options = Options::parse(options, &function)?;
        Ok(expand::tests(&function, &options))
    });
    spec.unwrap_or_else(|error| {
        // The item stays, so that editors can still work inside it.
        let mut output = error.into_compile_error();
        output.extend(tokens::code("#[allow(dead_code)]"));
        output.extend(item);
        output
    })
}

/// For misfire's own plain tests, above `#[test]`: ignores the test where rest cannot be detected.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn needs_rest(_: TokenStream, item: TokenStream) -> TokenStream {
    // Naming the variable makes cargo expand this again when the back end is switched.
    let mut output = tokens::code("const _: Option<&str> = option_env!(\"MISFIRE_BACKEND\");");
    output.extend(expand::ignore_without_rest());
    output.extend(item);
    output
}
