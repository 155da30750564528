//! Edits that find out whether a new member replaces an inherited one. The source alone cannot tell,
//! since the base class may be in any library.

use super::Differ;
use crate::digest::hash;
use crate::lang::OverrideProbe;
use crate::lang::edit::TextEdit;
use crate::lang::treesitter::names::Sort;
use crate::lang::treesitter::tree::{Grammar, Node};

impl<'a> Differ<'a> {
    /// `None` if the added `element` is not a member of a type that may inherit something.
    pub(super) fn override_probe(&self, element: &'a Node) -> Option<OverrideProbe> {
        let member = self.new.definition(element)?;
        let name = member.names[0];
        if let Some(receiver) = member.receiver {
            return self.go_probe(element, receiver, name);
        } else if member.sort == Sort::Type || self.function().is_some() || name.starts_with('#') {
            return None;
        }
        let mut around = self.path.iter().rev().map(|it| it[1]);
        let id = hash(&(element.hash, element.range.start));
        // In two halves, since an error may quote the code around it.
        let message = format!("\"misfire-\" + \"inherits-{id:x}\"");
        let edit = if self.new.grammar == Grammar::Python {
            let class = around.find(|it| it.kind == "class_definition")?;
            class.get("superclasses")?;
            let indent = self.new.indent_at(class.range.start);
            let own = self.new.of(class.get("name")?);
            let check = format!("assert not hasattr(super({own}, {own}), {name:?}), {message}");
            TextEdit::insert(class.range.end, format!("\n{indent}{check}\n"))
        } else {
            let body = around.find(|it| it.kind == "class_body")?;
            let heritage = around.next()?.child("class_heritage")?;
            heritage.all().find(|it| it.kind == "extends")?;
            let own = match element.child("static") {
                Some(_) => "this",
                None => "this.prototype",
            };
            let check = format!("if ({name:?} in Object.getPrototypeOf({own}))");
            let block = format!(" static {{ {check} throw new Error({message}); }}");
            TextEdit::insert(body.range.start + 1, block)
        };
        let marker = format!("misfire-inherits-{id:x}");
        Some(OverrideProbe::Raises { edit, marker })
    }

    /// Renames the method, and uses its old name.
    fn go_probe(&self, method: &Node, receiver: &str, name: &str) -> Option<OverrideProbe> {
        let declares = |it: &&Node| {
            it.kind == "type_spec" && it.get("name").is_some_and(|it| self.new.of(it) == receiver)
        };
        let is_embedded = |it: &Node| it.kind == "field_declaration" && it.get("name").is_none();
        let declaration = self.new.root.all().find(declares);
        if self.mentions.is_one_sided(receiver)
            || declaration.is_some_and(|it| !it.all().any(is_embedded))
        {
            return None;
        }
        let of_type = method
            .get("receiver")?
            .all()
            .find(|it| it.field == "type")?;
        let of_type = self.new.of(of_type).trim_start_matches('*');
        let body = method.get("body")?.range.start + 1;
        Some(OverrideProbe::Compiles(vec![
            TextEdit::new(method.get("name")?.range.clone(), "misfireProbe"),
            TextEdit::insert(body, format!(" _ = (*{of_type}).{name};")),
        ]))
    }
}
