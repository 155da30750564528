//! Compiles the intact code and the reverted code of many mutants into one file.
//!
//! A region becomes `if reverted(N) { reverted code } else { intact code }`. Nothing is deleted and
//! no line is added before the end of the file, so every line keeps its number.

mod region;

use std::fmt::Write;
use std::ops::Range;

use itertools::Itertools;
use misfire_engine::{env, trace};

use super::syntax::{RustFile, to_one_line};
use crate::lang::edit::{self, EditedText, OriginalSpan, TextEdit};
use crate::lang::{FileId, MutantId};
use region::Region;

const RUNTIME_TEMPLATE: &str = include_str!("runtime.rs.in");

/// A process reads its switches from its own environment only if this variable is set.
pub const SWITCHED: &str = "MISFIRE_SWITCHED";

/// One mutant's edits to one file.
#[derive(Clone, Debug)]
pub struct SwitchRequest<'a> {
    /// The same in every file of the mutant.
    pub id: MutantId,
    pub edits: Vec<&'a TextEdit>,
    pub level: Level,
}

/// How much of a mutant goes into the switched build. Each level includes the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Its reverted code.
    Switch,
    /// A call that tells which tests reach it.
    Probe,
    /// A constant that tells whether it is compiled.
    Marker,
}

/// The highest level that the syntax allows for these edits.
pub fn best_level<'a>(source: &RustFile, edits: impl IntoIterator<Item = &'a TextEdit>) -> Level {
    let level = |edit| match region::around(source, edit) {
        None => Level::Marker,
        Some(region) if region.contains_item => Level::Probe,
        Some(_) => Level::Switch,
    };
    edits.into_iter().map(level).max().unwrap_or(Level::Switch)
}

#[derive(Debug)]
pub struct Instrumented {
    pub text: String,
    edited: EditedText,
    /// What each edit of `edited` is.
    insertions: Vec<Insertion>,
    sites: Vec<SwitchSite>,
}

#[derive(Debug)]
struct SwitchSite {
    request: usize,
    id: MutantId,
    region: Region,
    edits: Vec<TextEdit>,
}

#[derive(Debug)]
enum Insertion {
    /// The start of a site: its index, the offset of its reverted code in the inserted text, and
    /// that code.
    Opening(usize, usize, EditedText),
    Closing(usize),
    Restored(usize),
}

/// What caused a compile error in the instrumented text, from most to least certain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    /// The error is in this mutant's reverted code.
    Reverted(MutantId, OriginalSpan),
    /// The error is in the restored item with this index.
    Restored(usize),
    /// The error is at the `if` of this mutant.
    Switch(MutantId),
    /// The error is in intact code. These are the nearest mutants, which may have caused it.
    Near(Vec<MutantId>),
}

/// `restored` are deleted items that reverted code needs.
pub fn instrument(
    source: &RustFile,
    file: FileId,
    requests: &[SwitchRequest],
    restored: &[&TextEdit],
) -> Instrumented {
    let module = format!("misfire_switches_{}", file.index());
    let sites = sites(source, requests);
    let mut insertions = Vec::new();
    for (index, site) in sites.iter().enumerate() {
        let Range { start, end } = site.region.range;
        let path = format!("self::{}{module}", "super::".repeat(site.region.depth));
        let call = format!(
            "cfg!({}) && {path}::reverted({})",
            compiled_if(&site.edits),
            site.request
        );
        let reverted = edit::apply_within(&source.text, start..end, &site.edits);
        let (opening, closing) = match requests[site.request].level {
            Level::Switch => {
                let broken = || "compile_error!(\"the reverted code does not parse\")".into();
                let code = to_one_line(&reverted.text).unwrap_or_else(broken);
                (format!("if {call} {{ {code} }} else {{ "), " }")
            }
            _ if site.region.is_expression => (format!("{{ let _ = {call}; "), " }"),
            _ => (format!("let _ = {call}; "), ""),
        };
        let code_starts = "if  { ".len() + call.len();
        let opens = Insertion::Opening(index, code_starts, reverted);
        // At one point: ends come first, then empty regions, then starts from the outermost in.
        if start == end {
            insertions.push(((start, 1, 0), opening + closing + " ", opens));
        } else {
            insertions.push(((start, 2, usize::MAX - end), opening, opens));
            let closes = Insertion::Closing(index);
            insertions.push(((end, 0, usize::MAX - start), closing.into(), closes));
        }
    }
    for (index, item) in restored.iter().enumerate() {
        let text = to_one_line(&item.text).unwrap_or_else(|| item.text.clone());
        let order = (item.range.start, 1, 0);
        insertions.push((order, format!(" {text} "), Insertion::Restored(index)));
    }
    insertions.sort_by_key(|(order, ..)| *order);

    let (edits, insertions): (Vec<_>, _) = insertions
        .into_iter()
        .map(|((at, ..), text, insertion)| (TextEdit::insert(at, text), insertion))
        .unzip();
    let edited = edit::apply(&source.text, &edits);
    let runtime = runtime(&module, requests, !sites.is_empty());
    Instrumented {
        text: format!("{}\n{runtime}", edited.text),
        edited,
        insertions,
        sites,
    }
}

