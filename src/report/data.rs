//! A result as JSON.

use anyhow::Result;
use serde_json::Value;

pub struct Data {
    pub value: Value,
    /// Written a row a line.
    pub in_lines: bool,
}

impl Data {
    pub fn json(&self) -> Result<String> {
        match &self.value {
            Value::Array(rows) if self.in_lines => {
                Ok(rows.iter().map(|row| format!("{row}\n")).collect())
            }
            value => Ok(serde_json::to_string_pretty(value)? + "\n"),
        }
    }
}
