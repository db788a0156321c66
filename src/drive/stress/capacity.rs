//! Adds sessions while the earlier ones stay warm, tries counts of them under load, and narrows down.
//!
//! A cache that is full shows at once in the session that has been idle longest, so each new session
//! is followed by a tiny turn of that one. Only a few counts need the full load.

use std::time::Instant;

use super::crowd::{Break, Crowd, Flights};
use super::session::Session;
use super::workload::{self, PlannedTurn};
use crate::measure::stress::{GaveOut, Level, Search, TurnJudge};
use crate::record::{Duty, Event, Sample};
use crate::text::counted;
use crate::waiting;

/// Room for the checks, each of which adds a question and a few tokens of reply.
const CHECKS_TOKENS: u64 = 64;

struct Capacity<'c, 'a, 'b> {
    crowd: &'c mut Crowd<'a, 'b>,
    /// The one that was used last comes last.
    sessions: Vec<Session>,
    /// Some servers store a prefix only once it has come twice.
    fills_twice: bool,
    began: Instant,
}

pub async fn run(crowd: &mut Crowd<'_, '_>) -> Result<(), Break> {
    let most = crowd.plan.max_sessions;
    let mut trial =
        Capacity { crowd, sessions: Vec::new(), fills_twice: false, began: Instant::now() };
    let mut last_try = None;
    while let Some(wanted) = trial.search().next_count(most) {
        // A count that stayed undecided would stay so again.
        let this_try = Some((wanted, trial.sessions.len()));
        if trial.is_out_of_time() || std::mem::replace(&mut last_try, this_try) == this_try {
            break;
        }
        let tried = match trial.grow_to(wanted).await {
            Ok(true) if trial.sessions.len() > trial.search().held() => {
                trial.load(wanted.min(trial.sessions.len())).await
            }
            grown => grown.map(drop),
        };
        match tried {
            Err(Break::Failed) if !trial.crowd.has_fallen() => {}
            other => other?,
        }
        let last = trial
            .crowd
            .read_visit(|visit| visit.errands_of(trial.crowd.load).last()?.errand?.duty.sessions());
        trial
            .crowd
            .note(Event::CountEnded { load: trial.crowd.load, sessions: last.unwrap_or(wanted) })?;
    }
    Ok(())
}

impl Capacity<'_, '_, '_> {
    fn search(&self) -> Search {
        self.crowd.read_visit(|visit| Search::of(self.crowd.plan, visit, self.crowd.load))
    }

    fn judge(&self) -> TurnJudge {
        self.crowd.read_visit(|visit| TurnJudge::of(visit, self.crowd.load))
    }

    fn is_out_of_time(&self) -> bool {
        !self.sessions.is_empty() && self.began.elapsed().as_secs_f64() > self.crowd.plan.max_time_s
    }

    /// False if the cache gave out on the way.
    async fn grow_to(&mut self, wanted: usize) -> Result<bool, Break> {
        let mut judge = self.judge();
        while self.sessions.len() < wanted && !self.is_out_of_time() {
            let sessions = self.sessions.len() + 1;
            let mut session = self.crowd.open(self.crowd.depth - CHECKS_TOKENS);
            self.crowd.ask(&mut session, Duty::Fill { sessions }).await?;
            if self.fills_twice {
                self.crowd.ask(&mut session, Duty::Settle { sessions }).await?;
            }
            self.sessions.push(session);
            let mut checks = Vec::new();
            loop {
                self.sessions.rotate_left(1);
                let idlest = &mut self.sessions[sessions - 1];
                self.crowd.go_on(idlest, 0);
                checks.push(self.crowd.ask(idlest, Duty::Check { sessions }).await?);
                if sessions == 1 {
                    judge = self.judge();
                }
                if judge.is_hit(&checks[checks.len() - 1]) != Some(false) {
                    break;
                }
                if self.gave_out(&judge, sessions, &checks).is_some() {
                    return Ok(false);
                }
                self.fills_twice |= sessions == 1;
            }
        }
        Ok(true)
    }

    fn gave_out(&self, judge: &TurnJudge, sessions: usize, samples: &[Sample]) -> Option<GaveOut> {
        Level::of(self.crowd.plan, judge, sessions, &Vec::from_iter(samples))?.limit
    }

    /// Lets the sessions that were used last take their turns, each on its own clock.
    async fn load(&mut self, sessions: usize) -> Result<(), Break> {
        let (first, depth) = (self.sessions.len() - sessions, self.crowd.depth);
        // A lone session has nobody to keep out of the way of.
        let think_s = if sessions == 1 { Some(0.0) } else { self.crowd.plan.think_s };
        let plans: Vec<_> =
            (0..sessions).map(|index| workload::turns(index, depth, think_s)).collect();
        // The latest first: filling a cold one could evict a warm one that is still to come.
        for (session, turns) in self.sessions[first..].iter_mut().zip(&plans).rev() {
            let growth: u64 = turns.iter().map(|turn| turn.new_tokens + turn.output_tokens).sum();
            *session = self.crowd.reopen(session, depth - growth);
            self.crowd.ask(session, Duty::Settle { sessions }).await?;
        }

        let planned = plans.iter().map(Vec::len).sum();
        let _wait = waiting::begin(format!(
            "{} to take {}",
            counted(sessions, "session"),
            counted(planned, "turn")
        ));
        let mut to_come: Vec<_> = plans.into_iter().map(Vec::into_iter).collect();
        let (judge, mut flights, mut taken) = (self.judge(), Flights::new(), Vec::new());
        for (index, turns) in to_come.iter_mut().enumerate() {
            self.start(&mut flights, first + index, turns.next());
        }
        let mut is_lost = false;
        while let Some(((index, awaited), exchange)) = flights.next().await {
            let (sample, output) = self.crowd.judge(awaited, exchange);
            self.sessions[index].hear(&sample, &output);
            if !is_lost {
                self.start(&mut flights, index, to_come[index - first].next());
            }
            let sample = self.crowd.keep(sample, Duty::Turn { sessions, planned }).await?;
            let is_in_order = judge.shortcomings(self.crowd.plan, &sample).next().is_none();
            taken.push(sample);
            match (!is_in_order).then(|| self.gave_out(&judge, sessions, &taken)).flatten() {
                None => {}
                // What is under way may yet show that a lost cache made the others slow.
                Some(GaveOut::FirstToken | GaveOut::Decode) => {
                    is_lost = true;
                    flights.close();
                }
                Some(_) => break,
            }
        }
        let last_used =
            |session: &Session| taken.iter().rposition(|it| it.step.conversation == session.id);
        self.sessions[first..].sort_by_cached_key(last_used);
        Ok(())
    }

    fn start(&mut self, flights: &mut Flights<usize>, index: usize, turn: Option<PlannedTurn>) {
        if let Some(PlannedTurn { pause, new_tokens, output_tokens }) = turn {
            let session = &mut self.sessions[index];
            self.crowd.go_on(session, new_tokens);
            self.crowd.start(flights, index, session, output_tokens, pause);
        }
    }
}
