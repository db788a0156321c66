//! Talks to an LLM server. A request gives one reply or one typed failure.

mod dialect;
mod framing;
mod http;
mod json;
pub mod launch;
mod meters;
mod open_files;
mod output;
mod recognise;
mod refusal;
mod request;
mod stream;

use std::rc::Rc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde_json::{Map, Value};

pub use dialect::SlotAction;
pub use http::{Http, is_loopback};
pub use open_files::make_room_for;
pub use output::Output;
pub use recognise::is_self_hosted;
pub use request::{Isolation, Rendered, Request, user_message};
pub use stream::Progress;

use crate::record::{
    Dialect, Failure, FailureKind, Identity, Note, Reply, Requests, Retry, Variant,
};
use meters::Meters;

#[derive(Clone)]
pub struct Server {
    http: Http,
    dialect: Dialect,
    model: Option<String>,
    other_models: Option<String>,
    settings: Requests,
    slots: Option<Rc<dialect::Slots>>,
    counts_exactly: bool,
    refused_fields: Vec<String>,
}

/// How long a request may show no progress, before its first token and after.
#[derive(Clone, Copy)]
pub struct Patience {
    pub prefill: Duration,
    pub decode: Duration,
}

pub struct Exchange {
    pub started_at: DateTime<Utc>,
    /// Of the last try alone.
    pub wall_s: f64,
    pub retries: Vec<Retry>,
    pub result: Result<(Reply, Output), Failure>,
}

impl Server {
    pub async fn connect(
        http: Http,
        variant: &Variant,
        settings: &Requests,
    ) -> Result<Self, Failure> {
        let found = recognise::recognise(http, variant.dialect, variant.model.as_deref()).await?;
        let mut server = Self {
            http: found.http,
            dialect: found.dialect,
            model: found.model,
            other_models: found.others,
            settings: settings.clone(),
            slots: None,
            counts_exactly: false,
            refused_fields: Vec::new(),
        };
        // llama.cpp's router loads the model on this call.
        let patient = Self { http: server.http.while_loading(), ..server.clone() };
        let greeting = patient.tokenize(&Request::from_user("Hello")).await;
        server.counts_exactly = greeting.is_ok_and(|tokens| !tokens.is_empty());
        if server.dialect.is_llama_cpp() {
            let slots =
                dialect::Slots::claim(&server, variant.concurrency, variant.launch.is_some());
            server.slots = Some(Rc::new(slots.await));
        }
        Ok(server)
    }

    pub fn counts_exactly(&self) -> bool {
        self.counts_exactly
    }

    /// Whether what other clients left on the server may slow our requests.
    pub async fn company(&self) -> Option<Note> {
        self.slots.as_ref()?.company(self).await
    }

    /// Clears away what a later visit could not.
    pub async fn leave(&self) {
        if let Some(slots) = &self.slots {
            slots.leave(self).await;
        }
    }

