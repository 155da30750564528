//! The mutants to try, each as a set of cuts in the user's files. Nothing here runs anything.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::gist::gist;
use super::layout::{Kind, Layout};
use crate::base::doctests::Doctest;
use crate::digest::digest;
use crate::discover::reverts::Revert;
use crate::error::{Error, Result};
use crate::lang::rust::changed_tests::ChangedTest;
use crate::lang::rust::diff::{Piece, Role};
use crate::lang::rust::edit::{self, Edit, Edited};
use crate::lang::rust::exemptions::{Exemption, exemptions};
use crate::lang::rust::knockouts::Knockout;
use crate::lang::rust::modules::{self, Membership};
use crate::lang::rust::syntax::Source;
use crate::report::{self, Site};
use crate::scratch;

pub struct Plan {
    pub layout: Rc<Layout>,
    pub files: Vec<File>,
    pub cuts: Vec<Cut>,
    /// The whole change comes first, if there is one.
    pub mutants: Vec<Mutant>,
    /// Each with the index of its file.
    pub changed_tests: Vec<(usize, ChangedTest)>,
    /// The file and the line of each doc example that the change added or edited.
    pub changed_examples: BTreeSet<(usize, u32)>,
    pub doctests: Vec<Doctest>,
    /// The change touches no test, nor anything that serves one.
    pub lacks_tests: bool,
    pub notes: Vec<String>,
    /// Every Rust file that was read, or `None` for one that is missing or does not parse.
    sources: HashMap<PathBuf, Option<Rc<Source>>>,
    /// Digests of what the mutants so far leave of their files.
    outcomes: BTreeSet<String>,
    names: BTreeSet<String>,
}

#[derive(Default)]
pub struct File {
    pub path: PathBuf,
    pub name: String,
    pub text: String,
    pub source: Option<Rc<Source>>,
    /// Its roots are indices into the layout's targets.
    pub memberships: Vec<Membership>,
    /// It stays as it is, whatever is reverted.
    pub is_test: bool,
    /// Only the copy has it.
    pub is_generated: bool,
}

pub struct Cut {
    pub file: usize,
    pub piece: Piece,
    /// For a file that can only be reverted as a whole. The piece then has no edits.
    pub whole: Option<Whole>,
    /// It is a piece of the change, so a part may be joined with it.
    pub of_change: bool,
}

pub struct Whole {
    pub edits: Vec<scratch::Edit>,
    pub diff: String,
    pub lines: [u32; 2],
}

pub struct Mutant {
    pub name: String,
    pub source: report::GuardSource,
    pub cuts: BTreeSet<usize>,
    /// The cut that a part began with.
    pub seed: Option<usize>,
    /// Where a knockout's safeguard is.
    pub focus: Option<Site>,
    /// A guard of `misfire.toml`, exactly as the user wrote it.
    pub given: Option<Revert>,
    /// Test code that does not compile under it, and is left out of its build.
    pub without: BTreeSet<usize>,
    /// Cuts that it must not make, because a test needs what they take away.
    pub kept: BTreeSet<usize>,
}

impl Mutant {
    pub fn new(
        name: String,
        source: report::GuardSource,
        cuts: impl IntoIterator<Item = usize>,
    ) -> Self {
        Self {
            name,
            source,
            cuts: cuts.into_iter().collect(),
            seed: None,
            focus: None,
            given: None,
            without: BTreeSet::new(),
            kept: BTreeSet::new(),
        }
    }
}

impl Plan {
    pub fn new(layout: Rc<Layout>) -> Self {
        Self {
            layout,
            files: Vec::new(),
            cuts: Vec::new(),
            mutants: Vec::new(),
            changed_tests: Vec::new(),
            changed_examples: BTreeSet::new(),
            doctests: Vec::new(),
            lacks_tests: false,
            notes: Vec::new(),
            sources: HashMap::new(),
            outcomes: BTreeSet::new(),
            names: BTreeSet::new(),
        }
    }

    /// The index of the file at `path`, which holds `bytes`.
    pub fn add_file(&mut self, path: &Path, bytes: &[u8]) -> usize {
        if let Some(known) = self.find_file(path) {
            return known;
        }
        let text = std::str::from_utf8(bytes).ok();
        let source = text
            .filter(|_| is_rust(path))
            .and_then(|text| Source::parse(text).ok())
            .map(Rc::new);
        self.sources.insert(path.into(), source.clone());
        self.files.push(File {
            path: path.into(),
            name: self.layout.name(path),
            text: text.unwrap_or_default().into(),
            source,
            ..File::default()
        });
        self.files.len() - 1
    }

