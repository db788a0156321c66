//! Tells from one URL which server answers, and which of its models is meant.
//!
//! Only the shape of a body counts, never a status: LM Studio answers any path with 200.

use serde_json::Value;

use super::http::Http;
use super::json;
use crate::record::{Dialect, Failure, FailureKind};

pub struct Recognised {
    pub http: Http,
    pub dialect: Dialect,
    pub model: Option<String>,
    /// The models that the server lists, a line each, if the chosen one is not among them.
    pub others: Option<String>,
    pub lacks_v1: bool,
    /// A proxy through which generations must go, with the model's name there.
    pub route: Option<(Http, String)>,
}

struct Listing {
    server_header: String,
    models: Vec<Value>,
    lacks_v1: bool,
}

pub async fn recognise(
    mut http: Http,
    forced: Option<Dialect>,
    model: Option<&str>,
) -> Result<Recognised, Failure> {
    let mut listing = Listing::of(&http).await?;
    let (mut model, mut route) = (model.map(str::to_owned), None);
    if listing.owner() == "llama-swap" {
        // Only this prefix reaches the real server's tokenizer and limits. It skips an alias's own
        // settings, though, and does not exist for every name.
        let chosen = listing.choose(&http, model)?.unwrap_or_default();
        let upstream = http.under(&format!("/upstream/{chosen}")).while_loading();
        let behind = Listing::of(&upstream).await?;
        model = (behind.models.len() != 1).then(|| chosen.clone());
        if !behind.models.is_empty() {
            route = Some((http.while_loading(), chosen));
            (http, listing) = (upstream, behind);
        } else {
            return Ok(Recognised {
                http,
                dialect: forced.unwrap_or_default(),
                model,
                others: None,
                lacks_v1: false,
                route,
            });
        }
    }
    let dialect = match forced {
        Some(dialect) => dialect,
        None => listing.dialect(&http).await,
    };
    // mlx-lm lists every model on its disk, and loads any that a request names.
    let model = if dialect == Dialect::MlxLm { model } else { listing.choose(&http, model)? };
    let is_unlisted =
        listing.ids().next().is_some() && listing.ids().all(|id| Some(id) != model.as_deref());
    let others = is_unlisted.then(|| listing.lines(&http));
    Ok(Recognised { http, dialect, model, others, lacks_v1: listing.lacks_v1, route })
}

/// Asks only what the server is, and so makes it load nothing.
pub async fn is_self_hosted(http: &Http) -> bool {
    match Listing::of(http).await {
        Ok(listing) => {
            listing.owner() == "llama-swap" || listing.dialect(http).await != Dialect::Openai
        }
        Err(_) => false,
    }
}

impl Listing {
    async fn of(http: &Http) -> Result<Self, Failure> {
        let usual = Self::at(http, "/v1/models").await?;
        if !usual.models.is_empty() || http.root().path() == "/" {
            return Ok(usual);
        }
        // A gateway's base may be such as /openai.
        let bare = Self::at(http, "/models").await.ok().filter(|bare| !bare.models.is_empty());
        Ok(bare.map_or(usual, |bare| Self { lacks_v1: true, ..bare }))
    }

    async fn at(http: &Http, path: &str) -> Result<Self, Failure> {
        let (headers, body) = match http.fetch(http.url(path), None).await {
            Ok(answer) => answer,
            // Some gateways serve completions and nothing else.
            Err(failure)
                if failure.kind == FailureKind::Other
                    && matches!(failure.http_status, Some(400 | 404 | 405 | 501)) =>
            {
                Default::default()
            }
            Err(failure) => return Err(failure),
        };
        if json::is_too_large(&body) {
            return Err(Failure::other(
                "/v1/models lists millions of values, so this is no LLM server; check the URL",
            ));
        }
        let mut body = json::parse(body).unwrap_or_default();
        Ok(Self {
            lacks_v1: false,
            server_header: headers
                .get("server")
                .and_then(|name| name.to_str().ok())
                .unwrap_or_default()
                .to_owned(),
            models: body
                .get_mut("data")
                .and_then(Value::as_array_mut)
                .map(std::mem::take)
                .unwrap_or_default(),
        })
    }

    fn owner(&self) -> &str {
        self.models.first().and_then(|model| model["owned_by"].as_str()).unwrap_or_default()
    }

    async fn dialect(&self, http: &Http) -> Dialect {
        match (self.server_header.as_str(), self.owner()) {
            ("ik_llama.cpp", _) => return Dialect::IkLlamaCpp,
            (_, "vllm") => return Dialect::Vllm,
            (_, "sglang") => return Dialect::Sglang,
            (_, "tensorrt_llm") => return Dialect::TensorrtLlm,
            (_, "koboldcpp") => return Dialect::Koboldcpp,
            (_, "tabbyAPI") => return Dialect::Tabbyapi,
            _ => {}
        }
        let peek = async |path| http.peek(http.url(path)).await;
        let props = peek("/props").await;
        if props["build_info"].is_string() || props["role"] == "router" {
            Dialect::LlamaCpp
        } else if props["n_ctx"].is_u64() {
            Dialect::IkLlamaCpp
        } else if self.server_header == "llama.cpp" || self.owner() == "llamacpp" {
            Dialect::LlamaCpp
        } else if http
            .peek_text(http.url("/"))
            .await
            .is_some_and(|page| page.trim() == "Ollama is running")
            && peek("/api/version").await["version"].is_string()
        {
            Dialect::Ollama
        } else if peek("/api/v1/models").await["models"][0]["loaded_instances"].is_array()
            || peek("/api/v0/models").await["data"][0]["compatibility_type"].is_string()
        {
            Dialect::LmStudio
        } else if self.server_header.starts_with("BaseHTTP/")
            && peek("/health").await["status"] == "ok"
        {
            Dialect::MlxLm
        } else {
            Dialect::Openai
        }
    }

    fn ids(&self) -> impl Iterator<Item = &str> {
        self.models.iter().filter_map(|model| model["id"].as_str())
    }

    fn lines(&self, http: &Http) -> String {
        self.ids().take(100).map(|id| format!("\n  {}", http.clean(id))).collect()
    }

    fn choose(&self, http: &Http, asked: Option<String>) -> Result<Option<String>, Failure> {
        let ids: Vec<_> = self.ids().collect();
        match (asked, ids.as_slice()) {
            (Some(asked), _) => Ok(Some(asked)),
            (None, [] | [_]) => Ok(ids.first().map(|&id| id.to_owned())),
            (None, _) => {
                let lines = self.lines(http);
                let message =
                    format!("the server has {} models; choose one with --model:{lines}", ids.len());
                Err(Failure::new(FailureKind::ModelNotChosen, message))
            }
        }
    }
}
