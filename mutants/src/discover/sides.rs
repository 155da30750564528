//! The one rule for whether a file is a test, the fix, or neither. Inside a file of the fix, its
//! language may find more test code.

use super::layout::{Layout, Target, TargetKind};
use super::membership::Membership;
use super::test_command::CommandFiles;
use super::{Options, Plan, PlanFile, file_names, runner_config};
use crate::config::{Config, Side};
use crate::lang::ChangedFile;
use crate::lang::rust::is_rust;

/// The side of each changed file. `has_pieces` tells whether a file has anything to revert.
pub fn of_change(
    plan: &mut Plan,
    options: &Options,
    files: &[ChangedFile],
    has_pieces: impl Fn(&ChangedFile) -> bool,
) -> Vec<Option<Side>> {
    let side = |file: &ChangedFile| of_file(&plan.files[file.id], &plan.layout, &options.config);
    let mut sides = Vec::from_iter(files.iter().map(side));
    let setup_files = runner_config::setup_files(&options.cwd);
    for (file, side) in files.iter().zip(&mut sides) {
        let path = &plan.files[file.id].path;
        if setup_files.contains(&path.with_extension("")) && options.config.side(path).is_none() {
            *side = Some(Side::Test);
        }
    }
    let on_side = |side| {
        let found = files.iter().zip(&sides);
        Vec::from_iter(found.filter_map(|(file, it)| (*it == Some(side)).then_some(*file)))
    };
    let (tests, fix) = (on_side(Side::Test), on_side(Side::Fix));
    let may_move = |file: &ChangedFile| options.config.side(&plan.files[file.id].path).is_none();
    let helpers = match plan.layout.is_cargo() {
        true => new_helper_programs(plan, files, &tests, fix, may_move),
        false => test_scripts(plan, options, !tests.is_empty(), fix, may_move, has_pieces),
    };
    for (file, side) in files.iter().zip(&mut sides) {
        if helpers.iter().any(|helper| helper.id == file.id) {
            *side = Some(Side::Test);
            let file = &plan.files[file.id].name;
            tracing::debug!(%file, "is a test after all: a changed test or the test command runs it");
            if !plan.layout.is_cargo() {
                plan.notes.push(format!(
                    "{file} counts as a test, because the command runs it; if it is part of the fix, name it with --fix-path"
                ));
            }
        }
    }
    sides
}

/// `None` for a file that is neither a test nor the fix, such as a changelog.
pub fn of_file(file: &PlanFile, layout: &Layout, config: &Config) -> Option<Side> {
    let (side, reason) = classify(file, layout, config);
    let what = match side {
        Some(Side::Test) => "is a test",
        Some(Side::Fix) => "may be reverted",
        None => "is ignored",
    };
    tracing::debug!(file = %file.name, "{what}: {reason}");
    side
}

/// The side, and the reason for it. The first rule that matches decides.
fn classify(file: &PlanFile, layout: &Layout, config: &Config) -> (Option<Side>, &'static str) {
    // Only folders inside the project count: the project itself may be under `examples/`.
    let path = file.name.as_str();
    let (is_cargo, owner) = (layout.is_cargo(), layout.owner(&file.path));
    if let Some(side) = config.side(&file.path) {
        return (Some(side), "--test-path, --fix-path or [change] names it");
    } else if config.is_own_file(&file.path) {
        return (None, "it is misfire.toml or one of its patches");
    } else if file_names::is_lock_file(path) {
        return (None, "it is a lock file");
    } else if is_cargo && file_names::is_cargo_tool_config(path) {
        return (None, "it configures a development tool");
    }

    let is_test =
        |it: &Membership| it.test_only || is_for_tests(&layout.targets[it.target], layout);
    let test = |reason| (Some(Side::Test), reason);
    if !file.memberships.is_empty() {
        if file.memberships.iter().all(is_test) {
            return test("it is compiled only for tests and their helpers");
        }
    } else if file_names::is_test(path) || is_cargo && file_names::is_cargo_test_data(path) {
        return test("its name or folder is a usual one for tests");
    } else if file_names::is_runner_config(path) {
        return test("it configures a test runner");
    } else if owner.is_some_and(|member| member.is_test_helper) {
        return test("its package is used only by tests");
    }

    let is_outside = !file.path.starts_with(&layout.root) && owner.is_none();
    if file_names::is_documentation(path) {
        (None, "it is documentation, or a setting of the repository")
    } else if is_outside && !is_rust(&file.path) && !file.path.ends_with("Cargo.toml") {
        (None, "it is outside the workspace")
    } else {
        (Some(Side::Fix), "no rule makes it a test")
    }
}

