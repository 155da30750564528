//! Finds a known runner in a command, behind wrappers, `sh -c` and the scripts of `package.json`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Kind, extend_path, package_json};
use crate::exec::TestCommand;
use crate::text::shell_quote;

/// Words that may come before the runner. They pass on its arguments and its environment.
const WRAPPERS: &str = "env cross-env exec nice time timeout xvfb-run npx pnpm yarn c8 nyc node \
    uv uvx poetry pdm pipenv hatch run coverage python pypy";
/// The value of such a flag is a package to install, not the program to run.
const PACKAGE_FLAGS: &str = "--with -w --from --package -p --group --extra";
/// They reject reverted code that no test would notice.
const LINTERS: &str = "eslint xo standard prettier biome oxlint jshint tsd attw publint knip";
/// How deep scripts may call scripts.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Debug)]
struct Word {
    /// As the shell gets it, so that it still expands variables and patterns.
    source: String,
    value: String,
}

impl Word {
    fn literal(value: impl AsRef<str>) -> Self {
        let value = value.as_ref().to_owned();
        let source = shell_quote(&value).into();
        Self { source, value }
    }

    /// As a program, with no folder, extension or version.
    fn program(&self) -> &str {
        let name = self.value.rsplit('/').next().unwrap_or_default();
        let name = name.split('@').next().unwrap_or_default();
        let is_python = name.starts_with("python") || name.starts_with("pypy");
        match name.rsplit_once('.') {
            _ if is_python => name.trim_end_matches(|c: char| c.is_numeric() || c == '.'),
            // Inside `node_modules`, a runner's own file may be named.
            Some((stem, "js" | "mjs" | "cjs")) if self.value.contains("node_modules/") => stem,
            _ => name,
        }
    }

    fn is_in(&self, words: &str) -> bool {
        words.split(' ').any(|word| word == self.value)
    }

    fn flag_name(&self) -> &str {
        self.value.split('=').next().unwrap_or_default()
    }
}

/// A command that runs one known runner.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub kind: Kind,
    /// The commands of the script that are not run: linters, and whatever follows the tests.
    pub left_out: Vec<String>,
    script: Script,
    /// Up to the word that names the runner.
    program: Vec<Word>,
    args: Vec<Word>,
}

/// Commands that each run if the one before has succeeded.
#[derive(Clone, Debug, Default)]
struct Script {
    commands: Vec<Vec<Word>>,
    needs_shell: bool,
    /// The folder of `package.json`, if they come from there.
    package: Option<PathBuf>,
    env: Vec<(OsString, Option<OsString>)>,
}

impl Script {
    /// Adds a command, or the commands that it stands for. `None` if they are too complex to follow.
    fn add(&mut self, words: Vec<Word>, cwd: &Path, depth: usize) -> Option<()> {
        let values = Vec::from_iter(words.iter().map(|word| &*word.value));
        if let ["sh" | "bash", "-c" | "-ec", text] = values[..] {
            return self.add_text(text, &[], cwd, depth);
        }
        let Some(((name, args), (folder, package))) = script_call(&words).zip(package_json(cwd))
        else {
            self.commands.push(words);
            return Some(());
        };
        let script = |name: &str| package["scripts"][name].as_str();
        let Some(text) = script(name) else {
            self.commands.push(words);
            return Some(());
        };
        // Yarn's Plug'n'Play has no `node_modules`, and `cd` may have led to another package.
        let has_moved = self.commands.iter().any(|words| words[0].value == "cd");
        if has_moved || folder.ancestors().any(|it| it.join(".pnp.cjs").exists()) {
            return None;
        }
        self.package = Some(folder.into());
        for (variable, value) in [
            ("npm_lifecycle_event", Some(name)),
            ("npm_package_name", package["name"].as_str()),
            ("npm_package_version", package["version"].as_str()),
        ] {
            self.env.push((variable.into(), value.map(Into::into)));
        }
        let [before, after] = ["pre", "post"].map(|hook| script(&format!("{hook}{name}")));
        for (text, args) in [(before, &[][..]), (Some(text), args), (after, &[])] {
            text.map_or(Some(()), |text| self.add_text(text, args, folder, depth))?;
        }
        Some(())
    }

