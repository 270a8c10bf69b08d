//! Writes settings into the config file's current text, without losing what the user wrote.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown, lchown};
use std::path::Path;

use toml_edit::{Array, Item, RawString, Value};

use super::Config;
use super::document::{BadLine, TomlFile};
use super::keys::KEYS;
use super::settings::Settings;

/// Saves the settings that differ from `before`, which held at the start or at the last save. So an
/// edit that the user has made to the file since stays, and so does an untouched default, which can
/// then change with a release.
pub fn save(path: &Path, before: &Settings, settings: &Settings) -> Result<(), String> {
    let empty = || TomlFile::parse(path, "", BadLine::Refuse);
    let file = TomlFile::read(path, BadLine::Refuse)?.map_or_else(empty, Ok)?;
    let saved = Config::parse(&file).settings;
    let text = file.edit(|document| {
        for key in KEYS {
            let mut value = (key.write)(settings);
            let is_same = |other| (key.write)(other).to_string() == value.to_string();
            let is_unchanged = is_same(before) || is_same(&saved);
            match document.get_mut(key.name).and_then(Item::as_value_mut) {
                _ if is_unchanged => {}
                Some(old) => {
                    if let (Value::Array(old), Value::Array(new)) = (&*old, &mut value) {
                        keep_comments(old, new);
                    }
                    *value.decor_mut() = old.decor().clone();
                    *old = value;
                }
                None => document[key.name] = value.into(),
            }
        }
    });
    replace(path, &text).map_err(|error| format!("cannot write {}: {error}", path.display()))
}

/// Copies the comments of a list onto its new value. Comments stay on their lines, and comments of
/// lines that the new list lacks move to its end.
fn keep_comments(old: &Array, new: &mut Array) {
    let mut decors = old.iter().map(Value::decor);
    new.iter_mut().zip(decors.by_ref()).for_each(|(item, decor)| *item.decor_mut() = decor.clone());
    let spare = decors.flat_map(|decor| [decor.prefix(), decor.suffix()]).flatten();
    let comments = spare.filter_map(RawString::as_str).filter(|text| text.contains('#'));
    new.set_trailing(comments.chain(old.trailing().as_str()).collect::<String>());
    new.set_trailing_comma(old.trailing_comma());
}

/// Replaces a file atomically, and keeps its mode and owner. If the path is a link, the link's
/// target is replaced.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    if path.is_symlink() {
        return Err(io::Error::other("it is a link that leads nowhere"));
    }
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|file| !file.is_file() || file.permissions().readonly()) {
        return Err(io::Error::other("it is read-only, or no regular file"));
    }
    // New files and folders get the owner of the nearest existing one, so that under sudo they
    // still belong to the user.
    let new: Vec<&Path> = path.ancestors().take_while(|path| !path.exists()).collect();
    let nearest = path.ancestors().find_map(|path| path.metadata().ok());
    let (uid, gid) = nearest.map(|it| (it.uid(), it.gid())).unzip();
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    // A failure is ignored, as only root may give a file away.
    new.iter().skip(1).for_each(|folder| drop(lchown(folder, uid, gid)));
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(&path))?;
    drop(fchown(&draft, uid, gid));
    if let Some(old) = existing {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    Ok(())
}
