//! NVIDIA GPUs on any machine, through a DCGM exporter's Prometheus page.

use std::collections::BTreeMap;

use chrono::Utc;
use prometheus_parse::{Scrape, Value};
use reqwest::Url;
use reqwest::header::HeaderMap;

use crate::record::{Device, GpuState};
use crate::secrets::Redactor;
use crate::server::Http;
use crate::telemetry::reading::{Gpu, Poll, REMOTE_PATIENCE, is_plausible, mib};

pub struct Exporter(Http);

impl Exporter {
    pub fn open(url: &str) -> Result<Self, String> {
        let mut url = Url::parse(url).map_err(|error| format!("the exporter's URL: {error}"))?;
        if url.path() == "/" {
            url.set_path("/metrics");
        }
        // The LLM server's key is not the exporter's to see.
        let http =
            Http::new(url, HeaderMap::new(), &[], Redactor::default(), Some(REMOTE_PATIENCE))
                .map(Http::in_the_background);
        http.map(Self).map_err(|failure| failure.message)
    }

    pub async fn read(&self) -> Result<Poll, String> {
        let page = self.0.peek_text(self.0.root().clone()).await;
        parse(&page.ok_or("the DCGM exporter gives no page; check its URL")?)
    }
}

/// One GPU's values by metric, and within that by MIG instance. A GPU that pods share is listed
/// once for each of them.
type Metrics = BTreeMap<String, BTreeMap<Option<String>, f64>>;

fn parse(page: &str) -> Result<Poll, String> {
    let lines = page.lines().filter(|line| line.starts_with("DCGM_FI_DEV_"));
    let scrape = Scrape::parse(lines.map(|line| Ok(line.to_owned())));
    let (mut driver, mut found) = (None, BTreeMap::<u32, (Device, Metrics)>::new());
    for sample in scrape.map(|scrape| scrape.samples).unwrap_or_default() {
        let label = |name| sample.labels.get(name).map(str::to_owned);
        let index = label("gpu").and_then(|index| index.parse().ok());
        let (Some(index), Value::Untyped(value)) = (index, &sample.value) else { continue };
        let device =
            Device { index, name: label("modelName"), uuid: label("UUID"), is_integrated: false };
        let (first, metrics) = found.entry(index).or_insert((device.clone(), Metrics::new()));
        if first.uuid != device.uuid {
            return Err("the DCGM page lists several machines; give one exporter's URL".into());
        }
        driver =
            driver.or(label("DCGM_FI_DRIVER_VERSION")).or(label("DCGM_FI_SYSTEM_DRIVER_VERSION"));
        if is_plausible(*value) {
            metrics.entry(sample.metric.clone()).or_default().insert(label("GPU_I_ID"), *value);
        }
    }
    if found.is_empty() {
        return Err("the exporter's page has no DCGM_FI_DEV metrics".into());
    }
    Ok(Poll { at: Utc::now(), driver, gpus: found.into_values().map(gpu).collect() })
}

fn gpu((device, metrics): (Device, Metrics)) -> Gpu {
    let instances = |name| metrics.get(&format!("DCGM_FI_DEV_{name}")).map(BTreeMap::values);
    // Only memory is an instance's own. The rest is the whole card's, repeated.
    let of_card = |name| instances(name)?.next().copied();
    let reasons = of_card("CLOCKS_EVENT_REASONS").or(of_card("CLOCK_THROTTLE_REASONS"));
    // From version 4.9 the names end in their unit, which is the base one.
    let memory_in_bytes = instances("FB_USED_BYTES").map(|all| mib(all.sum::<f64>() as u64));
    let state = GpuState {
        index: device.index,
        memory_mib: instances("FB_USED").map(Iterator::sum).or(memory_in_bytes),
        spilled_mib: None,
        utilization_percent: of_card("GPU_UTIL")
            .or(of_card("GPU_UTIL_RATIO").map(|share| share * 100.0)),
        temperature_c: of_card("GPU_TEMP").or(of_card("GPU_TEMP_CELSIUS")),
        clock_mhz: of_card("SM_CLOCK").or(of_card("SM_CLOCK_HERTZ").map(|hertz| hertz / 1e6)),
        power_w: of_card("POWER_USAGE").or(of_card("BOARD_POWER_WATTS")),
        instant_power_w: of_card("POWER_USAGE_INSTANT"),
        throttle_reasons: reasons.map(|mask| mask as u64),
    };
    let counter_j = of_card("TOTAL_ENERGY_CONSUMPTION").map(|millijoules| millijoules / 1e3);
    Gpu { device, state, counter_j: counter_j.or(of_card("GPU_ENERGY_JOULES_TOTAL")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mig_instances_add_their_memory_but_not_their_power_and_pods_add_nothing() {
        let page = r#"# TYPE DCGM_FI_DEV_FB_USED gauge
DCGM_FI_DEV_FB_USED{gpu="0",UUID="a",GPU_I_ID="1",pod="x"} 1000
DCGM_FI_DEV_FB_USED{gpu="0",UUID="a",GPU_I_ID="1",pod="y"} 1000
DCGM_FI_DEV_FB_USED{gpu="0",UUID="a",GPU_I_ID="2"} 500
DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="a",GPU_I_ID="1"} 90.5
DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="a",GPU_I_ID="2"} 90.5
DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="a"} 9223372036854775794
"#;
        let line = super::super::line(&parse(page).unwrap().gpus[0].state);
        assert_eq!(line, "0, 1500 MiB, [N/A], [N/A], [N/A], 90.50 W");
    }

    #[test]
    fn the_newer_names_give_the_same_units() {
        let values = "FB_USED_BYTES 2147483648,GPU_UTIL_RATIO 0.5,GPU_TEMP_CELSIUS \
                      61,SM_CLOCK_HERTZ 1.98e9,BOARD_POWER_WATTS 300,GPU_ENERGY_JOULES_TOTAL 77";
        let labels = r#"{gpu="0",UUID="a",DCGM_FI_SYSTEM_DRIVER_VERSION="590.1"} "#;
        let page: String = values
            .split(',')
            .map(|it| format!("DCGM_FI_DEV_{}\n", it.replace(' ', labels)))
            .collect();
        let poll = parse(&page).unwrap();
        assert_eq!(
            super::super::line(&poll.gpus[0].state),
            "0, 2048 MiB, 50 %, 61, 1980 MHz, 300.00 W"
        );
        assert_eq!((poll.gpus[0].counter_j, poll.driver.as_deref()), (Some(77.0), Some("590.1")));
    }

    #[test]
    fn a_page_of_several_machines_is_refused() {
        let page = ["a", "b"].map(|id| format!("DCGM_FI_DEV_FB_USED{{gpu=\"0\",UUID=\"{id}\"}} 1"));
        assert!(parse(&page.join("\n")).unwrap_err().contains("several machines"));
    }
}
