//! A recognised server, as the calls beside a generation need it.

use reqwest::Url;
use serde_json::Value;

use super::http::Http;
use super::wire::Recipient;

#[derive(Clone)]
pub struct Endpoint {
    pub http: Http,
    pub recipient: Recipient,
}

impl Endpoint {
    pub async fn peek(&self, path: &str) -> Value {
        self.http.peek(self.http.url(path)).await
    }

    /// llama.cpp's router needs the model on every call, and a plain server ignores it.
    pub fn url_with_model(&self, path: &str) -> Url {
        let mut url = self.http.url(path);
        if let Some(model) = &self.recipient.model {
            url.query_pairs_mut().append_pair("model", model);
        }
        url
    }
}
