//! Which pieces must be reverted together, so that the result is whole: no half of a rename or a
//! move, and no use of a name without its definition.
//!
//! Names are compared as text. That may join more than is needed, which only makes a part larger.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use super::tree::{Grammar, Node, STATEMENTS, Source};
use crate::lang::edit::{self, TextEdit, contains};
use crate::lang::{FileId, Piece, Role, words_in};

type Set = BTreeSet<String>;

/// The names in the old and the new code of a piece.
#[derive(Clone, Debug, Default)]
pub struct Names {
    pub(super) old: Side,
    pub(super) new: Side,
    /// The function whose callers must change with this piece.
    pub(super) signature: Option<String>,
    /// That function, if its body must too.
    pub(super) signature_body: Option<Range<usize>>,
    pub(super) is_export: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Side {
    pub uses: Set,
    /// What it defines for code outside its function.
    pub globals: Set,
    /// The same, each with its scope. One scope cannot hold two definitions of one identity.
    pub identities: Set,
    /// The local variables that it declares or, in Python, assigns.
    pub variables: Set,
    /// Those that do not exist without it.
    pub own_variables: Set,
    /// The hashes of its statements, at any depth.
    pub statements: BTreeSet<u64>,
}

impl Side {
    /// `other` is the other version of the file, and `other_function` that of the function around
    /// `nodes`. `scope` names the definitions around them.
    pub fn of(
        source: &Source,
        nodes: &[&Node],
        other: &Source,
        other_function: Option<&Node>,
        scope: &str,
    ) -> Self {
        let mut side = Self::default();
        // The end of the last definition. What lies inside one is not visible around it.
        let mut defined_until = 0;
        for node in nodes {
            side.uses.extend(source.identifier(node).map(Into::into));
            if node.kind == "string_fragment" && source.of(node).starts_with('.') {
                side.uses.extend(words_in(source.of(node)).map(Into::into));
            }
            let is_statement =
                node.kind.ends_with("statement") || node.kind.ends_with("declaration");
            let is_trivial = || {
                node.all()
                    .filter(|it| source.identifier(it).is_some())
                    .count()
                    == 0
            };
            if is_statement && node.children.iter().all(|it| it.kind != STATEMENTS) && !is_trivial()
            {
                side.statements.insert(node.hash);
            }
            if let Some((member, _)) = source.assigned_member(node)
                && !other.identifiers(&other.root).any(|it| it == member)
            {
                side.globals.insert(member.into());
            }
            if other_function.is_some() {
                (side.variables).extend(source.declared_by(node).into_iter().map(Into::into));
            } else if node.range.start >= defined_until
                && let Some(definition) = source.definition(node)
            {
                defined_until = node.range.end;
                side.identities
                    .insert(format!("{scope}.{}", definition.identity));
                let others = definition.names[1..].iter();
                side.identities
                    .extend(others.map(|it| format!("{scope}.{it}")));
                side.globals
                    .extend(definition.names.into_iter().map(Into::into));
            }
        }
        side.own_variables = side.variables.clone();
        if let Some(function) = other_function.filter(|_| source.grammar == Grammar::Python) {
            let assigned = other.declared_in(function);
            side.own_variables.retain(|it| !assigned.contains(&**it));
        }
        side
    }
}

impl Names {
    pub(super) fn new(old: Side, new: Side) -> Self {
        Self {
            old,
            new,
            ..Self::default()
        }
    }

    pub(super) fn into_piece(self, role: Role, edits: Vec<TextEdit>) -> Piece {
        let defines = self.old.globals.symmetric_difference(&self.new.globals);
        Piece {
            defines: defines.cloned().collect(),
            names: Box::new(self),
            ..Piece::new(role, edits, [])
        }
    }

    /// Whether the piece does nothing but declare new local variables.
    pub fn only_declares(&self) -> bool {
        self.old.uses.is_empty()
            && self.new.statements.len() == self.new.own_variables.len()
            && !self.new.own_variables.is_empty()
    }

    /// What only the new code has.
    fn gained<'a, T: Ord + 'a>(&'a self, set: fn(&Side) -> &BTreeSet<T>) -> BTreeSet<&'a T> {
        set(&self.new).difference(set(&self.old)).collect()
    }

    /// What only the old code has.
    fn lost<'a, T: Ord + 'a>(&'a self, set: fn(&Side) -> &BTreeSet<T>) -> BTreeSet<&'a T> {
        set(&self.old).difference(set(&self.new)).collect()
    }
}

/// A piece in its file.
#[derive(Clone, Copy)]
pub(super) struct Located<'a> {
    pub file: FileId,
    pub path: &'a Path,
    /// The new version.
    pub source: &'a Source,
    pub piece: &'a Piece,
}

impl Located<'_> {
    fn names(&self) -> &Names {
        &self.piece.names
    }

