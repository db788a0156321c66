//! Holds each request that passed the relay against the one that it goes on from, as a replay does.
//! All that it keeps in memory is bounded.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::blame::{self, Intent, Relation};
use super::lineage::{self, Lineage};
use super::player::{drop_servers_words, row, step};
use super::transcript::Transcript;
use super::turn::Turn;
use crate::drive::driver::mix;
use crate::drive::plausible;
use crate::drive::verify::{Prediction, Verifier};
use crate::measure::patterns::{CacheRow, Patterns};
use crate::measure::reuse::FULL_MISS;
use crate::record::{
    Entry, Event, FailureKind, Folder, Plan, Sample, Trial, Visit, VisitId, seconds_after,
};
use crate::secrets::Redactor;
use crate::server::{Exchange, Http, Overheard, Request, Server};

pub const VISIT: VisitId = VisitId { variant: 0, round: 0 };
/// The conversations that are followed, the latest first, and the most text that they may hold.
const MOST_CONVERSATIONS: usize = 64;
const MOST_BYTES: usize = 64 << 20;
/// The requests that a cache's blocks and a cold prefill's pace are read from.
const RECENT_REQUESTS: usize = 128;

struct Earlier {
    turn: Turn,
    model: Option<String>,
    bytes: usize,
    /// No request that left before this could have reused it.
    prefilled_at: DateTime<Utc>,
}

pub struct Follower<'a> {
    plan: &'a Plan,
    folder: &'a Folder,
    http: Http,
    redactor: &'a Redactor,
    server: Option<Server>,
    verifier: Verifier,
    lineage: Lineage,
    earlier: BTreeMap<usize, Earlier>,
    recent: Visit,
    requests: usize,
}

impl<'a> Follower<'a> {
    pub fn new(plan: &'a Plan, folder: &'a Folder, http: Http, redactor: &'a Redactor) -> Self {
        let mut verifier = Verifier::default();
        verifier.expects_chance = true;
        let (lineage, earlier, recent) = Default::default();
        Self {
            plan,
            folder,
            http,
            redactor,
            server: None,
            verifier,
            lineage,
            earlier,
            recent,
            requests: 0,
        }
    }

    pub fn write(&self, event: Event) -> Result<()> {
        let is_last = matches!(event, Event::Finished);
        self.folder.append(&Entry { at: Utc::now(), visit: VISIT, event }, is_last)
    }

    /// Asked only once a reply has come, so that nothing of ours makes the server load a model.
    async fn server(&mut self, heard: &Overheard) -> Result<Server> {
        let (model, settings) = (heard.model.as_deref(), &self.plan.requests);
        let unknown = || Server::unknown(self.http.clone(), model, settings);
        let (None, Ok((reply, _))) = (&self.server, &heard.exchange.result) else {
            return Ok(self.server.clone().unwrap_or_else(unknown));
        };
        let observed =
            Server::observe(self.http.clone(), self.plan.variants[0].dialect, model, settings)
                .await;
        let server = observed.unwrap_or_else(|_| unknown());
        let identity = server.identify(reply).await;
        self.write(Event::Server(identity.clone()))?;
        self.recent.identity = Some(identity);
        Ok(self.server.insert(server).clone())
    }