    pub fn find_file(&self, path: &Path) -> Option<usize> {
        self.files.iter().position(|file| file.path == path)
    }

    /// Finds out which crates each Rust file belongs to.
    pub fn locate_files(&mut self) {
        let unplaced =
            |file: &File| file.memberships.is_empty() && is_rust(&file.path) && file.path.is_file();
        let wanted: BTreeSet<_> = self
            .files
            .iter()
            .filter(|file| unplaced(file))
            .map(|file| file.path.clone())
            .collect();
        let roots: Vec<_> = self
            .layout
            .targets
            .iter()
            .map(|target| target.root.as_path())
            .collect();
        let mut found = modules::locate(&roots, &wanted, &mut |path| {
            let read = || {
                Source::parse(&std::fs::read_to_string(path).ok()?)
                    .ok()
                    .map(Rc::new)
            };
            self.sources.entry(path.into()).or_insert_with(read).clone()
        });
        for file in &mut self.files {
            file.memberships
                .extend(found.remove(&file.path).unwrap_or_default());
        }
    }

    /// Whether the code of a file runs only once its tests do, when a switch can be read.
    pub fn can_switch(&self, file: usize) -> bool {
        let file = &self.files[file];
        let mut targets = file
            .memberships
            .iter()
            .map(|it| &self.layout.targets[it.root]);
        file.source.is_some()
            && !file.memberships.is_empty()
            && targets.all(|it| {
                it.kind != Kind::BuildScript && !self.layout.members[it.member].runs_at_build_time
            })
    }

    /// The members that hold a mutant or a changed test.
    pub fn packages_touched(&self) -> BTreeSet<String> {
        let cuts = self
            .mutants
            .iter()
            .flat_map(|mutant| &mutant.cuts)
            .map(|cut| self.cuts[*cut].file);
        let files: BTreeSet<_> = cuts
            .chain(self.changed_tests.iter().map(|(file, _)| *file))
            .collect();
        let owners = files
            .into_iter()
            .filter_map(|file| self.layout.owner(&self.files[file].path));
        owners.map(|member| member.name.clone()).collect()
    }

    pub fn add_cut(&mut self, file: usize, piece: Piece, of_change: bool) -> usize {
        self.cuts.push(Cut {
            file,
            piece,
            whole: None,
            of_change,
        });
        self.cuts.len() - 1
    }

    /// A cut that takes the outermost item around `at` out of a file's test code, if it lies in any.
    pub fn cut_test_code(&mut self, file: usize, at: usize) -> Option<usize> {
        let File {
            source, is_test, ..
        } = &self.files[file];
        let item = crate::lang::rust::changed_tests::item_around(source.as_ref()?, *is_test, at)?;
        let is_same = |cut: &Cut| {
            cut.file == file
                && !cut.of_change
                && cut
                    .piece
                    .edits
                    .first()
                    .is_some_and(|edit| edit.range == item.range)
        };
        // Its line breaks stay, so that failures name the right lines.
        let blank = self.files[file].text[item.range.clone()].replace(|c| c != '\n', "");
        let piece = Piece::new(
            Role::Added,
            vec![Edit::new(item.range.clone(), blank)],
            [item.name().to_owned()],
        );
        Some(
            self.cuts
                .iter()
                .position(is_same)
                .unwrap_or_else(|| self.add_cut(file, piece, false)),
        )
    }

    /// The names of the test code that is left out of a mutant's build.
    pub fn left_out(&self, id: usize) -> impl Iterator<Item = &str> {
        self.mutants[id]
            .without
            .iter()
            .flat_map(|cut| &self.cuts[*cut].piece.defines)
            .map(String::as_str)
    }

