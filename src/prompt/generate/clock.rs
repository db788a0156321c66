//! The made-up clock behind log timestamps, and the fast number formatting they need.

const DAY_MS: u32 = 24 * 60 * 60 * 1000;

pub struct Clock {
    year: u32,
    month: u32,
    day: u32,
    ms: u32,
}

impl Clock {
    pub const YEAR_MINUTES: u32 = 365 * 24 * 60;

    pub fn starting_at(minute_of_year: u32) -> Self {
        let ms = minute_of_year % (24 * 60) * 60_000;
        let mut clock = Self { year: 2025, month: 1, day: 1, ms };
        (0..minute_of_year / (24 * 60)).for_each(|_| clock.next_day());
        clock
    }

    pub fn advance(&mut self, ms: u32) {
        self.ms += ms;
        while self.ms >= DAY_MS {
            self.ms -= DAY_MS;
            self.next_day();
        }
    }

    fn next_day(&mut self) {
        let month_days = match self.month {
            2 if self.year.is_multiple_of(4) => 29,
            2 => 28,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        self.day = self.day % month_days + 1;
        if self.day == 1 {
            self.month = self.month % 12 + 1;
            self.year += u32::from(self.month == 1);
        }
    }

    pub fn push_date(&self, text: &mut String) {
        push_number(text, self.year, 4);
        for part in [self.month, self.day] {
            text.push('-');
            push_number(text, part, 2);
        }
    }

    pub fn push_time(&self, text: &mut String) {
        let seconds = self.ms / 1000;
        for (part, mark) in [(seconds / 3600, ':'), (seconds / 60 % 60, ':'), (seconds % 60, '.')] {
            push_number(text, part, 2);
            text.push(mark);
        }
        push_number(text, self.ms % 1000, 3);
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
