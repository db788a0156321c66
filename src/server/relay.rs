//! Passes a client's traffic on to one server unchanged, and hands a copy of each generation aside.
//!
//! Nothing on the way waits for whoever reads the copies: one that finds no room is dropped.

use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{
    CONNECTION, CONTENT_ENCODING, CONTENT_TYPE, HOST, TRANSFER_ENCODING, UPGRADE,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use hyper_util::rt::TokioIo;
use reqwest::{Certificate, Client, Url};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::http;
use crate::record::Api;

/// A larger request or reply is passed on, but not kept.
pub const MOST_BYTES: usize = 64 << 20;
/// For the copies that wait to be read.
const WAITING_BYTES: usize = 128 << 20;
const WAITING_COPIES: usize = 1024;
/// Less than servers keep an idle connection open.
const IDLE: Duration = Duration::from_secs(2);

/// One generation as it passed.
pub struct Passed {
    pub api: Api,
    pub path: String,
    pub started_at: DateTime<Utc>,
    pub wall_s: f64,
    pub request: Content,
    /// None if the client hung up first, or the server could not be reached.
    pub status: Option<u16>,
    pub response: Content,
    /// When each piece of the response came, and where it ends.
    pub pieces: Vec<(f64, usize)>,
    pub broke: Option<String>,
    _room: Option<OwnedSemaphorePermit>,
}

#[derive(Default)]
pub struct Content {
    pub encoding: Option<String>,
    pub bytes: Vec<u8>,
}

impl Content {
    fn new(headers: &HeaderMap) -> Self {
        let encoding = headers
            .get(CONTENT_ENCODING)
            .map(|it| String::from_utf8_lossy(it.as_bytes()).to_lowercase());
        Self { encoding, bytes: Vec::new() }
    }

    fn keep(&mut self, piece: &[u8]) -> bool {
        let has_room = self.bytes.len() <= MOST_BYTES;
        self.bytes.extend_from_slice(if has_room { piece } else { &[] });
        has_room
    }
}

pub struct Relay {
    client: Client,
    root: Url,
    is_on_loopback: bool,
    copies: mpsc::Sender<Passed>,
    room: Arc<Semaphore>,
    /// Generations that passed without a copy.
    pub unseen: AtomicUsize,
}

/// Hands its copy over when the last part of the exchange lets go of it, however that ended.
struct Tap {
    relay: Arc<Relay>,
    began: Instant,
    passed: Mutex<Option<Passed>>,
}

impl Tap {
    fn note(tap: &Option<Arc<Self>>, change: impl FnOnce(&mut Passed, f64)) {
        let Some(tap) = tap else { return };
        if let Some(passed) = &mut *tap.passed.lock().unwrap_or_else(PoisonError::into_inner) {
            change(passed, tap.began.elapsed().as_secs_f64());
        }
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        let Some(passed) = self.passed.get_mut().ok().and_then(Option::take) else { return };
        let bytes = passed.request.bytes.len() + passed.response.bytes.len();
        let room = self.relay.room.clone().try_acquire_many_owned(bytes as u32).ok();
        let wall_s = self.began.elapsed().as_secs_f64();
        if room.is_none()
            || self.relay.copies.try_send(Passed { wall_s, _room: room, ..passed }).is_err()
        {
            self.relay.unseen.fetch_add(1, Ordering::Relaxed);
        }
    }
}

impl Relay {
    /// Serves on the runtime's own thread until that ends.
    pub fn start(
        listener: TcpListener,
        root: Url,
        certificates: &[Certificate],
    ) -> anyhow::Result<(Arc<Self>, mpsc::Receiver<Passed>)> {
        let (copies, receiver) = mpsc::channel(WAITING_COPIES);
        let relay = Arc::new(Self {
            client: http::builder(&root, certificates).pool_idle_timeout(IDLE).build()?,
            root,
            is_on_loopback: listener.local_addr()?.ip().is_loopback(),
            copies,
            room: Arc::new(Semaphore::new(WAITING_BYTES)),
            unseen: AtomicUsize::new(0),
        });
        let app = axum::Router::new().fallback(pass_on).with_state(relay.clone());
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, app).into_future());
        Ok((relay, receiver))
    }

    /// A web page can have its own name resolve to loopback, and the server would see only ours.
    fn may_answer(&self, headers: &HeaderMap) -> bool {
        let named = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let is_public = |host: &str| {
            let is_local =
                [".localhost", ".internal", ".local"].iter().any(|ending| host.ends_with(ending));
            host.contains('.')
                && !is_local
                && host.trim_matches(['[', ']']).parse::<IpAddr>().is_err()
        };
        !self.is_on_loopback || !named.is_some_and(|it| is_public(it.host()))
    }
}