    /// Adds a part, or a knockout that does not do what an earlier mutant does, unless it is exempt.
    pub fn add_mutant(&mut self, mut mutant: Mutant, site: &Site, exempt: &[Exemption]) {
        let covers = |it: &&Exemption| site.lines.iter().all(|line| it.covers.contains(line));
        let on_first_line =
            |it: &&Exemption| it.covers.contains(&site.lines[0]) && it.line == site.lines[0];
        if let Some(exemption) = exempt.iter().find(|it| covers(it) || on_first_line(it)) {
            self.notes.push(format!(
                "{}:{} is exempt: {}",
                site.file, exemption.line, exemption.reason
            ));
            return;
        }
        let edited = self.edit(&mutant.cuts);
        let code = edited
            .iter()
            .flat_map(|(file, edited)| [self.files[*file].name.clone(), gist(&edited.text)]);
        if !self.outcomes.insert(digest(code)) && mutant.source == report::GuardSource::Knockout {
            return;
        }
        while !self.names.insert(mutant.name.clone()) {
            mutant.name.push('+');
        }
        self.mutants.push(mutant);
    }

    pub fn add_knockouts(&mut self, file: usize, knockouts: Vec<Knockout>, exempt: &[Exemption]) {
        let Some(source) = self.files[file].source.clone() else {
            return;
        };
        for knockout in knockouts {
            let site = Site {
                file: self.files[file].name.clone(),
                lines: source.lines(&knockout.focus),
            };
            let name = format!("{}:{}:{}", site.file, site.lines[0], knockout.kind.word());
            let piece = Piece {
                function: Some(knockout.focus),
                ..Piece::new(Role::Fix, knockout.edits, [])
            };
            let cut = self.add_cut(file, piece, false);
            let mutant = Mutant {
                focus: Some(site.clone()),
                ..Mutant::new(name, report::GuardSource::Knockout, [cut])
            };
            self.add_mutant(mutant, &site, exempt);
        }
    }

    pub fn exemptions(&self, file: usize) -> Result<Vec<Exemption>> {
        let file = &self.files[file];
        let found = file
            .source
            .as_deref()
            .map(exemptions)
            .transpose()
            .map_err(|error| {
                Error::usage(format!("{}:{}: {}", file.name, error.line, error.message)).help(
                    "say why no test can notice the line, as in `// misfire: skip only saves time`",
                )
            });
        Ok(found?.unwrap_or_default())
    }

    /// Whether a part only names a value for other parts, which are judged without it.
    pub fn only_serves_others(&self, id: usize) -> bool {
        let mutant = &self.mutants[id];
        let Some(seed) = mutant.seed else {
            return false;
        };
        let only_binds = |cut: usize| {
            let Cut { file, piece, .. } = &self.cuts[cut];
            let is_let = |edit: &Edit| {
                edit.text.is_empty()
                    && self.files[*file].text[edit.range.clone()]
                        .trim_start()
                        .starts_with("let ")
            };
            piece.is_in_body() && piece.edits.iter().all(is_let)
        };
        let is_judged = |cut: &usize| {
            !only_binds(*cut) && self.mutants.iter().any(|other| other.seed == Some(*cut))
        };
        only_binds(seed) && mutant.cuts.iter().any(is_judged)
    }

    /// The text of each file that `cuts` edit.
    pub fn edit<'a>(&self, cuts: impl IntoIterator<Item = &'a usize>) -> BTreeMap<usize, Edited> {
        let mut by_file = BTreeMap::<usize, Vec<&Edit>>::new();
        for cut in cuts
            .into_iter()
            .map(|cut| &self.cuts[*cut])
            .filter(|cut| cut.whole.is_none())
        {
            by_file
                .entry(cut.file)
                .or_default()
                .extend(&cut.piece.edits);
        }
        let apply = |(file, edits): (usize, Vec<&Edit>)| {
            let text = &self.files[file].text;
            (file, edit::apply(text, 0..text.len(), edits))
        };
        by_file.into_iter().map(apply).collect()
    }

    /// The edits that give these files these texts, and the copy its generated files.
    pub fn writes<'a>(
        &'a self,
        texts: impl IntoIterator<Item = (usize, &'a str)>,
    ) -> Vec<scratch::Edit> {
        let generated = self
            .files
            .iter()
            .enumerate()
            .filter(|(_, file)| file.is_generated);
        let texts: BTreeMap<_, _> = generated
            .map(|(index, file)| (index, file.text.as_str()))
            .chain(texts)
            .collect();
        let write = |(file, text): (usize, &str)| {
            scratch::Edit::Write(self.files[file].path.clone(), text.into())
        };
        texts.into_iter().map(write).collect()
    }
}

pub fn is_rust(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rs")
}
