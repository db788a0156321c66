//! A server that does no work, so that all the time taken is the client's.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::http;

#[derive(Clone, Copy, Default)]
pub struct Script {
    /// Passes for llama.cpp, tokenizer included.
    pub counts: bool,
    pub per_token: Duration,
    /// The conversations that it keeps cached.
    pub holds: usize,
    /// Once in each long reply.
    pub stall: Duration,
}

pub struct Server {
    pub port: u16,
    /// When each generation was asked for.
    pub asked_at: Arc<Mutex<Vec<Instant>>>,
    /// Spent in answering, which a benchmark may leave out.
    pub busy: Arc<Mutex<Duration>>,
    /// Of each reply with a stall, as it was sent.
    pub longest_gaps: Arc<Mutex<Vec<Duration>>>,
}

const STALLS_AT: u64 = 16;

/// Each conversation's opening and tokens, the latest last.
#[derive(Default)]
struct Cache(Mutex<Vec<(String, usize)>>);

impl Cache {
    fn swap(&self, prompt: &str, tokens: usize, holds: usize) -> usize {
        let (mut held, opening) =
            (self.0.lock().expect("no holder panics"), prompt.lines().next().unwrap_or_default());
        let before = held.iter().position(|it| it.0 == opening).map_or(0, |at| held.remove(at).1);
        held.push((opening.to_owned(), tokens));
        let excess = held.len().saturating_sub(holds);
        held.drain(..excess);
        before.min(tokens)
    }
}

pub fn start(script: Script) -> io::Result<Server> {
    let (asked_at, busy) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Duration::ZERO)));
    let (cache, longest_gaps) = (Cache::default(), Arc::new(Mutex::new(Vec::new())));
    let (log, spent, gaps) = (asked_at.clone(), busy.clone(), longest_gaps.clone());
    let port = http::serve(move |path, body, socket| {
        let began = Instant::now();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let answer = match path {
            "/v1/models" => json!({"data": [{"id": "instant"}]}).to_string(),
            "/props" if script.counts => {
                json!({"build_info": "instant", "total_slots": 64}).to_string()
            }
            "/slots" => json!(vec![json!({}); 64]).to_string(),
            "/apply-template" => json!({"prompt": rendered(&body)}).to_string(),
            "/tokenize" => format!(
                "{{\"tokens\":{:?}}}",
                tokens(body["content"].as_str().unwrap_or_default()).collect::<Vec<_>>()
            ),
            "/v1/chat/completions" => {
                log.lock().expect("no holder panics").push(began);
                let (end, stalled) = generate(script, &cache, &body, socket)?;
                gaps.lock().expect("no holder panics").extend(stalled);
                end
            }
            _ => "{}".into(),
        };
        *spent.lock().expect("no holder panics") += began.elapsed();
        socket.write_all(answer.as_bytes())
    })?;
    Ok(Server { port, asked_at, busy, longest_gaps })
}

fn rendered(body: &Value) -> String {
    let messages = body["messages"].as_array().into_iter().flatten();
    messages
        .flat_map(|message| [message["content"].as_str().unwrap_or_default(), "\nnext\n"])
        .collect()
}

/// A word is a token for each six bytes, which comes close to a real vocabulary at no cost.
fn tokens(text: &str) -> impl Iterator<Item = u32> {
    let pieces =
        text.as_bytes().split_inclusive(u8::is_ascii_whitespace).flat_map(|word| word.chunks(6));
    pieces.map(|piece| piece.iter().fold(0_u32, |id, &byte| (id * 31 + u32::from(byte)) % 50_021))
}

/// Streams the tokens. Gives the end of the stream, and the longest gap if there was a stall.
fn generate(
    script: Script,
    cache: &Cache,
    body: &Value,
    socket: &mut TcpStream,
) -> io::Result<(String, Option<Duration>)> {
    let prompt = rendered(body);
    let (depth, wanted) = (tokens(&prompt).count(), body["max_tokens"].as_u64().unwrap_or(1));
    let (cached, began) = (cache.swap(&prompt, depth, script.holds), Instant::now());
    let mut sent_at = Vec::new();
    for token in 1..=wanted {
        let stall = if token >= STALLS_AT { script.stall } else { Duration::ZERO };
        sleep((script.per_token * token as u32 + stall).saturating_sub(began.elapsed()));
        sent_at.push(Instant::now());
        socket.write_all(
            format!("data: {{\"choices\":[{{\"delta\":{{\"content\":\" w{token:04}\"}}}}]}}\n\n")
                .as_bytes(),
        )?;
    }
    let usage = json!({"prompt_tokens": depth, "completion_tokens": wanted, "prompt_tokens_details": {"cached_tokens": cached}});
    let end = json!({"choices": [{"finish_reason": "length"}], "usage": usage});
    let longest = sent_at.array_windows().map(|[before, next]| *next - *before).max();
    Ok((format!("data: {end}\n\ndata: [DONE]\n\n"), longest.filter(|_| wanted >= STALLS_AT)))
}
