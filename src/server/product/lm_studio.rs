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
    let (window, trained_window) = loaded.unwrap_or_default();
    Identity {
        model: server.recipient.model.clone(),
        window,
        trained_window,
        ..Identity::default()
    }
}
