//! What `/v1/models` says, which is all that some servers tell of themselves.

use serde_json::Value;

use crate::record::Identity;
use crate::server::endpoint::Endpoint;
use crate::server::json::string;

pub async fn describe(server: &Endpoint) -> Identity {
    let listing = server.peek("/v1/models").await;
    let models = listing["data"].as_array().map_or(&[][..], Vec::as_slice);
    let entry = match (&server.recipient.model, models) {
        (Some(id), _) => models.iter().find(|model| model["id"] == **id),
        // mlx-lm lists the model that it was started with by its path, after those in its cache.
        (None, [.., last]) if last["id"].as_str().is_some_and(|id| id.starts_with('/')) => {
            Some(last)
        }
        (None, [only]) => Some(only),
        (None, _) => None,
    };
    let entry = entry.unwrap_or(&Value::Null);
    Identity {
        model: server.recipient.model.clone().or(string(&entry["id"])),
        window: entry["max_model_len"].as_u64(),
        trained_window: entry["meta"]["n_ctx_train"].as_u64(),
        ..Identity::default()
    }
}