    /// Journals it, and gives its row with the words that changed, which are not stored.
    pub async fn follow(&mut self, heard: Overheard) -> Result<CacheRow> {
        let server = self.server(&heard).await?;
        let Overheard { request, model, allowed_tokens, is_partial, exchange, .. } = heard;
        let Exchange { started_at, wall_s, result, .. } = exchange;
        self.requests += 1;
        let transcript = Transcript::of(&request);
        // Two models share no cache.
        let runs: Vec<_> = transcript
            .fingerprints()
            .into_iter()
            .map(|(run, bytes)| (mix((run, &model)), bytes))
            .collect();
        let candidates =
            self.lineage.candidates(&runs).into_iter().map(|index| (index, &self.earlier[&index]));
        let candidates = candidates
            .filter(|(_, it)| it.model == model && it.prefilled_at <= started_at && !is_partial);
        let before = lineage::closest(candidates.collect(), |(_, it)| &it.turn, &transcript)
            .map(|(index, _)| index);
        let cached = result.as_ref().ok().and_then(|(reply, _)| reply.cached_tokens);
        let relation = self.relate(&server, &request, before, cached).await;

        let step = step(0, relation.sent.tokens, allowed_tokens);
        let mut sample =
            Sample { started_at, wall_s, ..Sample::blank(step, 1, relation.sent.clone()) };
        match result {
            Ok((mut reply, output)) => {
                plausible::sift(
                    &mut reply,
                    &sample.sent,
                    &plausible::Seen::of(&output, allowed_tokens, wall_s),
                );
                let prediction = before.map_or(Prediction::None, |_| relation.prediction);
                sample.failure = self
                    .verifier
                    .check(&sample.step, &sample.sent, prediction, &mut reply, &output)
                    .err();
                sample.reply = Some(reply);
            }
            Err(failure) => sample.failure = Some(failure),
        }
        let mut probe =
            relation.into_probe(Trial::REPLAY, row(self.requests.to_string()), &mut sample);
        let words = probe.difference.as_mut().map(|it| {
            [it.was.take(), it.now.take()].map(|text| text.map(|text| self.redactor.redact(&text)))
        });
        let failure = sample.failure.clone();
        sample.failure.iter_mut().for_each(drop_servers_words);
        sample.probe = Some(probe.clone());
        if !sample.failed_with(FailureKind::HungUp) {
            self.write(Event::Sample(Box::new(sample.clone())))?;
        }

        let mut row = self.judge(sample.clone()).unwrap_or_default();
        if let Some((difference, [was, now])) = row.difference.as_mut().zip(words) {
            (difference.was, difference.now) = (was, now);
        }
        if let Some(reply) = sample.accepted().filter(|_| !is_partial) {
            let prefilled_at =
                seconds_after(started_at, reply.client.first_token_s.unwrap_or(wall_s));
            // One that has changed may be a branch, such as a sub-agent's, beside which the other goes on.
            let replaced = before.filter(|index| {
                Transcript::of(&self.earlier[index].turn.request).parting(&transcript).is_none()
            });
            let turn = Turn::captured(request, sample.depth());
            self.remember(
                Earlier { turn, model, bytes: transcript.bytes(), prefilled_at },
                &runs,
                replaced,
            );
        }
        Ok(CacheRow { failure, ..row })
    }

    /// The server renders the two prompts only if it lost something that the messages do not explain.
    async fn relate(
        &mut self,
        server: &Server,
        request: &Request,
        before: Option<usize>,
        cached: Option<u64>,
    ) -> Relation {
        let Some(turn) = before.and_then(|index| Some(&mut self.earlier.get_mut(&index)?.turn))
        else {
            return blame::relate(server, request, None, Intent::Fresh(blame::estimate(request)))
                .await;
        };
        let estimated = blame::relate(server, request, None, Intent::Follows(turn)).await;
        if cached.is_none_or(|cached| cached + FULL_MISS / 2 > estimated.sent.expected_cache_n) {
            return estimated;
        }
        let Some(rendered) = server.render(request).await else { return estimated };
        turn.rendered = server.render(&turn.request).await;
        let seen = blame::relate(server, request, Some(&rendered), Intent::Follows(turn)).await;
        turn.rendered = None;
        seen
    }

    fn judge(&mut self, sample: Sample) -> Option<CacheRow> {
        let recent = &mut self.recent.probes;
        // The first stays, since it is the one most likely to have been cold.
        if recent.len() == RECENT_REQUESTS {
            recent.remove(1);
        }
        recent.push(sample);
        let last = self.recent.probes.last()?;
        Some(Patterns::of(self.plan.cache.as_ref()?, &self.recent).row(last, last.probe.as_ref()?))
    }

    fn remember(&mut self, latest: Earlier, runs: &[(u64, usize)], replaced: Option<usize>) {
        self.lineage.add(self.requests, runs);
        self.earlier.insert(self.requests, latest);
        let mut leaving = replaced;
        loop {
            let bytes: usize = self.earlier.values().map(|it| it.bytes).sum();
            let is_full = self.earlier.len() > MOST_CONVERSATIONS
                || (bytes > MOST_BYTES && self.earlier.len() > 1);
            let Some(index) =
                leaving.take().or(self.earlier.keys().next().copied().filter(|_| is_full))
            else {
                return;
            };
            self.earlier.remove(&index);
            self.lineage.forget(index);
        }
    }
}
