//! Replay tokens: `m2-PICKS-FAULTS-SEED-SUMS`, in base 36. `m1-` has no seed, and means the default.
//!
//! A pick is its option's number (each `z` adds 35) and two digits of checksum. A fault is five digits.
//! Two sums over the digits between the first and last dash tell where one was changed.

use super::player::{DEFAULT_SEED, Decision};

/// The length of `m1-` and `m2-`.
const PREFIX: usize = 3;
/// The largest prime that fits in two digits.
const PRIME: u32 = 1291;
/// Picks kept even if they are the default, so that a replay can tell that the code has changed.
const MIN_PICKS: usize = 8;

pub fn encode(decisions: &[Decision], seed: Option<u64>) -> String {
    let last_choice = decisions
        .iter()
        .rposition(|it| matches!(it, Decision::Pick { chosen: 1.., .. }));
    let (mut picks, mut faults, mut count) = (String::new(), String::new(), 0);
    for (at, decision) in decisions.iter().enumerate() {
        match *decision {
            Decision::Pick {
                chosen, checksum, ..
            } if count < MIN_PICKS || Some(at) <= last_choice => {
                picks += &"z".repeat(chosen as usize / 35);
                picks += &(digits(chosen % 35, 1) + &digits(checksum, 2));
                count += 1;
            }
            Decision::Fault { id, fails: true } => faults += &digits(id, 5),
            _ => {}
        }
    }
    let (version, body) = match seed {
        Some(seed) => ("m2", format!("{picks}-{faults}-{}", seed_digits(seed))),
        None => ("m1", format!("{picks}-{faults}")),
    };
    let (plain, weighted) = sums(&body);
    format!(
        "{version}-{body}-{}{}",
        digits(plain, 2),
        digits(weighted, 2)
    )
}

/// Gives the decisions and the seed.
pub fn decode(token: &str) -> Result<(Vec<Decision>, u64), String> {
    let token = token.trim().to_ascii_lowercase();
    let damaged = |place: &str| {
        format!("the replay token {token:?} is damaged {place}: copy all of it again")
    };
    if let Some(at) = token
        .chars()
        .position(|c| !c.is_ascii_alphanumeric() && c != '-')
    {
        return Err(damaged(&format!("at character {}", at + 1)));
    }
    let (version, rest) = token.split_once('-').unwrap_or((&token, ""));
    match version.strip_prefix('m').map(str::parse::<u32>) {
        _ if version == "m1" || version == "m2" => {}
        Some(Ok(3..)) => {
            return Err(format!(
                "the replay token {token:?} comes from a newer misfire: upgrade misfire"
            ));
        }
        _ => {
            return Err(damaged("at its start, which should be `m1-` or `m2-`"));
        }
    }
    let Some((body, stated)) = rest
        .rsplit_once('-')
        .filter(|(body, sums)| body.contains('-') && sums.len() == 4)
    else {
        return Err(damaged("at its end, which has missing or extra characters"));
    };
    check_sums(body, (number(&stated[..2]), number(&stated[2..])))
        .map_err(|place| damaged(&place))?;
    let parts = match version {
        "m1" => Some((body, DEFAULT_SEED)),
        _ => (body.rsplit_once('-'))
            .and_then(|(body, seed)| Some((body, u64::from_str_radix(seed, 36).ok()?))),
    };
    let decoded = parts.and_then(|(body, seed)| Some((decisions(body)?, seed)));
    decoded.ok_or_else(|| damaged("between its dashes"))
}

fn check_sums(body: &str, stated: (u32, u32)) -> Result<(), String> {
    let found = sums(body);
    let off_by = |found: u32, stated: u32| (found + PRIME - stated % PRIME) % PRIME;
    let (plain, weighted) = (off_by(found.0, stated.0), off_by(found.1, stated.1));
    let changed = (1..=body.len() as u32).find(|place| place % PRIME * plain % PRIME == weighted);
    match changed {
        _ if found == stated => Ok(()),
        Some(place) if plain != 0 => Err(format!("at character {}", place as usize + PREFIX)),
        _ => Err("in its last four characters, or in more than one place".to_owned()),
    }
}

fn decisions(body: &str) -> Option<Vec<Decision>> {
    let (mut picks, faults) = body
        .split_once('-')
        .filter(|(_, faults)| !faults.contains('-'))?;
    let mut decisions = Vec::new();
    while !picks.is_empty() {
        let rest = picks.trim_start_matches('z');
        let chosen = 35 * (picks.len() - rest.len()) as u32 + number(rest.get(..1)?);
        decisions.push(Decision::Pick {
            chosen,
            of: 0,
            checksum: number(rest.get(1..3)?),
        });
        picks = &rest[3..];
    }
    for at in (0..faults.len()).step_by(5) {
        decisions.push(Decision::Fault {
            id: number(faults.get(at..at + 5)?),
            fails: true,
        });
    }
    Some(decisions)
}

