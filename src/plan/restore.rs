//! Puts back, for a resume, the secrets that `run.json` leaves out.

use anyhow::{Context, Result, ensure};

use super::access::{parse_headers, public_variant};
use super::{AccessFlags, File, variant};
use crate::record::{Plan, Variant};
use crate::secrets::REDACTED;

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
    let mut plan = stored.clone();
    for server in &mut plan.variants {
        server.api_key_env = flags.api_key_env.clone().or(server.api_key_env.take());
        if serde_json::to_string(server)?.contains(REDACTED) {
            let whole =
                in_file(server, &File::find(flags.config.as_deref())?).with_context(|| {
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

/// The file's server that differs from the stored one in its secrets alone.
fn in_file(stored: &Variant, file: &File) -> Option<Variant> {
    let names = file.servers.keys().chain(&file.server);
    names
        .filter_map(|name| variant::named(Some(name), file).ok())
        .chain(super::sweep::variants_in(file))
        .find(|candidate| {
            let public = public_variant(candidate);
            public.url == stored.url && public.launch == stored.launch
        })
}
