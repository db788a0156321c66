//! Folders that are filled once and then shared.

use std::fs::{self, File};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

/// Written last, so a folder without it was interrupted. Filling a temporary folder and renaming
/// it would not do: conda and Python environments record their own path.
const COMPLETE: &str = ".complete";

pub fn root() -> Result<PathBuf> {
    match std::env::var_os("CTXDIVE_CACHE").filter(|value| !value.is_empty()) {
        Some(folder) => Ok(path::absolute(folder)?),
        None => Ok(dirs::cache_dir()
            .context("this user has no cache folder; set CTXDIVE_CACHE")?
            .join("ctxdive")),
    }
}

/// The cache's folder `name`. If it is not complete, `create` is called to create and fill it.
pub fn folder(name: &str, create: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    folder_in(&root()?, name, create)
}

/// Waits for exclusive use of `name`, which lasts until the file is dropped or the process dies.
pub fn lock(root: &Path, name: &str) -> Result<File> {
    let locks = root.join("locks");
    fs::create_dir_all(&locks).with_context(|| {
        format!("cannot write to {}; set CTXDIVE_CACHE to another folder", root.display())
    })?;
    let file = File::create(locks.join(name))?;
    file.lock()?;
    Ok(file)
}

fn folder_in(root: &Path, name: &str, create: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = root.join(name);
    let complete = folder.join(COMPLETE);
    if complete.exists() {
        return Ok(folder);
    }
    let _lock = lock(root, name)?;
    // Whoever held the lock may have finished the job.
    if !complete.exists() {
        eprintln!("Preparing {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        create(&folder).with_context(|| format!("could not prepare {name}"))?;
        File::create(complete)?;
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn parallel_callers_share_one_install() {
        let root = tempfile::tempdir().unwrap();
        let installs = AtomicU32::new(0);
        let install = |folder: &Path| {
            installs.fetch_add(1, Ordering::SeqCst);
            fs::create_dir(folder)?;
            thread::sleep(Duration::from_millis(50));
            Ok(fs::write(folder.join("tool"), "")?)
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    assert!(folder_in(root.path(), "a", install).unwrap().join("tool").exists());
                });
            }
        });
        assert_eq!(installs.into_inner(), 1);
    }

    #[test]
    fn a_failed_install_is_started_afresh() {
        let root = tempfile::tempdir().unwrap();
        let failed = folder_in(root.path(), "a", |folder| {
            fs::create_dir_all(folder.join("leftover"))?;
            anyhow::bail!("the network went away")
        });
        assert!(failed.is_err());
        let folder = folder_in(root.path(), "a", |folder| Ok(fs::create_dir(folder)?)).unwrap();
        assert!(!folder.join("leftover").exists());
    }
}
