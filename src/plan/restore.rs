//! Puts back, for a resume, the secrets that `run.json` leaves out, and says what resuming would do.

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;

use super::access::{Access, parse_headers, public_variant};
use super::{AccessFlags, File, variant};
use crate::prompt::Style;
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
            // Two servers may differ in nothing but a secret.
            let alike = known.iter().filter(|whole| could_be(server, whole));
            let whole = alike.max_by_key(|whole| public_variant(whole).name == server.name);
            let whole = whole.cloned().with_context(|| {
                format!(
                    "the URL or launch line of {} held a secret, which is not stored; pass \
                     --config with a file that has the same server as a [servers.NAME] entry",
                    server.name
                )
            })?;
            (server.url, server.launch, server.fallbacks) =
                (whole.url, whole.launch, whole.fallbacks);
        }
    }
    Ok(plan)
}

/// Every server that the file names, with its secrets.
fn servers_in(file: &File) -> Vec<Variant> {
    let names = file.servers.keys().chain(&file.server);
    let named = names.filter_map(|name| variant::named(Some(name), file).ok());
    named.chain(super::sweep::variants_in(file)).collect()
}

/// Whether the two differ only where a secret was taken out. What counts as one depends on the
/// environment of the day, so the stored text decides.
fn could_be(stored: &Variant, whole: &Variant) -> bool {
    let text = |server: &Variant| serde_json::json!([server.url, server.launch]).to_string();
    let pattern = regex::escape(&text(stored)).replace(REDACTED, r#"(?:[^"\\]|\\.)+"#);
    regex::Regex::new(&format!("^{pattern}$")).is_ok_and(|stored| stored.is_match(&text(whole)))
}

/// What a stored plan would do that its user must agree to: run commands, and send keys or files
/// to an address that the user has not named.
pub fn deeds(plan: &Plan, access: &Access, flags: &AccessFlags) -> Result<Vec<String>> {
    let public = access.public_plan(plan);
    let launches =
        public.variants.iter().flat_map(|server| server.launch.iter().chain(&server.fallbacks));
    let mut commands: Vec<_> = launches
        .flat_map(|launch| [shell_line(&launch.env, &launch.words), shell_line([], &launch.stop)])
        .collect();
    if let TelemetrySource::Command(words) = &public.telemetry.source {
        commands.push(shell_line([], words));
    }
    commands.retain(|line| !line.is_empty());
    let mut deeds: IndexSet<_> = commands.iter().map(|line| format!("runs {line}")).collect();

    let named = File::find(flags.config.as_deref()).map(|it| servers_in(&it)).unwrap_or_default();
    let capture = plan.cache.as_ref().and_then(|cache| cache.requests.as_ref());
    let corpus = Some(&plan.ladder.corpus).filter(|name| Style::from_name(name).is_none());
    for (index, (server, shown)) in plan.variants.iter().zip(&public.variants).enumerate() {
        let entries = || named.iter().filter(|entry| entry.url == server.url);
        let is_a_stranger = variant::remote_host(server)?.is_some() && entries().next().is_none();
        let is_the_folders_choice = server.api_key_env.is_some()
            && flags.api_key_env.is_none()
            && entries().all(|entry| entry.api_key_env != server.api_key_env);
        let key = access.key_variables[index].as_ref();
        let sent = [
            key.filter(|_| is_a_stranger || is_the_folders_choice).map(|name| format!("${name}")),
            (is_a_stranger && !flags.headers.is_empty()).then(|| "your headers".into()),
            corpus.filter(|_| is_a_stranger).cloned(),
            capture.filter(|_| is_a_stranger).map(|path| path.display().to_string()),
        ];
        deeds.extend(sent.into_iter().flatten().map(|it| format!("sends {it} to {}", shown.url)));
    }
    Ok(Vec::from_iter(deeds))
}