    /// A part of someone else's request that this server would not get.
    pub fn left_out(&self, request: &Request) -> Option<&'static str> {
        dialect::left_out(self.dialect, request)
    }

    /// The longest reply that the request allows, once `--extra-body` has had its say.
    pub fn allowed_tokens(&self, request: &Request) -> u64 {
        let extra = Value::from(self.settings.extra_body.clone());
        let places =
            ["/max_tokens", "/max_completion_tokens", "/n_predict", "/options/num_predict"];
        // A null or a negative number lifts the limit.
        let given = places.iter().find_map(|place| extra.pointer(place));
        given.map_or(request.max_tokens, |limit| {
            limit.as_u64().unwrap_or(u32::MAX.into()).min(u32::MAX.into())
        })
    }

    /// `first` is the server's first reply.
    pub async fn identify(&self, first: &Reply) -> Identity {
        let facts = dialect::describe(self).await;
        // A path would put the user's folders into every report.
        let without_folders = |model: String| match model.rsplit_once(['/', '\\']) {
            Some((_, name)) if model.starts_with(['/', '.', '~']) || model.contains('\\') => {
                name.to_owned()
            }
            _ => model,
        };
        Identity {
            dialect: self.dialect,
            build: facts.build.map(|build| self.http.clean(&build)).or(first.fingerprint.clone()),
            model: facts.model.map(|model| self.http.clean(&without_folders(model))),
            counts_exactly: self.counts_exactly,
            dropped_fields: self.refused_fields.clone(),
            ..facts
        }
    }

    /// The model and the build as a reply names them. A gateway's fingerprint may differ from one
    /// replica to the next.
    pub fn names_in(&self, reply: &Reply, output: &Output) -> [Option<String>; 2] {
        let model = output.model.as_ref().map(|model| self.http.clean(model));
        [model, reply.fingerprint.clone().filter(|_| self.dialect != Dialect::Openai)]
    }

    pub async fn tokenize(&self, request: &Request) -> Result<Vec<u32>, Failure> {
        dialect::tokenize(self, request).await
    }

    /// None where the server cannot show it.
    pub async fn render(&self, request: &Request) -> Option<Rendered> {
        if self.counts_exactly { dialect::render(self, request).await.ok() } else { None }
    }

    pub async fn detokenize(&self, tokens: &[u32]) -> Option<String> {
        dialect::detokenize(self, tokens).await.ok()
    }

    /// Whether requests can have an [`Isolation`].
    pub fn can_isolate(&self) -> bool {
        matches!(
            self.dialect,
            Dialect::LlamaCpp | Dialect::IkLlamaCpp | Dialect::Vllm | Dialect::Sglang
        )
    }

    /// On the first stream's slot. Gives the bytes that were written or read.
    pub async fn act_on_slot(&self, action: SlotAction) -> Result<Option<u64>, Failure> {
        let slots = self.slots.as_ref().ok_or(Failure::other("only llama.cpp saves slots"))?;
        slots.act(self, action).await
    }

    /// With no other request of ours running, whatever else the server does is someone else's, and
    /// what its counters gain can be ours.
    pub async fn generate_alone(
        &self,
        request: &Request,
        patience: Patience,
        watch: &dyn Fn(Progress),
    ) -> Exchange {
        let was_busy = dialect::is_busy(self).await;
        let meters = match dialect::meter_names(self.dialect) {
            Some(names) => Meters::read(&self.http, names).await,
            None => None,
        };
        let mut exchange = self.generate(request, patience, watch).await;
        if let Ok((reply, _)) = &mut exchange.result {
            reply.shared = was_busy;
            if let Some(meters) = meters {
                meters.complete(&self.http, reply).await;
            }
        }
        exchange
    }

    pub async fn generate(
        &self,
        request: &Request,
        patience: Patience,
        watch: &dyn Fn(Progress),
    ) -> Exchange {
        let dialect::Wire { path, mut required, optional } = dialect::wire(self, request);
        required.extend(optional.into_iter().filter(|(name, _)| !self.refused(name)));
        let body = self.with_extra_body(required);

        let (mut began, mut retries) = (Instant::now(), Vec::new());
        let result = match self
            .http
            .open(self.http.url(path), Some(&body), patience.prefill, &mut retries)
            .await
        {
            Ok(opened) => {
                began = opened.sent;
                stream::read(self, request, opened, patience, watch).await
            }
            Err(mut failure) => {
                let others =
                    self.other_models.as_ref().filter(|_| failure.http_status == Some(404));
                failure
                    .message
                    .extend(others.map(|lines| format!("; the server lists these models:{lines}")));
                Err(failure)
            }
        };
        let (wall, ended_at) = (began.elapsed(), Utc::now());

        Exchange { started_at: ended_at - wall, wall_s: wall.as_secs_f64(), retries, result }
    }

    /// Stops sending an optional field that `failure` may be about. False if there is none left.
    pub fn drop_field_blamed_by(&mut self, request: &Request, failure: &Failure) -> bool {
        if failure.kind != FailureKind::Other
            || !matches!(failure.http_status, Some(400 | 422 | 500) | None)
        {
            return false;
        }
        let optional = dialect::wire(self, request).optional;
        let sent: Vec<_> =
            optional.keys().map(String::as_str).filter(|name| !self.refused(name)).collect();
        let mut blamed: Vec<_> =
            sent.iter().copied().filter(|name| failure.message.contains(name)).collect();
        if failure.message.contains("max_completion_tokens") && !self.refused("max_tokens") {
            blamed.push("max_tokens");
        }
        // With no name to go by, fields go one at a time, the least standard first.
        if blamed.is_empty() && matches!(failure.http_status, Some(400 | 422)) {
            blamed.extend(sent.last());
        }
        self.refused_fields.extend(blamed.iter().map(|&name| name.to_owned()));
        !blamed.is_empty()
    }

    fn refused(&self, field: &str) -> bool {
        self.refused_fields.iter().any(|refused| refused == field)
    }

    fn with_extra_body(&self, mut body: Map<String, Value>) -> Value {
        merge(&mut body, &self.settings.extra_body);
        Value::Object(body)
    }
}

/// Objects merge, so that one of Ollama's `options` can be set without losing the rest. Null removes.
fn merge(body: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (name, value) in extra {
        match (body.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(extra)) => merge(inner, extra),
            (_, Value::Null) => drop(body.shift_remove(name)),
            _ => drop(body.insert(name.clone(), value.clone())),
        }
    }
}
