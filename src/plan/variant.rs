//! What the user calls a server becomes an address and, perhaps, a launch line.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;

use super::file::File;
use super::flags::PlanFlags;
use super::tables::ServerTable;
use super::value::nearest;
use crate::record::{Api, Launch, PORT, Variant};

/// For checking a URL before its port is known.
pub const ANY_PORT: u16 = 1;
/// Large models load, compile and capture graphs for many minutes.
const READY_TIMEOUT: Duration = Duration::from_secs(30 * 60);

const USUAL_URLS: &str = "name a server, as in `ctxdive run localhost:8080`. The usual addresses \
                          are:
  llama.cpp   localhost:8080 or localhost:9931
  vLLM        localhost:8000
  SGLang      localhost:30000
  Ollama      localhost:11434
  LM Studio   localhost:1234
  mlx-lm      localhost:8080";

/// The variable's value is not shown, since it may hold a password.
fn no_server() -> String {
    let is_set = std::env::var_os("OPENAI_BASE_URL").is_some_and(|url| !url.is_empty());
    let hint = "\nOPENAI_BASE_URL is set. To test that server: ctxdive run \"$OPENAI_BASE_URL\"";
    format!("{USUAL_URLS}{}", if is_set { hint } else { "" })
}

/// A URL or the name of an entry; with neither, the file's `server`.
pub fn named(server: Option<&str>, file: &File) -> Result<Variant> {
    let server = server.or(file.server.as_deref()).with_context(no_server)?.trim();
    if let Some(table) = file.servers.get(server) {
        return from_table(server, table).with_context(|| format!("in [servers.{server}]"));
    }
    if let Ok(port @ 1..) = server.strip_prefix(':').unwrap_or(server).parse::<u16>() {
        return named(Some(&format!("localhost:{port}")), file);
    }
    if !server.contains([':', '.', '/']) && server != "localhost" {
        let hint = nearest(server, file.servers.keys().map(String::as_str))
            .map_or(String::new(), |name| format!("; did you mean `{name}`?"));
        bail!(
            "`{server}` is neither a URL such as {server}:8080 nor a [servers.{server}] \
             entry{hint}"
        );
    }
    let url = parse_url(server)?;
    let host = url.host_str().unwrap_or_default();
    let name = url.port().map_or(host.to_owned(), |port| format!("{host}:{port}"));
    // Two protocols of one server may be set against each other.
    let name = name + Api::at(server).filter(|api| api.is_converted()).map_or("", Api::path);
    from_table(&name, &ServerTable { url: Some(server.to_owned()), ..ServerTable::default() })
}

pub fn from_table(name: &str, table: &ServerTable) -> Result<Variant> {
    let launch = table.launch.as_deref().map(|line| launch(line, table)).transpose()?;
    let takes_port = |launch: &Launch| {
        launch.words.iter().chain(launch.env.values()).any(|word| word.contains(PORT))
    };
    let url = match (&table.url, launch.as_ref().is_some_and(takes_port)) {
        (Some(url), takes_port) => {
            ensure!(
                takes_port || !url.contains(PORT),
                "`url` holds {PORT}, but no `launch` line does"
            );
            root_url(url, ANY_PORT)?;
            url.trim().to_owned()
        }
        (None, true) => format!("http://127.0.0.1:{PORT}"),
        (None, false) if launch.is_some() => {
            bail!(
                "the launch line needs {PORT} where the port goes, or a `url` that says where it \
                 listens"
            )
        }
        (None, false) => bail!("give a `url` or a `launch` line"),
    };
    Ok(Variant {
        name: name.to_owned(),
        url,
        launch,
        fallbacks: Vec::new(),
        concurrency: 1,
        model: table.model.clone(),
        dialect: table.dialect,
        api: table.api.or(table.url.as_deref().and_then(Api::at).filter(|api| api.is_converted())),
        api_key_env: table.api_key_env.clone(),
    })
}

pub fn with_flags(variant: Variant, flags: &PlanFlags) -> Variant {
    Variant {
        model: flags.model.clone().or(variant.model),
        dialect: flags.dialect.or(variant.dialect),
        api: variant.api.filter(|_| flags.api.is_none()),

        api_key_env: flags.access.api_key_env.clone().or(variant.api_key_env),
        ..variant
    }
}

pub fn launch(line: &str, table: &ServerTable) -> Result<Launch> {
    Ok(Launch {
        words: words(line).context("`launch` is not a command")?,
        env: table.env.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect(),
        stop: table
            .stop
            .as_deref()
            .map(words)
            .transpose()
            .context("`stop` is not a command")?
            .unwrap_or_default(),
        ready_timeout_s: table.ready_timeout.unwrap_or(READY_TIMEOUT).as_secs_f64(),
    })
}

pub fn words(line: &str) -> Result<Vec<String>> {
    // On Windows a backslash separates folders and escapes nothing.
    let line = if cfg!(windows) { line.replace('\\', r"\\") } else { line.to_owned() };
    shlex::split(&line)
        .filter(|words| !words.is_empty())
        .context("it is empty or has an unclosed quote")
}

pub fn with_scheme(typed: &str) -> String {
    if typed.contains("://") { typed.to_owned() } else { format!("http://{typed}") }
}

pub fn root_url(url: &str, port: u16) -> Result<Url> {
    parse_url(&url.replace(PORT, &port.to_string()))
}

/// None for this machine's loopback.
pub fn remote_host(server: &Variant) -> Result<Option<String>> {
    let url = root_url(&server.url, ANY_PORT)?;
    Ok(url.host_str().filter(|_| !crate::server::is_loopback(&url)).map(str::to_owned))
}

/// The server's root: with a scheme, and without `/v1` or an endpoint under it.
fn parse_url(typed: &str) -> Result<Url> {
    // The text is not repeated, since it may hold a password.
    let mut url = Url::parse(&with_scheme(typed))
        .context("the server's URL is not valid; write it like http://localhost:8080")?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "the server's URL must start with http:// or https://"
    );
    ensure!(
        url.query().is_none(),
        "the server's URL has a query; pass a key with --header instead"
    );
    let path = url.path().trim_end_matches('/');
    let endpoint = Api::at(path).map_or("/models", Api::path);
    let base = path.strip_suffix(endpoint).unwrap_or(path);
    let root = base.strip_suffix("/v1").unwrap_or(base).to_owned();
    url.set_path(&root);
    url.set_fragment(None);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_paste_a_url_gives_the_root() {
        for typed in ["box:8000", "http://box:8000/v1/", "http://box:8000/v1/chat/completions"] {
            assert_eq!(parse_url(typed).unwrap().as_str(), "http://box:8000/");
        }
        assert_eq!(parse_url("https://box/team/v1").unwrap().as_str(), "https://box/team");
    }
}
