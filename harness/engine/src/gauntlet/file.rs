//! A scenario's file.

use std::fmt;
use std::ops::Range;

use misfire_fixtures::journal::event;
use misfire_fixtures::text::{nearest, parse_size};
use misfire_fixtures::{Plan, PlanError};
use serde::Deserialize;
use serde::de::{self, Deserializer};
use toml::Spanned;

use super::{Expect, ExpectedResult, Fixes, Protocol, Scenario, Variant};
use crate::toml_file::{ConfigError, TomlFile};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "format")]
    _format: Option<u32>,
    name: Option<Spanned<String>>,
    about: Option<String>,
    plan: Option<Spanned<Texts>>,
    fault: Option<Spanned<Texts>>,
    fix: Option<String>,
    #[serde(default)]
    fixes: Fixes,
    #[serde(default)]
    expect: ExpectSection,
    plain: Option<VariantSection>,
    mcp: Option<VariantSection>,
    lsp: Option<VariantSection>,
    jsonrpc: Option<VariantSection>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a section with `plan`, `fault` or `skip`"
)]
struct VariantSection {
    plan: Option<Spanned<Texts>>,
    fault: Option<Spanned<Texts>>,
    skip: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [expect] section")]
struct ExpectSection {
    result: ExpectedResult,
    finishes: Option<Spanned<String>>,
    shows: Option<Spanned<Texts>>,
    mentions: Option<Spanned<Texts>>,
    timeline: Option<Spanned<Texts>>,
    garbles: Option<bool>,
    leaks: Option<bool>,
    buffers: Option<Spanned<String>>,
    spawns: Option<usize>,
}

/// One text, or a list of them.
struct Texts(Vec<String>);

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Texts;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text in quotes, or a list of texts")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Texts, E> {
                Ok(Texts(vec![text.to_owned()]))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Texts, A::Error> {
                match Vec::deserialize(de::value::SeqAccessDeserializer::new(list))? {
                    texts if texts.is_empty() => Err(de::Error::invalid_length(0, &self)),
                    texts => Ok(Texts(texts)),
                }
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

pub(super) fn parse(source: &TomlFile) -> Result<Scenario, ConfigError> {
    source.require_format(1)?;
    let document: Document = source.parse()?;
    let Some(plan) = &document.plan else {
        let help = r#"add a line such as plan = "on eof: ignore", above every [section]"#;
        return Err(source.error_at(0..0, "missing key `plan`", help));
    };
    let variant = Variant {
        plans: plans(source, plan)?,
        fault: events(source, document.fault.as_ref())?,
        skip: None,
    };
    let sections = [
        (None, &document.plain),
        (Some(Protocol::Mcp), &document.mcp),
        (Some(Protocol::Lsp), &document.lsp),
        (Some(Protocol::JsonRpc), &document.jsonrpc),
    ];
    let mut by_protocol = Vec::new();
    for (protocol, section) in sections {
        let Some(section) = section else { continue };
        let mut other = variant.clone();
        other.skip.clone_from(&section.skip);
        if let Some(plan) = &section.plan {
            other.plans = plans(source, plan)?;
        }
        if section.fault.is_some() {
            other.fault = events(source, section.fault.as_ref())?;
        }
        by_protocol.push((protocol, other));
    }
    if let Some(mark) = &document.expect.finishes {
        let variants = by_protocol
            .iter()
            .map(|(_, variant)| variant)
            .chain([&variant]);
        require_mark(source, mark, variants.flat_map(|variant| &variant.plans))?;
    }
    Ok(Scenario {
        name: name(source, document.name.as_ref())?,
        about: document.about.unwrap_or_default(),
        fix: document.fix,
        fixes: document.fixes,
        is_extended: false,
        expect: expect(source, document.expect)?,
        variant,
        by_protocol,
    })
}

/// A name goes on command lines and into the names of tests, so it is kept plain.
fn name(source: &TomlFile, written: Option<&Spanned<String>>) -> Result<String, ConfigError> {
    let stem = source.path().file_stem().unwrap_or_default();
    let (name, span) = match written {
        Some(name) => (name.get_ref().clone(), name.span()),
        None => (stem.to_string_lossy().into_owned(), 0..0),
    };
    let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    if name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain) {
        return Ok(name);
    }
    let help = r#"use letters, digits, `-`, `_` and `.`, as in name = "slow-start""#;
    Err(source.error_at(span, format!("{name:?} is not a valid scenario name"), help))
}

fn plans(source: &TomlFile, texts: &Spanned<Texts>) -> Result<Vec<Plan>, ConfigError> {
    let parse = |text: &String| {
        text.parse().map_err(|error: PlanError| {
            let at = place(source, texts.span(), text, &error);
            source.error_at(at..at, error.message(), error.help())
        })
    };
    texts.get_ref().0.iter().map(parse).collect()
}

/// Where a plan's error lies in the file. If the plan has escapes, it is where the plan begins.
fn place(source: &TomlFile, span: Range<usize>, plan: &str, error: &PlanError) -> usize {
    let line = plan.lines().nth(error.line() - 1).unwrap_or_default();
    let before = line.chars().take(error.column() - 1);
    let found = source.text()[span.clone()].find(line);
    span.start + found.map_or(0, |at| at + before.map(char::len_utf8).sum::<usize>())
}

fn events(source: &TomlFile, texts: Option<&Spanned<Texts>>) -> Result<Vec<String>, ConfigError> {
    let Some(texts) = texts else {
        return Ok(Vec::new());
    };
    let check = |text: &String| {
        let word = text.trim().split([' ', ':']).next().unwrap_or_default();
        if event::SHOWN.contains(&word) {
            return Ok(text.trim().to_owned());
        }
        let help = match nearest(&word.to_lowercase(), event::SHOWN.iter().copied()) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "write it as the timeline does: `eof`, `mark flushed`, `end: exit 1`".into(),
        };
        Err(source.error_at(texts.span(), format!("`{word}` is not an event"), help))
    };
    texts.get_ref().0.iter().map(check).collect()
}

