//! nvidia-smi's CSV, in and out.

use crate::record::{Device, GpuState};
use crate::telemetry::reading::{Gpu, amount};

/// The columns of `gpu_before` and `gpu_after`.
const SNAPSHOT: &str = "index,memory.used,utilization.gpu,temperature.gpu,clocks.sm,power.draw";
/// The older name of the reasons is the one that every driver knows.
const MORE: &str = "power.draw.instant,clocks_throttle_reasons.active,name,uuid,driver_version";
const QUERY_FLAG: &str = "--query-gpu=";

pub fn line(gpu: &GpuState) -> String {
    let fields = [
        gpu.memory_mib.map(|mib| format!("{mib:.0} MiB")),
        gpu.utilization_percent.map(|percent| format!("{percent:.0} %")),
        gpu.temperature_c.map(|celsius| format!("{celsius:.0}")),
        gpu.clock_mhz.map(|megahertz| format!("{megahertz:.0} MHz")),
        gpu.power_w.map(|watts| format!("{watts:.2} W")),
    ];
    let fields = fields.map(|field| field.unwrap_or_else(|| "[N/A]".into()));
    format!("{}, {}", gpu.index, fields.join(", "))
}

/// What makes a bare `nvidia-smi` print all that is wanted, again and again.
pub fn arguments(interval_ms: u128) -> [String; 4] {
    let query = format!("{QUERY_FLAG}{SNAPSHOT},{MORE}");
    [query, "--format=csv".into(), "-lms".into(), interval_ms.to_string()]
}

pub struct Columns(Vec<String>);

impl Columns {
    /// As the command's own query names them, until a header says otherwise.
    pub fn of_command(words: &[String]) -> Self {
        let mut parts = words.iter().flat_map(|word| word.split([' ', '\'', '"']));
        Self::named(parts.find_map(|part| part.strip_prefix(QUERY_FLAG)).unwrap_or(SNAPSHOT))
    }

    /// A header adds units, as in `memory.used [MiB]`.
    fn named(list: &str) -> Self {
        let name = |cell: &str| cell.split_whitespace().next().unwrap_or_default().to_owned();
        Self(list.split(',').map(name).collect())
    }

    /// A GPU and its driver. A header is taken in, and anything else, such as a login banner, is
    /// passed over.
    pub fn read(&mut self, line: &str) -> Option<(Gpu, Option<String>)> {
        let as_header = Self::named(line);
        if as_header.0.iter().any(|name| name == "index") {
            *self = as_header;
            return None;
        }
        let cells: Vec<_> = line.split(',').map(str::trim).collect();
        if cells.len() != self.0.len() {
            return None;
        }
        let cell = |name: &str| Some(cells[self.0.iter().position(|column| column == name)?]);
        let number = |name| amount(cell(name)?);
        let text = |name| cell(name).filter(|text| !text.starts_with('[')).map(str::to_owned);
        let index = cell("index")?.parse().ok()?;
        let reasons =
            cell("clocks_event_reasons.active").or(cell("clocks_throttle_reasons.active"));
        let state = GpuState {
            index,
            memory_mib: number("memory.used"),
            spilled_mib: None,
            utilization_percent: number("utilization.gpu"),
            temperature_c: number("temperature.gpu"),
            clock_mhz: number("clocks.sm").or(number("clocks.current.sm")),
            power_w: number("power.draw").or(number("power.draw.average")),
            instant_power_w: number("power.draw.instant"),
            throttle_reasons: reasons
                .and_then(|mask| u64::from_str_radix(mask.strip_prefix("0x")?, 16).ok()),
        };
        let device = Device { index, name: text("name"), uuid: text("uuid"), is_integrated: false };
        Some((Gpu { device, state, counter_j: None }, text("driver_version")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(command: &str, output: &str) -> Vec<String> {
        let mut columns = Columns::of_command(&shlex::split(command).unwrap());
        output.lines().filter_map(|row| Some(line(&columns.read(row)?.0.state))).collect()
    }

    #[test]
    fn a_snapshot_line_comes_back_unchanged() {
        let lines = ["0, 7001 MiB, 3 %, 44, 1755 MHz, 98.70 W", "1, [N/A], 0 %, 30, [N/A], 5.00 W"];
        assert_eq!(rewritten("./gpus.sh", &format!("Welcome, you\n{}", lines.join("\n"))), lines);
    }

    #[test]
    fn columns_come_from_the_query_or_else_from_a_header() {
        let expected = ["2, [N/A], [N/A], [N/A], 210 MHz, 61.50 W"];
        let query = "ssh box 'nvidia-smi --query-gpu=power.draw,index,clocks.sm --format=csv'";
        assert_eq!(rewritten(query, "61.5, 2, 210"), expected);
        let header = "clocks.current.sm [MHz], power.draw [W], index\n210 MHz, 61.50 W, 2";
        assert_eq!(rewritten("./gpus.sh", header), expected);
    }
}
