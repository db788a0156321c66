//! Short labels for long names and for depths.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::page::clipped;
use crate::measure::bounds::is_well_short;
use crate::text::{grouped, short_depth};

const BETWEEN_WORDS: [char; 6] = [' ', '/', '-', '_', ',', '='];

/// Each name in at most `most` characters. Names that differ get labels that differ.
pub fn clipped_apart(names: &[impl AsRef<str>], most: usize) -> Vec<String> {
    let distinct: IndexSet<_> = names.iter().map(AsRef::as_ref).collect();
    let mut alike = IndexMap::<_, Vec<_>>::new();
    let (long, short): (Vec<_>, Vec<_>) =
        distinct.iter().partition(|name| name.chars().count() > most);
    let briefs = short.iter().map(|name: &&str| name.to_string()).chain(abbreviated(&long, most));
    for (name, brief) in short.iter().chain(&long).zip(briefs) {
        alike.entry(clipped(&brief, most)).or_default().push(*name);
    }
    let (mut labels, mut taken) = (IndexMap::new(), HashSet::new());
    for (label, group) in &alike {
        for &name in group {
            let wanted =
                if group.len() > 1 { from_difference(name, group, most) } else { label.clone() };
            let numbered = (2..)
                .map(|copy| format!(" #{copy}"))
                .map(|number| clipped(&wanted, most.saturating_sub(number.len()).max(1)) + &number);
            let mut choices = [wanted.clone()].into_iter().chain(numbered);
            labels.extend(choices.find(|it| taken.insert(it.clone())).map(|it| (name, it)));
        }
    }
    names.iter().map(|name| labels[name.as_ref()].clone()).collect()
}

/// Shortens only what all the names have in common, and no further than it must: `s…=3 n…=8`.
fn abbreviated(names: &[&str], most: usize) -> Vec<String> {
    const LEAST: usize = 3;
    let words: Vec<Vec<_>> =
        names.iter().map(|name| name.split_inclusive(BETWEEN_WORDS).collect()).collect();
    let sets = words.iter().map(|words| words.iter().copied().collect::<HashSet<_>>());
    let common =
        sets.reduce(|all, own| &all & &own).filter(|_| names.len() > 1).unwrap_or_default();
    let within = |words: &Vec<&str>, length: usize| {
        // A value may be in every name, and yet belong to another setting in each.
        let is_common =
            |at: usize| common.contains(words[at]) && (at == 0 || !words[at - 1].ends_with('='));
        let marked: Vec<_> = (0..words.len()).map(|at| (is_common(at), words[at])).collect();
        let run = |run: &[(bool, &str)]| {
            let chars: Vec<_> = run.iter().flat_map(|(_, word)| word.chars()).collect();
            match run[0].0 && chars.len() > length {
                true => chars[..length - 2].iter().chain(&['…']).chain(chars.last()).collect(),
                false => String::from_iter(chars),
            }
        };
        marked.chunk_by(|a, b| a.0 == b.0).map(run).collect::<String>()
    };
    let fits =
        |&length: &usize| words.iter().all(|words| within(words, length).chars().count() <= most);
    match (LEAST..most).rev().find(fits) {
        Some(length) => words.iter().map(|words| within(words, length)).collect(),
        None => words.iter().map(|words| within(words, LEAST)).collect(),
    }
}

/// From the start of the word in which the names of `group` first differ.
fn from_difference(name: &str, group: &[&str], most: usize) -> String {
    let chars: Vec<_> = name.chars().collect();
    let shared = |other: &&str| other.chars().zip(&chars).take_while(|(a, b)| a == *b).count();
    let differs = group.iter().map(shared).min().unwrap_or(0);
    let word =
        chars[..differs].iter().rposition(|c| BETWEEN_WORDS.contains(c)).map_or(0, |at| at + 1);
    let from = word.max(differs.saturating_sub(most / 2));
    let rest = (from > 0).then_some('…').into_iter().chain(chars[from..].iter().copied());
    match rest.clone().count() > most {
        true => rest.take(most - 1).chain(['…']).collect(),
        false => rest.collect(),
    }
}

/// A depth goes by its target's name only if it came near it.
pub fn depth_reached(target: u64, real: Option<u64>) -> String {
    real.filter(|&real| is_well_short(real, target)).map_or_else(|| short_depth(target), grouped)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_that_differ_in_the_middle_keep_that_part() {
        let names = ["q4", "q8"].map(|it| format!("qwen3-coder-30b-{it}-flash-attention-on"));
        assert_eq!(clipped_apart(&names, 15), ["qwen…-q4-flas…n", "qwen…-q8-flas…n"]);
        let settings = ["steps=3 draft_tokens=4", "steps=4 draft_tokens=4"];
        assert_eq!(clipped_apart(&settings, 16), ["steps=3 draft…=4", "steps=4 draft…=4"]);
        let unbroken = ["a", "b"].map(|it| format!("0123456789{it}0123456789"));
        assert_eq!(clipped_apart(&unbroken, 8), ["…6789a0…", "…6789b0…"]);
        assert_eq!(clipped_apart(&["short", "short"], 12), ["short", "short"]);
    }

    proptest! {
        #[test]
        fn labels_fit_and_are_equal_only_for_equal_names(
            names in prop::collection::vec("x{0,9}[aé #2…]{0,4}y{0,20}", 1..12),
            most in 6..20_usize,
        ) {
            let labels = clipped_apart(&names, most);
            for (name, label) in names.iter().zip(&labels) {
                prop_assert!(label.chars().count() <= most);
                prop_assert!(names.iter().zip(&labels).all(|it| (it.0 == name) == (it.1 == label)));
            }
        }
    }
}
