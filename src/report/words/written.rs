//! In a result's files, what was judged stands as its words.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};

use super::findings::said_once;
use super::{changes, comparison};
use crate::judge::Finding;
use crate::judge::compare::{Headline, Placed, SideFindings, Unlike, Where};
use crate::judge::findings::Written;
use crate::judge::sweep::Trouble;
use crate::text::short_depth;

macro_rules! written_as {
    ($judged:ty => $words:ty, $say:expr) => {
        impl Serialize for $judged {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                let say: fn(&Self) -> $words = $say;
                say(self).serialize(to)
            }
        }

        impl JsonSchema for $judged {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                <$words>::schema_name()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                generator.subschema_for::<$words>()
            }
        }
    };
}

written_as!(Finding => Written, Written::of);
written_as!(Trouble => String, |trouble| Written::of(&trouble.0).message);
written_as!(Unlike => String, changes::unlike);
written_as!(Headline => String, comparison::comparison_headline);
written_as!(SideFindings => Vec<Written>, |all| of_sides(all.0.iter()));

pub fn of_sides<'a>(findings: impl Iterator<Item = &'a Placed>) -> Vec<Written> {
    let label = |(side, place): &(String, Where)| match place {
        Where::Throughout => side.clone(),
        Where::Depth(depth) => format!("{side} at {}", short_depth(*depth)),
        Where::Pattern(pattern) => format!("{side} in `{pattern}`"),
    };
    said_once(
        findings.map(|placed| (placed.side.as_ref().map(label), Written::of(&placed.finding))),
    )
}