    fn add_text(&mut self, text: &str, args: &[Word], cwd: &Path, depth: usize) -> Option<()> {
        if depth > MAX_DEPTH || text.contains("npm_") {
            return None;
        }
        self.needs_shell = true;
        let mut commands = split(text)?;
        commands.last_mut()?.extend_from_slice(args);
        (commands.into_iter()).try_for_each(|words| self.add(words, cwd, depth + 1))
    }
}

/// The script that `npm test`, `yarn run NAME` and the like name, with its arguments.
fn script_call(words: &[Word]) -> Option<(&str, &[Word])> {
    let (manager, mut rest) = words.split_first()?;
    let is_quiet = |word: &&Word| word.is_in("--silent -s");
    let is_npm = manager.program() == "npm";
    if !is_npm && !["pnpm", "yarn"].contains(&manager.program()) {
        return None;
    }
    let is_run = rest.iter().any(|word| word.is_in("run run-script"));
    let is_before_name = |word: &&Word| is_quiet(word) || word.is_in("run run-script");
    rest = &rest[rest.iter().take_while(is_before_name).count()..];
    let (name, rest) = rest.split_first()?;
    let name = match &*name.value {
        "t" | "test" if !is_run => "test",
        _ if is_npm && !is_run => return None,
        name => name,
    };
    match &rest[rest.iter().take_while(is_quiet).count()..] {
        [dashes, args @ ..] if dashes.value == "--" => Some((name, args)),
        // Such as `--workspace`, which npm takes for itself.
        args if is_npm && args.iter().any(|it| it.value.starts_with('-')) => None,
        args => Some((name, args)),
    }
}

/// Splits shell text at `&&` and between words. `None` for any other syntax.
fn split(text: &str) -> Option<Vec<Vec<Word>>> {
    let (mut sources, mut quote, mut is_escaped) = (vec![String::new()], None, false);
    for c in text.trim().chars() {
        match (quote, c) {
            _ if is_escaped => is_escaped = false,
            (None | Some('"'), '\\') => is_escaped = true,
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, ';' | '|' | '<' | '>' | '(' | ')' | '`' | '#' | '\n') => return None,
            (None, ' ' | '\t') => {
                sources.push(String::new());
                continue;
            }
            _ => {}
        }
        sources.last_mut()?.push(c);
    }
    sources.retain(|source| !source.is_empty());
    let word = |source: &String| {
        let value = shlex::split(source)?.pop()?;
        let source = source.clone();
        (!source.contains('&') || source != value).then_some(Word { source, value })
    };
    let command = |sources: &[String]| {
        let words: Vec<Word> = sources.iter().map(word).collect::<Option<_>>()?;
        (!words.is_empty()).then_some(words)
    };
    sources.split(|it| it == "&&").map(command).collect()
}

/// The runner in one command, and where its arguments start.
fn runner(words: &[Word]) -> Option<(Kind, usize)> {
    for (at, word) in words.iter().enumerate() {
        let before = words[..at].last();
        let follows = |flags| before.is_some_and(|before| before.is_in(flags));
        let mut rest = words[at + 1..].iter();
        let kind = match word.program() {
            _ if word.value.contains('=') || follows(PACKAGE_FLAGS) => continue,
            "pytest" | "py.test" => Kind::Pytest,
            "unittest" if follows("-m") => Kind::Unittest,
            "vitest" if !rest.any(|it| it.is_in("bench related list")) => Kind::Vitest,
            "jest" => Kind::Jest,
            "mocha" | "_mocha" => Kind::Mocha,
            "node" | "tsx" if rest.any(|it| it.value == "--test") => Kind::Node,
            "go" if rest.next()?.value == "test" => return Some((Kind::Go, at + 2)),
            name if WRAPPERS.split(' ').any(|wrapper| wrapper == name) => continue,
            _ if follows("-m -c") => return None,
            _ if word.value.starts_with(|c: char| c == '-' || c.is_numeric()) => continue,
            _ if before.is_some_and(|it| it.value.starts_with('-')) => continue,
            _ => return None,
        };
        return Some((kind, at + 1));
    }
    None
}

fn is_linter(words: &[Word]) -> bool {
    let program = words[0].program();
    LINTERS.split(' ').any(|linter| linter == program)
        || program == "tsc" && words.iter().any(|word| word.value == "--noEmit")
}

