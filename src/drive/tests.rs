//! What the ladder asks for, and what is then made of its history.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::simulated::{Edge, ID, Keeps, MadeUp, REPLY_TOKENS, any_server, any_targets, run_of};
use crate::judge::ladder::Row;
use crate::judge::run::RunResult;
use crate::judge::{Kind, Level, Outcome};
use crate::measure::bounds::{Aim, Bounds};
use crate::measure::forecast::{Forecast, seconds_spent};
use crate::measure::ladder::{Ascent, Status};
use crate::record::{FailureKind, Metric, Record, Reuse, Role, Run, Sample, Sent, Size, Target};
use crate::report::words::run_headline;
use crate::text::grouped;

const ENOUGH: usize = 400;

fn visit(server: &MadeUp, targets: &[u64]) -> Record {
    let targets: Vec<_> = targets.iter().copied().map(Target::Tokens).collect();
    server.visit(run_of(&targets), ENOUGH)
}

fn climbs(record: &Record) -> Vec<u64> {
    let samples = record.visit(ID).samples.iter();
    samples.filter(|it| it.step.role == Role::Climb).map(Sample::aim).collect()
}

#[test]
fn a_healthy_ladder_climbs_once_and_computes_no_token_twice() {
    let record = visit(&MadeUp::with_window(200_000), &[8192, 32_768]);
    let on_the_ladder = record.visit(ID).samples.iter().filter(|it| it.step.stage.is_some());
    let timed = on_the_ladder.clone().filter(|it| it.step.role.is_timed());
    let sample = (Role::Sample, Size::Beyond(512));
    let stage = |depth| [(Role::Climb, Size::Depth(depth)), sample, sample];
    assert_eq!(
        Vec::from_iter(timed.map(|it| (it.step.role, it.step.size))),
        [stage(8192), stage(32_768)].concat()
    );
    // The last stage's samples, and a question for each request.
    let most = 32_768 + 2 * 512 + 24 * on_the_ladder.clone().count() as u64;
    assert!(on_the_ladder.map(Sample::new_tokens).sum::<u64>() <= most);
}

#[test]
fn a_known_limit_is_never_searched_for() {
    let foot = 20_000 - REPLY_TOKENS - 4 - 2 * 464;
    for (edge, expected) in
        [(Edge::Advertises, vec![8192, foot]), (Edge::Quotes, vec![8192, 32_768, foot])]
    {
        let server = MadeUp { edge, ..MadeUp::with_window(20_000) };
        assert_eq!(climbs(&visit(&server, &[8192, 32_768, 65_536])), expected, "{edge:?}");
    }
}

#[test]
fn a_stage_at_the_window_takes_its_samples_on_the_way_up() {
    let room = 20_000 - REPLY_TOKENS - 4;
    for (target, depth) in
        [(Target::Tokens(32_768), room), (Target::Tokens(19_800), 19_800), (Target::MAX, room)]
    {
        let record =
            MadeUp::with_window(20_000).visit(run_of(&[Target::Tokens(8192), target]), ENOUGH);
        let top = RunResult::of(&record).rows.pop().unwrap();
        assert_eq!((top.effective_depth, top.shrunk), (Some(depth), target.tokens() > Some(room)));
        assert_eq!(top.tokens_evaluated, Some(top.cache_n.unwrap() + top.prompt_n.unwrap()));
        for (metric, samples) in
            [(Metric::PrefillTps, 2), (Metric::TtftS, 2), (Metric::DecodeTps, 3)]
        {
            assert_eq!(top.measurements.spread(metric).unwrap().n, samples, "{metric:?}");
        }
        let requests = record.visit(ID).samples.iter().filter(|it| it.step.stage.is_some());
        let questions = 24 * requests.clone().count() as u64;
        assert!(requests.map(Sample::new_tokens).sum::<u64>() <= depth + questions);
    }
}

