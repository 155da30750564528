//! The mutants to try, with the files that they edit and the tests that the change touched.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use index_vec::IndexVec;
use itertools::Itertools;

use super::membership::Membership;
use super::{Doctest, Layout, Mutant, Revert, RevertId, TargetKind};
use crate::digest::digest;
use crate::error::Error;
use crate::git::FileChange;
use crate::lang::edit::{self, EditedText, TextEdit};
use crate::lang::rust::changed_tests::test_item_at;
use crate::lang::rust::is_rust;
use crate::lang::rust::syntax::RustFile;
use crate::lang::{ChangedTest, Exemption, FileId, Knockout, MutantId, Piece, Role, SyntaxError};
use crate::report::{GuardSource, NewCode, Site};
use crate::scratch::Edit;

#[derive(Default)]
pub struct Plan {
    pub layout: Rc<Layout>,
    pub mutants: IndexVec<MutantId, Mutant>,
    pub files: IndexVec<FileId, PlanFile>,
    pub reverts: IndexVec<RevertId, Revert>,
    pub changed_tests: Vec<(FileId, ChangedTest)>,
    pub doctests: Vec<Doctest>,
    /// The change touches no test, and no test helper or test data.
    pub lacks_tests: bool,
    /// For the report.
    pub notes: Vec<String>,
    /// The edits that take both the tests and the fix back to the base.
    pub edits_to_base: Vec<Edit>,
    /// The top of the repository, where the paths of a change start.
    pub(super) repository: PathBuf,
    pub changed_test_files: Vec<FileChange>,
    /// The first line of each doc example that the change added or edited.
    pub(super) changed_examples: BTreeSet<(FileId, u32)>,
    /// The code that the change added and that its tests use.
    pub(super) new_code: Vec<(FileId, Range<usize>)>,
    /// For each part and knockout so far, a digest of the code that it leaves.
    results: BTreeSet<String>,
    names: BTreeSet<String>,
}

#[derive(Default)]
pub struct PlanFile {
    pub path: PathBuf,
    /// As the report shows it.
    pub name: String,
    /// Empty if the file is not UTF-8.
    pub text: String,
    /// Set for a Rust file of a cargo project, if it parses.
    pub syntax: Option<Rc<RustFile>>,
    pub memberships: Vec<Membership>,
    /// It stays as it is, whatever is reverted.
    pub is_test: bool,
    /// It exists only in the scratch copy.
    pub is_generated: bool,
}

impl PlanFile {
    /// The first and last line of the code in `range`.
    pub(super) fn lines(&self, range: &Range<usize>) -> [u32; 2] {
        if let Some(syntax) = &self.syntax {
            return syntax.lines(range);
        }
        let code = &self.text[range.clone()];
        let start = match code.trim_start().len() {
            0 => range.start,
            length => range.end - length,
        };
        let last = range.end.saturating_sub(1).max(start);
        let breaks_before = |at| memchr::memchr_iter(b'\n', &self.text.as_bytes()[..at]).count();
        [start, last].map(|at| 1 + breaks_before(at) as u32)
    }

    pub(super) fn bad_exemption(&self, error: SyntaxError) -> Error {
        Error::usage(format!("{}:{}: {}", self.name, error.line, error.message))
            .help("say why no test can notice the line, as in `// misfire: skip only saves time`")
    }
}

impl Plan {
    pub fn new(layout: Rc<Layout>) -> Self {
        Self {
            layout,
            ..Self::default()
        }
    }

    pub fn find_file(&self, path: &Path) -> Option<FileId> {
        self.files.position(|file| file.path == path)
    }

    /// The reverts that a mutant has now.
    pub fn reverts_of(&self, id: MutantId) -> impl Iterator<Item = &Revert> {
        self.mutants[id].reverts.iter().map(|it| &self.reverts[*it])
    }

    /// The matching pieces of the change under `--base`.
    pub fn reverts_where(&self, matches: impl Fn(&Revert) -> bool) -> BTreeSet<RevertId> {
        let reverts = self.reverts.iter_enumerated();
        let reverts = reverts.filter(|(_, revert)| revert.in_change && matches(revert));
        reverts.map(|(id, _)| id).collect()
    }

    /// Whether a file's code runs only during tests, when a switch can be read, and never in a build.
    pub fn can_switch(&self, file: FileId) -> bool {
        let (file, layout) = (&self.files[file], &self.layout);
        let mut targets = file.memberships.iter().map(|it| &layout.targets[it.target]);
        file.syntax.is_some()
            && !file.memberships.is_empty()
            && targets.all(|target| {
                target.kind != TargetKind::BuildScript
                    && !layout.members[target.member].runs_at_build_time
            })
    }