fn refusal(status: StatusCode, message: &str) -> Response {
    let body =
        json!({"error": {"type": "api_error", "message": format!("ctxdive watch: {message}")}});
    (status, [(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

/// Without those that describe one connection, unless that is about to be handed over.
fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    let own = [
        HOST.as_str(),
        TRANSFER_ENCODING.as_str(),
        "keep-alive",
        "proxy-connection",
        "proxy-authorization",
        "expect",
    ];
    for name in
        own.into_iter().chain((!headers.contains_key(UPGRADE)).then_some(CONNECTION.as_str()))
    {
        headers.remove(name);
    }
    headers
}

async fn pass_on(State(relay): State<Arc<Relay>>, mut request: Request) -> Response {
    if !relay.may_answer(request.headers()) || request.method() == Method::CONNECT {
        return refusal(
            StatusCode::FORBIDDEN,
            "use the address that it printed, and not as a proxy",
        );
    }
    let upgrade = request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(&mut request));
    let (head, body) = request.into_parts();
    // Only the path comes from the client, so no request can name another host.
    let mut url = relay.root.clone();
    url.set_path(&format!("{}{}", relay.root.path().trim_end_matches('/'), head.uri.path()));
    url.set_query(head.uri.query());

    let api = Api::at(head.uri.path()).filter(|&api| api != Api::Completion);
    let tap = api.filter(|_| head.method == Method::POST).map(|api| {
        let passed = Passed {
            api,
            path: head.uri.path().to_owned(),
            started_at: Utc::now(),
            wall_s: 0.0,
            request: Content::new(&head.headers),
            status: None,
            response: Content::default(),
            pieces: Vec::new(),
            broke: None,
            _room: None,
        };
        Arc::new(Tap {
            relay: relay.clone(),
            began: Instant::now(),
            passed: Mutex::new(Some(passed)),
        })
    });
    let mut outgoing = relay.client.request(head.method, url).headers(end_to_end(head.headers));
    if !body.is_end_stream() {
        let tap = tap.clone();
        let copied = body
            .into_data_stream()
            .inspect_ok(move |piece| Tap::note(&tap, |it, _| _ = it.request.keep(piece)));
        outgoing = outgoing.body(reqwest::Body::wrap_stream(copied));
    }
    let answer = match outgoing.send().await {
        Ok(answer) => answer,
        Err(error) => {
            let message = format!(
                "no answer from {}: {}",
                relay.root.origin().ascii_serialization(),
                http::causes(error)
            );
            Tap::note(&tap, |it, _| it.broke = Some(message.clone()));
            return refusal(StatusCode::BAD_GATEWAY, &message);
        }
    };
    let (status, headers) = (answer.status(), end_to_end(answer.headers().clone()));
    Tap::note(&tap, |it, _| {
        (it.status, it.response) = (Some(status.as_u16()), Content::new(&headers))
    });
    let body = match upgrade.filter(|_| status == StatusCode::SWITCHING_PROTOCOLS) {
        Some(client) => {
            relay.unseen.fetch_add(usize::from(api.is_some()), Ordering::Relaxed);
            tokio::spawn(async move {
                let (mut server, client) = (answer.upgrade().await.ok()?, client.await.ok()?);
                tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await.ok()
            });
            Body::empty()
        }
        None => Body::from_stream(futures_util::StreamExt::inspect(
            answer.bytes_stream(),
            move |piece| {
                Tap::note(&tap, |it, seconds| match piece {
                    Ok(piece) if it.response.keep(piece) => {
                        it.pieces.push((seconds, it.response.bytes.len()))
                    }
                    Ok(_) => {}
                    Err(_) => it.broke = Some("the server broke the connection".into()),
                });
            },
        )),
    };
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}
