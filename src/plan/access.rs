//! The secret half of a plan: keys and headers, held in memory only.

use anyhow::{Context, Result, bail, ensure};
use reqwest::Certificate;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::flags::AccessFlags;
use super::variant;
use crate::record::{Plan, Variant};
use crate::secrets::{self, Redactor};
use crate::text_file;

const DEFAULT_KEY_VARIABLE: &str = "CTXDIVE_API_KEY";

pub struct Access {
    /// For each variant, so that one server's key never goes to another.
    pub headers: Vec<HeaderMap>,
    pub certificates: Vec<Certificate>,
    pub redactor: Redactor,
}

impl Access {
    pub fn new(plan: &Plan, flags: &AccessFlags) -> Result<Self> {
        let given = parse_headers(&flags.headers)?;
        let mut hidden = Vec::new();
        for value in given.values().map(|value| String::from_utf8_lossy(value.as_bytes())) {
            // A server may echo the token without its `Bearer`.
            hidden.extend([
                value.to_string(),
                value.rsplit(' ').next().unwrap_or_default().to_owned(),
            ]);
        }
        hidden.extend(take_secrets(&mut plan.requests.extra_body.clone()));
        hidden.extend(
            secrets::in_words(plan.telemetry.source.words()).into_iter().map(|(_, secret)| secret),
        );
        let mut headers = Vec::new();
        for variant in &plan.variants {
            let found = secrets_of(variant);
            let launched_with =
                found.iter().find(|(name, _)| is_own_key(name)).map(|(_, key)| key.clone());
            let key = key_from_environment(variant, launched_with)?;
            let mut own = given.clone();
            // A password in the URL is sent as basic authentication instead.
            if let Some(key) = key
                .as_ref()
                .filter(|_| secrets::url_password(&variant::with_scheme(&variant.url)).is_none())
            {
                let bearer = HeaderValue::from_str(&format!("Bearer {key}"))
                    .context("the API key holds a character that a header cannot carry")?;
                own.entry(AUTHORIZATION).or_insert(bearer);
            }
            headers.push(own);
            hidden.extend(found.into_iter().map(|(_, secret)| secret).chain(key));
        }
        Ok(Self { headers, certificates: certificates(plan)?, redactor: Redactor::new(hidden) })
    }

    /// The plan as it may be stored or shown.
    pub fn public_plan(&self, plan: &Plan) -> Plan {
        let mut public = plan.clone();
        public.telemetry.source =
            plan.telemetry.source.with_words(|word| self.redactor.redact(word));
        public.variants = plan.variants.iter().map(public_variant).collect();
        take_secrets(&mut public.requests.extra_body);
        public
    }

    pub fn public_arguments(&self, arguments: impl Iterator<Item = String>) -> Vec<String> {
        arguments.map(|argument| self.redactor.redact(&argument)).collect()
    }
}

/// Hides the variant's own secrets only, so that the result does not depend on the environment.
pub fn public_variant(variant: &Variant) -> Variant {
    let redactor =
        Redactor::new(secrets_of(variant).into_iter().map(|(_, secret)| secret).collect());
    let mut public = variant.clone();
    let launch = public.launch.iter_mut().chain(&mut public.fallbacks);
    let texts = launch.flat_map(|launch| {
        launch.words.iter_mut().chain(&mut launch.stop).chain(launch.env.values_mut())
    });
    for text in texts.chain([&mut public.url, &mut public.name]) {
        *text = redactor.redact(text);
    }
    public
}

fn secrets_of(variant: &Variant) -> Vec<(String, String)> {
    let mut commands = vec![vec![variant::with_scheme(&variant.url)]];
    for launch in variant.launch.iter().chain(&variant.fallbacks) {
        let assignments =
            launch.env.iter().flat_map(|(name, value)| [format!("{name}={value}"), value.clone()]);
        commands.extend([assignments.collect(), launch.words.clone(), launch.stop.clone()]);
    }
    commands.iter().flat_map(|words| secrets::in_words(words)).collect()
}

/// The names under which a launched server is given the key that it will demand.
fn is_own_key(name: &str) -> bool {
    matches!(name, "--api-key" | "LLAMA_API_KEY" | "VLLM_API_KEY")
}

fn key_from_environment(
    variant: &Variant,
    launched_with: Option<String>,
) -> Result<Option<String>> {
    let read = |name: &str| {
        std::env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty())
    };
    match &variant.api_key_env {
        // The name is not repeated: people paste the key itself here.
        Some(name) => read(name).map(Some).with_context(|| {
format!("the variable that --api-key-env or api_key_env names for {} is not set; give the variable's name, not the key", public_variant(variant).name)
}),
        None => Ok(launched_with.or_else(|| read(DEFAULT_KEY_VARIABLE))),
    }
}

pub fn parse_headers(typed: &[String]) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (index, header) in typed.iter().enumerate() {
        let parsed = header.split_once(':').and_then(|(name, value)| {
            Some((
                name.trim().parse::<HeaderName>().ok()?,
                value.trim().parse::<HeaderValue>().ok()?,
            ))
        });
        let Some((name, value)) = parsed else {
            bail!("--header number {} is not of the form 'Name: value'", index + 1);
        };
        headers.append(name, value);
    }
    Ok(headers)
}

fn certificates(plan: &Plan) -> Result<Vec<Certificate>> {
    let Some(path) = &plan.requests.ca_cert else { return Ok(Vec::new()) };
    let found =
        Certificate::from_pem_bundle(text_file::read(path, 16)?.as_bytes()).unwrap_or_default();
    ensure!(!found.is_empty(), "--ca-cert {} holds no PEM certificate", path.display());
    Ok(found)
}

/// Replaces each secret with a mark, and gives the secrets.
fn take_secrets(fields: &mut Map<String, Value>) -> Vec<String> {
    fn take(name: &str, value: &mut Value) -> Vec<String> {
        match value {
            Value::String(text) if secrets::is_secret_name(name) => {
                vec![std::mem::replace(text, secrets::REDACTED.to_owned())]
            }
            Value::Array(items) => items.iter_mut().flat_map(|item| take(name, item)).collect(),
            Value::Object(inner) => take_secrets(inner),
            _ => Vec::new(),
        }
    }
    fields.iter_mut().flat_map(|(name, value)| take(name, value)).collect()
}