    /// The workspace members that hold a changed test, or a mutant that is not a `[[guard]]`.
    pub fn packages_touched(&self) -> BTreeSet<String> {
        let is_included = |id: &MutantId| self.mutants[*id].source != GuardSource::File;
        let mutants = self.mutants.indices().filter(is_included);
        let mutated = mutants.flat_map(|id| self.reverts_of(id)).map(|it| it.file);
        let files = BTreeSet::from_iter(mutated.chain(self.changed_tests.iter().map(|it| it.0)));
        let owner = |id: FileId| self.layout.owner(&self.files[id].path);
        let owners = files.into_iter().filter_map(owner);
        owners.map(|member| member.name.clone()).collect()
    }

    /// The revert that removes the outermost item of test code around the byte `at`, if there is one.
    pub fn remove_test_item(&mut self, id: FileId, at: usize) -> Option<RevertId> {
        let file = &self.files[id];
        let item = test_item_at(file.syntax.as_ref()?, file.is_test, at)?;
        // The line breaks stay, so that failures name the right lines.
        let blank = file.text[item.range.clone()].replace(|c| c != '\n', "");
        let edits = vec![TextEdit::new(item.range.clone(), blank)];
        let piece = Piece::new(Role::Added, edits, [item.name().to_owned()]);
        let is_same = |it: &Revert| it.file == id && !it.in_change && it.piece.edits == piece.edits;
        let known = self.reverts.position(is_same);
        Some(known.unwrap_or_else(|| self.add_revert(id, piece, false)))
    }

    /// The names of the test items that are left out of a mutant's build.
    pub fn omitted_test_names(&self, id: MutantId) -> impl Iterator<Item = &str> {
        let omitted = self.mutants[id].omitted_tests.iter();
        let names = omitted.flat_map(|revert| &self.reverts[*revert].piece.defines);
        names.map(String::as_str)
    }

    /// Whether a part is only a new `let`, and was joined with parts that are judged on their own.
    pub fn only_binds_for_other_parts(&self, id: MutantId) -> bool {
        let only_binds = |id: RevertId| {
            let Revert { file, piece, .. } = &self.reverts[id];
            let removes_let = |edit: &TextEdit| {
                let removed = &self.files[*file].text[edit.range.clone()];
                edit.text.is_empty() && removed.trim_start().starts_with("let ")
            };
            piece.is_in_body() && piece.edits.iter().all(removes_let)
        };
        let is_judged = |id: &RevertId| {
            !only_binds(*id) && self.mutants.iter().any(|it| it.first_revert == Some(*id))
        };
        let mutant = &self.mutants[id];
        mutant.first_revert.is_some_and(only_binds) && mutant.reverts.iter().any(is_judged)
    }

    /// The edits that apply a mutant to the scratch copy.
    pub fn edits(&self, id: MutantId) -> Vec<Edit> {
        let mutant = &self.mutants[id];
        if let Some(edits) = &mutant.exact_edits {
            return [self.writes([]), edits.clone()].concat();
        }
        let edited = self.edited_files(mutant.reverts.union(&mutant.omitted_tests));
        let mut edits = self.writes(edited.iter().map(|(file, it)| (*file, it.text.as_str())));
        let whole_files = self.reverts_of(id).flat_map(|it| &it.piece.whole_file);
        edits.extend(whole_files.flat_map(|it| it.edits()));
        edits
    }

