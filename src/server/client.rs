//! One server, for the length of a visit.

use std::rc::Rc;

use super::call::{Call, Exchange, Patience};

use super::endpoint::Endpoint;
use super::http::Http;
use super::output::Output;
use super::product::{self, SlotAction, Slots};
use super::recognise;
use super::request::{Rendered, Request};

use super::wire::{self, Body, Recipient};
use crate::record::{Api, Dialect, Failure, FailureKind, Identity, Note, Reply, Requests, Variant};

/// Some hosted models refuse a lower limit on the reply.
const USUAL_LEAST_REPLY: u64 = 16;

#[derive(Clone)]
pub struct Server {
    endpoint: Endpoint,
    other_models: Option<String>,
    /// A proxy through which generations go, with the model's name there.
    route: Option<(Http, String)>,
    slots: Option<Rc<Slots>>,
    counts_exactly: bool,
}

impl Server {
    pub async fn connect(
        http: Http,
        variant: &Variant,
        settings: &Requests,
    ) -> Result<Self, Failure> {
        let mut server =
            Self::observe(http, variant.dialect, variant.model.as_deref(), settings).await?;
        if server.dialect().is_llama_cpp() {
            let claim =
                Slots::claim(&server.endpoint, variant.concurrency, variant.launch.is_some());
            server.slots = Some(Rc::new(claim.await));
        }
        Ok(server)
    }

    /// Only asks, and so leaves the server's cache as it is.
    pub async fn observe(
        http: Http,
        dialect: Option<Dialect>,
        model: Option<&str>,
        settings: &Requests,
    ) -> Result<Self, Failure> {
        let found = recognise::recognise(http, dialect, model).await?;
        let recipient = Recipient {
            lacks_v1: found.lacks_v1,
            ..Recipient::new(found.dialect, found.model, settings.clone())
        };
        let endpoint = Endpoint { http: found.http, recipient };
        // llama.cpp's router loads the model on this call.
        let patient = Endpoint { http: endpoint.http.while_loading(), ..endpoint.clone() };
        let greeting = product::tokenize(&patient, &Request::from_user("Hello")).await;
        let counts_exactly = greeting.is_ok_and(|tokens| !tokens.is_empty());
        Ok(Self {
            endpoint,
            other_models: found.others,
            route: found.route,
            slots: None,
            counts_exactly,
        })
    }

    /// One that tells nothing of itself, as it may without a key.
    pub fn unknown(http: Http, model: Option<&str>, settings: &Requests) -> Self {
        let recipient = Recipient::new(Dialect::Openai, model.map(str::to_owned), settings.clone());
        Self {
            endpoint: Endpoint { http, recipient },
            other_models: None,
            route: None,
            slots: None,
            counts_exactly: false,
        }
    }

    fn api(&self) -> Api {
        self.endpoint.recipient.settings.api
    }

    fn dialect(&self) -> Dialect {
        self.endpoint.recipient.dialect
    }

    fn body(&self, request: &Request) -> Body {
        product::body(&self.endpoint, request, self.slots.as_deref())
    }

    pub fn counts_exactly(&self) -> bool {
        self.counts_exactly
    }

    /// Whether what other clients left on the server may slow our requests.
    pub async fn company(&self) -> Option<Note> {
        self.slots.as_ref()?.company(&self.endpoint).await
    }

    /// Keeps what our earlier requests left there from crowding the next ones.
    pub async fn clear_own(&self) {
        if let Some(slots) = &self.slots {
            slots.clear_own(&self.endpoint).await;
        }
    }

    /// Clears away what a later visit could not.
    pub async fn leave(&self) {
        if let Some(slots) = &self.slots {
            slots.leave(&self.endpoint).await;
        }
    }

