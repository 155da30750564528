//! Compares two versions of a list of statements, members or entries.

use std::ops::Range;

use itertools::Itertools;

use super::{Differ, equal_pairs, has_same_header, is_related};
use crate::lang::edit::TextEdit;
use crate::lang::treesitter::imports::Import;
use crate::lang::treesitter::layout::span;
use crate::lang::treesitter::names::Sort;
use crate::lang::treesitter::tree::{Grammar, Node, Source};
use crate::lang::{Role, words_in};

/// What happened to an element that does not simply stay in its place.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// It is part of the fix.
    Replaced,
    /// It was added or deleted, and only provides a name.
    Name,
    Import,
    /// A definition that is the old element with this index, in another place or under another name.
    Moved(usize),
    Ignored,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Code(u64),
    Definition(String),
}

impl<'a> Differ<'a> {
    pub(super) fn list(&mut self, old: &'a Node, new: &'a Node) {
        let keys = |source, list: &'a Node| {
            let key = |element| match self.named(source, list, element) {
                _ if !source.imports(element).is_empty() => Key::Code(element.hash),
                Some(it) if it.names.len() == 1 => Key::Definition(it.identity),
                _ => Key::Code(element.hash),
            };
            list.children.iter().map(key).collect_vec()
        };
        let keys = [keys(self.old, old), keys(self.new, new)];
        let mut pairs = equal_pairs(&keys[0], &keys[1]);
        let fates = self.fates([old, new], &keys, &pairs);
        let ends = (old.children.len(), new.children.len());
        for (olds, news) in gaps(&pairs.clone(), ends) {
            let olds = olds
                .filter(|at| fates[0][*at] == Fate::Replaced)
                .collect_vec();
            let news = news
                .filter(|at| fates[1][*at] == Fate::Replaced)
                .collect_vec();
            let mut next = 0;
            for (position, &a) in olds.iter().enumerate() {
                // A changed header may stand for several old ones, unless the elements line up.
                let corresponds = |at: &usize| {
                    let (old, new) = (&old.children[a], &new.children[news[*at]]);
                    let lines_up = olds.len() == news.len() && *at == position;
                    has_same_header(old, new) || lines_up && is_related(old, new)
                };
                if let Some(at) = (next..news.len()).find(corresponds) {
                    pairs.push((a, news[at]));
                    next = at + 1;
                }
            }
        }
        pairs.sort();

