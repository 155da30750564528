//! Compiling the intact and the reverted form of many mutants into one file.
//!
//! A region becomes `if reverted(N) { its reverted form } else { itself }`. Nothing is deleted and
//! no line is added before the end of the file, so every line keeps its number.

mod region;

use std::fmt::Write;
use std::ops::Range;

use super::syntax::{RustFile, one_line};
use crate::lang::edit::{self, EditedText, OriginalSpan, TextEdit};
use crate::lang::{FileId, MutantId};
use region::Region;

const RUNTIME: &str = include_str!("runtime.rs.in");

/// Set, to anything, for every process whose switches are to be read from its environment.
pub const SWITCHED: &str = "MISFIRE_SWITCHED";

/// One mutant's edits to one file.
#[derive(Clone, Debug)]
pub struct SwitchRequest<'a> {
    /// The same in every file of the mutant.
    pub id: MutantId,
    pub edits: Vec<&'a TextEdit>,
    pub level: Level,
}

/// How much of a mutant goes into the shared build. Each form includes the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Its reverted code.
    Switch,
    /// A call that tells which tests reach it.
    Probe,
    /// A sign of whether it is compiled.
    Marker,
}

/// The most that the syntax allows for these edits.
pub fn best_level<'a>(source: &RustFile, edits: impl IntoIterator<Item = &'a TextEdit>) -> Level {
    let form = |edit| match region::around(source, edit) {
        None => Level::Marker,
        Some(region) if region.holds_item => Level::Probe,
        Some(_) => Level::Switch,
    };
    edits.into_iter().map(form).max().unwrap_or(Level::Switch)
}

#[derive(Debug)]
pub struct Instrumented {
    pub text: String,
    edited: EditedText,
    /// What each edit of `edited` is.
    inserts: Vec<Insert>,
    sites: Vec<Site>,
}

#[derive(Debug)]
struct Site {
    wanted: usize,
    id: MutantId,
    region: Region,
    edits: Vec<TextEdit>,
}

#[derive(Debug)]
enum Insert {
    /// The start of a site: where its reverted form begins in the inserted text, and that form.
    Opening(usize, usize, EditedText),
    Closing(usize),
    Restored(usize),
}

/// Whose fault an error at some byte of the switched text is, surest first. Mutants go by their ids.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    /// It is in this mutant's reverted form.
    Reverted(MutantId, OriginalSpan),
    /// It is in this one of the restored items.
    Restored(usize),
    /// It is at the `if` of this mutant.
    Switch(MutantId),
    /// It is in intact code. These are the nearest mutants that may have upset it.
    Near(Vec<MutantId>),
}

/// `restored` are deleted items that reverted code needs. `id` must differ from file to file.
pub fn instrument(
    source: &RustFile,
    file: FileId,
    wanted: &[SwitchRequest],
    restored: &[&TextEdit],
) -> Instrumented {
    let module = format!("misfire_switches_{}", file.index());
    let sites = sites(source, wanted);
    let mut inserts = Vec::new();
    for (index, site) in sites.iter().enumerate() {
        let Range { start, end } = site.region.range;
        let path = format!("self::{}{module}", "super::".repeat(site.region.depth));
        let call = format!(
            "cfg!({}) && {path}::reverted({})",
            compiled_if(&site.edits),
            site.wanted
        );
        let reverted = edit::apply_within(&source.text, start..end, &site.edits);
        let (opening, closing) = match wanted[site.wanted].level {
            Level::Switch => {
                let broken = || "compile_error!(\"the reverted code does not parse\")".into();
                let code = one_line(&reverted.text).unwrap_or_else(broken);
                (format!("if {call} {{ {code} }} else {{ "), " }")
            }
            _ if site.region.is_expression => (format!("{{ let _ = {call}; "), " }"),
            _ => (format!("let _ = {call}; "), ""),
        };
        let code_starts = "if  { ".len() + call.len();
        let opens = Insert::Opening(index, code_starts, reverted);
        // At one point: ends come first, then empty regions, then starts from the outermost in.
        if start == end {
            inserts.push(((start, 1, 0), opening + closing + " ", opens));
        } else {
            inserts.push(((start, 2, usize::MAX - end), opening, opens));
            inserts.push((
                (end, 0, usize::MAX - start),
                closing.into(),
                Insert::Closing(index),
            ));
        }
    }
    for (index, item) in restored.iter().enumerate() {
        let text = one_line(&item.text).unwrap_or_else(|| item.text.clone());
        inserts.push((
            (item.range.start, 1, 0),
            format!(" {text} "),
            Insert::Restored(index),
        ));
    }
    inserts.sort_by_key(|(order, ..)| *order);

    let edits: Vec<_> = inserts
        .iter()
        .map(|((at, ..), text, _)| TextEdit::new(*at..*at, text))
        .collect();
    let edited = edit::apply(&source.text, &edits);
    Instrumented {
        text: format!(
            "{}\n{}",
            edited.text,
            runtime(&module, wanted, !sites.is_empty())
        ),
        edited,
        inserts: inserts.into_iter().map(|(.., insert)| insert).collect(),
        sites,
    }
}

