//! Scores the same positions on every side, once its ladder is timed and its prefix is cached.
//!
//! Each request asks for one token, since llama.cpp's later probabilities are false while it
//! drafts, and none for the prompt's, which vLLM would compute without its cache. Each extends the
//! one before, since a hybrid model cannot rewind far.

use std::collections::VecDeque;
use std::time::Instant;

use itertools::Itertools;

use super::driver::{Driver, Stop};
use super::executor::Executor;
use super::hashes::TextHash;
use super::launcher::may_bill;
use super::shared_text;
use crate::measure::bounds::Bounds;
use crate::measure::curve::is_same_depth;
use crate::measure::reuse::is_mostly_lost;
use crate::prompt::{Document, PASSAGE_BYTES, Passage, Prompt};
use crate::record::{
    Api, Event, Ladder, PlannedSide, Record, Role, ScoredPosition, Scores, Sent, Size, Step,
    Unscored, Visit, VisitId,
};
use crate::server::{Exchange, Line, Message, Request, Said, Seat};

/// For the floor, every other position from this one on is scored again. The text before it was
/// computed a few tokens at a time, and now goes in one batch, which runs other kernels.
const FIRST_AGAIN: usize = 7;
/// Of the prefix, to make that batch a large one.
const REWOUND_BYTES: usize = 384;
/// Below this depth a server without a cache is scored all the same.
const CHEAP_TOKENS: u64 = 2048;
/// Texts that end a few tokens apart are cut at the same place.
const END_GRID_BYTES: usize = 256;
const INVITATION: &str = "\n\nGo on with the text.";

/// A stage that the ladder reached.
#[derive(Clone, Copy)]
struct Place {
    stage: usize,
    target: u64,
    depth: u64,
    document_bytes: usize,
    /// Of all climbs up to it.
    prefill_s: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Text {
    /// The server holds it, and has to keep it as far as this target.
    CachedDownTo(u64),
    Uncached,
}

pub async fn run(
    driver: &Driver<'_>,
    id: VisitId,
    executor: &Executor<'_>,
    text: Text,
) -> Result<(), Stop> {
    let Some(plan) = driver.plan.fidelity else { return Ok(()) };
    let fitted = driver.journal.record().run.plan.ladder.clone();
    let mut places = driver.journal.visit(id, |visit| unscored_places(&fitted, visit));
    if let Text::CachedDownTo(kept) = text {
        places.retain(|place| place.target >= kept);
    }
    if places.is_empty() || executor.recorder.saw_it_fall {
        return Ok(());
    }
    let give_up = |reason| Ok(driver.journal.write(id, Event::NotScored { reason })?);
    if may_bill(driver.plan, driver.access, id.variant).await {
        return give_up(Unscored::MayBill);
    }
    let mut scorer = Scorer {
        executor,
        document: Document::new(driver.corpus, shared_text::fact_seed(plan)),
        opening: shared_text::opening(plan),
        template: executor.server.template_before_user().await,
        lost_its_prefix: text == Text::Uncached,
        computed_tokens: None,
    };
    // Down the cached text while the server can rewind. Otherwise up, which computes it only once.
    while let Some(place) =
        if scorer.lost_its_prefix { places.pop_front() } else { places.pop_back() }
    {
        let chosen = place_of_another_side(&driver.journal.record(), place);
        let place = match chosen {
            Some(chosen) => chosen,
            None => scorer.own_text_for(place).await,
        };
        let step = Step {
            role: Role::Scoring,
            stage: Some(place.stage),
            conversation: 0,
            size: Size::Document(place.document_bytes),
            max_tokens: 1,
        };
        let sent = Sent { tokens: place.depth, ..Sent::default() };
        driver.journal.write(id, Event::RequestStarted { step, sent })?;
        match scorer.score(place, chosen.is_none()).await {
            Ok(scores) => driver.journal.write(id, Event::Scored(scores))?,
            Err(reason) => return give_up(reason),
        }
    }
    Ok(())
}

fn unscored_places(ladder: &Ladder, visit: &Visit) -> VecDeque<Place> {
    let (bounds, mut prefill_s) = (Bounds::of(ladder, visit), 0.0);
    let place = |stage: usize| {
        let (climb, summit) = (bounds.landing(stage)?, bounds.summit(stage)?);
        prefill_s += climb.accepted()?.client.first_token_s.unwrap_or(0.0);
        Some(Place {
            stage,
            target: ladder.targets[stage].tokens()?,
            depth: summit.depth(),
            document_bytes: summit.sent.document_bytes,
            prefill_s,
        })
    };
    let is_open = |place: &Place| {
        visit.scoring.ended_by.is_none() && visit.scoring.at(place.target).is_none()
    };
    (0..ladder.targets.len()).filter_map(place).filter(is_open).collect()
}

/// The first side to be scored at a target chooses the text, for all that got as deep.
fn place_of_another_side(record: &Record, own: Place) -> Option<Place> {
    let plan = &record.run.plan;
    let saved = plan.compare.iter().flat_map(|it| &it.sides).filter_map(PlannedSide::saved);
    let live = (0..plan.variants.len()).map(|variant| record.scoring_of(variant));
    let mut others = saved.map(|side| &side.scoring).chain(live).filter_map(|it| it.at(own.target));
    let first = others.find(|other| {
        let fits = other.depth <= own.depth || is_same_depth(other.depth as f64, own.depth as f64);
        // A saved result may come from anyone.
        fits && other.document_bytes <= 2 * own.document_bytes + PASSAGE_BYTES
    })?;
    Some(Place { depth: first.depth, document_bytes: first.document_bytes, ..own })
}

struct Scorer<'a, 'b> {
    executor: &'a Executor<'b>,
    document: Document,
    opening: String,
    /// What the server's template puts before a user's text, where it shows that.
    template: Option<String>,
    lost_its_prefix: bool,
    /// At the depth under way.
    computed_tokens: Option<u64>,
}

struct Answer {
    prompt_tokens: Option<u64>,
    tokens: Vec<(String, f64)>,
    was_cold: bool,
}

impl Scorer<'_, '_> {
    /// Where the climb ended depends on its question, which another run would not share.
    async fn own_text_for(&mut self, place: Place) -> Place {
        let Executor { composer, server, .. } = self.executor;
        let mut end = place.document_bytes;
        if server.counts_exactly() && end > 0 {
            let prompt = Prompt { opening: self.opening.clone(), end, question: String::new() };
            let fitted = composer.fit(server, &mut self.document, prompt, place.depth).await;
            end = fitted.map_or(end, |fitted| fitted.prompt.end);
        }
        // The passage has to fit where the stage did, and needs something early to repeat.
        let start = (end - end % END_GRID_BYTES).max(2 * PASSAGE_BYTES) - PASSAGE_BYTES;
        Place { document_bytes: start, ..place }
    }