#[test]
fn a_failure_on_the_way_up_starts_the_search_for_the_ceiling() {
    for edge in [Edge::OnlyRefuses, Edge::Fails(FailureKind::Crashed)] {
        for window in [7400, 7900] {
            let server = MadeUp { edge, claims: Some(8192), ..MadeUp::with_window(window) };
            let record = server.visit(run_of(&[Target::MAX]), ENOUGH);
            let ceiling = RunResult::of(&record).rows[0].ceiling.clone().unwrap().depth;
            assert!((window * 98 / 100..window).contains(&ceiling), "{edge:?} {ceiling}");
        }
    }
}

#[test]
fn a_model_at_its_full_length_has_no_window_that_is_too_small() {
    let said = |trained| {
        let server = MadeUp { trained: Some(trained), ..MadeUp::with_window(8192) };
        let result = RunResult::of(&visit(&server, &[0, 32_768, 65_536]));
        let cautions =
            result.rows.iter().flat_map(|row| &row.findings).filter(|it| it.level() != Level::Note);
        (run_headline(result.summary.as_ref()), cautions.count())
    };
    let full = "Reached 8,156 tokens, the model's full length, where decode runs at 50.0 tok/s.";
    assert_eq!(said(8192), (full.into(), 0));
    let small =
        "Reached 8k of 64k: the server's window is too small. Decode runs at 50.0 tok/s there.";
    assert_eq!(said(131_072), (small.into(), 2));
}

fn default_run() -> Run {
    let mut run = run_of(&[0, 32_768, 65_536, 128_000].map(Target::Tokens));
    run.plan.ladder.adds_rungs = true;
    run
}

fn depths(record: &Record) -> Vec<u64> {
    RunResult::of(record).rows.iter().filter_map(|row| row.effective_depth).collect()
}

#[test]
fn default_targets_get_rungs_only_below_a_window_that_is_too_small() {
    for (window, edge, expected) in [
        (131_072, Edge::Advertises, vec![24, 32_768, 65_536, 128_000]),
        (100_000, Edge::Advertises, vec![24, 32_768, 65_536, 99_964]),
        (65_536, Edge::Advertises, vec![24, 16_384, 32_768, 65_500]),
        (16_384, Edge::Advertises, vec![24, 4096, 8192, 16_348]),
        (16_384, Edge::Quotes, vec![24, 4096, 8192, 16_348]),
        (2048, Edge::Advertises, vec![24, 1024, 2012]),
    ] {
        let record = MadeUp { edge, ..MadeUp::with_window(window) }.visit(default_run(), ENOUGH);
        assert_eq!(depths(&record), expected, "{window} {edge:?}");
    }
    let server = MadeUp { edge: Edge::OnlyRefuses, ..MadeUp::with_window(20_000) };
    assert_eq!(depths(&server.visit(default_run(), ENOUGH))[..3], [24, 8192, 16_384]);
}

#[test]
fn a_budget_cuts_replies_then_samples_then_depth_and_says_so() {
    let server = MadeUp { slows_over: Some(8000.0), ..MadeUp::with_window(200_000) };
    let within = |budget_s: f64| {
        let mut run = default_run();
        (run.plan.ladder.output_tokens, run.plan.ladder.budget_s) = (256, Some(budget_s));
        let record = server.visit(run, ENOUGH);
        let spent = seconds_spent(record.visit(ID));
        assert!(spent <= budget_s.max(10.0), "{spent} of {budget_s}");
        let result = RunResult::of(&record);
        assert_eq!(result.outcome, Outcome::Passed);
        let says_so = result.rows[0].has(Kind::Budget);
        (*depths(&record).last().unwrap(), record.run.plan.ladder.output_tokens, says_so)
    };
    assert_eq!(within(3600.0), (128_000, 256, false));
    assert!(matches!(within(1600.0), (128_000, ..256, true)));
    assert!(matches!(within(300.0), (40_000..65_536, 32, true)));
    assert!(matches!(within(30.0), (4096..16_384, 32, true)));
    assert_eq!(within(0.1), (24, 32, true));
}

