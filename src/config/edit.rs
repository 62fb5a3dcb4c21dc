//! Changes the file as a careful person would: comments stay, a mistake changes nothing, and it can be undone.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, TableLike, Value};

use super::reader::list_of;
use super::source::text_of;
use super::{Config, Source, recipes};
use crate::atomic_file;
use crate::engine::sha256;

impl Source {
    /// Sets keys, named as for `--set`. While a recipe is in use, the keys that a recipe may hold go into it.
    pub fn edit(&self, changes: &[(&str, toml::Value)]) -> Result<()> {
        self.rewrite(|document, config| {
            for (key, value) in changes {
                self.refuse_overridden(key)?;
                let recipe = config.recipe.as_deref().filter(|_| recipes::may_hold(key));
                let root = match recipe {
                    Some(name) => table_at(document.as_table_mut(), &[recipes::TABLE, name])?,
                    None => document.as_table_mut(),
                };
                set(root, key, value.to_string().parse()?)?;
            }
            Ok(())
        })
    }

    /// `None` goes back to the settings outside any recipe.
    pub fn use_recipe(&self, name: Option<&str>) -> Result<()> {
        self.refuse_overridden(recipes::CHOICE)?;
        self.rewrite(|document, _| set(document.as_table_mut(), recipes::CHOICE, name.unwrap_or_default().into()))
    }

    /// Keeps the settings that are in use as a new recipe, and switches to it.
    pub fn save_recipe(&self, name: &str) -> Result<()> {
        let name = name.trim();
        ensure!(!name.is_empty() && !name.contains(char::is_control), "a recipe needs a name, on one line");
        self.refuse_overridden(recipes::CHOICE)?;
        self.rewrite(|document, config| {
            let is_taken = config.recipes.iter().any(|other| recipes::is_same(other, name));
            ensure!(!is_taken, "there is a recipe named {name} already: choose another name, or switch to it");
            let recipe = snapshot(document, config)?;
            table_at(document.as_table_mut(), &[recipes::TABLE])?.insert(name, recipe.into());
            set(document.as_table_mut(), recipes::CHOICE, name.into())
        })
    }

    pub fn remove_recipe(&self, name: &str) -> Result<()> {
        self.rewrite(|document, config| {
            let known = config.recipes.iter().find(|known| recipes::is_same(known, name));
            let known = known.with_context(|| format!("there is no recipe named {name}"))?;
            ensure!(config.recipe.as_ref() != Some(known), "{known} is in use: switch to another recipe first");
            table_at(document.as_table_mut(), &[recipes::TABLE])?.remove(known);
            Ok(())
        })
    }

    /// Edits, and has the daemon reload. If that refuses the result, the file is put back.
    pub fn apply<T>(&self, edit: impl FnOnce(&Self) -> Result<()>, reload: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = self.read()?;
        edit(self)?;
        let is_edited = self.read()? != before;
        reload().or_else(|refusal| {
            if is_edited {
                self.undo().with_context(|| format!("{refusal:#}; and the file could not be put back"))?;
            }
            Err(refusal.context("nothing was changed"))
        })
    }

    /// For an edit that the console's Undo must not take back.
    pub fn forget_undo(&self) {
        self.file.iter().for_each(|file| drop(fs::remove_file(undo_file(file))));
    }

    pub fn can_undo(&self) -> bool {
        self.previous().is_ok()
    }

    /// Takes back the last edit, unless the file has been changed in another way since.
    pub fn undo(&self) -> Result<()> {
        let (file, _alone) = self.lock()?;
        let previous = self.previous()?;
        self.load_text(&previous)?;
        atomic_file::write(file, &previous)?;
        Ok(fs::remove_file(undo_file(file))?)
    }

    fn previous(&self) -> Result<Vec<u8>> {
        let kept = self.file.as_deref().and_then(|file| fs::read(undo_file(file)).ok());
        let kept = kept.context("there is no change to undo")?;
        let previous = kept.strip_prefix(undo_heading(&self.read()?).as_bytes());
        Ok(previous.context("the file has been edited since that change, so undoing it would lose the edit")?.into())
    }

    fn rewrite(&self, change: impl FnOnce(&mut DocumentMut, &Config) -> Result<()>) -> Result<()> {
        let (file, _alone) = self.lock()?;
        let old = self.read()?;
        let (config, text) = (self.load_text(&old)?, text_of(&old));
        let mut document: DocumentMut = text.parse()?;
        change(&mut document, &config)?;
        let mut new = document.to_string().replace("\r\n", "\n");
        if text.contains("\r\n") {
            new = new.replace('\n', "\r\n");
        }
        self.load_text(new.as_bytes())?;
        if new != text {
            let kept = [undo_heading(new.as_bytes()).as_bytes(), &old].concat();
            atomic_file::write_like(&undo_file(file), file, &kept)?;
            atomic_file::write(file, new.as_bytes())?;
        }
        Ok(())
    }

