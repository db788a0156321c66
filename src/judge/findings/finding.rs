//! A finding of any topic, and a row with those about it.

use std::ops::Deref;

use schemars::JsonSchema;
use serde::Serialize;

use super::kind::{Kind, Level, Written};
use super::of_cache::Caching;
use super::of_comparison::Versus;
use super::of_ladder::{Answering, Reach, Timing, Unmet};
use super::of_server::{Fault, Hardware, Setup};
use super::of_stress::Crowding;

/// Declares `Finding`, with a variant for each topic that has the topic's type and name.
macro_rules! topics {
    ($($topic:ident),*) => {
        #[derive(Clone, Debug)]
        pub enum Finding {
            $($topic($topic),)*
            /// Read from a file, which holds only its words.
            Quoted(Written),
        }

        $(impl From<$topic> for Finding {
            fn from(finding: $topic) -> Self {
                Self::$topic(finding)
            }
        })*

        impl Finding {
            fn class(&self) -> (Kind, Level) {
                match self {
                    $(Self::$topic(finding) => finding.class(),)*
                    Self::Quoted(written) => (written.kind, written.level),
                }
            }
        }
    };
}

topics!(Fault, Reach, Caching, Timing, Answering, Hardware, Setup, Unmet, Versus, Crowding);

impl Finding {
    pub fn kind(&self) -> Kind {
        self.class().0
    }

    pub fn level(&self) -> Level {
        self.class().1
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Assessed<Row> {
    #[serde(flatten)]
    pub measured: Row,
    pub findings: Vec<Finding>,
}

impl<Row> Assessed<Row> {
    pub fn has(&self, kind: Kind) -> bool {
        self.findings.iter().any(|finding| finding.kind() == kind)
    }

    pub fn has_a_problem(&self) -> bool {
        self.findings.iter().any(|finding| finding.level() == Level::Problem)
    }

    pub fn add(&mut self, findings: impl IntoIterator<Item = impl Into<Finding>>) {
        self.findings.extend(findings.into_iter().map(Into::into));
    }
}

impl<Row> Deref for Assessed<Row> {
    type Target = Row;

    fn deref(&self) -> &Row {
        &self.measured
    }
}
