//! A comparison in sentences.

use super::change::{Change, Word, about};
use super::visits::State;
use super::{Difference, Judged, Verdict};
use crate::analysis::{Finding, Kind};
use crate::record::{ComparePlan, Gate, Metric, Pattern, Side, Source, Subject};
use crate::text::{duration, figure, grouped, short_depth};

/// Nonces split into tokens differently, which moves a count by a few.
const COUNT_NOISE: f64 = 8.0;

pub struct Story<'a> {
    pub plan: &'a ComparePlan,
    pub sides: &'a [Side],
    pub judged: &'a Judged,
    pub differences: &'a [Difference],
}

impl Story<'_> {
    pub fn headline(&self, verdict: Verdict, state: &State, findings: &[Finding]) -> String {
        let gravest = |word| {
            let rows = self.judged.gated().filter(move |change| change.word == word);
            rows.max_by(|a, b| {
                gravity(a).partial_cmp(&gravity(b)).unwrap_or(std::cmp::Ordering::Equal)
            })
        };
        let lead = match (verdict, state) {
            (Verdict::Regression, _) => {
                gravest(Word::Worse).map(|row| format!("Regression: {}", self.say(row)))
            }
            (Verdict::Improvement, _) => {
                gravest(Word::Better).map(|row| format!("Improvement: {}", self.say(row)))
            }
            (_, State::Abandoned(name)) => {
                Some(format!("No verdict: {name} could not be measured"))
            }
            (_, State::Misused) => {
                Some("No verdict: a server needs to be told which model to use".into())
            }
            (_, State::Unfinished) => Some("No verdict: the comparison is not finished".into()),
            (Verdict::Same, _) => Some(format!("Same: {}", self.sameness())),
            (Verdict::Inconclusive, _) => self.doubt(),
        };
        let lead = lead.unwrap_or("No verdict: the sides have nothing in common to compare".into());
        let of_method = self.differences.iter().filter(|difference| difference.is_of_method());
        let unlike = list(of_method.map(|difference| difference.name().to_owned()))
            .map(|names| format!(" The sides were not measured alike: they differ in {names}."));
        // A fault that moved no gated figure must not hide behind a calm verdict.
        let is_calm = verdict != Verdict::Regression && *state == State::Finished;
        let faults = [
            (Kind::Crash, " A server crashed on the way."),
            (Kind::Stall, " A server stalled on the way."),
            (Kind::Error, " A request failed on the way."),
            (Kind::WrongHit, " A cache gave a wrong answer."),
        ];
        let fault = faults
            .iter()
            .find(|(kind, _)| is_calm && findings.iter().any(|found| found.kind == *kind));
        format!("{lead}.{}{}", unlike.unwrap_or_default(), fault.map_or("", |(_, remark)| remark))
    }

    fn baseline(&self) -> &str {
        self.sides.first().map_or("", |side| &side.series.name)
    }

    fn sameness(&self) -> String {
        let judged =
            |subject| self.judged.gated().any(|row| about(row.metric).subject == Some(subject));
        let speed = format!("speed (within {})", share(self.plan.tolerance));
        let parts = [
            self.judged.gated().any(Change::is_speed).then_some(speed),
            judged(Subject::Reuse).then(|| "reuse".into()),
            judged(Subject::Depth).then(|| "depth".into()),
            judged(Subject::Answers).then(|| "answers".into()),
        ];
        let others = list(self.sides.iter().skip(1).map(|side| side.series.name.clone()));
        format!(
            "{} {} {} in {}",
            others.unwrap_or_default(),
            if self.sides.len() > 2 { "match" } else { "matches" },
            self.baseline(),
            list(parts.into_iter().flatten()).unwrap_or_default()
        )
    }

    /// The open question that could hide the most.
    fn doubt(&self) -> Option<String> {
        if let Some((side, gate)) = self.judged.unmet_gates.first() {
            return Some(format!("No verdict: {}", self.unmet(side, gate)));
        }
        let open = self.judged.gated().filter(|change| change.word == Word::Inconclusive);
        let size = |change: &Change| change.change.map_or(f64::MAX, |change| change.ln_1p().abs());
        // Rounding must not claim more than the intervals do.
        let widest = open.clone().filter_map(|change| change.rules_out).reduce(f64::max);
        let widest =
            widest.map(|widest| ((widest * 100.0).ceil() / 100.0).max(self.plan.tolerance));
        let unbounded = open.filter(|change| change.interval.is_none());
        let clause = match unbounded.max_by(|a, b| size(a).total_cmp(&size(b))) {
            Some(row) if row.is_speed() => {
                format!("{}, but one visit gives no interval", self.say(row))
            }
            Some(row) => self.waver(row),
            None => format!(
                "no change against {} is confirmed, and a slowdown of more than {} is ruled out",
                self.baseline(),
                share(widest?)
            ),
        };
        Some(format!("Inconclusive: {clause}"))
    }

    fn unmet(&self, side: &str, gate: &Gate) -> String {
        let at = gate.depth.map_or(String::new(), |depth| format!(" at {}", short_depth(depth)));
        let subject =
            format!("{:?}", gate.subject).replace("FirstToken", "first token").to_lowercase();
        format!("{subject}{at} could not be compared between {} and {side}", self.baseline())
    }

    /// What changed, as a clause that begins with a side's name.
    fn say(&self, row: &Change) -> String {
        let (side, baseline, at) = (&row.side, self.baseline(), row.at());
        let (ours, theirs) = (&row.baseline.summary, &row.candidate.summary);
        match row.metric {
            Metric::MissedTokens | Metric::SampleMissedTokens => self.say_missed(row),
            Metric::DeepestDepth => format!(
                "{side} reaches {} tokens where {baseline} reaches {}",
                grouped(theirs.median as u64),
                grouped(ours.median as u64)
            ),
            Metric::CorrectAnswers if row.pattern.is_some() => {
                let (wrong, right) = if row.word == Word::Worse {
                    (side.as_str(), baseline)
                } else {
                    (baseline, side.as_str())
                };
                let pattern = row.pattern_name().unwrap_or_default();
                format!(
                    "{wrong} answers wrongly from its cache in `{pattern}`{at}, and {right} does not"
                )
            }
            Metric::CorrectAnswers | Metric::ControlAnswers => format!(
                "{side} recalls {} of the planted facts{} where {baseline} recalls {} ({} sets of facts)",
                share(theirs.mean),
                if at.is_empty() { " in a short prompt" } else { &at },
                share(ours.mean),
                theirs.n
            ),
            metric => {
                let about = about(metric);
                let change = row.change.unwrap_or_default();
                let direction = match (about.higher_is_better, change > 0.0) {
                    (true, true) => "faster",
                    (true, false) => "slower",
                    (false, true) => "later",
                    (false, false) => "sooner",
                };
                let interval = row.interval.map_or(String::new(), |interval| {
                    format!(
                        "; 95% interval {} to {}",
                        signed_percent(interval.low),
                        signed_percent(interval.high)
                    )
                });
                format!(
                    "{side}'s {}{at} is {} {direction} than {baseline}'s ({} against {} {}{interval})",
                    about.name,
                    share(change.abs()),
                    figure(theirs.geometric_mean()),
                    figure(ours.geometric_mean()),
                    about.unit
                )
            }
        }
    }

    fn say_missed(&self, row: &Change) -> String {
        let extra = row.extra_tokens.unwrap_or_default();
        let is_inferred = row.baseline.source.max(row.candidate.source) >= Source::Inferred;
        let tokens =
            format!("{}{}", if is_inferred { "about " } else { "" }, grouped(extra.abs() as u64));
        let when = match (row.pattern, row.pattern_name()) {
            (Some(Pattern::Turn), _) => "a turn".into(),
            (_, Some(pattern)) => format!("in `{pattern}`"),
            (_, None) => "of a growing prompt".into(),
        };
        // The sides' times for the same miss differ too, which says nothing about this change.
        let seconds = row.extra_seconds.filter(|seconds| seconds * extra > 0.0);
        let cost = format!(
            "{}{}",
            seconds.map_or(String::new(), |seconds| duration(seconds.abs())),
            row.at()
        );
        let (does, other) =
            if extra > 0.0 { ("recomputes", "reuses") } else { ("reuses", "recomputes") };
        format!(
            "{} {does} {tokens} tokens {when} that {} {other} ({})",
            row.side,
            self.baseline(),
            cost.trim()
        )
    }

    /// For a count that is neither the same nor clearly different.
    fn waver(&self, row: &Change) -> String {
        match about(row.metric).subject {
            Some(Subject::Answers) => format!("{}, which is too little to judge", self.say(row)),
            _ => format!(
                "`{}` varies between the visits to {} and {}",
                row.label(),
                self.baseline(),
                row.side
            ),
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.judged.gaps.clone();
        let unmet = self.judged.unmet_gates.iter().skip(1);
        findings.extend(unmet.map(|(side, gate)| {
            Kind::Inconclusive.with(format!("The gate on {}.", self.unmet(side, gate)))
        }));
        let topic = |row: &Change| (row.side.clone(), about(row.metric).subject);
        for rows in self.judged.changes.chunk_by(|a, b| topic(a) == topic(b)) {
            findings.extend(self.of_topic(rows));
        }
        for side in self.sides {
            let name = &side.series.name;
            findings.extend(
                side.series
                    .notes
                    .iter()
                    .map(|note| Kind::NotComparable.with(format!("{name}: {note}"))),
            );
        }
        findings.extend(self.single_visits());
        findings.extend(self.unknown_method());
        findings
    }

    /// `rows` are one side's on one subject. The table has them all, so each word is said once.
    fn of_topic(&self, rows: &[Change]) -> Vec<Finding> {
        let once =
            |kind: Kind, applies: &dyn Fn(&Change) -> bool, say: &dyn Fn(&Change) -> String| {
                let chosen = rows.iter().filter(|row| applies(row));
                let gravest =
                    chosen.clone().reduce(|a, b| if gravity(b) > gravity(a) { b } else { a })?;
                let more = match chosen.count() {
                    1 => String::new(),
                    2 => " One more row is like it.".into(),
                    count => format!(" {} more rows are like it.", count - 1),
                };
                Some(kind.with(format!("{}.{more}", say(gravest))))
            };
        let is = |row: &Change, word| row.gated && row.word == word;
        let is_small_miss = |row: &Change| {
            row.word == Word::Same
                && row.extra_tokens.is_some_and(|extra| extra.abs() > COUNT_NOISE)
        };
        let small_miss = |row: &Change| {
            format!(
                "{}, which is under the limit: a block size or a checkpoint spacing may have changed",
                self.say(row)
            )
        };
        let unlike = |row: &Change| {
            format!(
                "The {} is not compared: {}",
                row.label(),
                row.not_comparable.as_deref().unwrap_or_default()
            )
        };
        let mixes_clocks = |row: &Change| {
            row.gated && row.is_speed() && row.baseline.source != row.candidate.source
        };
        let clocks = |row: &Change| {
            let (ours, theirs) = (origin(row.baseline.source), origin(row.candidate.source));
            format!(
                "The {} is {ours} for {}, but {theirs} for {}",
                row.label(),
                self.baseline(),
                row.side
            )
        };
        let findings = [
            once(Kind::Regression, &|row| is(row, Word::Worse), &|row| self.say(row)),
            once(Kind::Improvement, &|row| is(row, Word::Better), &|row| self.say(row)),
            once(
                Kind::Inconclusive,
                &|row| is(row, Word::Inconclusive) && !row.is_speed(),
                &|row| self.waver(row),
            ),
            once(Kind::CacheRounded, &is_small_miss, &small_miss),
            once(Kind::NotComparable, &|row| row.not_comparable.is_some(), &unlike),
            once(Kind::NotComparable, &mixes_clocks, &clocks),
        ];
        findings.into_iter().flatten().collect()
    }

    fn single_visits(&self) -> Option<Finding> {
        let speeds = self.judged.gated().filter(|row| row.is_speed());
        let is_single = |name: &&String| {
            speeds.clone().any(|row| {
                (row.side == **name && row.candidate.summary.n == 1)
                    || (self.baseline() == *name && row.baseline.summary.n == 1)
            })
        };
        let names =
            list(self.sides.iter().map(|side| &side.series.name).filter(is_single).cloned())?;
        Some(Kind::Inconclusive.with(format!(
            "With one visit to {names}, a change in speed has no interval and cannot be confirmed. \
             `ctxdive run --rounds 3` saves a baseline that has one."
        )))
    }

    fn unknown_method(&self) -> Option<Finding> {
        let unknown = self.sides.iter().filter(|side| side.setup.is_empty());
        let names = list(unknown.map(|side| side.series.name.clone()))?;
        Some(Kind::NotComparable.with(format!(
            "The machine and the settings behind {names} are not known, so check that they match."
        )))
    }
}