    /// The text of each file that `reverts` edit. Those that replace a whole file are left out.
    pub fn edited_files<'a>(
        &self,
        reverts: impl IntoIterator<Item = &'a RevertId>,
    ) -> BTreeMap<FileId, EditedText> {
        let mut by_file = BTreeMap::<FileId, Vec<&TextEdit>>::new();
        for Revert { file, piece, .. } in reverts.into_iter().map(|id| &self.reverts[*id]) {
            if piece.whole_file.is_none() {
                by_file.entry(*file).or_default().extend(&piece.edits);
            }
        }
        let apply = |(file, edits): (FileId, _)| (file, edit::apply(&self.files[file].text, edits));
        by_file.into_iter().map(apply).collect()
    }

    /// The edits that write these texts, and all generated files.
    pub fn writes<'a>(&'a self, texts: impl IntoIterator<Item = (FileId, &'a str)>) -> Vec<Edit> {
        let mut texts = BTreeMap::from_iter(texts);
        for (id, file) in self.files.iter_enumerated().filter(|it| it.1.is_generated) {
            texts.entry(id).or_insert(&file.text);
        }
        let write =
            |(id, text): (FileId, &str)| Edit::Write(self.files[id].path.clone(), text.into());
        texts.into_iter().map(write).collect()
    }

    /// The same, for the files with these edits.
    pub fn writes_of<'e>(
        &self,
        edits: impl IntoIterator<Item = (FileId, &'e TextEdit)>,
    ) -> Vec<Edit> {
        let by_file = edits.into_iter().into_group_map().into_iter();
        let edited = by_file.map(|(id, edits)| (id, edit::apply(&self.files[id].text, edits).text));
        let texts = Vec::from_iter(edited);
        self.writes(texts.iter().map(|(id, text)| (*id, &**text)))
    }

    /// Adds the file at `path`, which holds `bytes`, unless the plan has it already.
    pub(super) fn add_file(&mut self, path: &Path, bytes: &[u8]) -> FileId {
        if let Some(known) = self.find_file(path) {
            return known;
        }
        let may_parse = self.layout.is_cargo() && is_rust(path);
        let syntax = may_parse.then(|| RustFile::from_bytes(bytes)).flatten();
        self.files.push(PlanFile {
            path: path.into(),
            name: self.layout.name(path),
            text: std::str::from_utf8(bytes).unwrap_or_default().into(),
            syntax: syntax.map(Rc::new),
            ..PlanFile::default()
        })
    }

    pub(super) fn add_revert(&mut self, file: FileId, piece: Piece, in_change: bool) -> RevertId {
        self.reverts.push(Revert {
            file,
            piece,
            in_change,
        })
    }

    /// `joined` holds `revert`, and those that must be reverted with it.
    pub(super) fn add_part(
        &mut self,
        revert: RevertId,
        joined: BTreeSet<RevertId>,
        exemptions: &[Exemption],
    ) {
        let site = self.site(revert);
        let whole_file = self.reverts[revert].piece.whole_file.as_ref();
        let name = match whole_file.and_then(|it| it.label) {
            Some(label) => format!("{}:{label}", site.file),
            None => format!("{}:{}", site.file, site.lines[0]),
        };
        let part = Mutant {
            reverts: joined,
            first_revert: Some(revert),
            ..Mutant::new(name, GuardSource::Part)
        };
        self.add_unless_exempt(part, &site, exemptions);
    }

    pub(super) fn add_knockout(
        &mut self,
        id: FileId,
        knockout: Knockout,
        new_code: Option<NewCode>,
        exemptions: &[Exemption],
    ) {
        let site = Site {
            file: self.files[id].name.clone(),
            lines: self.files[id].lines(&knockout.range),
        };
        let name = format!("{}:{}:{}", site.file, site.lines[0], knockout.kind);
        let piece = Piece {
            function: Some(knockout.range),
            ..Piece::new(Role::Fix, knockout.edits, [])
        };
        let mutant = Mutant {
            sites: vec![site.clone()],
            new_code,
            reverts: [self.add_revert(id, piece, false)].into(),
            ..Mutant::new(name, GuardSource::Knockout)
        };
        self.add_unless_exempt(mutant, &site, exemptions);
    }

    /// Also drops a knockout that leaves the same code as an earlier mutant.
    fn add_unless_exempt(&mut self, mut mutant: Mutant, site: &Site, exemptions: &[Exemption]) {
        let [first, last] = site.lines;
        let applies = |it: &&Exemption| {
            it.covers.contains(&first) && (it.covers.contains(&last) || it.line == first)
        };
        if let Some(Exemption { line, reason, .. }) = exemptions.iter().find(applies) {
            return self
                .notes
                .push(format!("{}:{line} is exempt: {reason}", site.file));
        }
        let edited = self.edited_files(&mutant.reverts).into_iter();
        let code =
            edited.flat_map(|(id, it)| [self.files[id].name.clone(), normalized_code(&it.text)]);
        if !self.results.insert(digest(code)) && mutant.source == GuardSource::Knockout {
            tracing::debug!(knockout = %mutant.name, "dropped: an earlier mutant leaves the same code");
            return;
        }
        while !self.names.insert(mutant.name.clone()) {
            mutant.name.push('+');
        }
        self.mutants.push(mutant);
    }
}

/// Ignores layout, braces, `if true` and an empty `else`, so that equivalent reverts compare equal.
pub(super) fn normalized_code(code: &str) -> String {
    let code = code.replace(char::is_whitespace, "").replace("else{}", "");
    code.replace(['{', '}'], "").replace("iftrue", "")
}
