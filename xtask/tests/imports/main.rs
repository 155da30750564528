//! The top-level modules of each crate import one way.

mod graph;

use std::path::Path;

use graph::Graph;

#[test]
fn no_crate_has_an_import_cycle() {
    let workspace = cargo_metadata::MetadataCommand::new()
        .no_deps()
        .exec()
        .unwrap();
    let targets = workspace
        .packages
        .iter()
        .flat_map(|package| &package.targets);
    let roots =
        targets.filter(|target| target.is_lib() || target.is_bin() || target.is_proc_macro());
    let roots = Vec::from_iter(roots.map(|target| target.src_path.as_std_path()));
    assert!(
        roots
            .iter()
            .any(|root| root.ends_with("mutants/src/lib.rs"))
    );

    let cycles = roots.into_iter().flat_map(|root| Graph::of(root).cycles());
    let cycles = Vec::from_iter(cycles.map(|cycle| cycle.join("\n")));

    assert!(
        cycles.is_empty(),
        "these modules import each other; move what they share into a module below both:\n\n{}",
        cycles.join("\n\n")
    );
}

#[test]
fn only_the_crate_root_imports_cli() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("mutants/src/lib.rs");
    let graph = Graph::of(&root);
    assert!(!graph.importers_of("report").is_empty());

    let places = graph.importers_of("cli");

    assert!(
        places.is_empty(),
        "take an options struct instead of importing `cli`: {places:#?}"
    );
}

/// A crate in which `b` imports `a`, and this code is in the module `a::inner`.
fn sample(code: &str) -> Graph {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("a")).unwrap();
    for (file, text) in [
        (
            "lib.rs",
            "mod a; mod b; #[path = \"other.rs\"] mod c; pub use b::{Item as Renamed}; pub use c::*;",
        ),
        ("a/mod.rs", "mod inner;"),
        ("a/inner.rs", code),
        ("b.rs", "use crate::a;"),
        ("other.rs", "use super::b::Item;"),
    ] {
        std::fs::write(folder.path().join(file), text).unwrap();
    }
    Graph::of(&folder.path().join("lib.rs"))
}

#[test]
fn every_way_to_import_counts() {
    for code in [
        "use crate::b::Item;",
        "use crate::{a::Own, b::{self}};",
        "use super::super::b;",
        "use crate::Renamed;",
        "use crate::*;",
        "fn f(_: Vec<crate::b::Item>) {}",
        "fn f() { use crate::b; }",
        "fn f() { println!(\"{}\", crate::b::f()); }",
        "macro_rules! m { () => { $crate::b::f() } }",
        "#[arg(value_parser = crate::b::f)] struct S;",
        "#[cfg(test)] mod tests { use super::super::super::b; }",
    ] {
        let graph = sample(code);
        assert_eq!(graph.importers_of("b").len(), 2, "{code}");
        assert!(!graph.cycles().is_empty(), "{code}");
    }
}

#[test]
fn a_long_cycle_is_reported_once_with_its_places() {
    let cycles = Vec::from_iter(sample("\nuse crate::FromTheGlob;").cycles());

    let [cycle] = &cycles[..] else {
        panic!("{cycles:?}")
    };
    assert_eq!(
        Vec::from_iter(cycle.iter().map(|line| &line[..6])),
        ["a -> c", "c -> b", "b -> a"]
    );
    assert!(cycle[0].ends_with("a/inner.rs:2"));
}

#[test]
fn paths_that_stay_inside_a_module_do_not_count() {
    let code = "use super::b; use other::b::Item; use crate::a::b::Own; // crate::b\n\
                mod deep { use super::super::b; }";
    assert!(sample(code).cycles().is_empty());
}
