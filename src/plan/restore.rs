//! Puts back, for a resume, the secrets that `run.json` leaves out.

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;

use super::access::{parse_headers, public_variant};
use super::{AccessFlags, File, variant};
use crate::record::{Plan, TelemetrySource, Variant};
use crate::secrets::REDACTED;
use crate::text::shell_line;

pub fn restore_secrets(stored: &Plan, flags: &AccessFlags) -> Result<Plan> {
    let given = parse_headers(&flags.headers)?;
    for name in &stored.requests.header_names {
        ensure!(
            given.contains_key(name),
            "the run sent a header whose value is not stored; add --header '{name}: …'"
        );
    }
    ensure!(
        !serde_json::to_string(&stored.requests.extra_body)?.contains(REDACTED),
        "the run's --extra-body held a secret, which is not stored; start a new run"
    );
    ensure!(
        !stored.telemetry.source.mentions(REDACTED),
        "the run's telemetry source held a secret, which is not stored; start a new run"
    );
    let mut plan = stored.clone();
    let is_redacted =
        |server: &Variant| serde_json::to_string(server).is_ok_and(|text| text.contains(REDACTED));
    let known = match plan.variants.iter().any(is_redacted) {
        true => servers_in(&File::find(flags.config.as_deref())?),
        false => Vec::new(),
    };
    for server in &mut plan.variants {
        server.api_key_env = flags.api_key_env.clone().or(server.api_key_env.take());
        if is_redacted(server) {
            let whole = with_secrets(server, &known).with_context(|| {
                format!(
                    "the URL or launch line of {} held a secret, which is not stored; \
                     pass --config with a file that has the same server as a [servers.NAME] entry",
                    server.name
                )
            })?;
            (server.url, server.launch, server.fallbacks) =
                (whole.url, whole.launch, whole.fallbacks);
        }
    }
    Ok(plan)
}

/// Every server that the file names, as it would be stored and with its secrets.
fn servers_in(file: &File) -> Vec<(Variant, Variant)> {
    let named = file
        .servers
        .keys()
        .chain(&file.server)
        .filter_map(|name| variant::named(Some(name), file).ok());
    named
        .chain(super::sweep::variants_in(file))
        .map(|whole| (public_variant(&whole), whole))
        .collect()
}

fn with_secrets(stored: &Variant, known: &[(Variant, Variant)]) -> Option<Variant> {
    let alike = known
        .iter()
        .filter(|(public, _)| public.url == stored.url && public.launch == stored.launch);
    // Two servers may differ in nothing but a secret.
    alike.max_by_key(|(public, _)| public.name == stored.name).map(|(_, whole)| whole.clone())
}

/// Every command that the plan may run, each once.
pub fn commands(plan: &Plan) -> Vec<String> {
    let launches =
        plan.variants.iter().flat_map(|server| server.launch.iter().chain(&server.fallbacks));
    let mut lines: IndexSet<_> = launches
        .flat_map(|launch| [shell_line(&launch.env, &launch.words), shell_line([], &launch.stop)])
        .collect();
    if let TelemetrySource::Command(words) = &plan.telemetry.source {
        lines.insert(shell_line([], words));
    }
    lines.into_iter().filter(|line| !line.is_empty()).collect()
}
