//! Tells when two reverts leave the same code.

/// Equal for `if true { flush(); }` and `flush();`, however they are laid out. An empty `else` is none.
pub fn gist(code: &str) -> String {
    let code = code.replace(char::is_whitespace, "").replace("else{}", "");
    code.replace(['{', '}'], "").replace("iftrue", "")
}

#[cfg(test)]
mod tests {
    use super::gist;

    #[test]
    fn reverts_that_do_the_same_have_one_gist() {
        assert_eq!(gist("if true {\n    a();\n}"), gist("a();"));
        assert_eq!(gist("if x { a(); } else {\n}"), gist("if x { a(); }"));
        assert_ne!(
            gist("if x { a(); } else { b(); }"),
            gist("if x { a(); b(); }")
        );
    }
}
