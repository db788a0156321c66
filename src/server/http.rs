//! HTTP to one origin, with nothing between us and the server that could bend a measurement.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use reqwest::header::{
    AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, LOCATION, RETRY_AFTER,
};
use reqwest::{Body, Certificate, Client, ClientBuilder, Response, Url, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::{json, refusal};
use crate::record::{Failure, FailureKind, Retry};
use crate::secrets::{Redactor, is_secret_name};
use crate::{text, waiting};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const PORT_PATIENCE: Duration = Duration::from_secs(2);
const MAX_RETRIES: usize = 5;
/// For calls other than generations.
const SIDE_CALL_PATIENCE: Duration = Duration::from_secs(120);
/// For a `Retry-After`, and for a call that may have to start a server or load a model first.
const LOADING_PATIENCE: Duration = Duration::from_secs(15 * 60);
const LOADING_POLL: Duration = Duration::from_millis(250);
const MAX_BODY_BYTES: usize = 64 << 20;
/// Counters take far more memory once they are parsed.
const MAX_TEXT_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Http {
    client: Client,
    root: Url,
    redactor: Redactor,
    sends_a_key: bool,
    /// How long anything but a generation may take.
    patience: Duration,
    loading_patience: Duration,
    /// After a 429 or 503.
    most_retries: usize,
    /// Whether anyone waits for its answers, and should be told of a slow one.
    is_awaited: bool,
}

/// A response with a status of success, its body still to come.
pub struct Opened {
    pub response: Response,
    /// When the body began to leave, so that connecting is not charged to the server.
    pub sent: Instant,
}

impl Http {
    /// `time_out` bounds every wait but a generation's.
    pub fn new(
        root: Url,
        headers: HeaderMap,
        certificates: &[Certificate],
        redactor: Redactor,
        time_out: Option<Duration>,
    ) -> Result<Self, Failure> {
        let sends_a_key = !root.username().is_empty()
            || headers.keys().any(|name| name == AUTHORIZATION || is_secret_name(name.as_str()));
        let client = builder(&root, certificates)
            .user_agent(concat!("ctxdive/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            // Servers close idle connections at any moment; a fresh one never loses that race.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| Failure::other(causes(error)))?;
        let [patience, loading_patience] =
            [SIDE_CALL_PATIENCE, LOADING_PATIENCE].map(|usual| time_out.unwrap_or(usual));
        Ok(Self {
            client,
            root,
            redactor,
            sends_a_key,
            patience,
            loading_patience,
            most_retries: MAX_RETRIES,
            is_awaited: true,
        })
    }

    pub fn in_the_background(self) -> Self {
        Self { is_awaited: false, ..self }
    }

    /// Where being turned away is the result.
    pub fn without_retries(self) -> Self {
        Self { most_retries: 0, ..self }
    }

    /// For calls that may make the server load a model first.
    pub fn while_loading(&self) -> Self {
        Self { patience: self.loading_patience, ..self.clone() }
    }

    pub fn root(&self) -> &Url {
        &self.root
    }

    /// The same origin under a longer prefix.
    pub fn under(&self, prefix: &str) -> Self {
        Self { root: self.url(prefix), ..self.clone() }
    }

    pub fn url(&self, path: &str) -> Url {
        let mut url = self.root.clone();
        url.set_path(&format!("{}{path}", self.root.path().trim_end_matches('/')));
        url
    }

    pub fn clean(&self, foreign: &str) -> String {
        self.redactor.clean(foreign)
    }

    pub fn refusal(&self, status: u16, path: &str, body: &[u8]) -> Failure {
        let body = String::from_utf8_lossy(body);
        let mut failure = refusal::classify(Some((status, path)), &body, |words| self.clean(words));
        if failure.kind == FailureKind::Unauthorized {
            let advice = refusal::key_advice(self.sends_a_key);
            failure.message = format!("{}; {advice}", failure.message.trim_end_matches('.'));
        }
        failure
    }

    /// Sends a GET, or a POST if there is a body, and waits out a 429 or 503.
    pub async fn open(
        &self,
        url: Url,
        body: Option<Bytes>,
        patience: Duration,
        retries: &mut Vec<Retry>,
    ) -> Result<Opened, Failure> {
        let mut loading = None;
        loop {
            let Opened { response, sent } = timeout(patience, self.send(url.clone(), body.clone()))
                .await
                .map_err(|_| stalled(patience))??;
            let status = response.status();
            if status.is_success() {
                return Ok(Opened { response, sent });
            }
            if let Some(target) =
                response.headers().get(LOCATION).filter(|_| status.is_redirection())
            {
                let target = self.clean(target.to_str().unwrap_or_default());
                let message = format!(
                    "the server redirects to {target}; redirects are not followed, so give that \
                     URL"
                );
                return Err(Failure {
                    http_status: Some(status.as_u16()),
                    ..Failure::other(message)
                });
            }
            let asked_wait = retry_after(response.headers());
            let content = self.read(response).await.unwrap_or_default();
            let failure = self.refusal(status.as_u16(), url.path(), &content);
            if status == 503 && failure.message.contains("Loading model") {
                let wait =
                    loading.get_or_insert_with(|| waiting::begin("the server to load its model"));
                if wait.since.elapsed() >= self.loading_patience {
                    return Err(self.gave_up(failure, "it was still loading"));
                }
                sleep(LOADING_POLL).await;
                continue;
            }
            if !matches!(status.as_u16(), 429 | 503) || retries.len() >= self.most_retries {
                return Err(failure);
            }
            let wait = asked_wait
                .unwrap_or(Duration::from_secs(1 << retries.len()).min(self.loading_patience));
            let shown = text::duration(wait.as_secs_f64());
            if wait > self.loading_patience {
                return Err(self.gave_up(failure, &format!("it asks for a wait of {shown}")));
            }
            retries.push(Retry { http_status: status.as_u16(), waited_s: wait.as_secs_f64() });
            let _wait = waiting::begin(format!("{shown} to pass after HTTP {}", status.as_u16()));
            sleep(wait).await;
        }
    }

    fn gave_up(&self, failure: Failure, why: &str) -> Failure {
        let limit = text::duration(self.loading_patience.as_secs_f64());
        let said = failure.message.trim_end_matches('.');
        let message =
            format!("{said}; {why}, and the time-out is {limit}: raise --stall-timeout to wait");
        Failure { message, ..failure }
    }

    async fn send(&self, url: Url, body: Option<Bytes>) -> Result<Opened, Failure> {
        let first_polled = Arc::new(OnceLock::new());
        let request = match body {
            None => self.client.get(url),
            Some(bytes) => {
                let stamp = first_polled.clone();
                let request = self.client.post(url).header(CONTENT_TYPE, "application/json");
                request.header(CONTENT_LENGTH, bytes.len()).body(Body::wrap_stream(
                    futures_util::stream::once(async move {
                        stamp.get_or_init(Instant::now);
                        Ok::<_, std::convert::Infallible>(bytes)
                    }),
                ))
            }
        };
        let asked = Instant::now();
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) if self.lacks_tls(&error).await => {
                let address = self.root.origin().ascii_serialization();
                let plain = address.replacen("https", "http", 1);
                let message = format!("the port is open, but does not answer in TLS; try {plain}");
                return Err(Failure::new(FailureKind::Disconnected, message));
            }
            Err(error) => return Err(self.disconnected(error)),
        };
        Ok(Opened { response, sent: first_polled.get().copied().unwrap_or(asked) })
    }

    /// A plain HTTP server answers a handshake with text, hangs up, or waits for the rest of a
    /// request. The last looks like a firewall, except that the port takes a connection.
    async fn lacks_tls(&self, error: &reqwest::Error) -> bool {
        if self.root.scheme() != "https" || !error.is_connect() {
            return false;
        }
        if !error.is_timeout() {
            let mut causes = anyhow::Chain::new(error).map(ToString::to_string);
            return causes.any(|it| it.contains("corrupt message") || it.contains("handshake eof"));
        }
        let (host, port) = (self.root.host_str(), self.root.port_or_known_default());
        let address = format!("{}:{}", host.unwrap_or_default(), port.unwrap_or_default());
        matches!(timeout(PORT_PATIENCE, TcpStream::connect(address)).await, Ok(Ok(_)))
    }

    pub fn disconnected(&self, error: reqwest::Error) -> Failure {
        let address = self.root.origin().ascii_serialization();
        let message = match (error.is_connect(), error.is_timeout(), self.clean(&causes(error))) {
            (true, true, _) => format!(
                "{address} accepted no connection within {} s; check the address and any firewall",
                CONNECT_TIMEOUT.as_secs()
            ),
            (true, _, cause) if cause.contains("CaUsedAsEndEntity") => format!(
                "cannot trust {address}: its certificate is marked as an authority's; make a \
                 self-signed one with -addext basicConstraints=CA:FALSE and a subjectAltName"
            ),
            (true, _, cause) if cause.contains("certificate") => {
                format!(
                    "cannot trust {address}: {cause}; pass its authority's certificate with \
                     --ca-cert"
                )
            }
            (true, _, cause) => format!(
                "cannot connect to {address}: {cause}; check that the server is running there"
            ),
            (_, _, cause) => format!("the connection to {address} broke: {cause}"),
        };
        Failure::new(FailureKind::Disconnected, message)
    }

    async fn read(&self, mut response: Response) -> Result<Vec<u8>, Failure> {
        let whole = async {
            let mut content = Vec::new();
            while let Some(chunk) =
                response.chunk().await.map_err(|error| self.disconnected(error))?
            {
                content.extend_from_slice(&chunk);
                if content.len() > MAX_BODY_BYTES {
                    return Err(Failure::other(format!(
                        "an answer passed the limit of {} MiB",
                        MAX_BODY_BYTES >> 20
                    )));
                }
            }
            Ok(content)
        };
        timeout(self.patience, whole).await.map_err(|_| stalled(self.patience))?
    }

    pub async fn fetch(
        &self,
        url: Url,
        body: Option<&Value>,
    ) -> Result<(HeaderMap, Vec<u8>), Failure> {
        let _wait = self.begin_waiting(&url);
        let body = body.map(|body| body.to_string().into());
        let Opened { response, .. } = self.open(url, body, self.patience, &mut Vec::new()).await?;
        Ok((response.headers().clone(), self.read(response).await?))
    }

    fn begin_waiting(&self, url: &Url) -> Option<Arc<waiting::Wait>> {
        self.is_awaited
            .then(|| waiting::begin(format!("the server to answer {}", self.clean(url.path()))))
    }

    /// What a POST to a path that this server may not have says, or nothing.
    pub async fn ask(&self, path: &str, body: &Value) -> Option<Value> {
        json::parse(self.fetch(self.url(path), Some(body)).await.ok()?.1)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, Failure> {
        let (_, content) = self.fetch(self.url(path), Some(body)).await?;
        serde_json::from_slice(&content).map_err(|_| {
            Failure::other(format!(
                "{path} gave an unexpected answer: {}",
                self.clean(&String::from_utf8_lossy(&content))
            ))
        })
    }

    /// What a path that this server may not have says, or nothing.
    pub async fn peek_text(&self, url: Url) -> Option<String> {
        let _wait = self.begin_waiting(&url);
        let response = timeout(self.patience, self.client.get(url).send()).await.ok()?.ok()?;
        let content = self.read(response.error_for_status().ok()?).await.ok()?;
        String::from_utf8(content).ok().filter(|text| text.len() <= MAX_TEXT_BYTES)
    }

    /// The same as JSON, or null.
    pub async fn peek(&self, url: Url) -> Value {
        self.peek_text(url).await.and_then(json::parse).unwrap_or_default()
    }

    /// The status of `/health`, which says whether a process answers even where it is a 404.
    pub async fn health(&self, patience: Duration) -> Result<u16, Failure> {
        let sent = timeout(patience, self.send(self.url("/health"), None))
            .await
            .map_err(|_| stalled(patience))?;
        Ok(sent?.response.status().as_u16())
    }
}

pub(super) fn builder(root: &Url, certificates: &[Certificate]) -> ClientBuilder {
    let mut builder = Client::builder()
        // A redirect could carry a key elsewhere, and a resent request would be a warm one.
        .redirect(redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT);
    #[cfg(target_os = "linux")]
    {
        // A busy server may leave a large prompt unread for minutes.
        builder = builder.tcp_user_timeout(None);
    }
    if is_loopback(root) {
        builder = builder.no_proxy();
    }
    match root.scheme() {
        "https" => builder.tls_certs_merge(certificates.to_vec()),
        // Reading the system's certificates is slow, and fails where there are none.
        _ => builder.tls_certs_only(certificates.to_vec()),
    }
}

pub fn stalled(patience: Duration) -> Failure {
    let waited = text::duration(patience.as_secs_f64());
    let message =
        format!("no progress for {waited}; if the server is only slow, raise --stall-timeout");
    Failure::new(FailureKind::Stalled, message)
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host.parse().map_or(host == "localhost", |address: IpAddr| {
        address.is_loopback() || address.is_unspecified()
    })
}

/// Seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(
            (DateTime::parse_from_rfc2822(value).ok()?.to_utc() - Utc::now())
                .to_std()
                .unwrap_or_default(),
        ),
    }
}

/// The innermost cause: reqwest's own wording says only that a request failed.
pub(super) fn causes(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}
