//! One running total of energy over all GPUs.

use chrono::{DateTime, Utc};

use super::reading::Gpu;
use crate::record::{EnergyReading, EnergySource, Span, seconds_after};

/// How a source's figures lag behind the GPU.
#[derive(Clone, Copy, Default)]
pub struct Lags {
    /// The usual age of a counter's value when it is read.
    pub counter_age_s: f64,
    /// The time over which `power_w` may be averaged.
    pub power_average_s: f64,
    /// Most polls leave the counters out.
    pub counts_seldom: bool,
}

#[derive(Default)]
pub struct Meter {
    last: Option<(EnergyReading, Vec<Gpu>)>,
    /// When counters that are seldom read last were.
    checked_at: Option<DateTime<Utc>>,
}

impl Meter {
    /// The moment up to which the total is as good as it will get.
    pub fn last_at(&self) -> Option<DateTime<Utc>> {
        self.checked_at.or(self.last.as_ref().map(|(reading, _)| reading.at))
    }

    /// None if a GPU has neither a counter nor power, or if there is nothing new.
    pub fn add(&mut self, at: DateTime<Utc>, gpus: &[Gpu], timing: Lags) -> Option<EnergyReading> {
        let total = |field: fn(&Gpu) -> Option<f64>| gpus.iter().map(field).sum::<Option<f64>>();
        if !timing.counts_seldom || total(|gpu| gpu.state.watts()).is_none() {
            return self.advance(at, gpus, timing);
        }
        // Power carries the total, and the counters stand beside it for analysis to correct it by.
        let uncounted: Vec<_> =
            gpus.iter().map(|gpu| Gpu { counter_j: None, ..gpu.clone() }).collect();
        // The power comes from the counter's sensor, and is as old.
        let at = seconds_after(at, -timing.counter_age_s);
        let reading = self.advance(at, &uncounted, timing)?;
        let counter_j = total(|gpu| gpu.counter_j);
        self.checked_at = counter_j.map(|_| at).or(self.checked_at);
        Some(EnergyReading { counter_j, ..reading })
    }

    fn advance(&mut self, at: DateTime<Utc>, gpus: &[Gpu], timing: Lags) -> Option<EnergyReading> {
        let has_counters = all_count(gpus);
        if !has_counters && gpus.iter().any(|gpu| gpu.state.watts().is_none()) {
            return None;
        }
        let (at, source) = match has_counters {
            true => (seconds_after(at, -timing.counter_age_s), EnergySource::Counter),
            false => (at, EnergySource::IntegratedPower),
        };
        let mut reading = EnergyReading { at, joules: 0.0, step_s: None, source, counter_j: None };
        if let Some((last, before)) = &self.last {
            let seconds = Span { from: last.at, to: at }.seconds();
            let rise = rise(before, gpus, seconds);
            // A counter that stands still has not been updated yet.
            if seconds <= 0.0 || (has_counters && rise == Some(0.0)) {
                return None;
            }
            let is_averaged =
                !has_counters && gpus.iter().any(|g| g.state.instant_power_w.is_none());
            let blur_s = if is_averaged { timing.power_average_s } else { 0.0 };
            reading.joules = last.joules + rise.unwrap_or(0.0);
            reading.step_s = rise.map(|_| seconds.max(blur_s));
            reading.source = if all_count(before) { source } else { EnergySource::IntegratedPower };
        }
        Some(self.last.insert((reading, gpus.to_vec())).0)
    }
}

fn all_count(gpus: &[Gpu]) -> bool {
    gpus.iter().all(|gpu| gpu.counter_j.is_some())
}

/// None if a counter went back, as it does when the driver is reloaded.
fn rise(before: &[Gpu], now: &[Gpu], seconds: f64) -> Option<f64> {
    let of_one = |(before, now): (&Gpu, &Gpu)| match before.counter_j.zip(now.counter_j) {
        Some((before, now)) => Some(now - before).filter(|&rise| rise >= 0.0),
        None => Some(before.state.watts()?.midpoint(now.state.watts()?) * seconds),
    };
    before.iter().zip(now).map(of_one).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::GpuState;

    type CounterAndPower = (Option<f64>, Option<f64>);

    /// Each poll is its second and its GPUs. Gives joules and steps.
    fn metered<const N: usize>(polls: &[(f64, [CounterAndPower; N])]) -> Vec<(f64, Option<f64>)> {
        let gpu = |(counter_j, power_w)| Gpu {
            counter_j,
            state: GpuState { power_w, ..GpuState::default() },
            ..Gpu::default()
        };
        let mut meter = Meter::default();
        let readings = polls.iter().filter_map(|&(second, gpus)| {
            meter.add(seconds_after(DateTime::UNIX_EPOCH, second), &gpus.map(gpu), Lags::default())
        });
        readings.map(|reading| (reading.joules, reading.step_s)).collect()
    }

    #[test]
    fn a_counter_counts_only_when_it_moves_and_starts_afresh_after_a_reset() {
        let polls = [(0.0, 900.0), (1.0, 900.0), (2.0, 950.0), (3.0, 5.0), (4.0, 25.0)]
            .map(|(second, joules)| (second, [(Some(joules), Some(1.0))]));
        let expected = [(0.0, None), (50.0, Some(2.0)), (50.0, None), (70.0, Some(1.0))];
        assert_eq!(metered(&polls), expected);
    }

    #[test]
    fn power_stands_in_for_the_gpu_that_has_no_counter() {
        let polls = [
            (0.0, [(Some(100.0), Some(1.0)), (None, Some(10.0))]),
            (2.0, [(Some(400.0), Some(1.0)), (None, Some(30.0))]),
        ];
        assert_eq!(metered(&polls), [(0.0, None), (340.0, Some(2.0))]);
    }

    #[test]
    fn a_seldom_read_counter_stands_beside_the_power_and_both_are_dated_back() {
        let timing = Lags { counter_age_s: 0.5, power_average_s: 3.0, counts_seldom: true };
        let (mut meter, at) =
            (Meter::default(), |second| seconds_after(DateTime::UNIX_EPOCH, second));
        let readings = [(0.0, Some(900.0)), (1.0, None)].map(|(second, counter_j)| {
            let state = GpuState { power_w: Some(10.0), ..GpuState::default() };
            let reading =
                meter.add(at(second), &[Gpu { counter_j, state, ..Gpu::default() }], timing);
            reading.map(|reading| (reading.joules, reading.counter_j, reading.step_s))
        });
        assert_eq!(readings, [Some((0.0, Some(900.0), None)), Some((10.0, None, Some(3.0)))]);
        assert_eq!(meter.last_at(), Some(at(-0.5)));
    }

    #[test]
    fn a_gpu_without_either_leaves_the_total_unknown() {
        assert!(metered(&[(0.0, [(Some(1.0), Some(1.0)), (None, None)])]).is_empty());
    }
}