/// Wrong answers outweigh a lower depth, that a lost cache, and that a speed; then the size counts.
fn gravity(row: &Change) -> (u8, f64) {
    let rank = match about(row.metric).subject {
        Some(Subject::Answers) => 3,
        Some(Subject::Depth) => 2,
        Some(Subject::Reuse) => 1,
        _ => 0,
    };
    (rank, row.extra_tokens.or(row.change.map(f64::ln_1p)).unwrap_or_default().abs())
}

fn origin(source: Source) -> &'static str {
    match source {
        Source::Server => "by the server's clock",
        Source::Client => "by the client's clock",
        Source::Inferred => "inferred",
        Source::Reported => "another tool's own figure",
    }
}

fn share(share: f64) -> String {
    let digits = usize::from(share.abs() < 0.0995);
    format!("{:.digits$}%", share * 100.0).replace(".0%", "%")
}

pub fn signed_percent(change: f64) -> String {
    format!("{}{}", if change < 0.0 { "-" } else { "+" }, share(change.abs()))
}

/// `a, b and c`
fn list(items: impl Iterator<Item = String>) -> Option<String> {
    let items: Vec<_> = items.collect();
    match items.split_last()? {
        (only, []) => Some(only.clone()),
        (last, rest) => Some(format!("{} and {last}", rest.join(", "))),
    }
}
