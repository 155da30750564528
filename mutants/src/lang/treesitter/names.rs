//! Which names a node defines, binds and uses. Names are compared as text, with no types.

use std::collections::BTreeSet;

use super::tree::{Grammar, Node, Source};

const IDENTIFIERS: &str = "identifier type_identifier field_identifier package_identifier property_identifier \
    private_property_identifier shorthand_property_identifier shorthand_property_identifier_pattern";

/// An element of a list that gives something a name.
#[derive(Clone)]
pub struct Definition<'a> {
    /// Not empty.
    pub names: Vec<&'a str>,
    /// Tells it from other definitions of its name, such as a getter from a setter.
    pub identity: String,
    pub sort: Sort,
    /// The function, the class, or the value that is assigned.
    pub value: Option<&'a Node>,
    /// The type of a Go method.
    pub receiver: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Function,
    Class,
    /// A TypeScript type or a member of one, which does not exist at run time.
    Type,
    Value,
}

impl Source {
    pub fn definition<'a>(&'a self, element: &'a Node) -> Option<Definition<'a>> {
        let define = |name: &'a Node, sort, value: Option<&'a Node>| {
            let name = self.identifier(name).unwrap_or(self.of(name));
            let name = name.trim_matches(['"', '\'']);
            Some(Definition {
                names: vec![name],
                identity: name.into(),
                sort: match value {
                    Some(value) if value.is_function() => Sort::Function,
                    _ => sort,
                },
                value,
                receiver: None,
            })
        };
        let (name, value) = (element.get("name"), element.get("value"));
        match element.kind {
            "decorated_definition" => {
                let mut inner = self.definition(element.children.last()?)?;
                let decorators = element.children.iter().filter(|it| it.kind == "decorator");
                for text in decorators.map(|it| self.of(it)) {
                    let marks = ["overload", ".setter", ".deleter", ".register"];
                    (inner.identity).extend(marks.into_iter().filter(|it| text.contains(it)));
                }
                Some(inner)
            }
            "export_statement" => match element.get("declaration") {
                Some(inner) => self.definition(inner),
                None => define(element.child("default")?, Sort::Value, value),
            },
            "ambient_declaration" | "expression_statement" => {
                self.definition(element.named().next()?)
            }
            "lexical_declaration"
            | "variable_declaration"
            | "var_declaration"
            | "const_declaration"
            | "type_declaration" => {
                let group = element.child("var_spec_list").unwrap_or(element);
                match group.statements() {
                    [] => self.all_of(element.named()),
                    specs => self.all_of(specs),
                }
            }
            // Python chooses among imports and definitions with these.
            "if_statement" | "try_statement" if self.grammar == Grammar::Python => {
                let lists = element.walk(|it| !it.is_list()).filter(|it| it.is_list());
                let inside = lists.flat_map(|list| &list.children);
                self.all_of(inside.filter(|it| it.kind != "pass_statement"))
            }
            "method_declaration" => {
                let mut types = element.get("receiver")?.all();
                let receiver = self.of(types.find(|it| it.kind == "type_identifier")?);
                let mut method = define(name?, Sort::Function, Some(element))?;
                method.identity = format!("{receiver}.{}", method.identity);
                method.receiver = Some(receiver);
                Some(method)
            }
            "method_definition" => {
                let mut method = define(name?, Sort::Function, Some(element))?;
                let marks = element.children.iter().filter(|it| it.is("get set static"));
                method.identity.extend(marks.flat_map(|it| [" ", it.kind]));
                Some(method)
            }
            _ if element.is_function() => define(name?, Sort::Function, Some(element)),
            "class_definition"
            | "class_declaration"
            | "abstract_class_declaration"
            | "enum_declaration"
            | "internal_module"
            | "type_spec"
            | "type_alias" => define(name?, Sort::Class, Some(element)),
            "interface_declaration"
            | "type_alias_declaration"
            | "property_signature"
            | "method_signature"
            | "abstract_method_signature"
            | "function_signature" => {
                let mut definition = define(name?, Sort::Type, None)?;
                definition.identity.insert_str(0, "type ");
                Some(definition)
            }
            "variable_declarator"
            | "public_field_definition"
            | "enum_assignment"
            | "method_elem"
            | "var_spec"
            | "const_spec"
            | "field_declaration" => {
                let mut definition = define(name?, Sort::Value, value)?;
                let targets = element.children.iter().filter(|it| it.field == "name");
                definition.names = targets.flat_map(|it| self.pattern_names(it)).collect();
                (!definition.names.is_empty()).then_some(definition)
            }
            "property_identifier" | "shorthand_property_identifier" => {
                define(element, Sort::Value, None)
            }
            "pair" if self.grammar.is_script() => define(element.get("key")?, Sort::Value, value),
            "assignment" => {
                let left = element.get("left").filter(|it| it.kind == "identifier");
                define(left?, Sort::Value, element.get("right"))
            }
            "assignment_expression" => {
                let left = element.get("left")?;
                let owner = self.of(left.get("object")?);
                let value = element.get("right");
                let mut member = define(left.get("property")?, Sort::Value, value)?;
                member.identity = self.of(left).into();
                let is_api = matches!(owner, "exports" | "module" | "module.exports");
                (is_api || member.sort == Sort::Function).then_some(member)
            }
            _ => None,
        }
    }

