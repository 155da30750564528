//! Marks the added items whose names may have meant something before: through a trait or `Deref` for
//! a member, or else through a glob import. Only the compiler can tell whether they did.

use super::items::names;
use super::{Differ, Role};
use crate::lang::OverrideProbe;
use crate::lang::edit::TextEdit;
use crate::lang::rust::syntax::{ItemKind, List, Node};

const INHERENT_IMPL: ItemKind = ItemKind::Impl { of_trait: None };

impl Differ<'_> {
    /// Call it just after the piece for the added `item` is pushed.
    pub(super) fn add_override_probes(&mut self, item: &Node, siblings: &List) {
        let is_glob = |it: &Node| match it.kind() {
            Some(ItemKind::Imports(imports)) => {
                !it.attributes.test_only && imports.iter().any(|it| it.target == "*")
            }
            _ => false,
        };
        let is_deref =
            |it: &Node| it.name() == item.name() && it.implemented_trait() == Some("Deref");
        if item.kind() == Some(&INHERENT_IMPL) {
            // One member may hide another, while the rest are new.
            for member in item.children().filter(|it| !it.attributes.test_only) {
                let Some(stub) = self.stub(member) else {
                    continue;
                };
                let mut edit = self.new.deletion(member.range.clone());
                edit.cfgs = [&item.attributes.cfgs[..], &member.attributes.cfgs].concat();
                self.push(Role::Added, vec![edit], names(self.new, member, true));
                self.probe_last(Some(stub));
            }
        } else if item.implemented_trait().is_some_and(|it| it != "Deref")
            && siblings.nodes.iter().any(is_deref)
        {
            self.probe_last(None);
        } else if let Some(stub) = self.stub(item)
            && (self.path[self.path.len() - 1].kind() == Some(&INHERENT_IMPL)
                || siblings.nodes.iter().any(is_glob))
        {
            self.probe_last(Some(stub));
        }
    }

    fn probe_last(&mut self, stub: Option<TextEdit>) {
        if let Some(piece) = self.pieces.last_mut().filter(|it| it.role == Role::Added) {
            piece.override_probe = Some(OverrideProbe::Unneeded { stub });
        }
    }

    /// Gives a function or a constant a type that no use of it can have.
    fn stub(&self, item: &Node) -> Option<TextEdit> {
        let (name, tokens) = (item.name(), self.new.code_tokens(&item.range));
        let start = tokens
            .windows(2)
            .position(|it| matches!(it[0], "fn" | "const" | "static") && it[1] == name)?;
        let code = if tokens[start] == "fn" {
            let header =
                Vec::from_iter(tokens[start..].iter().copied().take_while(|it| *it != "{"));
            let receiver = header.iter().position(|it| *it == "self");
            let receiver = receiver.map_or("", |at| match &header[at.saturating_sub(4)..at] {
                [.., "("] | [.., "(", "mut"] if header.get(at + 1) != Some(&":") => "self, ",
                [.., "mut"] => "&mut self, ",
                _ => "&self, ",
            });
            format!("pub fn {name}({receiver}_: [(); 0], _: [(); 0]) {{}}")
        } else {
            format!("pub const {name}: fn([(); 0]) = |_| ();")
        };
        let cfgs = item
            .attributes
            .cfgs
            .iter()
            .map(|it| format!("#[cfg({it})] "));
        Some(TextEdit::new(
            item.range.clone(),
            String::from_iter(cfgs) + &code,
        ))
    }
}
