//! The made-up clock behind log timestamps, and the fast number formatting they need.

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};

const FIRST_DAY: NaiveDate = NaiveDate::from_ymd_opt(2025, 1, 1).expect("a valid date");

pub struct Clock(NaiveDateTime);

impl Clock {
    pub const YEAR_MINUTES: u32 = 365 * 24 * 60;

    pub fn starting_at(minute_of_year: u32) -> Self {
        Self(FIRST_DAY.and_time(NaiveTime::MIN) + TimeDelta::minutes(minute_of_year.into()))
    }

    pub fn advance(&mut self, ms: u32) {
        self.0 += TimeDelta::milliseconds(ms.into());
    }

    pub fn push_date(&self, text: &mut String) {
        push_number(text, self.0.year() as u32, 4);
        for part in [self.0.month(), self.0.day()] {
            text.push('-');
            push_number(text, part, 2);
        }
    }

    pub fn push_time(&self, text: &mut String) {
        for (part, mark) in [(self.0.hour(), ':'), (self.0.minute(), ':'), (self.0.second(), '.')] {
            push_number(text, part, 2);
            text.push(mark);
        }
        push_number(text, self.0.nanosecond() / 1_000_000, 3);
    }
}

/// Zero-padded to `width`. Logs are mostly numbers, and `write!` is several times slower.
pub fn push_number(text: &mut String, number: u32, width: usize) {
    if number >= 10 || width > 1 {
        push_number(text, number / 10, width.saturating_sub(1));
    }
    text.push(char::from(b'0' + (number % 10) as u8));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn midnight_rolls_the_year_over() {
        let mut clock = Clock::starting_at(Clock::YEAR_MINUTES - 1);
        let mut text = String::new();
        for _ in 0..2 {
            clock.push_date(&mut text);
            text.push('T');
            clock.push_time(&mut text);
            text.push(' ');
            clock.advance(61_007);
        }
        assert_eq!(text, "2025-12-31T23:59:00.000 2026-01-01T00:00:01.007 ");
    }
}