    /// Each edit replaces the file, so a lock that was waited for may be on the one before.
    fn lock(&self) -> Result<(&Path, File)> {
        let file = self.file.as_deref().context("there is no file to save it in: start culler with --config FILE")?;
        loop {
            let opened = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
            opened.lock()?;
            if opened.metadata()?.ino() == fs::metadata(file)?.ino() {
                return Ok((file, opened));
            }
        }
    }

    fn refuse_overridden(&self, key: &str) -> Result<()> {
        let unnumbered = |key: &str| -> Vec<String> {
            key.trim().split('.').filter(|part| part.parse::<usize>().is_err()).map(Into::into).collect()
        };
        let sets_it =
            |setting: &&String| setting.split('=').next().is_some_and(|set| unnumbered(set) == unnumbered(key));
        match self.overrides.iter().find(sets_it) {
            Some(setting) => bail!("--set {setting} overrides the file: start culler without it to change {key}"),
            None => Ok(()),
        }
    }
}

fn undo_file(file: &Path) -> PathBuf {
    file.with_added_extension("undo")
}

fn undo_heading(successor: &[u8]) -> String {
    format!("# The settings as they were before the file with SHA-256 {}\n", sha256(successor))
}

/// Makes the tables that are missing.
fn table_at<'a>(mut table: &'a mut dyn TableLike, path: &[&str]) -> Result<&'a mut dyn TableLike> {
    for name in path {
        let mut new = Table::new();
        new.set_implicit(true);
        if !table.contains_key(name) {
            table.insert(name, new.into());
        }
        table = table.get_mut(name).and_then(Item::as_table_like_mut).with_context(|| format!("{name} is no table"))?;
    }
    Ok(table)
}

fn set(root: &mut dyn TableLike, key: &str, value: Value) -> Result<()> {
    let mut path: Vec<_> = key.split('.').collect();
    let name = path.pop().unwrap_or(key);
    let Some(list) = list_of(key) else {
        replace(table_at(root, &path)?, name, value);
        return Ok(());
    };
    if !root.contains_key(list) {
        root.insert(list, ArrayOfTables::from_iter([Table::new()]).into());
    }
    let number: Option<usize> = path.get(1).map(|number| number.parse()).transpose()?;
    let items = root.get_mut(list).expect("it has been added");
    let count = (0..).take_while(|&index| items.get(index).is_some()).count();
    for index in number.map_or(0..count, |number| number.saturating_sub(1)..number) {
        let item = items.get_mut(index).and_then(Item::as_table_like_mut);
        replace(item.with_context(|| format!("there is no {list} {}", index + 1))?, name, value.clone());
    }
    Ok(())
}

/// The comments above the key and after its value stay.
fn replace(table: &mut dyn TableLike, name: &str, mut value: Value) {
    match table.get_mut(name).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(name, value.into())),
    }
}

/// All that a recipe may hold, so that later changes outside it leave it as it is. Paths stay as they are written.
fn snapshot(document: &DocumentMut, config: &Config) -> Result<Table> {
    let plain: toml::Table = toml::from_str(&document.to_string())?;
    let in_use = config.recipe.as_ref().and_then(|name| plain.get(recipes::TABLE)?.get(name)?.as_table());
    let mut recipe = Table::new();
    recipe.set_implicit(true);
    let [threshold, confidence] = [config.classifier.threshold, config.detector.confidence];
    let [unjudged, green] = [config.sorting.unjudged, config.sorting.green].map(|it| format!("{it:?}").to_lowercase());
    let judges = Value::from_iter(config.classifier.judges.iter().map(|class| class.as_str()));
    let unwritten = toml::from_str(&format!(
        "rule = []
         classifier = {{ model = '', references = '', judges = {judges}, threshold = {threshold} }}
         detector = {{ confidence = {confidence} }}
         sorting = {{ unjudged = '{unjudged}', green = '{green}' }}"
    ))?;
    for (section, held) in [Some(&unwritten), Some(&plain), in_use].into_iter().flatten().flatten() {
        match held {
            toml::Value::Table(keys) => {
                let keys = keys.iter().map(|(name, value)| (format!("{section}.{name}"), value));
                for (key, value) in keys.filter(|(key, _)| recipes::may_hold(key)) {
                    set(&mut recipe, &key, value.to_string().parse()?)?;
                }
            }
            list if recipes::may_hold(section) => {
                let list = Item::from(list.to_string().parse::<Value>()?).into_array_of_tables();
                recipe.insert(section, list.map_or_else(|empty| empty, Item::from));
            }
            _ => {}
        }
    }

    Ok(recipe)
}
