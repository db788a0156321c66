//! Each loss as a finding: whose it is, where it begins, and whether it fails the test.

use crate::judge::findings::{
    Assessed, CacheState, Caching, Cost, Fault, Finding, LargerWindow, Reach, Skipped,
};
use crate::judge::visit;
use crate::measure::bounds::is_well_short;
use crate::measure::patterns::{CacheRow, CacheStatus, Patterns, Tried};
use crate::measure::rates::LEAST_TIMED_TOKENS;
use crate::measure::reuse::FULL_MISS;
use crate::record::{CachePlan, Layer, Pattern, Purpose, Record, Reuse, VisitId};

pub type PatternRow = Assessed<CacheRow>;

/// What every working cache does. The other patterns inform, unless they are asked for by name.
const ESSENTIAL: [Pattern; 4] =
    [Pattern::Repeat, Pattern::Grow, Pattern::Turn, Pattern::Regenerate];
/// Batching alone moves a probability by a hundredth or two.
const USUAL_DRIFT: f64 = 0.05;

/// Of a variant's first round, which is the one that runs the patterns.
pub fn rows(record: &Record, variant: usize) -> Vec<PatternRow> {
    let Some(plan) = &record.run.plan.cache else { return Vec::new() };
    let visit = record.visit(VisitId { variant, round: 0 });
    let (patterns, cache) =
        (Patterns::of(plan, visit), visit::cache_state(&record.run.plan.variants[variant], visit));
    let mut all = Vec::new();
    for tried in Tried::all(plan, visit) {
        let mut rows: Vec<_> = patterns
            .rows(&tried)
            .into_iter()
            .map(|measured| PatternRow { measured, findings: Vec::new() })
            .collect();
        if let Some(cache) = &cache {
            let trial =
                TrialJudge { plan, tried: &tried, cache, block: patterns.reuse.counter.block };
            trial.add_findings(&mut rows);
        }
        all.extend(rows);
    }
    if let Some((first, cache)) =
        all.first_mut().zip(cache).filter(|_| patterns.reuse.distrusts_counter)
    {
        first.add([Caching::CounterContradicted(cache.server.dialect)]);
    }
    all
}

/// Of `repeat`, only the last request does: some servers store a prefix only once it has come twice.
pub fn counts(row: &CacheRow) -> bool {
    !row.is_a_first_try
}

pub fn is_essential(row: &CacheRow) -> bool {
    counts(row) && ESSENTIAL.contains(&row.pattern)
}

pub fn is_judged(row: &CacheRow) -> bool {
    row.reuse.is_some_and(|it| it != Reuse::Unknown)
        || row.difference.is_some()
        || row.rounding.is_some()
}

struct TrialJudge<'a> {
    plan: &'a CachePlan,
    tried: &'a Tried<'a>,
    cache: &'a CacheState,
    block: Option<u64>,
}

