//! Creates an environment of conda-forge packages, as `micromamba create` would.

use std::env;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rattler::install::Installer;
use rattler::package_cache::PackageCache;
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};

#[tokio::main]
async fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [downloads, prefix, specs @ ..] = args.as_slice() else {
        bail!("usage: conda-install DOWNLOAD_FOLDER PREFIX SPEC...");
    };
    let downloads = Path::new(downloads);
    let specs: Vec<MatchSpec> = specs
        .iter()
        .map(|spec| MatchSpec::from_str(spec, ParseStrictness::Lenient))
        .collect::<Result<_, _>>()?;

    let platform = Subdir::current().context("conda has no packages for this platform")?;
    let channel_config = ChannelConfig::default_with_root_dir(env::current_dir()?);
    let channel = Channel::from_str("conda-forge", &channel_config)?;
    let available = Gateway::builder()
        .with_cache_dir(downloads.join("index"))
        .finish()
        .query([channel], [platform, Subdir::NoArch], specs.clone())
        .recursive(true)
        .await
        .context("could not read conda-forge's index")?;

    // Packages depend on facts about the machine, such as its glibc version.
    let machine = VirtualPackages::detect(&VirtualPackageOverrides::from_env(), None)?;
    let solution = resolvo::Solver.solve(SolverTask {
        specs,
        virtual_packages: machine.into_generic_virtual_packages().collect(),
        ..SolverTask::from_iter(&available.repodata)
    })?;

    Installer::new()
        .with_package_cache(PackageCache::new(downloads.join("packages")))
        .install(prefix, solution.records)
        .await?;
    Ok(())
}
