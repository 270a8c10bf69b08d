//! Finds a recording's summary, brings it up to date, and keeps it as private as the recording.
//!
//! A summary lies beside its recording as `.NAME.summary`, with the recording's owner, group and
//! mode. Where that cannot be done, it lies in the user's cache, in a folder that only the user can
//! enter and that mirrors the recording's path.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::Summary;
use super::source::Fit;
use crate::config::own_folder;
use crate::history::daily_name::day_of;
use crate::sources::lines::Selection;

const SUFFIX: &str = ".summary";

#[derive(Clone, Default)]
pub struct Store {
    /// The folder for summaries that cannot lie beside their recordings.
    cache: Option<PathBuf>,
}

/// A summary that fits its recording, and the file that it is in, if it could be written anywhere.
pub struct Found {
    pub summary: Summary,
    pub path: Option<PathBuf>,
    fit: Fit,
}

impl Found {
    /// Whether the recording has nothing that the summary lacks.
    pub fn is_complete(&self, recording: &Path) -> bool {
        recording.metadata().is_ok_and(|now| now.len() == self.summary.source.length)
    }
}

fn beside(recording: &Path) -> PathBuf {
    let name = recording.file_name().unwrap_or_default().to_string_lossy();
    recording.with_file_name(format!(".{name}{SUFFIX}"))
}

pub fn load(path: &Path) -> Option<Summary> {
    Summary::from_bytes(&fs::read(path).ok()?)
}

/// Sums up the `wanted` part of a recording, for a summary that is not kept.
pub fn sum_up(recording: &Path, wanted: Selection) -> Result<Found> {
    let summary = Summary::default().catch_up(&File::open(recording)?, wanted)?;
    Ok(Found { summary, path: None, fit: Fit::Current })
}

impl Store {
    pub fn with_users_cache() -> Self {
        Self { cache: own_folder("XDG_CACHE_HOME", ".cache").map(|it| it.join("summaries")) }
    }

    fn in_cache(&self, recording: &Path) -> Option<PathBuf> {
        let whole = folder_of(recording).canonicalize().ok()?.join(recording.file_name()?);
        Some(beside(&self.cache.as_ref()?.join(whole.strip_prefix("/").ok()?)))
    }

    /// Returns the summary that covers the most of a recording. No summary is built.
    pub fn find(&self, recording: &Path) -> Option<Found> {
        let file = File::open(recording).ok()?;
        let owner = file.metadata().ok()?.uid();
        // In a shared folder, a file of anyone else's could have any figures.
        let is_trusted = |path: &PathBuf| {
            path.symlink_metadata().is_ok_and(|entry| entry.is_file() && entry.uid() == owner)
        };
        let paths = Some(beside(recording)).filter(is_trusted).into_iter();
        let found = paths.chain(self.in_cache(recording)).filter_map(|path| {
            let summary = load(&path)?;
            Some(Found { fit: summary.fit(&file), summary, path: Some(path) })
        });
        let usable = found.filter(|found| found.fit != Fit::Stale);
        usable.max_by_key(|found| (found.fit, found.summary.source.length))
    }

    /// Returns a summary of all that a recording has, and keeps it if it is new.
    pub fn update(&self, recording: &Path, read_ahead: usize) -> Result<Found> {
        let earlier = match self.find(recording) {
            Some(found) if found.fit == Fit::Current => return Ok(found),
            found => found.map(|found| found.summary).unwrap_or_default(),
        };
        let file = File::open(recording)?;
        let summary = earlier.catch_up(&file, Selection { read_ahead, ..Selection::default() })?;
        let bytes = summary.to_bytes()?;
        let saved =
            save_beside(recording, &bytes).or_else(|_| self.save_in_cache(recording, &bytes));
        let path = saved.inspect_err(|error| log::warn!("a summary is not kept: {error:#}")).ok();
        Ok(Found { summary, path, fit: Fit::Current })
    }

    fn save_in_cache(&self, recording: &Path, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.in_cache(recording).context("there is no folder for a cache")?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder_of(&path))?;
        replace(&path, NamedTempFile::new_in(folder_of(&path))?, bytes)
    }

    /// Deletes the summaries whose recordings are gone, in the cache and beside these daily files.
    pub fn prune<'a>(&self, recordings: impl Iterator<Item = &'a Path>) {
        fn prune_tree(summaries: &Path, recordings: &Path) {
            for entry in fs::read_dir(summaries).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    prune_tree(&entry.path(), &recordings.join(entry.file_name()));
                    drop(fs::remove_dir(entry.path()));
                }
            }
            prune(summaries, recordings);
        }
        BTreeSet::from_iter(recordings.map(folder_of)).into_iter().for_each(|it| prune(it, it));
        self.cache.iter().for_each(|cache| prune_tree(cache, Path::new("/")));
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

fn save_beside(recording: &Path, bytes: &[u8]) -> Result<PathBuf> {
    let theirs = recording.symlink_metadata()?;
    // The file behind a link may be kept private by its own folder.
    ensure!(theirs.is_file(), "the recording is a link");
    let file = NamedTempFile::new_in(folder_of(recording))?;
    let own = file.as_file().metadata()?;
    if (own.uid(), own.gid()) != (theirs.uid(), theirs.gid()) {
        fchown(&file, Some(theirs.uid()), Some(theirs.gid()))?;
    }
    file.as_file().set_permissions(Permissions::from_mode(theirs.mode() & 0o666))?;
    replace(&beside(recording), file, bytes)
}

/// Replaces the file at `path` in one step, so that a reader sees the old summary or the new.
fn replace(path: &Path, mut file: NamedTempFile, bytes: &[u8]) -> Result<PathBuf> {
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(path.into())
}

/// Deletes each summary in one folder whose recording in the other is gone, or has been made more
/// private than the summary. A summary holds command lines too.
pub fn prune(summaries: &Path, recordings: &Path) {
    for entry in fs::read_dir(summaries).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let of = name.to_str().and_then(|name| name.strip_prefix('.')?.strip_suffix(SUFFIX));
        let is_exposed = |name: &str| match (recordings.join(name).metadata(), entry.metadata()) {
            (Ok(theirs), Ok(own)) => {
                let allowed = theirs.mode() & if own.gid() == theirs.gid() { 0o044 } else { 0o004 };
                own.mode() & 0o044 & !allowed != 0
            }
            (theirs, _) => theirs.is_err_and(|error| error.kind() == io::ErrorKind::NotFound),
        };
        if of.is_some_and(|name| day_of(name).is_some() && is_exposed(name)) {
            drop(fs::remove_file(entry.path()));
        }
    }
}
