//! The secret half of a plan: keys and headers, held in memory only.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Url};
use serde_json::{Map, Value};

use super::flags::AccessFlags;
use super::variant;
use crate::record::{Api, Failure, Plan, Variant};
use crate::secrets::{self, Redactor};
use crate::server::Http;
use crate::text_file;

const DEFAULT_KEY_VARIABLE: &str = "CTXDIVE_API_KEY";

pub struct Access {
    /// For each variant, so that one server's key never goes to another.
    pub headers: Vec<HeaderMap>,
    /// For each variant, the variable whose key it is sent.
    pub key_variables: Vec<Option<String>>,
    pub certificates: Vec<Certificate>,
    pub redactor: Redactor,
}

impl Access {
    pub fn new(plan: &Plan, flags: &AccessFlags) -> Result<Self> {
        let given = parse_headers(&flags.headers)?;
        let mut hidden = secrets::inherited().to_vec();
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
        let (mut headers, mut key_variables, mut hosts) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (index, variant) in plan.variants.iter().enumerate() {
            let found = secrets_of(variant);
            let launched_with =
                found.iter().find(|(name, _)| is_own_key(name)).map(|(_, key)| key.clone());
            let (variable, key) = key_of(variant, launched_with)?.unzip();
            hidden.extend(found.into_iter().map(|(_, secret)| secret).chain(key.clone()));
            // A password in the URL is sent as basic authentication instead.
            let has_password = secrets::url_password(&variant::with_scheme(&variant.url)).is_some();
            let key = key.filter(|_| !has_password && !given.contains_key(AUTHORIZATION));
            let variable = variable.flatten().filter(|_| key.is_some());
            let mut own = given.clone();
            let speaks_messages = plan.api_of(index) == Api::Messages;
            if speaks_messages {
                own.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
            }
            if let Some(key) = key {
                let value = |text: &str| {
                    HeaderValue::from_str(text)
                        .context("the API key holds a character that a header cannot carry")
                };
                own.insert(AUTHORIZATION, value(&format!("Bearer {key}"))?);
                if speaks_messages {
                    own.entry("x-api-key").or_insert(value(&key)?);
                }
            }
            let is_unasked = variable.is_some() && variant.api_key_env.is_none();
            hosts.extend(variant::remote_host(variant)?.filter(|_| is_unasked));
            headers.push(own);
            key_variables.push(variable);
        }
        ensure!(
            hosts.len() < 2,
            "{DEFAULT_KEY_VARIABLE} would go to {}; give each [servers.NAME] entry its own \
             api_key_env, or pass --api-key-env {DEFAULT_KEY_VARIABLE} to send it to all",
            Vec::from_iter(hosts).join(" and ")
        );
        Ok(Self {
            headers,
            key_variables,
            certificates: certificates(plan)?,
            redactor: Redactor::new(hidden),
        })
    }

    /// A client for one variant's server, with its key.
    pub fn http(
        &self,
        variant: usize,
        root: Url,
        time_out: Option<Duration>,
    ) -> Result<Http, Failure> {
        let (headers, redactor) = (self.headers[variant].clone(), self.redactor.clone());
        Http::new(root, headers, &self.certificates, redactor, time_out)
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

/// Hides the variant's own secrets, and those of the environment.
pub fn public_variant(variant: &Variant) -> Variant {
    let text = serde_json::json!(variant).to_string();
    // Most hold none, and a sweep has thousands of variants to build a redactor for.
    let inherited = secrets::inherited().iter().filter(|secret| {
        let quoted = Value::from(secret.as_str()).to_string();
        text.contains(&quoted[1..quoted.len() - 1])
    });
    let own = secrets_of(variant).into_iter().map(|(_, secret)| secret);
    let redactor = Redactor::new(own.chain(inherited.cloned()).collect());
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

/// The key, after the variable that holds it, if one does.
fn key_of(
    variant: &Variant,
    launched_with: Option<String>,
) -> Result<Option<(Option<String>, String)>> {
    let read = |name: &str| {
        let key = std::env::var(name).ok()?.trim().to_owned();
        (!key.is_empty()).then(|| (Some(name.to_owned()), key))
    };
    match &variant.api_key_env {
        // The name is not repeated: people paste the key itself here.
        Some(name) => read(name).map(Some).with_context(|| {
            format!(
                "the variable that --api-key-env or api_key_env names for {} is not set; give the \
                 variable's name, not the key",
                public_variant(variant).name
            )
        }),
        None => Ok(launched_with.map(|key| (None, key)).or_else(|| read(DEFAULT_KEY_VARIABLE))),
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
            Value::String(text) => {
                let within = secrets::in_text(text).into_iter().map(|(_, secret)| secret);
                let password = secrets::url_password(text).map(str::to_owned);
                let found: Vec<_> =
                    within.chain(password).chain(secrets::inherited().iter().cloned()).collect();
                *text = Redactor::new(found.clone()).redact(text);
                found
            }
            Value::Array(items) => items.iter_mut().flat_map(|item| take(name, item)).collect(),
            Value::Object(inner) => take_secrets(inner),
            _ => Vec::new(),
        }
    }
    fields.iter_mut().flat_map(|(name, value)| take(name, value)).collect()
}
