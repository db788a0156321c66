//! The part of the settings file that a plan came from, which a report needs to repeat the run.

use std::path::Path;

use toml::{Table, Value};

use super::access::public_variant;
use super::{File, sweep, variant};
use crate::record::{Command, Plan};
use crate::secrets::{self, Redactor};

/// Without comments and other servers' entries. None if nothing is left, or if it may hold a secret.
pub fn config_used(named: Option<&Path>, plan: &Plan, redactor: &Redactor) -> Option<String> {
    // A pipe cannot be read a second time.
    let file = &named.is_none_or(Path::is_file).then(|| File::find(named).ok())??;
    let mut table = file.written.clone();
    let is_planned = |name: &str| plan.variants.iter().any(|variant| variant.name == name);
    if let Some(Value::Table(servers)) = table.get_mut("servers") {
        servers.retain(|name, _| is_planned(name));
    }
    table.retain(|key, value| match key {
        _ if value.as_table().is_some_and(Table::is_empty) => false,
        "server" => variant::named(None, file).is_ok_and(|server| is_planned(&server.name)),
        "sweep" => plan.command == Command::Sweep,
        "cache" => plan.cache.is_some(),
        "stress" => plan.stress.is_some(),
        _ => true,
    });
    let text = toml::to_string(&table).ok().filter(|text| !text.is_empty())?;
    // A shard's plan, or one from --grid, lacks some of the file's settings.
    let swept = if table.contains_key("sweep") { sweep::variants_in(file) } else { Vec::new() };
    let has_a_secret = plan.variants.iter().chain(&swept).any(|it| public_variant(it) != *it)
        || redactor.redact(&text) != text
        || !secrets::in_text(&text).is_empty()
        || table.values().any(holds_a_secret);
    (!has_a_secret).then_some(text)
}

fn holds_a_secret(value: &Value) -> bool {
    match value {
        Value::String(text) => !secrets::in_words(std::slice::from_ref(text)).is_empty(),
        Value::Array(items) => items.iter().any(holds_a_secret),
        Value::Table(table) => table.iter().any(|(name, value)| {
            let as_a_variable = value.as_str().map(|text| format!("{name}={text}").into());
            holds_a_secret(value) || as_a_variable.as_ref().is_some_and(holds_a_secret)
        }),
        _ => false,
    }
}