#[test]
fn the_forecast_follows_speeds_that_fall_with_depth() {
    let targets = [0, 32_768, 65_536, 128_000].map(Target::Tokens);
    for (window, cache) in [(200_000, Keeps::Whole), (100_000, Keeps::Whole), (200_000, Keeps::Off)]
    {
        let server = MadeUp { cache, slows_over: Some(8000.0), ..MadeUp::with_window(window) };
        let whole = server.visit(run_of(&targets), ENOUGH);
        let done = whole.visit(ID).samples.iter().position(|it| it.step.stage == Some(2)).unwrap();
        let part = server.visit(run_of(&targets), done);
        let ascent = Ascent::of(&part.run.plan.ladder, part.visit(ID));
        let left = Forecast::of(&ascent).unwrap().seconds_left(&ascent).unwrap();
        let truth = seconds_spent(whole.visit(ID)) - seconds_spent(part.visit(ID));
        assert!((left / truth - 1.0).abs() < 0.05, "{left} for {truth}");
    }
}

#[test]
fn a_crash_ends_the_ladder_and_a_stall_is_followed_by_a_ping() {
    let failing = |kind| MadeUp { edge: Edge::Fails(kind), ..MadeUp::with_window(20_000) };
    let crashed = visit(&failing(FailureKind::Crashed), &[8192, 32_768, 65_536]);
    assert_eq!(climbs(&crashed), [8192, 32_768]);
    let stalled = visit(&failing(FailureKind::Stalled), &[8192, 32_768, 65_536]);
    assert_eq!(stalled.visit(ID).samples.last().unwrap().step.role, Role::Ping);
}

#[test]
fn the_bounds_aim_by_what_is_known_so_far() {
    let (target, room) = (Target::Tokens(32_768), 20_000 - REPLY_TOKENS - 4);
    let aim_after_refusals = |edge, refusals| {
        let server = MadeUp { edge, ..MadeUp::with_window(20_000) };
        let mut record = server.visit(run_of(&[Target::Tokens(8192), target]), ENOUGH);
        let visit = record.visits.get_mut(&ID).unwrap();
        let refused = (0..visit.samples.len()).filter(|&at| visit.samples[at].failure.is_some());
        let end = refused.take(refusals).last().map_or(0, |last| last + 1);
        visit.samples.truncate(end);
        Bounds::of(&record.run.plan.ladder, record.visit(ID)).aim(target)
    };
    assert_eq!(aim_after_refusals(Edge::Advertises, 0), Aim::Deepest(room));
    assert_eq!(aim_after_refusals(Edge::Quotes, 0), Aim::Target(32_768));
    assert_eq!(aim_after_refusals(Edge::Quotes, 1), Aim::Deepest(room));
    assert!(matches!(aim_after_refusals(Edge::OnlyRefuses, 1), Aim::Probe(20_000..21_500)));
    // One error may be chance, so the same depth is tried again.
    assert_eq!(aim_after_refusals(Edge::Fails(FailureKind::Other), 1), Aim::Probe(32_768));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_search_ends_within_two_percent_of_the_window(
        server in any_server(),
        targets in any_targets(),
    ) {
        let record = server.visit(run_of(&targets), ENOUGH);
        prop_assert!(record.visit(ID).finished);
        let rows = RunResult::of(&record).rows;
        let reached = rows.iter().filter_map(|row| row.effective_depth).max().unwrap_or(0);
        let room = server.window - REPLY_TOKENS;
        let goal = targets.last().unwrap().tokens().unwrap_or(u64::MAX).min(room);
        prop_assert!(reached <= room);
        let can_shrink = !matches!(server.edge, Edge::Fails(_));
        prop_assert!(!can_shrink || reached * 100 >= goal * 98, "{reached} of {goal}");
    }

    #[test]
    fn no_headline_finding_or_exit_status_contradicts_the_rows(
        server in any_server(),
        targets in any_targets(),
        requests in prop_oneof![3 => Just(ENOUGH), 1 => 0..30_usize],
        least_decode in prop::option::weighted(0.3, 30.0..70.0),
        adds_rungs in any::<bool>(),
        budget_s in prop::option::weighted(0.3, 1.0..200.0),
    ) {
        let mut run = run_of(&targets);
        run.plan.ladder.adds_rungs = adds_rungs;
        run.plan.ladder.budget_s = budget_s.filter(|_| !targets.contains(&Target::MAX));
        run.plan.expect.of_metrics.insert("min_decode_tps".into(), least_decode);
        let record = server.visit(run, requests);
        prop_assert!(record.run.plan.check().is_ok());
        holds_together(&record, &server, least_decode)?;
    }
}

