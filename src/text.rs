//! How numbers, names and foreign text are shown.

use std::fmt::Debug;

use crate::record::{Launch, PORT, Unit};

/// Keeps foreign text from moving the cursor or reordering a line. Line breaks stay.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| (c.is_control() && c != '\n') || reorders(c), " ")
}

/// One printable line of at most `max_chars`, plus an ellipsis.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let end = text.char_indices().nth(max_chars).map_or(text.len(), |(offset, _)| offset);
    let line = printable(&text[..end]).split_whitespace().collect::<Vec<_>>().join(" ");
    if end < text.len() { line + "…" } else { line }
}

/// `128,000`
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 row`, `2 rows`
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// A depth as people say it: `32k` for 32,768, but `128k` for 128,000. No two share a name.
pub fn short_depth(tokens: u64) -> String {
    match tokens {
        128_000 => "128k".into(),
        0 | 131_072 => grouped(tokens),
        _ if tokens.is_multiple_of(1024) => format!("{}k", tokens / 1024),
        _ => grouped(tokens),
    }
}

/// The same for a target, of which `max` has no count.
pub fn short_target(tokens: Option<u64>) -> String {
    tokens.map_or("max".into(), short_depth)
}

/// An enum's variant as words, such as `first token`.
pub fn word(variant: impl Debug) -> String {
    let name = format!("{variant:?}");
    let parts = name.as_bytes().chunk_by(|_, next| !next.is_ascii_uppercase());
    parts.map(|part| String::from_utf8_lossy(part).to_lowercase()).collect::<Vec<_>>().join(" ")
}

/// `name`, or if that is taken, the first free one of `name-2`, `name-3` and so on.
pub fn numbered(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let copies = (2..).map(|copy| format!("{name}-{copy}"));
    [name.to_owned()]
        .into_iter()
        .chain(copies)
        .find(|name| !is_taken(name))
        .expect("the names never end")
}

/// Three significant digits, and all of a larger whole part.
pub fn figure(value: f64) -> String {
    match value.abs() {
        99.95.. => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, grouped(value.abs().round() as u64))
        }
        9.995.. => format!("{value:.1}"),
        0.9995.. => format!("{value:.2}"),
        0.09995.. | 0.0 => format!("{value:.3}"),
        0.009995.. => format!("{value:.4}"),
        _ => format!("{value:.5}"),
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        0.00005..0.00095 => format!("{:.1} ms", seconds * 1000.0),
        ..0.9995 => format!("{:.0} ms", seconds * 1000.0),
        ..120.0 => format!("{} s", figure(seconds)),
        _ => format!("{} min", figure(seconds / 60.0)),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// For a column whose heading names the unit, unless the value shows its own.
pub fn in_unit(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Seconds => duration(value),
        Unit::Share(_) => percent(value),
        Unit::Tokens | Unit::Bytes | Unit::Sessions => grouped(value.round() as u64),
        Unit::TokensPerSecond | Unit::Mib | Unit::Joules | Unit::Nats => figure(value),
    }
}

pub fn with_unit(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Seconds | Unit::Share(_) => in_unit(value, unit),
        _ => format!("{} {}", in_unit(value, unit), unit.symbol()),
    }
}

/// With a capital and a full stop. A message of several lines ends in a list or a log, and gets none.
pub fn sentence(clause: &str) -> String {
    let (first, rest) = clause.split_at(clause.ceil_char_boundary(1));
    let stop = if clause.contains('\n') || clause.ends_with(['.', '?', '!']) { "" } else { "." };
    format!("{}{rest}{stop}", first.to_uppercase())
}

/// A command to paste into a POSIX shell.
pub fn shell_line<'a>(
    env: impl IntoIterator<Item = (&'a String, &'a String)>,
    words: &[String],
) -> String {
    // shlex also quotes commas and braces, which a list of targets and `{port}` do not need.
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:,=@+".contains(c);
    let quoted =
        |word: &String| match word == PORT || (!word.is_empty() && word.chars().all(is_plain)) {
            true => word.clone(),
            false => shlex::try_quote(word).unwrap_or_default().into_owned(),
        };
    let env = env.into_iter().map(|(name, value)| format!("{}={}", quoted(name), quoted(value)));
    env.chain(words.iter().map(quoted)).collect::<Vec<_>>().join(" ")
}

/// With a usual port for `{port}`, so that it starts as it is.
pub fn launch_line(launch: &Launch) -> String {
    shell_line(&launch.env, &launch.words).replace(PORT, "8080")
}

/// `a, b and c`
pub fn list(items: impl Iterator<Item = String>) -> Option<String> {
    let items: Vec<_> = items.collect();
    match items.split_last()? {
        (only, []) => Some(only.clone()),
        (last, rest) => Some(format!("{} and {last}", rest.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn no_two_depths_share_a_name() {
        assert!((0..2_100_000).step_by(8).map(short_depth).all_unique());
        assert_eq!([32_000, 32_768, 128_000].map(short_depth), ["32,000", "32k", "128k"]);
    }
}
