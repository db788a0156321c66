//! AMD GPUs, through the files of Linux's amdgpu driver. Any of them may be missing.

use std::fs;
use std::path::{Path, PathBuf};

use chrono::Utc;

use crate::record::{Device, GpuState};
use crate::telemetry::reading::mib;
use crate::telemetry::reading::{Gpu, Poll, amount};

const AMD: &str = "0x1002";

pub struct Cards(Vec<Card>);

struct Card {
    device: Device,
    folder: PathBuf,
    sensors: Option<PathBuf>,
}

impl Cards {
    /// Numbered from 0 in the order of their cards, as rocm-smi does.
    pub fn open(drm: &Path) -> Result<Self, String> {
        let numbered = |path: PathBuf| {
            // A connector, such as card0-DP-1, is no number.
            let number: u32 = path.file_name()?.to_str()?.strip_prefix("card")?.parse().ok()?;
            let folder = path.join("device");
            (text(&folder, "vendor")? == AMD).then_some((number, folder))
        };
        let mut folders: Vec<_> = entries(drm).filter_map(numbered).collect();
        folders.sort();
        let card = |(index, (_, folder)): (u32, (u32, PathBuf))| Card {
            device: Device {
                index,
                name: text(&folder, "product_name"),
                uuid: text(&folder, "unique_id"),
                // The driver gives the northbridge's voltage for an APU alone.
                is_integrated: entries(&folder.join("hwmon"))
                    .any(|sensors| sensors.join("in1_input").exists()),
            },
            sensors: entries(&folder.join("hwmon")).min(),
            folder,
        };
        match folders.is_empty() {
            true => Err("this machine has no AMD GPU".into()),
            false => Ok(Self((0..).zip(folders).map(card).collect())),
        }
    }

    pub fn read(&self) -> Poll {
        Poll { gpus: self.0.iter().map(Card::read).collect(), at: Utc::now(), driver: None }
    }
}

impl Card {
    fn read(&self) -> Gpu {
        let own = |name| amount(&text(&self.folder, name)?);
        let sensor = |name, unit: f64| Some(amount(&text(self.sensors.as_ref()?, name)?)? / unit);
        let instant_power_w = sensor("power1_input", 1e6);
        let [vram, gtt] = ["mem_info_vram_used", "mem_info_gtt_used"]
            .map(|name| own(name).map(|bytes| mib(bytes as u64)));
        // An APU keeps its weights in host memory by design, so that is no spill.
        let (memory_mib, spilled_mib) = match self.device.is_integrated {
            true => (vram.zip(gtt).map(|(vram, gtt)| vram + gtt), None),
            false => (vram, gtt),
        };
        let state = GpuState {
            index: self.device.index,
            memory_mib,
            spilled_mib,
            utilization_percent: own("gpu_busy_percent"),
            // The edge, or on cards without that sensor the junction.
            temperature_c: sensor("temp1_input", 1e3).or_else(|| sensor("temp2_input", 1e3)),
            clock_mhz: sensor("freq1_input", 1e6),
            power_w: sensor("power1_average", 1e6).or(instant_power_w),
            instant_power_w,
            throttle_reasons: None,
        };
        Gpu { device: self.device.clone(), state, counter_j: None }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn text(folder: &Path, name: &str) -> Option<String> {
    Some(fs::read_to_string(folder.join(name)).ok()?.trim().to_owned()).filter(|t| !t.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::source::line;

    #[test]
    fn reads_amd_cards_only_and_leaves_missing_files_unknown() {
        let drm = tempfile::tempdir().unwrap();
        for (name, content) in [
            ("card0/device/vendor", "0x8086"),
            ("card2-DP-1/device/vendor", AMD),
            ("card2/device/vendor", AMD),
            ("card2/device/mem_info_vram_used", "3221225472"),
            ("card2/device/mem_info_gtt_used", "536870912"),
            ("card2/device/gpu_busy_percent", "97"),
            ("card2/device/hwmon/hwmon4/temp1_input", "64000"),
            ("card2/device/hwmon/hwmon4/freq1_input", "2310000000"),
            ("card2/device/hwmon/hwmon4/power1_average", "212500000"),
            ("card10/device/vendor", AMD),
            ("card10/device/hwmon/hwmon5/in1_input", "900"),
            ("card10/device/mem_info_vram_used", "1048576"),
            ("card10/device/mem_info_gtt_used", "9437184"),
            ("card10/device/hwmon/hwmon5/temp2_input", "41000"),
            ("card10/device/hwmon/hwmon5/power1_input", "9000000"),
        ] {
            let path = drm.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{content}\n")).unwrap();
        }
        let gpus = Cards::open(drm.path()).unwrap().read().gpus;
        assert_eq!(
            gpus.iter().map(|gpu| line(&gpu.state)).collect::<Vec<_>>(),
            ["0, 3072 MiB, 97 %, 64, 2310 MHz, 212.50 W", "1, 10 MiB, [N/A], 41, [N/A], 9.00 W"]
        );
        assert_eq!([gpus[0].state.spilled_mib, gpus[1].state.spilled_mib], [Some(512.0), None]);
        assert_eq!(crate::telemetry::reading::by_default(&gpus), [0]);
        assert_eq!(crate::telemetry::reading::by_default(&gpus[1..]), [1]);
    }
}