    fn is_go(&self) -> bool {
        self.source.grammar == Grammar::Go
    }

    fn shares_function(&self, other: &Self) -> bool {
        let function = &self.piece.function;
        self.file == other.file && function.is_some() && *function == other.piece.function
    }

    /// Whether `other` can see what this piece defines.
    fn is_visible_to(&self, other: &Self) -> bool {
        let is_private = self.piece.is_import
            && !self.names().is_export
            && !(self.path.ends_with("__init__.py") && other.piece.is_import);
        self.file == other.file || !is_private && self.is_go() == other.is_go()
    }

    /// Whether something that this piece has only in its new code is in the old code of `other`.
    pub fn redefines(&self, other: &Self) -> bool {
        let is_one_package = self.is_go()
            && self.path.parent() == other.path.parent()
            && !self.piece.is_import
            && !other.piece.is_import;
        let (ours, theirs) = (self.names(), other.names());
        (self.file == other.file || is_one_package)
            && !(ours.gained(|it| &it.identities)).is_disjoint(&theirs.lost(|it| &it.identities))
    }

    /// Whether code moved from `other` to this piece.
    fn takes_from(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.names(), other.names());
        let are_fixes = self.piece.role == Role::Fix && other.piece.role == Role::Fix;
        self.redefines(other)
            || self.shares_function(other)
                && !(ours.gained(|it| &it.variables)).is_disjoint(&theirs.lost(|it| &it.variables))
            || are_fixes
                && !(ours.gained(|it| &it.statements))
                    .is_disjoint(&theirs.lost(|it| &it.statements))
    }

    /// Whether reverting this piece removes a name that `user` needs. `restored` are defined again.
    fn provides_for(&self, user: &Self, restored: &BTreeSet<&String>) -> bool {
        let needed = &user.names().gained(|it| &it.uses) - &user.names().gained(|it| &it.variables);
        // Except in Go, an added function fails only if it is called, and a test may need its name.
        let must_go = user.piece.role != Role::Added
            || user.is_go() && !user.piece.is_import
            || !user.is_go() && user.piece.is_import;
        let globals = &self.names().gained(|it| &it.globals) - restored;
        self.shares_function(user)
            && !self
                .names()
                .gained(|it| &it.own_variables)
                .is_disjoint(&needed)
            || must_go && self.is_visible_to(user) && !globals.is_disjoint(&needed)
    }

    /// Whether the old code of this piece uses a name that only the old code of `provider` defines.
    fn needs_old(&self, provider: &Self) -> bool {
        let (needed, theirs) = (self.names().lost(|it| &it.uses), provider.names());
        self.shares_function(provider) && !theirs.lost(|it| &it.own_variables).is_disjoint(&needed)
            || provider.is_visible_to(self) && !theirs.lost(|it| &it.globals).is_disjoint(&needed)
    }

    /// Whether both pieces only replace one name with another, and the old one is among `restored`.
    fn renames_like(&self, other: &Self, restored: &BTreeSet<&String>) -> bool {
        let [ours, theirs] = [self, other].map(|it| {
            [
                it.names().lost(|it| &it.uses),
                it.names().gained(|it| &it.uses),
            ]
        });
        ours == theirs && ours.iter().all(|it| it.len() == 1) && ours[0].is_subset(restored)
    }

    /// Whether `other` fits only the old (or the new) version of the signature in this piece.
    fn is_signature_for(&self, other: &Self, is_old: bool) -> bool {
        let Some(name) = &self.names().signature else {
            return false;
        };
        let side = if is_old {
            &other.names().old
        } else {
            &other.names().new
        };
        let is_inside = |body| other.piece.edits.iter().any(|it| contains(body, &it.range));
        let is_in_body =
            self.file == other.file && self.names().signature_body.iter().any(is_inside);
        !other.piece.is_import
            && (is_old || other.piece.role != Role::Added || other.is_go())
            && (side.uses.contains(name) || self.is_go() && is_in_body)
    }
}

