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
}

pub struct Server {
    pub port: u16,
    /// When each generation was asked for.
    pub asked_at: Arc<Mutex<Vec<Instant>>>,
    /// Spent in answering, which a benchmark may leave out.
    pub busy: Arc<Mutex<Duration>>,
}

pub fn start(script: Script) -> io::Result<Server> {
    let (asked_at, busy) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Duration::ZERO)));
    let (log, spent) = (asked_at.clone(), busy.clone());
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
                generate(script, &body, socket)?
            }
            _ => "{}".into(),
        };
        *spent.lock().expect("no holder panics") += began.elapsed();
        socket.write_all(answer.as_bytes())
    })?;
    Ok(Server { port, asked_at, busy })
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

/// Streams the tokens, and gives the end of the stream.
fn generate(script: Script, body: &Value, socket: &mut TcpStream) -> io::Result<String> {
    let (depth, wanted) =
        (tokens(&rendered(body)).count(), body["max_tokens"].as_u64().unwrap_or(1));
    let began = Instant::now();
    for token in 1..=wanted {
        sleep((script.per_token * token as u32).saturating_sub(began.elapsed()));
        socket.write_all(
            format!("data: {{\"choices\":[{{\"delta\":{{\"content\":\" w{token:04}\"}}}}]}}\n\n")
                .as_bytes(),
        )?;
    }
    let usage = json!({"prompt_tokens": depth, "completion_tokens": wanted, "prompt_tokens_details": {"cached_tokens": 0}});
    Ok(format!(
        "data: {}\n\ndata: [DONE]\n\n",
        json!({"choices": [{"finish_reason": "length"}], "usage": usage})
    ))
}
