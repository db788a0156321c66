//! Numbers as other tools write them: `32768`, `32768.0`, `"32768"` or `"1,024.5 ± 2.0"`.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

/// Commas count as grouping only before a decimal point, since `1,024` may be 1.024. Windows consoles
/// garble the `±`.
static MEAN: LazyLock<Regex> = LazyLock::new(|| {
    let mean = r"(?x)^
        ( [0-9]{1,3}(?:,[0-9]{3})+\.[0-9]+ | [0-9.eE+-]+? )
        (?: \s* (?:Â?±|┬▒|\x{fffd}|\+/?-) \s* (?:[0-9.,]+|-?nan) )? $";
    Regex::new(mean).expect("it is valid")
});

/// A number, without the deviation after it.
pub fn mean_of(text: &str) -> Option<f64> {
    MEAN.captures(text.trim())?[1].replace(',', "").parse().ok()
}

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
        let number = value.as_f64().or_else(|| mean_of(value.as_str()?));
        let number = number.filter(|number| (0.0..1e18).contains(number));
        number.map(Self).ok_or_else(|| match value.as_str().is_some_and(|it| it.contains(',')) {
            true => format!("the comma in {value} is ambiguous; write numbers as in 1234.5"),
            false => format!("expected a number from 0 up, but found {value}"),
        })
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