fn is_for_tests(target: &Target, layout: &Layout) -> bool {
    const HELPER_WORDS: [&str; 7] = ["test", "tests", "helper", "fixture", "mock", "fake", "stub"];
    let root = layout.name(&target.root);
    let mut folders = root.split('/').rev().skip(1);
    let mut words = target.name.split(['-', '_']);
    target.kind == TargetKind::Test
        || layout.members[target.member].is_test_helper
        || folders.any(|folder| matches!(folder, "tests" | "examples" | "benches"))
        || is_extra_program(target, layout) && words.any(|word| HELPER_WORDS.contains(&word))
}

/// Whether `target` is a program other than the main one of its package.
fn is_extra_program(target: &Target, layout: &Layout) -> bool {
    target.kind == TargetKind::Program && target.name != layout.members[target.member].name
}

/// The files of new programs that a changed test starts by name. If the change has no other Rust
/// code, they are the fix instead.
fn new_helper_programs<'a>(
    plan: &Plan,
    files: &[ChangedFile],
    tests: &[ChangedFile],
    mut fix: Vec<ChangedFile<'a>>,
    may_move: impl Fn(&ChangedFile) -> bool,
) -> Vec<ChangedFile<'a>> {
    let text = |file: &ChangedFile| plan.files[file.id].text.as_str();
    let with_inline_tests = files.iter().filter(|file| text(file).contains("test]"));
    let test_code = Vec::from_iter(tests.iter().chain(with_inline_tests).map(text));
    let is_started = |target: &Target| {
        let mentions = ["\"", "CARGO_BIN_EXE_"].map(|start| format!("{start}{}\"", target.name));
        let is_mentioned = |code: &&str| mentions.iter().any(|mention| code.contains(mention));
        is_extra_program(target, &plan.layout) && test_code.iter().any(is_mentioned)
    };
    let helpers = Vec::from_iter(fix.extract_if(.., |file| {
        let memberships = &plan.files[file.id].memberships;
        file.change.old.is_none()
            && may_move(file)
            && !memberships.is_empty()
            && memberships
                .iter()
                .all(|it| is_started(&plan.layout.targets[it.target]))
    }));
    let has_other_code = fix.iter().any(|file| is_rust(file.change.path()));
    if has_other_code { helpers } else { Vec::new() }
}

/// The files that are tests because the command runs them. The command may also run the program
/// that is being tested, so the rest of the change decides.
fn test_scripts<'a>(
    plan: &Plan,
    options: &Options,
    has_tests: bool,
    mut fix: Vec<ChangedFile<'a>>,
    may_move: impl Fn(&ChangedFile) -> bool,
    has_pieces: impl Fn(&ChangedFile) -> bool,
) -> Vec<ChangedFile<'a>> {
    let build = options.config.build.as_deref();
    let command = CommandFiles::parse(&options.command, build, &options.cwd);
    let path = |file: &ChangedFile| &plan.files[file.id].path;
    let is_run = |file: &mut ChangedFile| may_move(file) && command.runs(path(file), file.change);
    let mut scripts = Vec::from_iter(fix.extract_if(.., is_run));
    scripts.retain(&has_pieces);
    let has_other_fix = !scripts.is_empty() && fix.iter().any(has_pieces);
    scripts.retain(|file| {
        match file.change.old.is_none() || command.uses_new_task(path(file), file.change) {
            true => has_other_fix || !has_tests,
            false => has_other_fix && !has_tests,
        }
    });
    scripts
}