impl TrialJudge<'_> {
    fn add_findings(&self, rows: &mut [PatternRow]) {
        let last_hit = rows.last().is_some_and(|last| last.reuse.is_some_and(Reuse::is_hit));
        for row in rows.iter_mut() {
            let server = Some(self.cache.server.clone());
            row.add(row.failure.clone().map(|failure| Fault::Pattern { failure, server }));
            let own = [self.by_server(row, last_hit), self.change(row)];
            row.add(own.into_iter().flatten());
        }
        let of_all = [self.lost_entirely(rows), self.reply_recomputed(rows)];
        let Some(last) = rows.last_mut() else { return };
        let was_busy =
            self.tried.probes.iter().any(|(it, _)| it.accepted().is_some_and(|reply| reply.shared));
        let warm = last.warm_conversations.filter(|_| self.plan.conversations > 2);
        let of_the_trial = [
            self.tried.end.and_then(|end| end.answers).map(Caching::Answers),
            self.short_reply(),
            warm.map(|warm| Caching::Warm { warm, of: self.plan.conversations }),
            fork(last),
            (last.slot.is_some() && last.reuse == Some(Reuse::Unknown))
                .then(|| Caching::ControlHit(self.cache.server.clone())),
            was_busy.then_some(Caching::ServerBusy),
        ];
        last.add(self.ending(last));
        last.add(self.shallower());
        last.add(of_all.into_iter().chain(of_the_trial).flatten());
    }

    fn saw_rendered(&self) -> bool {
        self.tried.probes.iter().all(|(_, probe)| probe.saw_rendered)
    }

    fn by_server(&self, row: &CacheRow, last_hit: bool) -> Option<Caching> {
        row.blame.filter(|&layer| layer == Layer::Server)?;
        Some(match row.rounding {
            Some(rounding) => Caching::Rounded(Some(rounding)),
            None if !counts(row) && last_hit => Caching::StoredOnSecondSight,
            None => Caching::ByServer {
                pattern: row.pattern,
                verdict: row.reuse,
                breaks_the_cache: is_essential(row) && row.reuse.is_some_and(Reuse::is_loss),
                saw_rendered: self.saw_rendered(),
                after_a_change: row.difference.is_some(),
                cache: self.cache.clone(),
            },
        })
    }

    /// Also where the server's own loss is the larger: the change is what set it off.
    fn change(&self, row: &CacheRow) -> Option<Caching> {
        let difference = row.difference.clone()?;
        let is_on_purpose = difference.layer == Layer::Client && row.pattern != Pattern::Replay;
        let cost = match row.blame? {
            Layer::Server if row.rounding.is_none() => Cost::SetOffALoss,
            _ if row.reuse.is_some_and(Reuse::is_loss) => Cost::Real,
            Layer::Tokenizer => Cost::Slight,
            _ if is_on_purpose => Cost::Slight,
            _ => Cost::Real,
        };
        Some(Caching::Changed { pattern: row.pattern, difference, cost })
    }

    fn lost_entirely(&self, rows: &[PatternRow]) -> Option<Caching> {
        let mut judged = rows.iter().filter(|row| counts(row) && is_judged(row)).peekable();
        let is_named = self.plan.named && self.tried.trial.pattern != Pattern::Replay;
        let is_told = rows.iter().any(PatternRow::has_a_problem);
        (is_named && !is_told && judged.peek().is_some() && judged.all(|row| row.lost_most()))
            .then_some(Caching::LostEntirely)
    }

    /// Every reply is lost, and no layer, block or checkpoint has been seen to explain it.
    fn reply_recomputed(&self, rows: &[PatternRow]) -> Option<Caching> {
        let is_unexplained = |row: &&PatternRow| {
            let (missed, of) =
                (row.reply_missed_tokens.unwrap_or(0), row.reply_tokens.unwrap_or(0));
            let is_a_block = Some(missed + row.missed_tokens.unwrap_or(0)) <= self.block;
            row.blame.is_none()
                && missed * 10 >= of * 9
                && !is_a_block
                && row.missed_tokens <= Some(FULL_MISS)
        };
        let mut sent_back =
            rows.iter().filter(|row| row.reply_tokens >= Some(LEAST_TIMED_TOKENS)).peekable();
        (sent_back.peek().is_some() && sent_back.all(|row| is_unexplained(&row)))
            .then(|| Caching::ReplyRecomputed { saw_rendered: self.saw_rendered() })
    }

    fn ending(&self, last: &CacheRow) -> Option<Finding> {
        let Some(why) = self.tried.end.and_then(|end| end.not_applicable.clone()) else {
            return (last.status == CacheStatus::Skipped)
                .then(|| Fault::NotMeasured(Skipped::RunEnded).into());
        };
        let refusal =
            self.tried.probes.iter().find_map(|(it, _)| Some(it.failure.as_ref()?.message.clone()));
        Some(Caching::NotApplicable { why, refusal, was_named: self.plan.named }.into())
    }

    fn shallower(&self) -> Option<Reach> {
        let (tried, server) = (self.tried, self.cache.server.clone());
        let fills = tried
            .probes
            .iter()
            .filter(|(it, probe)| probe.previous_tokens == 0 && it.failure.is_none());
        let applies = tried.end.is_none_or(|end| end.not_applicable.is_none());
        let depth = fills
            .map(|(it, _)| it.depth())
            .max()
            .filter(|&it| applies && is_well_short(it, tried.trial.depth))?;
        let needed = tried.trial.depth + server.window?.saturating_sub(depth);
        Some(Reach::Shallower { depth, larger: LargerWindow { server, needed, streams: 1 } })
    }

    fn short_reply(&self) -> Option<Caching> {
        let wanted = self.plan.regenerate_tokens;
        let mut set_ups =
            self.tried.probes.iter().filter(|(_, probe)| probe.purpose == Purpose::SetUp);
        let (long, _) = set_ups.rfind(|(it, _)| it.step.max_tokens == wanted)?;
        let tokens = long.accepted()?.output_tokens.filter(|&made| made < wanted)?;
        (self.tried.trial.pattern == Pattern::Regenerate).then_some(Caching::ShortReply { tokens })
    }
}

fn fork(last: &CacheRow) -> Option<Caching> {
    let fork = last.fork.as_ref()?;
    let (delta, another_won) = (fork.max_probability_delta?, fork.winners_match == Some(false));
    let is_usual = delta <= USUAL_DRIFT;
    (another_won || !is_usual).then_some(Caching::ProbabilityMoved { delta, another_won, is_usual })
}
