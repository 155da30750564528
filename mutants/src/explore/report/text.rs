//! The result of `explore` on a terminal.

use anstyle::{AnsiColor, Style};

use super::{Exploration, Finding, TestResult};
use crate::report::Step;
use crate::text::{indent, printable, printable_lines};

impl Exploration {
    /// Each finding, then what there is to say about each test, and then the headline.
    pub fn text(&self) -> String {
        let mut text = String::from_iter(self.findings.iter().map(Finding::text));
        text.extend(self.tests.iter().map(TestResult::text));
        text.extend(
            self.notes
                .iter()
                .map(|note| format!("note: {}\n", printable(note))),
        );
        let bold = Style::new().bold();
        text + &format!("{bold}{}{bold:#}\n", self.headline())
    }
}

impl Finding {
    fn text(&self) -> String {
        let red = AnsiColor::Red.on_default().bold();
        let test = self.test.iter().map(|test| format!("{test}: "));
        let title = printable(&String::from_iter(test.chain([self.why.clone()])));
        let width = self
            .timeline
            .iter()
            .map(|it| it.actor.chars().count())
            .max();
        let step = |Step { actor, text }: &Step| format!("{actor:0$}  {text}", width.unwrap_or(0));
        let headed = |heading: &str, body: String| match body.is_empty() {
            true => body,
            false => format!("{heading}\n{}", indent(&body, "  ")),
        };
        let paragraphs = [
            self.event_lines().join("\n"),
            Vec::from_iter(self.timeline.iter().map(step)).join("\n"),
            headed("it shows:", self.output.clone()),
            headed(
                &format!("run it again ({}):", self.confirmation()),
                self.rerun_text(),
            ),
            headed(
                "to keep it as a spec, use this attribute and these first lines:",
                self.spec.join("\n"),
            ),
        ];
        let mut text = format!("{red}{}{red:#}: {title}\n\n", printable(&self.outcome));
        for paragraph in paragraphs.iter().filter(|it| !it.is_empty()) {
            text += &format!("{}\n\n", indent(&printable_lines(paragraph), "  "));
        }
        text
    }
}

impl TestResult {
    fn text(&self) -> String {
        let name = self
            .test
            .iter()
            .map(|test| format!("{}: ", printable(test)));
        let name = String::from_iter(name);
        let labelled = |label: &str, text: &String| {
            let text = indent(&printable_lines(text.trim_end()), "  ");
            format!("{name}{label}{}\n", text.trim_start())
        };
        let flakiness = self.flakiness();
        (flakiness.iter().map(|text| labelled("", text)))
            .chain(
                self.problem
                    .iter()
                    .map(|text| labelled("could not judge: ", text)),
            )
            .chain(self.gaps.iter().map(|text| labelled("incomplete: ", text)))
            .chain(self.notes.iter().map(|text| labelled("note: ", text)))
            .collect()
    }
}
