//! What `ctxdive watch` says while it runs, and a loss's cause in a few words.

use std::net::SocketAddr;

use crate::judge::cache::{Cause, culprit};
use crate::measure::patterns::CacheRow;
use crate::measure::reuse::FULL_MISS;
use crate::record::{Layer, Reuse};
use crate::text::{duration, grouped, word};

pub fn greeting(address: SocketAddr, server: &str) -> String {
    let exposed = if address.ip().is_loopback() {
        ""
    } else {
        "\nAnyone who can reach this address can use the server."
    };
    let url = match address.ip().is_unspecified() {
        true => format!("http://127.0.0.1:{}", address.port()),
        false => format!("http://{address}"),
    };
    format!(
        "Listening on {url} for {server}. Point your client there:{exposed}
  Claude Code    ANTHROPIC_BASE_URL={url}
  Codex          base_url = \"{url}/v1\" in its [model_providers] entry
  most others    OPENAI_BASE_URL={url}/v1
Ctrl-C ends it, with a report.

request     depth    reused      lost      time  whose fault"
    )
}

pub fn cause(cause: &Cause) -> String {
    in_words(cause.layer, cause.place.as_deref(), cause.is_a_clock)
}

fn in_words(layer: Layer, place: Option<&str>, is_a_clock: bool) -> String {
    match (layer, place) {
        (Layer::Client, Some(place)) if is_a_clock => format!("the client's clock in {place}"),
        (Layer::Client, Some(place)) => format!("the client's change to {place}"),
        (Layer::Server, _) => "the server, which computed matching text again".into(),
        (layer, _) => format!("the {}", word(layer)),
    }
}

pub fn line(row: &CacheRow) -> String {
    let number = row.case.as_deref().unwrap_or_default();
    if let Some(failure) = &row.failure {
        return format!("{number:>7}  {}", failure.message);
    }
    let is_a_loss = culprit(row).is_some();
    let unknown = || "-".to_owned();
    let about = |is_counted: bool| if is_counted { "" } else { "~" };
    let depth = format!("{}{}", about(row.effective_depth.is_some()), grouped(row.depth));
    let lost = row
        .missed
        .map(|it| format!("{}{}", about(row.cache_n.is_some()), grouped(it.value as u64)));
    let time = row.missed_seconds.filter(|_| is_a_loss).map(duration);
    let difference = row.difference.as_ref();
    let words = difference
        .and_then(|it| Some(format!(": \"{}\" became \"{}\"", it.was.as_ref()?, it.now.as_ref()?)));
    let fault = match culprit(row) {
        Some(layer) => {
            in_words(
                layer,
                difference.map(|it| &*it.place),
                difference.is_some_and(|it| it.looks_like_a_clock),
            ) + &words.unwrap_or_default()
        }
        None if row.expected_cache_n <= Some(FULL_MISS) => "nobody's: a new conversation".into(),
        None if row.rounding.is_some() => "nobody's: a block or a checkpoint".into(),
        None if row.reuse == Some(Reuse::Unknown) => {
            "unknown: the server counts no cached tokens".into()
        }
        None => String::new(),
    };
    let [reused, lost, time] =
        [row.cache_n.map(grouped), lost, time].map(|cell| cell.unwrap_or_else(unknown));
    format!("{number:>7} {depth:>9} {reused:>9} {lost:>9} {time:>9}  {fault}").trim_end().to_owned()
}