        for (olds, news) in gaps(&pairs, ends) {
            let next = (olds.end, news.end);
            self.gap([old, new], &fates, olds, news);
            if next.1 < ends.1 {
                self.element(&old.children[next.0], new, next.1);
            }
        }
    }

    /// The fate of each old and each new element. That of one in `pairs` is not used.
    fn fates(
        &self,
        lists: [&'a Node; 2],
        keys: &[Vec<Key>; 2],
        pairs: &[(usize, usize)],
    ) -> [Vec<Fate>; 2] {
        let sources = [self.old, self.new];
        let is_paired = |side: usize, at| pairs.iter().any(|it| [it.0, it.1][side] == at);
        let mut fates = [0, 1].map(|side| {
            let fate = |(at, element): (usize, &'a Node)| match () {
                _ if is_paired(side, at) || self.is_ignored(sources[side], element) => {
                    Fate::Ignored
                }
                _ if self.is_import(lists, pairs, side, at) => Fate::Import,
                _ if self.only_provides_name(side == 1, lists, at) => Fate::Name,
                _ => Fate::Replaced,
            };
            lists[side]
                .children
                .iter()
                .enumerate()
                .map(fate)
                .collect_vec()
        });
        let [olds, news] = lists.map(|it| &it.children);
        let is_open = |fate: Fate| matches!(fate, Fate::Replaced | Fate::Name);
        for is_same_name in [true, false] {
            for (a, b) in (0..olds.len()).cartesian_product(0..news.len()) {
                let (Key::Definition(old), Key::Definition(new)) = (&keys[0][a], &keys[1][b])
                else {
                    continue;
                };
                // The order of values matters, and that of functions and types does not.
                let can_move =
                    || (self.new.definition(&news[b])).is_some_and(|it| it.sort != Sort::Value);
                let is_gone = |key, side: usize| !keys[side].contains(key);
                if is_open(fates[0][a])
                    && is_open(fates[1][b])
                    && match is_same_name {
                        true => old == new && can_move(),
                        false => {
                            is_gone(&keys[0][a], 1)
                                && is_gone(&keys[1][b], 0)
                                && self.is_rename(&olds[a], &news[b])
                        }
                    }
                {
                    (fates[0][a], fates[1][b]) = (Fate::Ignored, Fate::Moved(a));
                }
            }
        }
        fates
    }

    fn is_ignored(&self, source: &Source, element: &Node) -> bool {
        let holds_tests = |it: &Node| source.of(it).contains("import.meta.vitest");
        let is_new_file = self.old.text.is_empty();
        element.is("pass_statement empty_statement")
            || is_new_file && element.is("package_clause comment hash_bang_line")
            || element.get("condition").is_some_and(holds_tests)
    }

    /// False for an import that moved past other code in Python, where that can fix a cycle.
    fn is_import(
        &self,
        lists: [&'a Node; 2],
        pairs: &[(usize, usize)],
        side: usize,
        at: usize,
    ) -> bool {
        let element = &lists[side].children[at];
        let code_before = |side: usize, at| {
            let before = pairs.iter().filter(|it| [it.0, it.1][side] < at);
            before
                .filter(|it| self.new.imports(&lists[1].children[it.1]).is_empty())
                .count()
        };
        let mut twins = lists[1 - side]
            .children
            .iter()
            .positions(|it| it.hash == element.hash);
        let has_moved = self.new.grammar == Grammar::Python
            && twins.any(|twin| code_before(1 - side, twin) != code_before(side, at));
        !has_moved && ![self.old, self.new][side].imports(element).is_empty()
    }

    /// Adds the pieces for the elements between two pairs.
    fn gap(
        &mut self,
        lists: [&'a Node; 2],
        fates: &[Vec<Fate>; 2],
        olds: Range<usize>,
        news: Range<usize>,
    ) {
        let [old, new] = lists;
        let runs = |side: usize, within: &Range<usize>| {
            let replaced = within
                .clone()
                .filter(|at| fates[side][*at] == Fate::Replaced);
            let adjacent = |a: Range<usize>, b: Range<usize>| match a.end == b.start {
                true => Ok(a.start..b.end),
                false => Err((a, b)),
            };
            replaced
                .map(|at| at..at + 1)
                .coalesce(adjacent)
                .collect_vec()
        };
        let (old_runs, new_runs) = (runs(0, &olds), runs(1, &news));
        let mut place = news.start;
        for at in olds {
            let element = &old.children[at];
            match fates[0][at] {
                Fate::Import => self.deleted_imports(element, new, place),
                Fate::Name => {
                    let text = self
                        .old
                        .text_for(element.range.clone(), self.new.indent_of(new));
                    let edit = self.new.insertion(new, place, text);
                    self.push(
                        Role::Deleted,
                        vec![edit],
                        [element.all().collect(), Vec::new()],
                    );
                }
                Fate::Replaced if at == old_runs[0].start => {
                    self.replace(lists, &old_runs, &new_runs, place);
                    place = new_runs.first().map_or(place, |it| it.end);
                }
                _ => {}
            }
        }
        if old_runs.is_empty() {
            for run in new_runs {
                self.replace(lists, &[], &[run], place);
            }
        }
        for at in news {
            match fates[1][at] {
                Fate::Import => self.added_imports(old, new, at),
                Fate::Moved(from) => self.element(&old.children[from], new, at),
                Fate::Name => {
                    let edits = vec![self.new.deletion(new, at..at + 1)];
                    // A method of a new Go type may be called through an interface.
                    let receiver = self
                        .new
                        .definition(&new.children[at])
                        .and_then(|it| it.receiver);
                    let receiver = receiver.filter(|it| self.mentions.is_one_sided(it));
                    let probe = self.override_probe(&new.children[at]);
                    let piece = self.push(
                        Role::Added,
                        edits,
                        [Vec::new(), new.children[at].all().collect()],
                    );
                    piece.defines.extend(receiver.map(Into::into));
                    piece.override_probe = probe;
                }
                _ => {}
            }
        }
    }

    /// One piece that puts the old runs of elements in place of the new ones, or else at `place`.
    fn replace(
        &mut self,
        lists: [&'a Node; 2],
        olds: &[Range<usize>],
        news: &[Range<usize>],
        place: usize,
    ) {
        let [old, new] = lists;
        let indent = self.new.indent_of(new);
        let text = |run: &Range<usize>| self.old.text_for(span(&old.children[run.clone()]), indent);
        let text = (olds.iter().map(text)).join(&format!("{}{indent}", self.new.newline()));
        let mut edits = match news.first() {
            _ if olds.is_empty() => Vec::new(),
            Some(run) => vec![self.new.replacement(new, run.clone(), text)],
            None => vec![self.new.insertion(new, place, text)],
        };
        let rest = news.iter().skip(usize::from(!olds.is_empty()));
        edits.extend(rest.map(|run| self.new.deletion(new, run.clone())));
        let nodes = [(old, olds), (new, news)].map(|(list, runs)| {
            let elements = runs.iter().flat_map(|run| &list.children[run.clone()]);
            elements.flat_map(Node::all).collect()
        });
        let mut added = news.iter().flat_map(|run| &new.children[run.clone()]);
        let is_unused = olds.is_empty() && added.all(|it| self.is_unused(new, it));
        self.push(Role::Fix, edits, nodes).is_unused = is_unused;
    }

    fn deleted_imports(&mut self, statement: &'a Node, new: &'a Node, place: usize) {
        let kept = imports_of(self.new, new);
        for import in self.old.imports(statement) {
            let is_same = |it: &Import| match self.is_moved {
                true => (it.name, it.is_export) == (import.name, import.is_export),
                false => it.key() == import.key(),
            };
            if kept.iter().any(is_same) {
                continue;
            }
            // Python may now import it later, which can be the fix.
            let is_deferred = self.new.grammar == Grammar::Python
                && self.function().is_none()
                && self
                    .new
                    .root
                    .all()
                    .flat_map(|it| self.new.imports(it))
                    .any(|it| it.key() == import.key());
            let role = match import.name {
                "*" | "_" | "." => Role::Fix,
                _ if is_deferred => Role::Fix,
                _ => Role::Deleted,
            };
            let edit = self.new.insertion(new, place, import.alone.clone());
            self.push_import(role, edit, &import, false);
        }
    }

    fn added_imports(&mut self, old: &'a Node, new: &'a Node, at: usize) {
        let before = imports_of(self.old, old);
        let is_go = self.new.grammar == Grammar::Go;
        for import in self.new.imports(&new.children[at]) {
            let is_new = !before.iter().any(|it| it.key() == import.key());
            // Old code that used the name meant something else by it, or failed.
            let is_fix = match is_go {
                true => import.name == "_" && import.alone != "import _ \"embed\"",
                false => !import.is_export && self.old.free_names().contains(import.name),
            };
            if is_new {
                let role = if is_fix { Role::Fix } else { Role::Added };
                self.push_import(
                    role,
                    self.new.import_removal(new, at, &import),
                    &import,
                    true,
                );
            }
        }
    }

    fn push_import(&mut self, role: Role, edit: TextEdit, import: &Import, is_new: bool) {
        let is_go = self.new.grammar == Grammar::Go;
        let is_local = self.function().is_some();
        let piece = self.push(role, vec![edit], Default::default());
        let side = match is_new {
            true => &mut piece.names.new,
            false => &mut piece.names.old,
        };
        let name = import.name.to_owned();
        if !matches!(import.name, "*" | "_" | ".") {
            side.identities.insert(match import.is_export {
                true => format!("export {name}"),
                false => format!(".{name}"),
            });
        }
        side.uses.extend(words_in(&import.alone).map(Into::into));
        match is_local {
            true => drop((
                side.identities.clear(),
                side.own_variables.insert(name.clone()),
            )),
            false => drop(side.globals.insert(name.clone())),
        }
        piece.is_import = true;
        piece.names.is_export = import.is_export;
        piece.defines.extend((!is_go).then_some(name));
    }
}

fn imports_of<'a>(source: &'a Source, list: &'a Node) -> Vec<Import<'a>> {
    list.children
        .iter()
        .flat_map(|it| source.imports(it))
        .collect()
}

/// The old and new elements before each of `pairs`, and after the last.
fn gaps(pairs: &[(usize, usize)], ends: (usize, usize)) -> Vec<(Range<usize>, Range<usize>)> {
    let starts = [(0, 0)]
        .into_iter()
        .chain(pairs.iter().map(|(a, b)| (a + 1, b + 1)));
    let between =
        |(start, end): ((usize, usize), &(usize, usize))| (start.0..end.0, start.1..end.1);
    starts
        .zip(pairs.iter().chain([&ends]))
        .map(between)
        .collect()
}