/// Adds to `chosen` the index of every piece that must be reverted with them.
pub(super) fn join(all: &[Located], chosen: &mut BTreeSet<usize>) {
    let moved =
        |a: &Located, b: &Located, _: &BTreeSet<&String>| a.takes_from(b) || b.takes_from(a);
    let named = |a: &Located, b: &Located, restored: &BTreeSet<&String>| {
        a.provides_for(b, restored)
            || a.needs_old(b)
            || a.renames_like(b, restored)
            || a.is_signature_for(b, false)
            || b.is_signature_for(a, true)
    };
    loop {
        let restored = chosen
            .iter()
            .flat_map(|at| all[*at].names().lost(|it| &it.globals));
        let restored = BTreeSet::from_iter(restored);
        let open = || (0..all.len()).filter(|at| !chosen.contains(at));
        let needed_by = |rule: &dyn Fn(&Located, &Located, &BTreeSet<&String>) -> bool| {
            let is_needed = |b: &usize| chosen.iter().any(|a| rule(&all[*a], &all[*b], &restored));
            Some(Vec::from_iter(open().filter(is_needed))).filter(|it| !it.is_empty())
        };
        let more = (needed_by(&moved).or_else(|| needed_by(&named)))
            .unwrap_or_else(|| repairs(all, chosen));
        if more.is_empty() {
            return;
        }
        chosen.extend(more);
    }
}

/// Reads the reverted files, and returns pieces that would remove an error from one of them.
fn repairs(all: &[Located], chosen: &BTreeSet<usize>) -> Vec<usize> {
    let files = BTreeSet::from_iter(chosen.iter().map(|at| all[*at].file));
    let mut more = Vec::new();
    for file in files {
        let own = Vec::from_iter(
            chosen
                .iter()
                .map(|at| all[*at])
                .filter(|it| it.file == file),
        );
        let intact = own[0].source;
        let edited = edit::apply(&intact.text, own.iter().flat_map(|it| &it.piece.edits));
        let reverted = Source::parse(intact.grammar, &edited.text);
        let open = |wanted: &dyn Fn(&Located) -> bool| {
            let open = (0..all.len()).filter(|at| !chosen.contains(at) && all[*at].file == file);
            Vec::from_iter(open.filter(|at| wanted(&all[*at])))
        };
        if reverted.errors.len() > intact.errors.len() {
            more.extend(open(&|it| it.piece.role == Role::Fix));
        } else if intact.grammar == Grammar::Go {
            // Go refuses an import or a variable that is not used.
            for name in &packages_used(intact) - &packages_used(&reverted) {
                more.extend(open(&|it| {
                    it.piece.is_import && it.names().new.globals.contains(name)
                }));
            }
            for (name, at) in unused_variables(&reverted) {
                let at = edited.origin(at).offset;
                let is_near = |it: &Located| {
                    it.piece
                        .function
                        .as_ref()
                        .is_some_and(|it| it.contains(&at))
                };
                let names_it = |it: &Located| {
                    it.names().new.variables.contains(name) || it.names().old.uses.contains(name)
                };
                more.extend(open(&|it| is_near(it) && names_it(it)));
            }
        }
    }
    more
}

fn packages_used(source: &Source) -> BTreeSet<&str> {
    let qualifiers = source
        .root
        .all()
        .filter(|it| matches!(it.field, "operand" | "package"));
    qualifiers.filter_map(|it| source.identifier(it)).collect()
}

/// Go's local variables that nothing reads, each with the place where it is declared.
fn unused_variables(source: &Source) -> Vec<(&str, usize)> {
    let mut unused = Vec::new();
    let functions = source.top().children.iter().filter(|it| it.is_function());
    for scope in functions.flat_map(Node::all) {
        let declares = |it: &&Node| it.is("short_var_declaration range_clause var_declaration");
        for declaration in scope.children.iter().filter(declares) {
            let targets = scope
                .all()
                .filter(|it| it.is("assignment_statement short_var_declaration"));
            let targets = targets
                .filter_map(|it| it.get("left"))
                .flat_map(|it| &it.children);
            let written = BTreeSet::from_iter(targets.map(|it| (it.range.start, it.range.end)));
            let reads = scope.all().filter(|it| {
                it.kind == "identifier"
                    && it.range.start >= declaration.range.end
                    && !written.contains(&(it.range.start, it.range.end))
            });
            let read = BTreeSet::from_iter(reads.map(|it| source.of(it)));
            let declared = declaration.walk(|it| !it.is_function() && it.field != "right");
            let declared = declared.flat_map(|it| source.declared_by(it));
            unused.extend(
                declared
                    .filter(|it| !read.contains(it))
                    .map(|it| (it, declaration.range.start)),
            );
        }
    }
    unused
}