    /// A part of someone else's request that this server would not get.
    pub fn left_out(&self, request: &Request) -> Option<&'static str> {
        wire::left_out(&self.endpoint.recipient, request)
    }

    /// The longest reply that the request allows, once `--extra-body` has had its say.
    pub fn allowed_tokens(&self, request: &Request) -> u64 {
        self.endpoint.recipient.allowed_tokens(request)
    }

    /// `first` is the server's first reply.
    pub async fn identify(&self, first: &Reply) -> Identity {
        let facts = product::describe(&self.endpoint).await;
        // A path would put the user's folders into every report.
        let without_folders = |model: String| match model.rsplit_once(['/', '\\']) {
            Some((_, name)) if model.starts_with(['/', '.', '~']) || model.contains('\\') => {
                name.to_owned()
            }
            _ => model,
        };
        Identity {
            dialect: self.dialect(),
            build: facts
                .build
                .map(|build| self.endpoint.http.clean(&build))
                .or(first.fingerprint.clone()),
            model: facts.model.map(|model| self.endpoint.http.clean(&without_folders(model))),
            counts_exactly: self.counts_exactly,
            dropped_fields: self.endpoint.recipient.refused_fields.clone(),
            ..facts
        }
    }

    /// The model and the build as a reply names them. A gateway's fingerprint may differ from one
    /// replica to the next.
    pub fn names_in(&self, reply: &Reply, output: &Output) -> [Option<String>; 2] {
        let model = output.model.as_ref().map(|model| self.endpoint.http.clean(model));
        [model, reply.fingerprint.clone().filter(|_| self.dialect() != Dialect::Openai)]
    }

    pub async fn tokenize(&self, request: &Request) -> Result<Vec<u32>, Failure> {
        product::tokenize(&self.endpoint, request).await
    }

    /// None where the server cannot show it.
    pub async fn render(&self, request: &Request) -> Option<Rendered> {
        if self.counts_exactly && !self.endpoint.recipient.api(request).is_converted() {
            product::render(&self.endpoint, request).await.ok()
        } else {
            None
        }
    }

    /// The text with which a completion shares the cached prefix of the run's prompts. None where the
    /// server does not show its template.
    pub async fn template_before_user(&self) -> Option<String> {
        const MARK: &str = "ctxdive-mark";
        if self.api() == Api::Completion {
            return Some(String::new());
        }
        let request = Request { api: Some(Api::Chat), max_tokens: 1, ..Request::from_user(MARK) };
        let before_mark = |text: String| Some(text.split_once(MARK)?.0.to_owned());
        if self.dialect() == Dialect::Ollama {
            return before_mark(product::templated_by_ollama(&self.endpoint, &request).await?);
        }
        let chat = self.render(&request).await?;
        let plain = Request { api: Some(Api::Completion), ..Request::from_user(&chat.text) };
        // A completion gets its own start token.
        let text = match self.tokenize(&plain).await.ok()?.len() > chat.tokens.len() {
            true => self.detokenize(chat.tokens.get(1..)?).await?,
            false => chat.text,
        };
        before_mark(text)
    }

    pub async fn detokenize(&self, tokens: &[u32]) -> Option<String> {
        product::detokenize(&self.endpoint, tokens).await.ok()
    }

    /// Whether requests can have an isolation.
    pub fn can_isolate(&self) -> bool {
        !self.api().is_converted()
            && matches!(
                self.dialect(),
                Dialect::LlamaCpp | Dialect::IkLlamaCpp | Dialect::Vllm | Dialect::Sglang
            )
    }

    /// On the first stream's slot. Gives the bytes that were written or read.
    pub async fn act_on_slot(&self, action: SlotAction) -> Result<Option<u64>, Failure> {
        let slots = self
            .slots
            .as_ref()
            .filter(|_| self.api() != Api::Messages)
            .ok_or(Failure::other("only llama.cpp saves slots"))?;
        slots.act(&self.endpoint, action).await
    }

    /// With no other request of ours running, whatever else the server does is someone else's, and
    /// what its counters gain can be ours.
    pub async fn alone(&self, sending: impl Future<Output = Vec<Exchange>>) -> Vec<Exchange> {
        let was_busy = product::is_busy(&self.endpoint).await;
        let meters = product::read_meters(&self.endpoint).await;
        let mut exchanges = sending.await;
        if let [Exchange { result: Ok((reply, _)), .. }] = &mut exchanges[..] {
            reply.shared = was_busy;
            if let Some(slots) =
                self.slots.as_ref().filter(|_| self.api() == Api::Messages && !was_busy)
            {
                slots.adopt_latest(&self.endpoint).await;
            }
            if let Some(meters) = meters {
                meters.complete(&self.endpoint.http, reply).await;
            }
        }
        exchanges
    }

    pub fn call(&self, request: &Request, patience: Patience) -> Call {
        let mut body = self.body(request);
        let http = self.route.as_ref().map_or(&self.endpoint.http, |(http, _)| http).clone();
        body.required
            .extend(self.route.as_ref().map(|(_, model)| ("model".into(), model.as_str().into())));
        Call {
            url: http.url(&body.path),
            body: self.endpoint.recipient.seal(body).to_string().into(),
            http,
            max_tokens: self.allowed_tokens(request),
            patience,
            other_models: self.other_models.clone(),
        }
    }

    /// Changes whatever `failure` may be about in all requests to come. False if nothing is left to try.
    pub async fn adapt_to(&mut self, request: &Request, failure: &Failure) -> bool {
        if failure.http_status == Some(404) {
            return self.finds_base_without_v1(request).await;
        }
        let recipient = &self.endpoint.recipient;
        let may_be_too_short =
            failure.is_refusal && recipient.reply_limit(request) < USUAL_LEAST_REPLY;
        let names_the_limit = failure.message.contains(&USUAL_LEAST_REPLY.to_string())
            && failure.message.contains("tokens");
        if !(may_be_too_short && names_the_limit) {
            if self.drop_field_blamed_by(request, failure) {
                return true;
            }
            // If none of the fields was the cause, they are all wanted again.
            self.endpoint.recipient.refused_fields.retain(|_| !may_be_too_short);
        }
        if may_be_too_short {
            self.endpoint.recipient.least_reply = USUAL_LEAST_REPLY;
        }
        may_be_too_short
    }

    /// For a gateway that lists no models. An empty body is refused wherever there is something.
    async fn finds_base_without_v1(&mut self, request: &Request) -> bool {
        let Endpoint { http, recipient } = &mut self.endpoint;
        if recipient.lacks_v1 || recipient.dialect != Dialect::Openai {
            return false;
        }
        let answer = http
            .fetch(http.url(recipient.api(request).path()), Some(&recipient.model_field().into()))
            .await;
        recipient.lacks_v1 = answer.map_or_else(|failure| failure.is_refusal, |_| true);
        recipient.lacks_v1
    }

    fn drop_field_blamed_by(&mut self, request: &Request, failure: &Failure) -> bool {
        if failure.kind != FailureKind::Other
            || !matches!(failure.http_status, Some(400 | 422 | 500) | None)
        {
            return false;
        }
        let optional = self.body(request).optional;
        let recipient = &mut self.endpoint.recipient;
        let sent: Vec<_> =
            optional.keys().map(String::as_str).filter(|name| !recipient.refused(name)).collect();
        let mut blamed: Vec<_> =
            sent.iter().copied().filter(|name| failure.message.contains(name)).collect();
        if failure.message.contains("max_completion_tokens") && !recipient.refused("max_tokens") {
            blamed.push("max_tokens");
        }
        // With no name to go by, fields go one at a time, the least standard first.
        if blamed.is_empty() && matches!(failure.http_status, Some(400 | 422)) {
            blamed.extend(sent.last());
        }
        recipient.refused_fields.extend(blamed.iter().map(|&name| name.to_owned()));
        !blamed.is_empty()
    }
}