fn sums(body: &str) -> (u32, u32) {
    body.chars()
        .zip(1u32..)
        .fold((0, 0), |(plain, weighted), (digit, place)| {
            let value = digit.to_digit(36).unwrap_or(36) + 1;
            (
                (plain + value) % PRIME,
                (weighted + place % PRIME * value) % PRIME,
            )
        })
}

fn digits(value: u32, width: u32) -> String {
    (0..width)
        .rev()
        .filter_map(|place| char::from_digit(value / 36u32.pow(place) % 36, 36))
        .collect()
}

fn seed_digits(seed: u64) -> String {
    let last = digits((seed % 36) as u32, 1);
    match seed / 36 {
        0 => last,
        rest => seed_digits(rest) + &last,
    }
}

fn number(digits: &str) -> u32 {
    digits.chars().fold(0, |value, digit| {
        value * 36 + digit.to_digit(36).unwrap_or(0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::player::{CHECKSUMS, FAULT_IDS};

    const DECISIONS: [Decision; 4] = [
        Decision::Pick {
            chosen: 0,
            of: 0,
            checksum: 1295,
        },
        Decision::Pick {
            chosen: 71,
            of: 0,
            checksum: 0,
        },
        Decision::Pick {
            chosen: 2,
            of: 0,
            checksum: 77,
        },
        Decision::Fault {
            id: 123_456,
            fails: true,
        },
    ];

    /// Users store tokens, so this text must decode the same way in every later release.
    #[test]
    fn version_1_is_stable() {
        let token = "m1-0zzzz100225-02n9c-6xgs";
        assert_eq!(encode(&DECISIONS, None), token);
        assert_eq!(
            decode(&format!(" {}\n", token.to_uppercase())).unwrap(),
            (DECISIONS.to_vec(), DEFAULT_SEED)
        );
    }

    #[test]
    fn version_2_is_stable() {
        let token = "m2-0zzzz100225-02n9c-3w5e11264sgsf-cmcn";
        assert_eq!(encode(&DECISIONS, Some(u64::MAX)), token);
        assert_eq!(decode(token), Ok((DECISIONS.to_vec(), u64::MAX)));
        assert!(decode(&token.replacen("m2", "m1", 1)).is_err());
    }

    proptest::proptest! {
        #[test]
        fn a_token_keeps_every_choice_that_is_not_the_default(
            picks in proptest::collection::vec((0..200_u32, 0..CHECKSUMS), 0..30),
            faults in proptest::collection::vec(0..FAULT_IDS, 0..4),
            seed: Option<u64>,
        ) {
            let pick = |&(chosen, checksum): &(u32, u32)| Decision::Pick { chosen, of: 0, checksum };
            let faults = faults.iter().map(|&id| Decision::Fault { id, fails: true });
            let last_choice = picks.iter().rposition(|&(chosen, _)| chosen > 0);
            let kept = last_choice.map_or(0, |at| at + 1).max(MIN_PICKS);
            let all = Vec::from_iter(picks.iter().map(pick).chain(faults.clone()));
            let expected = Vec::from_iter(picks.iter().take(kept).map(pick).chain(faults));
            assert_eq!(decode(&encode(&all, seed)), Ok((expected, seed.unwrap_or(DEFAULT_SEED))));
        }
    }

    #[test]
    fn a_changed_character_is_located() {
        let token = encode(&DECISIONS, Some(71));
        for at in (3..token.len() - 5).filter(|&at| token.as_bytes()[at] != b'-') {
            let damaged = format!("{}y{}", &token[..at], &token[at + 1..]);
            let error = decode(&damaged).unwrap_err();
            assert!(
                error.contains(&format!("at character {}:", at + 1)),
                "{error}"
            );
        }
    }

    #[test]
    fn a_cut_or_foreign_token_is_refused() {
        let token = encode(&DECISIONS, Some(71));
        assert!((0..token.len()).all(|end| decode(&token[..end]).is_err()));
        assert!(
            decode("m3-000--0000")
                .unwrap_err()
                .contains("newer misfire")
        );
        assert!(decode("m1-é--0000").unwrap_err().contains("at character 4"));
    }
}