/// The regions of all mutants, made so that any two nest or lie apart.
fn sites(source: &RustFile, wanted: &[SwitchRequest]) -> Vec<Site> {
    let mut sites = Vec::new();
    for (index, mutant) in wanted
        .iter()
        .enumerate()
        .filter(|(_, mutant)| mutant.level != Level::Marker)
    {
        sites.extend(mutant.edits.iter().filter_map(|edit| {
            Some(Site {
                wanted: index,
                id: mutant.id,
                region: region::around(source, edit)?,
                edits: vec![(*edit).clone()],
            })
        }));
    }
    let is_switch = |site: &Site| wanted[site.wanted].level == Level::Switch;
    let mut settled = false;
    while !std::mem::replace(&mut settled, true) {
        sites.sort_by_key(|site| (site.region.range.start, usize::MAX - site.region.range.end));
        let mut at = 0;
        while at < sites.len() {
            let mut next = at + 1;
            while next < sites.len() && sites[next].region.range.start <= sites[at].region.range.end
            {
                let (site, other) = (&sites[at], &sites[next]);
                if site.wanted == other.wanted && site.region.meets(&other.region) {
                    let other = sites.remove(next);
                    sites[at].region.absorb(&other.region);
                    sites[at].edits.extend(other.edits);
                    settled = false;
                    continue;
                }
                if is_switch(site) && is_switch(other) && site.region.crosses(&other.region) {
                    let other = other.region.clone();
                    sites[at].region.absorb(&other);
                    settled = false;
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
    let mut each: Vec<_> = edits
        .into_iter()
        .map(|edit| format!("all({})", edit.cfgs.join(", ")))
        .collect();
    each.sort();
    each.dedup();
    format!("any({})", each.join(", ")).replace('\n', " ")
}

/// What `MISFIRE_REVERT` and the trace call a mutant.
pub fn name(id: MutantId) -> String {
    format!("misfire-switch-{}", id.index())
}

/// A variable that the compiler reads, and so lists among a crate's inputs, if it compiles the mutant.
pub fn marker(id: MutantId) -> String {
    format!("MISFIRE_COMPILED_{}", id.index())
}

fn runtime(module: &str, wanted: &[SwitchRequest], is_called: bool) -> String {
    let mut markers = String::new();
    for mutant in wanted {
        let (marker, cfg) = (marker(mutant.id), compiled_if(mutant.edits.iter().copied()));
        let _ = writeln!(
            markers,
            "    #[cfg({cfg})] const {marker}: bool = option_env!({marker:?}).is_some();"
        );
    }
    if !is_called {
        return format!("#[allow(warnings)]\nmod {module} {{\n{markers}}}\n");
    }
    let names: Vec<_> = wanted
        .iter()
        .map(|mutant| format!("{:?}", name(mutant.id)))
        .collect();
    let (before, after) = RUNTIME
        .split_once("NAME_LIST")
        .expect("the runtime lists names");
    let fill = |text: &str| {
        text.replace("MODULE", module)
            .replace("COUNT", &names.len().to_string())
    };
    fill(before) + &names.join(", ") + &fill(after).replace("MARKERS", &markers)
}

impl Instrumented {
    pub fn blame(&self, bytes: &Range<usize>) -> Blame {
        if bytes.start >= self.edited.text.len() {
            return Blame::Near(self.sites.iter().map(|site| site.id).collect());
        }
        let origin = self.edited.origin(bytes.start);
        match origin
            .edit
            .map(|(index, within)| (&self.inserts[index], within))
        {
            Some((Insert::Restored(index), _)) => Blame::Restored(*index),
            // The braces count: a block of the wrong type is reported at them.
            Some((Insert::Opening(site, start, reverted), within)) if within + 2 >= *start => {
                let start = within.saturating_sub(*start);
                Blame::Reverted(
                    self.sites[*site].id,
                    reverted.original_span(&(start..start + bytes.len())),
                )
            }
            Some((Insert::Opening(site, ..) | Insert::Closing(site), _)) => {
                Blame::Switch(self.sites[*site].id)
            }
            None => {
                let those = |range: fn(&Site) -> &Range<usize>| {
                    let near = self
                        .sites
                        .iter()
                        .filter(|site| range(site).contains(&origin.offset));
                    near.map(|site| site.id).collect::<Vec<_>>()
                };
                Blame::Near(match those(|site| &site.region.range).last() {
                    Some(innermost) => vec![*innermost],
                    None => those(|site| &site.region.function),
                })
            }
        }
    }
}
