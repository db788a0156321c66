//! A server that does what a test says, for faults that a real one cannot be made to show.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use axum::serve::ListenerExt;
use futures_util::StreamExt;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::time::Instant;

/// A request that the server received.
#[derive(Clone)]
pub struct Seen {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Seen {
    pub fn is_generation(&self) -> bool {
        self.path.ends_with("/completions")
    }

    pub fn prompt(&self) -> String {
        let messages = self.body["messages"].as_array().into_iter().flatten();
        let text = messages.map(|message| message["content"].as_str().unwrap_or_default());
        text.chain(self.body["prompt"].as_str()).collect::<Vec<_>>().join("\n")
    }

    /// In GPT-2's vocabulary, which is not the one that ctxdive estimates with.
    pub fn tokens(&self) -> Vec<u32> {
        tiktoken_rs::r50k_base_singleton()
            .encode_ordinary(&format!("user\n{}\nassistant\n", self.prompt()))
    }
}

type Pieces = Box<dyn Iterator<Item = (Duration, String)> + Send>;

pub enum Answer {
    /// Each piece is sent at its time after the request arrived.
    Pieces { status: u16, headers: Vec<(&'static str, String)>, pieces: Pieces },
    /// Passes a request on to a real server.
    Forward { url: String, body: Value },
}

impl Answer {
    pub fn status(status: u16, body: impl ToString) -> Self {
        Self::Pieces {
            status,
            headers: Vec::new(),
            pieces: Box::new([(Duration::ZERO, body.to_string())].into_iter()),
        }
    }

    pub fn stream(pieces: impl Iterator<Item = (Duration, String)> + Send + 'static) -> Self {
        Self::Pieces { status: 200, headers: Vec::new(), pieces: Box::new(pieces) }
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        if let Self::Pieces { headers, .. } = &mut self {
            headers.push((name, value.to_owned()));
        }
        self
    }

    pub fn forward(seen: &Seen, server: &str) -> Self {
        Self::Forward { url: format!("{server}{}", seen.path), body: seen.body.clone() }
    }
}

/// What a healthy server with a one-prompt cache would answer, for a test to spoil.
pub struct Completion {
    pub prompt_tokens: u64,
    pub cached_tokens: Option<u64>,
    /// A token each.
    pub words: Vec<String>,
    pub finish_reason: &'static str,
    pub prefill: Duration,
    pub per_token: Duration,
    pub tokens_per_chunk: usize,
    /// Keys to set on the last chunk.
    pub extra: Value,
}

impl Completion {
    pub fn saying(self, text: &str) -> Self {
        Self {
            words: text.split_inclusive(' ').map(str::to_owned).collect(),
            finish_reason: "stop",
            ..self
        }
    }

    /// Answers a question about a planted code, as a model that reads its whole prompt would.
    pub fn reading(self, prompt: &str) -> Self {
        let Some((_, asked)) =
            prompt.rsplit_once("What is the passcode").filter(|(_, rest)| rest.len() < 64)
        else {
            return self;
        };
        let place = asked.split('?').next().unwrap();
        let code = prompt
            .split_once(&format!("The passcode{place} is "))
            .map_or("unknown", |(_, rest)| &rest[..5]);
        self.saying(&format!("It is {code}."))
    }

    /// Reports these times as llama.cpp would, to the digit, and takes at least as long.
    pub fn claiming(self, prefill_ms: f64, ms_per_token: f64) -> Self {
        let decode_ms = ms_per_token * self.words.len().saturating_sub(1) as f64;
        Self {
            extra: json!({"timings": {"prompt_ms": prefill_ms, "predicted_ms": decode_ms}}),
            prefill: Duration::from_secs_f64(prefill_ms / 1e3),
            per_token: Duration::from_secs_f64(ms_per_token / 1e3),
            ..self
        }
    }

    pub fn pieces(self) -> Vec<(Duration, String)> {
        let event = |value: Value| format!("data: {value}\n\n");
        let mut pieces =
            vec![(Duration::ZERO, event(json!({"choices": [{"delta": {"role": "assistant"}}]})))];
        let mut at = self.prefill;
        for chunk in self.words.chunks(self.tokens_per_chunk) {
            at += self.per_token * chunk.len() as u32;
            pieces.push((at, event(json!({"choices": [{"delta": {"content": chunk.concat()}}]}))));
        }
        let mut last = json!({"choices": [], "usage": {"prompt_tokens": self.prompt_tokens, "completion_tokens": self.words.len()}});
        if let Some(cached) = self.cached_tokens {
            last["usage"]["prompt_tokens_details"] = json!({"cached_tokens": cached});
        }
        last.as_object_mut().unwrap().extend(self.extra.as_object().cloned().unwrap_or_default());
        let finish =
            event(json!({"choices": [{"delta": {}, "finish_reason": self.finish_reason}]}));
        pieces.push((at, finish + &event(last) + "data: [DONE]\n\n"));
        pieces
    }

    pub fn send(self) -> Answer {
        Answer::stream(self.pieces().into_iter())
    }
}

/// Makes completions, and remembers the last prompt that was answered.
#[derive(Default)]
pub struct FakeModel {
    cached: Mutex<Vec<u32>>,
}

impl FakeModel {
    /// A prompt stays in the cache only if `script` answers it with 200.
    pub fn answer(&self, seen: &Seen, script: impl FnOnce(Completion) -> Answer) -> Answer {
        let tokens = seen.tokens();
        let shared =
            self.cached.lock().unwrap().iter().zip(&tokens).take_while(|(a, b)| a == b).count();
        let asked = seen.body["max_tokens"]
            .as_u64()
            .or(seen.body["max_completion_tokens"].as_u64())
            .unwrap_or(16);
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(tokens.len() as u64);
        let mut word = || {
            (0..5).map(|at| if at == 0 { ' ' } else { random.random_range('a'..='z') }).collect()
        };
        let answer = script(Completion {
            prompt_tokens: tokens.len() as u64,
            cached_tokens: Some(shared as u64),
            words: (0..asked).map(|_| word()).collect(),
            finish_reason: "length",
            prefill: Duration::ZERO,
            per_token: Duration::from_millis(1),
            tokens_per_chunk: 1,
            extra: Value::Null,
        });
        if matches!(answer, Answer::Pieces { status: 200, .. }) {
            *self.cached.lock().unwrap() = tokens;
        }
        answer
    }
}

pub struct Scripted {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _runtime: Runtime,
}

impl Scripted {
    pub fn start(script: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, script) = (Arc::new(Mutex::new(Vec::new())), Arc::new(script));
        let log = seen.clone();
        let handler = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let seen = Seen {
                path: uri.path().to_owned(),
                headers,
                body: serde_json::from_slice(&body).unwrap_or_default(),
            };
            log.lock().unwrap().push(seen.clone());
            respond(script(&seen)).await
        };
        let app =
            axum::Router::new().fallback(handler).layer(axum::extract::DefaultBodyLimit::disable());
        runtime.spawn(
            axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), app)
                .into_future(),
        );
        Self { url, seen, _runtime: runtime }
    }

    /// Relays to a real server, with fixed digits in each piece of text that matches `random`.
    /// Pieces that differ stay different.
    pub fn without_chance(server: &str, random: &str) -> Self {
        let (server, random) = (server.to_owned(), regex::Regex::new(random).unwrap());
        let pieces = Mutex::new(indexmap::IndexSet::new());
        Self::start(move |seen| {
            let fixed = |found: &regex::Captures| {
                let (number, _) = pieces.lock().unwrap().insert_full(found[0].to_owned());
                let (word, rest) = found[0].split_once(' ').unwrap();
                let digits = rest.trim_end_matches('.').len();
                format!("{word} {:1>digits$}{}", number + 1, &rest[digits..])
            };
            // What comes to be tokenized has been through the template, and so through here.
            let mut seen = seen.clone();
            if let Some(messages) = seen.body.get_mut("messages") {
                *messages = serde_json::from_str(&random.replace_all(&messages.to_string(), fixed))
                    .unwrap();
            }
            Answer::forward(&seen, &server)
        })
    }

    /// An OpenAI-compatible server with one model and no tokenizer. `script` answers generations.
    pub fn openai(script: impl Fn(&Seen, Completion) -> Answer + Send + Sync + 'static) -> Self {
        let model = FakeModel::default();
        Self::start(move |seen| match seen.path.as_str() {
            "/v1/models" => Answer::status(200, json!({"data": [{"id": "scripted"}]})),
            _ if seen.is_generation() => model.answer(seen, |completion| script(seen, completion)),
            _ => Answer::status(404, "Not Found"),
        })
    }

    /// A ladder with short replies.
    pub fn run(&self, flags: &str) -> super::Ran {
        super::Case::new().run(&format!("run {} --output-tokens 24 {flags}", self.url))
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn generations(&self) -> Vec<Seen> {
        self.seen().into_iter().filter(Seen::is_generation).collect()
    }
}

async fn respond(answer: Answer) -> Response {
    match answer {
        Answer::Pieces { status, headers, pieces } => {
            let began = Instant::now();
            let timed = futures_util::stream::iter(pieces).then(move |(at, text)| async move {
                if at > began.elapsed() {
                    tokio::time::sleep_until(began + at).await;
                }
                Ok::<_, Infallible>(text)
            });
            let response = headers
                .into_iter()
                .fold(Response::builder(), |response, (name, value)| response.header(name, value));
            response.status(status).body(Body::from_stream(timed)).unwrap()
        }
        Answer::Forward { url, body } => {
            let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
            let request =
                if body.is_null() { client.get(url) } else { client.post(url).json(&body) };
            let upstream = request.send().await.unwrap();
            Response::builder()
                .status(upstream.status())
                .body(Body::from_stream(upstream.bytes_stream()))
                .unwrap()
        }
    }
}