fn source(words: &[Word]) -> String {
    words.iter().map(|word| &word.source).join(" ")
}

impl Invocation {
    pub fn find(command: &TestCommand) -> Option<Self> {
        let words = [&command.program].into_iter().chain(&command.args);
        let words = words.map(|word| word.to_str().map(Word::literal));
        let mut script = Script::default();
        script.add(words.collect::<Option<_>>()?, &command.cwd, 0)?;
        let commands = script.commands.iter().enumerate();
        let runners = commands.filter_map(|(index, words)| Some((index, runner(words)?)));
        let (index, (kind, at)) = runners.exactly_one().ok()?;
        let after = script.commands.split_off(index + 1);
        let mut program = script.commands.pop()?;
        // In a command that the user wrote out, a later step may be a test too.
        if script.package.is_none() && !after.is_empty() {
            return None;
        }
        let linters = script.commands.extract_if(.., |words| is_linter(words));
        let left_out = linters.chain(after).map(|it| source(&it)).collect();
        let args = program.split_off(at);
        Some(Self {
            kind,
            left_out,
            script,
            program,
            args,
        })
    }

    /// `command` with these words.
    pub fn apply_to(self, command: &TestCommand) -> TestCommand {
        let (mut command, mut script) = (command.clone(), self.script);
        let words = [self.program, self.args].concat();
        if !script.needs_shell {
            command.args = words[1..].iter().map(|it| (&it.value).into()).collect();
            return command;
        }
        script.commands.push(words);
        let text = script.commands.iter().map(|it| source(it)).join(" && ");
        let flags = ["-c".into(), text.into()];
        (command.program, command.args) = match command.program.to_str() {
            Some("bash") => ("bash".into(), flags.into()),
            _ => ("sh".into(), flags.into()),
        };
        if let Some(folder) = script.package {
            let tools = Vec::from_iter(folder.ancestors().map(|it| it.join("node_modules/.bin")));
            extend_path(&mut command, "PATH", &tools, &[]);
            command.env.extend(script.env);
            command.env.push(("PWD".into(), Some((&folder).into())));
            command.cwd = folder;
        }
        command
    }

    /// Whether nothing wraps the runner, whose name has at most two words.
    pub fn is_bare(&self) -> bool {
        !self.script.needs_shell && self.program.len() <= 2
    }

    pub fn is_only_step(&self) -> bool {
        self.script.commands.is_empty()
    }

    pub fn prepend(&mut self, args: impl IntoIterator<Item = impl AsRef<str>>) {
        self.args.splice(..0, args.into_iter().map(Word::literal));
    }

    /// They go before `--`, after which nothing is a flag.
    pub fn append(&mut self, args: impl IntoIterator<Item = impl AsRef<str>>) {
        let end = self.args.iter().take_while(|it| it.value != "--").count();
        (self.args).splice(end..end, args.into_iter().map(Word::literal));
    }

    pub fn has(&self, flags: &[&str]) -> bool {
        self.args.iter().any(|arg| flags.contains(&arg.flag_name()))
    }

    /// Removes flags that have a value.
    pub fn remove_options(&mut self, flags: &[&str]) {
        self.remove(flags, |_| true);
    }

    /// Removes flags whose value is optional.
    pub fn remove_switches(&mut self, flags: &[&str]) {
        let is_value = |next: &Word| next.is_in("true false") || next.value.parse::<u32>().is_ok();
        self.remove(flags, is_value);
    }

    fn remove(&mut self, flags: &[&str], is_value: impl Fn(&Word) -> bool) {
        let mut may_be_value = false;
        self.args.retain(|arg| {
            let is_flag = flags.contains(&arg.flag_name());
            let is_removed = is_flag || may_be_value && is_value(arg);
            may_be_value = is_flag && !arg.value.contains('=');
            !is_removed
        });
    }

    pub fn remove_subcommand(&mut self, names: &[&str]) {
        if self
            .args
            .first()
            .is_some_and(|it| names.contains(&&*it.value))
        {
            self.args.remove(0);
        }
    }

    /// Removes the files and packages. Any flag that is not among `switches` is taken to have a
    /// value, or with `has_lists` several.
    pub fn remove_operands(&mut self, switches: &str, has_lists: bool) {
        let mut is_value = false;
        self.args.retain(|arg| {
            let is_flag = arg.value.starts_with('-');
            let is_kept = is_flag || is_value || arg.source.starts_with('$');
            is_value = match is_flag {
                true => !arg.value.contains('=') && !arg.is_in(switches),
                false => is_value && has_lists,
            };
            is_kept
        });
    }

