//! Token counts and targets as people type them.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use crate::record::{MAX_DEPTH, MOST_STAGES, Target};
use crate::text::grouped;

/// `32768`, `32_768`, `32k`, `1.5K` or `1M`.
pub fn parse_count(typed: &str) -> Result<u64> {
    let text = typed.trim().replace('_', "").to_ascii_lowercase();
    let (number, unit) = match (text.strip_suffix('k'), text.strip_suffix('m')) {
        (Some(number), _) => (number.trim_end(), 1024.0),
        (_, Some(number)) => (number.trim_end(), 1024.0 * 1024.0),
        _ => (text.as_str(), 1.0),
    };
    // Without a unit, a point is more likely a thousands separator than a fraction.
    let is_digit = |c: char| c.is_ascii_digit() || (c == '.' && unit > 1.0);
    let number: f64 = (number.parse().ok().filter(|_| number.chars().all(is_digit)))
        .with_context(|| format!("{typed:?} is not a token count; write it like 32768 or 32k"))?;
    let tokens = (number * unit).round();
    ensure!(
        tokens <= MAX_DEPTH as f64,
        "{typed} is above the limit of 16M ({}) tokens",
        grouped(MAX_DEPTH)
    );
    Ok(tokens as u64)
}

/// Whether a word is meant as part of a list of targets.
pub fn is_targets(word: &str) -> bool {
    let is_target = |item: &str| {
        let first = item.split_once("..").map_or(item, |(first, _)| first);
        item.is_empty() || item.eq_ignore_ascii_case("max") || parse_count(first).is_ok()
    };
    !word.is_empty() && word.split(',').all(is_target)
}

/// A list with commas or spaces, each item a count, `max`, or a range such as `8k..128k:8k`.
pub fn parse_targets(typed: &str) -> Result<Vec<Target>> {
    // Not the spaces in `32 k` or `8k .. 32k : 8k`.
    static BETWEEN_ITEMS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\b\s+\b(\d|max)").expect("a valid pattern"));
    let list = BETWEEN_ITEMS.replace_all(typed, ",$1");
    let items: Vec<_> = list.split(',').collect();
    if let Some([high, low]) = items.array_windows().find(|[high, low]| is_one_number(high, low)) {
        let high = high.trim();
        bail!("{high},{low} seems to be one number; write {high}{low}, without a comma or a space");
    }
    let mut targets = Vec::new();
    for item in items.into_iter().map(str::trim).filter(|item| !item.is_empty()) {
        match item.split_once("..") {
            _ if item.eq_ignore_ascii_case("max") => targets.push(Target::MAX),
            Some((first, rest)) => {
                targets.extend(parse_range(item, first, rest)?.map(Target::Tokens))
            }
            None => targets.push(Target::Tokens(parse_count(item)?)),
        }
    }

    if let Some(Target::Tokens(tiny)) =
        targets.iter().find(|target| matches!(target, Target::Tokens(1..64)))
    {
        bail!(
            "a target of {tiny} tokens is smaller than the question; write 32768 or 32k, without \
             a comma"
        );
    }
    Ok(targets)
}

/// `65,536` is, but `256,512` and `100,500` are lists: rising, and no window's size if joined.
fn is_one_number(high: &str, low: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let (Ok(thousands @ 1..1000), Ok(rest)) =
        (high.trim().parse::<u64>(), low.trim_end().parse::<u64>())
    else {
        return false;
    };
    let is_round = |count: u64| count.is_multiple_of(32) || count.is_multiple_of(50);
    let is_a_list = thousands < rest
        && !(thousands * 1000 + rest).is_multiple_of(1024)
        && (thousands >= 100 || is_round(thousands) && is_round(rest));
    low.trim_end().len() == 3 && is_digits(low.trim_end()) && (low.starts_with('0') || !is_a_list)
}

fn parse_range(item: &str, first: &str, rest: &str) -> Result<impl Iterator<Item = u64> + use<>> {
    let (last, step) = rest
        .split_once(':')
        .with_context(|| format!("the range {item:?} needs a step, as in 8k..128k:8k"))?;
    let (first, last, step) = (parse_count(first)?, parse_count(last)?, parse_count(step)?);
    ensure!(first <= last && step > 0, "the range {item:?} must rise, by a step above 0");
    ensure!(
        (last - first) / step < MOST_STAGES as u64,
        "the range {item:?} has over {MOST_STAGES} stages"
    );
    Ok((first..last).step_by(step as usize).chain([last]))
}

/// Each stage extends the one before, so the order typed does not matter.
pub fn in_climbing_order(mut targets: Vec<Target>) -> Result<Vec<Target>> {
    targets.sort();
    targets.dedup();
    ensure!(!targets.is_empty(), "there are no targets; name at least one, such as 32k");
    ensure!(
        targets.len() <= MOST_STAGES,
        "there are over {MOST_STAGES} targets; use a larger step"
    );
    Ok(targets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling_of_a_count() {
        for typed in ["32k", "32K", "32768", "32_768", " 32 k "] {
            assert_eq!(parse_count(typed).unwrap(), 32_768, "{typed}");
        }
        for typed in ["", "-1", "32.768", "1e3", "17M", "nan", "32kb"] {
            assert!(parse_count(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_range_ends_on_its_last_depth_and_max_comes_last() {
        let targets = in_climbing_order(parse_targets("max,1k..3500:1k,2k").unwrap()).unwrap();
        let tokens: Vec<_> = targets.iter().map(|target| target.tokens()).collect();
        assert_eq!(tokens, [Some(1024), Some(2048), Some(3072), Some(3500), None]);
    }

    #[test]
    fn spaces_part_targets_but_not_a_count_or_a_range() {
        let list = parse_targets("0,4k,8k,16k,max").unwrap();
        for typed in ["0 4k 8192 16k max", "0, 4 k  8k .. 16k : 8k MAX"] {
            assert_eq!(parse_targets(typed).unwrap(), list, "{typed}");
        }
    }

    #[test]
    fn a_thousands_comma_is_not_read_as_two_targets() {
        for number in ["128 000", "128,000", "32,768", "65,536", "196,608", "262,144", "70,123"] {
            assert!(parse_targets(number).is_err(), "{number}");
        }
        for list in ["120,240,480", "100,333", "64,128", "256,512"] {
            assert!(parse_targets(list).is_ok(), "{list}");
        }
    }
}
