//! How the sides differ in what was measured, and in how.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use crate::record::{Aspect, Side};

/// The value of a launch line that has only the flags that all share.
pub const NO_OWN_FLAGS: &str = "nothing more";

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SetupDifference {
    pub aspect: Aspect,
    /// For each side, null where it is unknown. Of a launch line, the flags that not all share.
    pub values: Vec<Option<String>>,
}

impl SetupDifference {
    /// The measurement differed, rather than what was measured.
    pub fn is_of_method(&self) -> bool {
        // Of the APIs, only plain text makes another prompt.
        let has_plain_text = self.values.iter().flatten().any(|api| api == "completion");
        self.aspect >= Aspect::Machine && (self.aspect != Aspect::Api || has_plain_text)
    }
}

pub fn between(sides: &[Side]) -> Vec<SetupDifference> {
    let aspects: BTreeSet<_> = sides.iter().flat_map(|side| side.setup.keys().copied()).collect();
    let stated = aspects.into_iter().map(|aspect| SetupDifference {
        aspect,
        values: sides.iter().map(|side| side.setup.get(&aspect).cloned()).collect(),
    });
    let mut all: Vec<_> = stated.chain([launch_difference(sides)]).collect();
    all.retain(|difference| difference.values.iter().flatten().collect::<BTreeSet<_>>().len() > 1);
    all.sort_by_key(|difference| difference.aspect);
    all
}

fn launch_difference(sides: &[Side]) -> SetupDifference {
    let flags: Vec<_> = sides.iter().map(|side| flags(&side.launch)).collect();
    let is_shared = |flag: &String| flags.iter().all(|own| own.is_empty() || own.contains(flag));
    let own = |all: &Vec<String>| {
        let own: Vec<_> = all.iter().filter(|flag| !is_shared(flag)).cloned().collect();
        (!all.is_empty()).then(|| if own.is_empty() { NO_OWN_FLAGS.into() } else { own.join(" ") })
    };
    SetupDifference { aspect: Aspect::Launch, values: flags.iter().map(own).collect() }
}

/// Each flag together with its value, so that `-t 2` is not taken for the `2` of `-np 2`.
fn flags(words: &[String]) -> Vec<String> {
    let is_flag = |word: &String| word.starts_with('-') && word.parse::<f64>().is_err();
    words
        .chunk_by(|flag, value| is_flag(flag) && !is_flag(value))
        .map(|flag| flag.join(" "))
        .collect()
}