    pub fn rename_runner(&mut self, name: &str) {
        self.program.pop();
        self.program.push(Word::literal(name));
    }

    /// If the command sets this list of folders itself, adds `folder` to it.
    pub fn extend_variable(&mut self, name: &str, folder: &Path) {
        let more = Word::literal(format!(":{}", folder.display()));
        let words = self.script.commands.iter_mut().flatten();
        for word in words.chain(&mut self.program) {
            if word.flag_name() == name && word.value.contains('=') {
                word.value += &more.value;
                word.source += &more.source;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Selection, arguments};
    use super::*;

    const PACKAGE: &str = r#"{"scripts": {
        "pretest": "npm run build", "build": "tsc", "lint": "xo",
        "test": "npm run lint && A=$B mocha 'a b' test/*.js && tsd",
        "both": "jest && mocha", "piped": "jest | cat", "loop": "npm run loop", "unit": "vitest"
    }}"#;

    fn find(text: &str) -> Option<(Invocation, TestCommand)> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("package.json"), PACKAGE).unwrap();
        let words = shlex::split(text).unwrap();
        let command = TestCommand::new(&words[0], &words[1..], folder.path());
        Some((Invocation::find(&command)?, command))
    }

    /// The arguments with which only the test `t` of the file `f` runs.
    fn narrowed(text: &str) -> String {
        let (mut invocation, command) = find(text).unwrap();
        let [files, ids] = ["f", "t"].map(|it| Some([it.to_owned()].into()));
        arguments::rewrite(&mut invocation, "/m".as_ref(), &Selection { files, ids });
        let args = invocation.apply_to(&command).args;
        args.iter().map(|arg| arg.display()).join(" ")
    }

    #[test]
    fn a_runner_is_found_behind_wrappers_and_scripts() {
        for (text, kind) in [
            (".venv/bin/pytest -q", Kind::Pytest),
            ("uv run --with pytest python3.12 -m pytest", Kind::Pytest),
            ("env A=1 timeout 5 coverage run -m unittest", Kind::Unittest),
            ("npx --yes vitest@4 run", Kind::Vitest),
            ("pnpm unit", Kind::Vitest),
            ("yarn jest", Kind::Jest),
            (
                "node --no-warnings node_modules/jest/bin/jest.js",
                Kind::Jest,
            ),
            ("npm t", Kind::Mocha),
            ("c8 node --import tsx --test", Kind::Node),
            ("sh -c 'cd a && go test ./...'", Kind::Go),
        ] {
            assert_eq!(find(text).map(|it| it.0.kind), Some(kind), "{text}");
        }
    }

    #[test]
    fn a_command_that_may_do_more_is_left_alone() {
        for text in [
            "python3 run.py pytest",
            "python3 -m nox pytest",
            "./pytest.sh",
            "go vet",
            "make test",
            "npm run both",
            "npm run piped",
            "npm run loop",
            "npm test --workspaces",
            "sh -c 'pytest && ./more'",
            "sh -c 'pytest & wait'",
        ] {
            assert!(find(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_script_keeps_its_build_and_its_shell_syntax() {
        assert_eq!(find("npm test").unwrap().0.left_out, ["xo", "tsd"]);
        assert_eq!(
            narrowed("npm test"),
            "-c tsc && A=$B mocha '--reporter=/m/mocha.cjs' --no-bail --no-parallel 'a b' test/*.js"
        );
    }

    #[test]
    fn a_selection_replaces_files_but_not_the_values_of_flags() {
        assert_eq!(
            narrowed("go test -tags a -count 9 -race ./..."),
            "test -json -count=1 -vet=off -run=^(t)$ f -tags a -race"
        );
        assert_eq!(
            narrowed("node --import tsx --test --test-reporter dot test"),
            "--test-reporter=/m/node.cjs --test-name-pattern=^(?:t) --import tsx --test f"
        );
        assert_eq!(
            narrowed("env PYTHONPATH=src python -m unittest -v"),
            "PYTHONPATH=src:/m python -m misfire_unittest -v"
        );
    }
}