    /// One definition for all of `elements`, if each is a definition or an import.
    fn all_of<'a>(
        &'a self,
        elements: impl IntoIterator<Item = &'a Node>,
    ) -> Option<Definition<'a>> {
        let definition = |element| match self.imports(element).first() {
            Some(_) => Some(Definition {
                names: self.imports(element).iter().map(|it| it.name).collect(),
                identity: "import".into(),
                sort: Sort::Value,
                value: None,
                receiver: None,
            }),
            None => self.definition(element),
        };
        let all: Option<Vec<_>> = elements.into_iter().map(definition).collect();
        all?.into_iter().reduce(|mut first, next| {
            first.names.extend(next.names);
            (first.sort, first.value) = (Sort::Value, None);
            first
        })
    }

    /// The names that a target of an assignment, or a parameter, binds.
    pub fn pattern_names<'a>(&'a self, pattern: &'a Node) -> Vec<&'a str> {
        let binds = |node: &Node| {
            !matches!(node.field, "type" | "key" | "right" | "decorator")
                && (node.field != "value" || node.is("identifier object_pattern array_pattern"))
                && !node.is("attribute subscript member_expression selector_expression")
        };
        let mut names = Vec::new();
        let mut pending = vec![pattern];
        while let Some(node) = pending.pop() {
            names.extend(node.is(IDENTIFIERS).then(|| self.of(node)));
            let is_default = |it: &Node| it.field == "value" && node.kind != "pair_pattern";
            if node.field == "name" || binds(node) {
                let inner = node.children.iter().rev();
                pending.extend(inner.filter(|it| binds(it) && !is_default(it)));
            }
        }
        names
    }

    /// The variables that this one node declares. In Python, every assignment does.
    pub fn declared_by<'a>(&'a self, node: &'a Node) -> Vec<&'a str> {
        let has = |tokens| node.child(tokens).is_some();
        let target = match node.kind {
            "parameters" | "formal_parameters" | "parameter_list" | "lambda_parameters"
            | "as_pattern_target" => Some(node),
            "assignment" | "for_statement" | "for_in_clause" | "short_var_declaration" => {
                node.get("left")
            }
            "for_in_statement" | "range_clause" | "receive_statement"
                if has(":= const let var") =>
            {
                node.get("left")
            }
            "type_switch_statement" => node.get("alias"),
            "catch_clause" | "arrow_function" => node.get("parameter"),
            "var_spec" | "const_spec" => {
                return self.definition(node).map_or(Vec::new(), |it| it.names);
            }
            "variable_declarator"
            | "named_expression"
            | "function_definition"
            | "function_declaration"
            | "class_definition"
            | "class_declaration" => node.get("name"),
            _ => return self.imports(node).iter().map(|it| it.name).collect(),
        };
        let mut names = target.map_or(Vec::new(), |it| self.pattern_names(it));
        names.retain(|name| *name != "_");
        names
    }

    /// The variables that are declared anywhere in `node`.
    pub fn declared_in<'a>(&'a self, node: &'a Node) -> BTreeSet<&'a str> {
        node.all().flat_map(|it| self.declared_by(it)).collect()
    }

    /// The `x` of `self.x = …` or `this.x = …`, and the value.
    pub fn assigned_member<'a>(&'a self, node: &'a Node) -> Option<(&'a str, &'a Node)> {
        let node = match node.kind {
            "expression_statement" => node.named().next()?,
            _ => node,
        };
        let left = node.get("left");
        let left = left.filter(|_| node.is("assignment assignment_expression"))?;
        let member = left.get("attribute").or(left.get("property"))?;
        let is_own = matches!(self.of(left.get("object")?), "self" | "this");
        is_own.then_some((self.of(member), node.get("right")?))
    }

    pub fn identifier(&self, node: &Node) -> Option<&str> {
        // An element of a list includes the comma after it.
        let text = self.of(node);
        (node.is(IDENTIFIERS)).then(|| text.strip_suffix(',').unwrap_or(text).trim_end())
    }

    pub fn identifiers<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a str> {
        node.all().filter_map(|it| self.identifier(it))
    }

    /// The names that a script exports, as a module of either kind.
    pub fn exports(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for element in &self.top().children {
            let imports = self.imports(element).into_iter();
            names.extend(imports.filter(|it| it.is_export).map(|it| it.name));
            let Some(definition) = self.definition(element) else {
                continue;
            };
            if definition.identity == "module.exports" {
                let object = definition.value.filter(|it| it.kind == "object");
                let inside = object.iter().flat_map(|it| it.walk(|it| !it.is_list()));
                let entries = inside.filter(|it| it.is_list()).flat_map(|it| &it.children);
                names.extend(
                    entries
                        .filter_map(|it| self.definition(it))
                        .flat_map(|it| it.names),
                );
            } else if element.kind == "export_statement" || definition.identity.contains("exports.")
            {
                names.extend(definition.names);
            }
        }
        names
    }

    /// The variables that the file reads and never declares, such as built-in functions.
    pub fn free_names(&self) -> BTreeSet<&str> {
        let is_variable = |it: &&Node| {
            it.kind == "identifier" && !matches!(it.field, "attribute" | "name" | "alias")
        };
        let code = self.root.walk(|it| self.imports(it).is_empty());
        let read = BTreeSet::from_iter(code.filter(is_variable).map(|it| self.of(it)));
        &read - &self.declared_in(&self.root)
    }
}
