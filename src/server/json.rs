//! A server's JSON as a tree, which can take 36 times the memory of its text.

use serde_json::{Map, Value};

/// Twice the token ids of the longest prompt that a server is known to send back.
const MOST_VALUES: usize = 1 << 21;

pub fn is_too_large(text: &[u8]) -> bool {
    text.len() > MOST_VALUES
        && text.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() > MOST_VALUES
}

/// None if it is not JSON, or too large.
pub fn parse(text: impl AsRef<[u8]>) -> Option<Value> {
    serde_json::from_slice(Some(text.as_ref()).filter(|text| !is_too_large(text))?).ok()
}

pub fn object(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

pub fn string(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// A time that is known: no work takes 0.
pub fn seconds(value: &Value, per_second: f64) -> Option<f64> {
    value.as_f64().filter(|&time| time > 0.0).map(|time| time / per_second)
}