    async fn score(&mut self, place: Place, with_floor: bool) -> Result<Scores, Unscored> {
        let (began, end) = (Instant::now(), place.document_bytes);
        self.computed_tokens = Some(0);
        let prefix = [&self.opening, self.document.part(0, end)].concat();
        let early = self.document.part(0, PASSAGE_BYTES).to_owned();
        let passage = Passage::new(self.document.part(end, end + PASSAGE_BYTES), &early);
        let hash = TextHash::default().and(&prefix);

        let (mut positions, mut winners, mut was_cold) = (Vec::new(), Vec::new(), false);
        for &at in &passage.positions {
            let answer = self.ask(place, &prefix, &passage.text[..at]).await?;
            if answer.was_cold && was_cold {
                return Err(Unscored::NoReuse);
            }
            was_cold = answer.was_cold;
            self.lost_its_prefix |= was_cold;
            let likeliest = answer.tokens.iter().max_by(|a, b| a.1.total_cmp(&b.1));
            winners.extend(likeliest.map(|(token, _)| token.clone()));
            positions.push(ScoredPosition {
                prompt_tokens: answer.prompt_tokens,
                choices: hash.and(&passage.text[..at]).choices(&answer.tokens),
                right: passage.right_after(at).map(|right| chance_of(right, &answer.tokens)),
                again: None,
            });
        }
        // A broken build may repeat one token too, which is for the comparison to show.
        if self.template.is_none() && with_floor && winners.iter().all_equal() {
            return Err(Unscored::DoesNotContinue);
        }
        if with_floor {
            let rewound = prefix.floor_char_boundary(prefix.len().saturating_sub(REWOUND_BYTES));
            self.ask(place, &prefix[..rewound], "The").await?;
        }
        let again = positions.iter_mut().zip(&passage.positions).skip(FIRST_AGAIN).step_by(2);
        for (position, &at) in again.filter(|_| with_floor) {
            let answer = self.ask(place, &prefix, &passage.text[..at]).await?;
            position.again = Some(hash.and(&passage.text[..at]).choices(&answer.tokens));
        }
        Ok(Scores {
            target: place.target,
            document_bytes: end,
            text: hash.and(&passage.text).short(),
            depth: place.depth,
            is_in_a_reply: self.template.is_none(),
            positions,
            wall_s: began.elapsed().as_secs_f64(),
            computed_tokens: self.computed_tokens,
        })
    }

    async fn ask(&mut self, place: Place, prefix: &str, passage: &str) -> Result<Answer, Unscored> {
        let (api, messages) = match &self.template {
            Some(template) => {
                (Api::Completion, vec![Message::User([template, prefix, passage].concat())])
            }
            None => {
                let begun = Said { content: passage.into(), ..Said::default() };
                (
                    Api::Chat,
                    vec![Message::User([prefix, INVITATION].concat()), Message::Assistant(begun)],
                )
            }
        };
        let request = Request {
            messages,
            api: Some(api),
            max_tokens: 1,
            wants_probabilities: true,
            seat: Seat::First,
            ..Request::default()
        };
        let call = self.executor.call(Role::Scoring, &request, place.depth, false);
        let Exchange { result, wall_s, .. } = call.make(&Line::default()).await;
        let (reply, output) =
            result.map_err(|it| Unscored::Failed { kind: it.kind, http_status: it.http_status })?;
        if output.first_choices.len() < 2 {
            return Err(Unscored::NoProbabilities);
        }
        let computed = || reply.prompt_tokens?.checked_sub(reply.cached_tokens?);
        self.computed_tokens = self.computed_tokens.and_then(|so_far| Some(so_far + computed()?));
        let took_a_prefill = wall_s > (place.prefill_s / 2.0).max(1.0);
        let was_cold =
            reply.cached_tokens.map_or(took_a_prefill, |kept| is_mostly_lost(kept, place.depth));
        Ok(Answer {
            prompt_tokens: reply.prompt_tokens,
            tokens: output.first_choices,
            was_cold: was_cold && place.depth > CHEAP_TOKENS,
        })
    }
}

/// Of any token that begins the right text. Some servers print a token without its space.
fn chance_of(right: &str, tokens: &[(String, f64)]) -> f64 {
    let begins = |token: &str| {
        !token.is_empty() && (right.starts_with(token) || right.trim_start().starts_with(token))
    };
    tokens.iter().filter(|(token, _)| begins(token)).fold(0.0, |sum, (_, chance)| sum + chance)
}