fn require_mark<'a>(
    source: &TomlFile,
    mark: &Spanned<String>,
    mut plans: impl Iterator<Item = &'a Plan>,
) -> Result<(), ConfigError> {
    let name = mark.get_ref();
    let has_mark = |plan: &&Plan| {
        let text = plan.to_string();
        let mut actions = text.split([':', ',', ';', '{', '}']).map(str::trim);
        actions.any(|action| action.strip_prefix("mark ") == Some(name))
            || text.contains(&format!("mark {name:?}"))
    };
    let Some(plan) = plans.find(|plan| !has_mark(plan)) else {
        return Ok(());
    };
    let cause = format!("the plan `{plan}` has no `mark {name}`");
    let help = format!("end the work that must finish with `mark {name}`");
    Err(source.error_at(mark.span(), cause, help))
}

fn expect(source: &TomlFile, section: ExpectSection) -> Result<Expect, ConfigError> {
    let size = |size: Spanned<String>| {
        let bytes = parse_size(size.get_ref().trim()).filter(|&bytes| bytes > 0);
        let cause = format!("{:?} is not a size", size.get_ref());
        bytes.ok_or_else(|| source.error_at(size.span(), cause, r#"write it like "64MiB""#))
    };
    let words = |key: &str, texts: Option<Spanned<Texts>>| {
        let Some(texts) = texts else {
            return Ok(Vec::new());
        };
        if texts.get_ref().0.iter().any(|text| text.trim().is_empty()) {
            let help = "give the words that the driver must print";
            return Err(source.error_at(
                texts.span(),
                format!("`{key}` contains an empty text"),
                help,
            ));
        }
        Ok(texts.into_inner().0)
    };
    Ok(Expect {
        result: section.result,
        finishes: section.finishes.map(Spanned::into_inner),
        shows: words("shows", section.shows)?,
        mentions: words("mentions", section.mentions)?,
        timeline: events(source, section.timeline.as_ref())?,
        forbids_garbling: section.garbles == Some(false),
        forbids_leaks: section.leaks == Some(false),
        buffers: section.buffers.map(size).transpose()?,
        spawns: section.spawns,
    })
}