/// The regions of all mutants, merged so that any two are nested or separate.
fn sites(source: &RustFile, requests: &[SwitchRequest]) -> Vec<SwitchSite> {
    let mut sites = Vec::new();
    for (index, mutant) in requests.iter().enumerate() {
        let edits = mutant
            .edits
            .iter()
            .filter(|_| mutant.level != Level::Marker);
        sites.extend(edits.filter_map(|edit| {
            Some(SwitchSite {
                request: index,
                id: mutant.id,
                region: region::around(source, edit)?,
                edits: vec![(*edit).clone()],
            })
        }));
    }
    let is_switch = |site: &SwitchSite| requests[site.request].level == Level::Switch;
    let mut is_stable = false;
    while !std::mem::replace(&mut is_stable, true) {
        sites.sort_by_key(|site| (site.region.range.start, usize::MAX - site.region.range.end));
        let mut at = 0;
        while at < sites.len() {
            let mut next = at + 1;
            while next < sites.len() && sites[next].region.range.start <= sites[at].region.range.end
            {
                let (site, other) = (&sites[at], &sites[next]);
                if site.request == other.request
                    && edit::touches(&site.region.range, &other.region.range)
                {
                    let other = sites.remove(next);
                    sites[at].region.merge(&other.region);
                    sites[at].edits.extend(other.edits);
                    is_stable = false;
                    continue;
                }
                if is_switch(site) && is_switch(other) && site.region.partly_overlaps(&other.region)
                {
                    let other = other.region.clone();
                    sites[at].region.merge(&other);
                    is_stable = false;
                }
                next += 1;
            }
            at += 1;
        }
    }
    sites
}

/// The `cfg` predicate under which at least one of `edits` is compiled.
fn compiled_if<'a>(edits: impl IntoIterator<Item = &'a TextEdit>) -> String {
    let each = edits
        .into_iter()
        .map(|it| format!("all({})", it.cfgs.join(", ")));
    format!("any({})", each.sorted().dedup().join(", ")).replace('\n', " ")
}

/// A mutant's name in `MISFIRE_REVERT` and in the trace.
pub fn name(id: MutantId) -> String {
    format!("misfire-switch-{}", id.index())
}

/// An environment variable that the compiler reads only if it compiles the mutant. It then lists
/// the variable among the crate's inputs.
pub fn marker(id: MutantId) -> String {
    format!("MISFIRE_COMPILED_{}", id.index())
}

fn runtime(module: &str, requests: &[SwitchRequest], is_called: bool) -> String {
    let mut markers = String::new();
    for mutant in requests {
        let (marker, cfg) = (marker(mutant.id), compiled_if(mutant.edits.iter().copied()));
        let _ = writeln!(
            markers,
            "    #[cfg({cfg})] const {marker}: bool = option_env!({marker:?}).is_some();"
        );
    }
    if !is_called {
        return format!("#[allow(warnings)]\nmod {module} {{\n{markers}}}\n");
    }
    let names = Vec::from_iter(requests.iter().map(|mutant| name(mutant.id)));
    let lines = Vec::from_iter(names.iter().map(|name| trace::reached_line(name, "-", "0")));
    RUNTIME_TEMPLATE
        .replace("$module", module)
        .replace("$count", &names.len().to_string())
        .replace("$names", &format!("{names:?}"))
        .replace("$trace_lines", &format!("{lines:?}"))
        .replace("$revert_variable", &format!("{:?}", env::REVERT))
        .replace("$trace_variable", &format!("{:?}", env::TRACE))
        .replace("$switched_variable", &format!("{SWITCHED:?}"))
        .replace("$markers", &markers)
}

impl Instrumented {
    pub fn blame(&self, bytes: &Range<usize>) -> Blame {
        if bytes.start >= self.edited.text.len() {
            return Blame::Near(self.sites.iter().map(|site| site.id).collect());
        }
        let origin = self.edited.origin(bytes.start);
        match origin
            .edit
            .map(|(at, within)| (&self.insertions[at], within))
        {
            Some((Insertion::Restored(index), _)) => Blame::Restored(*index),
            // The braces count: a block of the wrong type is reported at them.
            Some((Insertion::Opening(site, start, reverted), within)) if within + 2 >= *start => {
                let start = within.saturating_sub(*start);
                let span = reverted.original_span(&(start..start + bytes.len()));
                Blame::Reverted(self.sites[*site].id, span)
            }
            Some((Insertion::Opening(site, ..) | Insertion::Closing(site), _)) => {
                Blame::Switch(self.sites[*site].id)
            }
            None => {
                let holds = |range: &Range<usize>| range.contains(&origin.offset);
                let in_function = self.sites.iter().filter(|it| holds(&it.region.function));
                Blame::Near(
                    match self.sites.iter().rfind(|it| holds(&it.region.range)) {
                        Some(innermost) => vec![innermost.id],
                        None => in_function.map(|site| site.id).collect(),
                    },
                )
            }
        }
    }
}
