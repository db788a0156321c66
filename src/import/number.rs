//! Numbers as other tools write them: `32768`, `32768.0` or `"32768"`.

use serde::Deserialize;
use serde_json::Value;

/// A time, a rate or an amount, which cannot be negative.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Amount(pub f64);

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct WholeNumber(pub u64);

impl TryFrom<Value> for Amount {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        let number = number.filter(|number| (0.0..1e18).contains(number));
        number.map(Self).ok_or_else(|| format!("expected a number from 0 up, but found {value}"))
    }
}

impl TryFrom<Value> for WholeNumber {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match Amount::try_from(value)? {
            Amount(whole) if whole.fract() == 0.0 => Ok(Self(whole as u64)),
            Amount(other) => Err(format!("expected a whole number, but found {other}")),
        }
    }
}

impl Amount {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl WholeNumber {
    pub fn get(self) -> u64 {
        self.0
    }
}
