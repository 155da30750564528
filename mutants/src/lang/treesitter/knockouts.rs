//! Finds the safeguards in a function, and the edits that remove them.
//!
//! Go refuses unused variables and imports, so there the code stays and is made unreachable.

use std::ops::Range;

use super::tree::{Grammar, Node, STATEMENTS, Source};
use crate::lang::edit::TextEdit;
use crate::lang::{Knockout, KnockoutKind, is_one_of, words_in};

/// Every safeguard in the functions of `source`, each with the hash of its code.
pub fn all(source: &Source) -> Vec<(Knockout, u64)> {
    let mut finder = Finder {
        source,
        found: Vec::new(),
    };
    let outermost = source.root.walk(|it| !it.is_function());
    for function in outermost.filter(|it| it.is_function()) {
        finder.visit(function, function, false);
    }
    finder.found
}

struct Finder<'a> {
    source: &'a Source,
    found: Vec<(Knockout, u64)>,
}

impl Finder<'_> {
    fn push(&mut self, kind: KnockoutKind, node: &Node, edit: TextEdit) {
        let knockout = Knockout::new(kind, node.range.clone(), vec![edit]);
        self.found.push((knockout, node.hash));
    }

    /// With `is_condition`, only the truth of `node` matters.
    fn visit(&mut self, node: &Node, function: &Node, is_condition: bool) {
        if self.only_logs(node) {
            return;
        }
        let function = if node.is_function() { node } else { function };
        match node.kind {
            "if_statement" | "elif_clause" | "ternary_expression" | "conditional_expression" => {
                self.branch(node)
            }
            "boolean_operator" | "binary_expression" => self.operands(node, is_condition),
            _ => {}
        }
        // Removing the only statement of an `if` is the same as removing the `if`.
        let is_guarded = node.kind == "if_statement" && node.get("alternative").is_none();
        for child in &node.children {
            for list in child.children.iter().filter(|it| it.kind == STATEMENTS) {
                let is_guarded = is_guarded && child.field == "consequence";
                if !is_guarded
                    || list
                        .children
                        .iter()
                        .filter(|it| !self.only_logs(it))
                        .count()
                        > 1
                {
                    (0..list.children.len())
                        .for_each(|at| self.statement(list, at, function, is_guarded));
                }
            }
            let passes_truth =
                node.is("parenthesized_expression boolean_operator binary_expression");
            let negates = node.kind == "not_operator" || node.child("!").is_some();
            let is_condition =
                child.field == "condition" || negates || is_condition && passes_truth;
            self.visit(child, function, is_condition);
        }
    }

    /// With `is_guarded`, `list` is the body of an `if` that has no `else`.
    fn statement(&mut self, list: &Node, at: usize, function: &Node, is_guarded: bool) {
        let (source, statement) = (self.source, &list.children[at]);
        let value = match statement.kind {
            "expression_statement" => statement.named().next().unwrap_or(statement),
            _ => statement,
        };
        let callee = |call: &Node| words_in(source.of(call.get("function")?)).last();
        let kind = match value.kind {
            _ if self.only_logs(statement) => return,
            _ if is_exit(source, statement) && is_guarded => KnockoutKind::EarlyReturn,
            "if_statement" if value.get("alternative").is_none() => {
                match ends_with_exit(source, value) {
                    true => KnockoutKind::EarlyReturn,
                    false => KnockoutKind::Statement,
                }
            }
            "await" | "await_expression" => {
                let awaited = value.named().next().unwrap_or(value);
                let is_call = awaited.is("call call_expression");
                // A JavaScript call runs whether or not it is awaited. A Python one does not.
                if is_call && source.grammar.is_script() {
                    let keyword = value.range.start..awaited.range.start;
                    self.push(
                        KnockoutKind::Await,
                        statement,
                        TextEdit::new(keyword, "void "),
                    );
                }
                match !is_call || callee(awaited).is_some_and(|it| is_one_of(it, "join wait")) {
                    true if is_call && source.grammar.is_script() => return,
                    true => KnockoutKind::Await,
                    false => KnockoutKind::Statement,
                }
            }
            "unary_expression" if value.child("<-").is_some() => KnockoutKind::Await,
            "call" | "call_expression" | "defer_statement" => {
                let call = value
                    .child("call_expression")
                    .filter(|_| value.kind == "defer_statement");
                match callee(call.unwrap_or(value)).unwrap_or_default() {
                    // Half of such a pair fails whatever the tests check, and so does a constructor.
                    "Lock" | "Unlock" | "RLock" | "RUnlock" | "acquire" | "release" | "super"
                    | "panic" => return,
                    "Wait" | "wait" | "join" => KnockoutKind::Await,
                    _ => KnockoutKind::Statement,
                }
            }
            "assignment" => {
                let is_constructor = function
                    .get("name")
                    .is_some_and(|it| source.of(it) == "__init__");
                // Without the attribute or variable, tests would only find a name missing.
                if let Some((_, right)) = source.assigned_member(value).filter(|_| is_constructor) {
                    if right.kind != "none" {
                        let edit = TextEdit::new(right.range.clone(), "None");
                        self.push(KnockoutKind::Statement, statement, edit);
                    }
                    return;
                } else if value.get("right").is_none()
                    || !self.is_assigned_before(value, list, function)
                {
                    return;
                }
                KnockoutKind::Statement
            }
            "assignment_expression"
            | "assignment_statement"
            | "augmented_assignment"
            | "augmented_assignment_expression"
            | "update_expression"
            | "inc_statement"
            | "dec_statement"
            | "send_statement"
            | "go_statement"
            | "delete_statement"
            | "unary_expression"
            | "assert_statement"
            | "for_in_statement"
            | "while_statement" => KnockoutKind::Statement,
            // An endless loop may be what ends a Go function.
            "for_statement" if value.named().count() > 1 => KnockoutKind::Statement,
            _ => return,
        };
        let edit = match source.grammar {
            Grammar::Go => {
                let disabled = format!("if false {{ {} }}", source.of(statement));
                source.replacement(list, at..at + 1, disabled)
            }
            _ => source.deletion(list, at..at + 1),
        };
        self.push(kind, statement, edit);
    }

    /// Whether every variable of a Python assignment already has a value when it runs.
    fn is_assigned_before(&self, assignment: &Node, list: &Node, function: &Node) -> bool {
        let around = function
            .walk(|it| it.range.start <= list.range.start && list.range.end <= it.range.end);
        let earlier = around.filter(|it| it.range.end <= assignment.range.start);
        let earlier = earlier.map(|it| it.child("assignment").unwrap_or(it));
        let known = Vec::from_iter(earlier.flat_map(|it| self.source.declared_by(it)));
        (self.source.declared_by(assignment).iter()).all(|it| known.contains(it))
    }

    fn branch(&mut self, node: &Node) {
        let condition = node.get("condition").or_else(|| node.named().nth(1));
        let Some(condition) = condition.map(Node::without_parentheses) else {
            return;
        };
        // Its operands have their own knockouts.
        if condition
            .get("operator")
            .is_some_and(|it| it.is("and or && ||"))
        {
            return;
        }
        // Always returning early would break any test, which says nothing about the safeguard.
        if !ends_with_exit(self.source, node) {
            self.force(condition, true);
        }
        if node.kind != "if_statement" || node.get("alternative").is_some() {
            self.force(condition, false);
        }
    }

    fn force(&mut self, condition: &Node, value: bool) {
        if must_stay(condition) {
            return;
        }
        let text = match (self.source.grammar, value) {
            (Grammar::Python, true) => "True".into(),
            (Grammar::Python, false) => "False".into(),
            (Grammar::Go, true) => format!("(true || ({}))", self.source.of(condition)),
            (Grammar::Go, false) => format!("(false && ({}))", self.source.of(condition)),
            _ => value.to_string(),
        };
        let edit = TextEdit::new(condition.range.clone(), text);
        self.push(KnockoutKind::Condition, condition, edit);
    }

    fn operands(&mut self, node: &Node, is_condition: bool) {
        let parts = ["left", "operator", "right"].map(|field| node.get(field));
        let [Some(left), Some(operator), Some(right)] = parts else {
            return;
        };
        if !operator.is("and or && || ??") {
            return;
        }
        let is_chain = left
            .get("operator")
            .is_some_and(|it| it.kind == operator.kind);
        // In `value or default`, only the default is a safeguard.
        let is_default =
            !is_condition && self.source.grammar != Grammar::Go && !operator.is("and &&");
        let operands: [(&Node, Range<usize>); 2] = [
            (left, left.range.start..right.range.start),
            (right, left.range.end..right.range.end),
        ];
        for (operand, with_operator) in operands
            .into_iter()
            .skip(usize::from(is_chain || is_default))
        {
            if self.source.grammar == Grammar::Go {
                self.force(operand, operator.kind == "&&");
            } else if !must_stay(operand) {
                self.push(
                    KnockoutKind::Condition,
                    operand,
                    TextEdit::new(with_operator, ""),
                );
            }
        }
    }

    fn only_logs(&self, node: &Node) -> bool {
        if node.kind == "if_statement"
            && node.get("alternative").is_none()
            && node.get("initializer").is_none()
        {
            let body = node.get("consequence").map_or(&[][..], Node::statements);
            return !body.is_empty() && body.iter().all(|it| self.only_logs(it));
        }
        let call = node
            .child("call call_expression")
            .filter(|_| node.kind == "expression_statement");
        let Some(callee) = call.and_then(|it| it.get("function")) else {
            return false;
        };
        let callee = self.source.of(callee).to_lowercase();
        let words = Vec::from_iter(words_in(&callee).map(|it| it.trim_start_matches('_')));
        match words[..] {
            [name] => is_one_of(name, "print println debug log"),
            ["fmt", name] => name.starts_with("print"),
            [.., owner, name] => {
                is_one_of(owner, "console log logger logging slog") && !name.starts_with("set")
            }
            [] => false,
        }
    }
}

/// Whether a condition is constant or binds a name.
fn must_stay(condition: &Node) -> bool {
    condition.is("true false")
        || condition
            .all()
            .any(|it| it.is("named_expression assignment_expression"))
}

fn is_exit(source: &Source, statement: &Node) -> bool {
    statement
        .is("return_statement raise_statement throw_statement break_statement continue_statement")
        || source.grammar == Grammar::Go && source.of(statement).starts_with("panic(")
}

fn ends_with_exit(source: &Source, branch: &Node) -> bool {
    let body = branch.get("consequence");
    body.is_some_and(|it| is_exit(source, it.statements().last().unwrap_or(it)))
}
