//! LM Studio, whose limit is that of the loaded instance.

use serde_json::Value;

use crate::record::Identity;
use crate::server::endpoint::Endpoint;

pub async fn describe(server: &Endpoint) -> Identity {
    let listing = server.peek("/api/v1/models").await;
    let id = server.recipient.model.as_deref().unwrap_or_default();
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let loaded = items(&listing["models"]).into_iter().find_map(|model| {
        let instance = items(&model["loaded_instances"])
            .into_iter()
            .find(|instance| instance["id"] == id || model["key"] == id)?;
        Some((instance["config"]["context_length"].as_u64(), model["max_context_length"].as_u64()))
    });
    let (window, trained_window) = match loaded {
        Some(lengths) => lengths,
        None => {
            let older = items(&server.peek("/api/v0/models").await["data"]);
            let model = older.into_iter().find(|model| model["id"] == id).unwrap_or_default();
            (model["loaded_context_length"].as_u64(), model["max_context_length"].as_u64())
        }
    };
    Identity {
        model: server.recipient.model.clone(),
        window,
        trained_window,
        ..Identity::default()
    }
}