/// In the climb, or of over the largest block in every sample after it.
fn shows_a_loss(row: &Row) -> bool {
    row.reuse.is_some_and(Reuse::is_loss)
        || row.measurements.value(Metric::SampleMissedTokens).is_some_and(|it| it > 8192.0)
}

fn tells_of_a_loss(row: &Row) -> bool {
    row.has(Kind::CacheLost) || row.has(Kind::CachePartial)
}

fn holds_together(
    record: &Record,
    server: &MadeUp,
    least_decode: Option<f64>,
) -> Result<(), TestCaseError> {
    let RunResult { rows, summary, outcome, .. } = RunResult::of(record);
    let headline = run_headline(summary.as_ref());
    let (says, is_finished) = (|words: &str| headline.contains(words), record.visit(ID).finished);
    let measured = || rows.iter().filter(|row| row.status == Status::Ok);

    let has_a_problem =
        rows.iter().flat_map(|row| &row.findings).any(|it| it.level() == Level::Problem);
    prop_assert_eq!(outcome == Outcome::Failed, has_a_problem, "{}", headline);
    prop_assert!(outcome != Outcome::Passed || (is_finished && measured().next().is_some()));
    prop_assert_eq!(says("Nothing was measured"), measured().next().is_none());
    if let Some(depth) = measured().filter_map(|row| row.effective_depth).next_back() {
        let is_exact = says(&grouped(depth)) || says("k of ") || says("deepest prompt");
        prop_assert!(is_exact, "{headline} at {depth}");
        for (words, status) in [("crashed", Status::Crashed), ("stalled", Status::Stalled)] {
            prop_assert_eq!(says(words), rows.iter().any(|row| row.status == status));
        }
        prop_assert_eq!(says("was not reused"), rows.iter().any(tells_of_a_loss));
        prop_assert!(
            !says("Each stage reused") || rows.iter().flat_map(|row| row.reuse).all(Reuse::is_hit)
        );
        let has_forgotten =
            rows.iter().flat_map(|row| row.recall).any(|it| it.count(Some(false)) > 0);
        prop_assert!(!has_forgotten || says("not recalled"));
    }

    for row in &rows {
        prop_assert!(!shows_a_loss(row) || tells_of_a_loss(row));
        let has_lost = |sent: &Sent| {
            let kept = server.cached(sent);
            sent.expected_cache_n - kept > 4096 || kept * 4 < sent.expected_cache_n
        };
        let mut requests = record.visit(ID).stage(row.stage);
        prop_assert!(!tells_of_a_loss(row) || requests.any(|it| has_lost(&it.sent)));
        prop_assert!(!row.has(Kind::RecallMissed) || server.forgets_beyond.is_some());
        prop_assert!(row.status != Status::Crashed || row.has(Kind::Crash));
        if let Some(decode) = row.measurements.value(Metric::DecodeTps) {
            prop_assert!((decode - 50.0).abs() < 0.01, "{decode}");
            let is_unmet = is_finished && least_decode.is_some_and(|least| decode < least);
            prop_assert_eq!(row.has(Kind::Expectation), is_unmet && row.status == Status::Ok);
        }
        // The truth is 1,000. Time cannot tell a whole miss from one of 85%.
        for metric in [Metric::PrefillTps, Metric::ClimbTps, Metric::ColdPrefillTps] {
            let rate = row.measurements.value(metric);
            prop_assert!(rate.is_none_or(|rate| rate <= 1180.0), "{metric:?} {rate:?}");
        }
    }
    Ok(())
}
