//! Reads what armed processes appended to `MISFIRE_TRACE`.

use std::collections::BTreeSet;

use crate::report::ClaimVerdict;

#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    pub reached: BTreeSet<String>,
    /// A spec's verdict and message. The last one counts: it is the outermost spec's.
    pub spec: Option<(String, String)>,
    pub claim: Option<ClaimLine>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClaimLine {
    pub guard: String,
    pub verdict: ClaimVerdict,
    pub message: String,
}

impl Trace {
    pub fn parse(text: &str) -> Self {
        let mut trace = Self::default();
        // A process that was killed while it wrote may leave a line with no end.
        for line in text
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'))
        {
            let mut fields = line.split('\t').map(unescape);
            let mut next = || fields.next().unwrap_or_default();
            match next().as_str() {
                "reached" => drop(trace.reached.insert(next())),
                "spec" => trace.spec = Some((next(), next())),
                "claim" => {
                    let guard = next();
                    let verdict = match next().as_str() {
                        "holds" => ClaimVerdict::Holds,
                        "false" => ClaimVerdict::False,
                        _ => ClaimVerdict::Inconclusive,
                    };
                    trace.claim = Some(ClaimLine {
                        guard,
                        verdict,
                        message: next(),
                    });
                }
                _ => {}
            }
        }
        trace
    }
}

fn unescape(field: &str) -> String {
    let mut text = String::with_capacity(field.len());
    let mut chars = field.chars();
    while let Some(c) = chars.next() {
        text.push(match c {
            '\\' => match chars.next() {
                Some('n') => '\n',
                Some('t') => '\t',
                other => other.unwrap_or('\\'),
            },
            c => c,
        });
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_whole_lines_and_skips_the_rest() {
        let trace = Trace::parse(
            "reached\ta\tsrc/lib.rs\t3\nnew\tthing\nspec\thang\tone\\ntwo\\\\n\nreached\tcut",
        );
        assert_eq!(trace.reached, BTreeSet::from(["a".into()]));
        assert_eq!(trace.spec, Some(("hang".into(), "one\ntwo\\n".into())));
    }
}
