//! Gathers checked values from the file and from `--set`, and remembers where each came from.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Deserialize;
use toml::de::{DeTable, DeValue, ValueDeserializer};
use toml::{Table, Value};

use super::keys::{self, Kind, LISTS};
use super::{Config, ConfigError, recipes};

const MAX_RECIPES: usize = 256;

#[derive(Default)]
pub(super) struct Reader {
    sections: Table,
    lists: HashMap<&'static str, Vec<Table>>,
    /// By key, with `lane.2.output` for the second lane's and `lane.2` for its heading.
    places: HashMap<String, String>,
    /// The name of the one in use, or nothing.
    pub(super) recipe: String,
    pub(super) recipes: Vec<(String, Reader)>,
    is_recipe: bool,
}

struct Document<'a> {
    file: &'a Path,
    folder: &'a Path,
    text: &'a str,
}

impl Document<'_> {
    fn line_number(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.file.display(), self.line_number(offset))
    }

    fn syntax_error(&self, error: &toml::de::Error) -> ConfigError {
        let offset = error.span().map_or(0, |span| span.start);
        let line = self.text.lines().nth(self.line_number(offset) - 1).unwrap_or_default().trim();
        if is_secret(line) {
            let remedy = "write the password in single quotes: password = '...'";
            return ConfigError::new(self.place(offset), format!("{}: {remedy}", error.message().trim()));
        }
        let value = line.split_once('=').and_then(|(_, rest)| rest.split('#').next());
        let cause = value
            .and_then(decimal_comma)
            .or_else(|| pasted_character(line))
            .unwrap_or_else(|| error.message().trim().to_owned());
        ConfigError::new(self.place(offset), format!("{cause}\n    {:.200}", line.replace(char::is_control, " ")))
    }
}

impl Reader {
    pub(super) fn read_text(&mut self, file: &Path, folder: &Path, text: &str) -> Result<(), ConfigError> {
        let document = Document { file, folder, text };
        let root = DeTable::parse(text).map_err(|error| document.syntax_error(&error))?;
        self.read_table(&document, "", root.into_inner())
    }

    /// These settings with a recipe's laid over them. A list of the recipe's replaces the whole list, and an
    /// empty path brings back the built-in file.
    pub(super) fn under(&self, recipe: Option<&Self>) -> Self {
        let mut merged = Self { recipe: self.recipe.clone(), ..Self::default() };
        for layer in [Some(self), recipe].into_iter().flatten() {
            for (name, keys) in &layer.sections {
                let section = section(&mut merged.sections, name);
                section.extend(keys.as_table().cloned().unwrap_or_default());
                if layer.is_recipe {
                    section.retain(|_, value| value.as_str() != Some(""));
                }
            }
            merged.places.retain(|key, _| list_of(key).is_none_or(|list| !layer.lists.contains_key(list)));
            merged.lists.extend(layer.lists.clone());
            merged.places.extend(layer.places.clone());
        }
        merged
    }

    fn read_recipes(&mut self, document: &Document, table: &DeTable) -> Result<(), ConfigError> {
        for (name, keys) in table {
            let (place, name) = (document.place(name.span().start), name.get_ref());
            let refuse = |message: String| Err(ConfigError::new(&place, message));
            let Some(keys) = keys.get_ref().as_table() else {
                return refuse(format!("start each recipe with its name, as in [{}.NAME.classifier]", recipes::TABLE));
            };
            if self.recipes.iter().any(|(other, _)| recipes::is_same(name, other)) || name.trim().is_empty() {
                return refuse(format!("the recipe {name:?} needs a name of its own"));
            }
            if self.recipes.len() == MAX_RECIPES {
                return refuse(format!("there may be up to {MAX_RECIPES} recipes"));
            }
            let mut recipe = Self { is_recipe: true, ..Self::default() };
            recipe.read_table(document, "", keys.clone())?;
            self.recipes.push((name.to_string(), recipe));
        }
        Ok(())
    }

    fn read_table(&mut self, document: &Document, prefix: &str, table: DeTable) -> Result<(), ConfigError> {
        let mut entries: Vec<_> = table.into_iter().collect();
        entries.sort_by_key(|(name, _)| name.span().start);
        for (name, value) in entries {
            let (key, place) = (format!("{prefix}{}", name.get_ref()), document.place(name.span().start));
            match value.get_ref() {
                _ if self.is_recipe && !recipes::may_hold(&key) && key != "detector" => {
                    return Err(ConfigError::new(place, format!("a recipe holds only {}, not {key}", recipes::HOLDS)));
                }
                DeValue::Table(table) if key == recipes::TABLE => self.read_recipes(document, table)?,
                DeValue::String(name) if key == recipes::CHOICE => self.choose(name, place),
                _ if key == recipes::CHOICE || key == recipes::TABLE => {
                    let how =
                        "name the one in use with recipe = \"NAME\", and start each with [recipes.NAME.classifier]";
                    return Err(ConfigError::new(place, how));
                }
                DeValue::Array(items) if list_of(&key) == Some(&key) && (key != "lane" || !items.is_empty()) => {
                    self.lists.entry(list_of(&key).expect("it is a list")).or_default();
                    for item in items.iter() {
                        let place = document.place(item.span().start);
                        let Some(table) = item.get_ref().as_table() else { return Err(not_a_list(&key, place)) };
                        self.add_item(&key, place)?;
                        self.read_table(document, &format!("{key}."), table.clone())?;
                    }
                }
                _ if list_of(&key) == Some(&key) => return Err(not_a_list(&key, place)),
                DeValue::Table(table) if keys::is_table(&key) => {
                    self.read_table(document, &format!("{key}."), table.clone())?;
                }
                _ => {
                    let kind = keys::kind_of(&key).map_err(|message| ConfigError::new(&place, message))?;
                    let value = Value::deserialize(ValueDeserializer::from(value))
                        .map_err(|error| document.syntax_error(&error))?;
                    let is_built_in = self.is_recipe && matches!(kind, Kind::Path) && value.as_str() == Some("");
                    let value = if is_built_in { value } else { accept(&key, kind, &value, document.folder, &place)? };
                    self.insert(&key, self.count(&key), value, &place);
                }
            }
        }
        Ok(())
    }

    /// `lane.key` sets every lane, and `lane.2.key` the second, which is added if it is the next.
    pub(super) fn read_override(&mut self, setting: &str) -> Result<(), ConfigError> {
        let shown = setting.split('=').next().filter(|key| is_secret(key)).unwrap_or(setting);
        let place = format!("--set {shown}");
        let refuse = |message: String| ConfigError::new(&place, message);
        let (key, text) = setting.split_once('=').ok_or_else(|| refuse("write it as section.key=value".into()))?;
        if key.trim() == recipes::CHOICE {
            self.choose(Kind::Text.parse(text).as_str().unwrap_or(text), place);
            return Ok(());
        }
        let list = list_of(key.trim());
        let numbered = list.and_then(|_| key.trim().split_once('.')?.1.split_once('.'));
        let key = list.zip(numbered).map_or(key.trim().to_owned(), |(list, (_, name))| format!("{list}.{name}"));
        let kind = keys::kind_of(&key).map_err(refuse)?;
        let value = accept(&key, kind, &kind.parse(text), Path::new(""), &place)?;
        let Some(list) = list else {
            self.insert(&key, 0, value, &place);
            return Ok(());
        };
        // There is a lane even where none is written.
        let count = self.count(list).max(usize::from(list == "lane"));
        let numbers = match numbered.map(|(number, _)| number.parse()) {
            None => 1..=count.max(1),
            Some(Ok(number)) if (1..=count + 1).contains(&number) => number..=number,
            Some(_) => return Err(refuse(format!("the {list}'s number must be from 1 to {}", count + 1))),
        };
        while self.count(list) < *numbers.end() {
            self.add_item(list, place.clone())?;
        }
        numbers.for_each(|number| self.insert(&key, number, value.clone(), &place));
        Ok(())
    }

    fn choose(&mut self, recipe: &str, place: String) {
        self.recipe = recipe.into();
        self.places.insert(recipes::CHOICE.into(), place);
    }

    /// How many items there are in the list that `key` belongs to.
    fn count(&self, key: &str) -> usize {
        list_of(key).and_then(|list| self.lists.get(list)).map_or(0, Vec::len)
    }

    fn add_item(&mut self, list: &str, place: String) -> Result<(), ConfigError> {
        let (list, most) = LISTS.into_iter().find(|known| known.0 == list).expect("it is a list");
        let number = self.count(list) + 1;
        if number > most {
            return Err(ConfigError::new(place, format!("there may be from 1 to {most} {list}s")));
        }
        let output = (list == "lane").then(|| ("output".to_owned(), Value::Integer(number as i64)));
        self.lists.entry(list).or_default().push(Table::from_iter(output));
        self.places.insert(format!("{list}.{number}"), place);
        Ok(())
    }

    fn insert(&mut self, key: &str, number: usize, value: Value, place: &str) {
        let (mut table, path, full_key) = match list_of(key).zip(key.split_once('.')) {
            Some((list, (_, name))) => {
                (&mut self.lists.entry(list).or_default()[number - 1], name, format!("{list}.{number}.{name}"))
            }
            None => (&mut self.sections, key, key.to_owned()),
        };
        let mut parents: Vec<_> = path.splitn(3, '.').collect();
        let name = parents.pop().unwrap_or(path);
        for parent in parents {
            table = section(table, parent);
        }
        table.insert(name.to_owned(), value);
        self.places.insert(full_key, place.to_owned());
    }

    pub(super) fn config(&self) -> Result<Config, ConfigError> {
        let mut root = self.sections.clone();
        root.extend(self.lists.iter().map(|(&list, items)| (list.to_owned(), items.clone().into())));
        let mut written = BTreeMap::new();
        root.iter().for_each(|(name, value)| flatten(name.clone(), value, &mut written));
        written.extend((!self.recipe.is_empty()).then(|| (recipes::CHOICE.into(), self.recipe.clone())));
        let config = root.try_into().map_err(|error: toml::de::Error| self.blame(&[], error.message()))?;
        Ok(Config { written, ..config })
    }

    pub(super) fn is_set(&self, key: &str) -> bool {
        self.places.contains_key(key)
    }

    /// An error at the first of `keys` that was set.
    pub(super) fn blame(&self, keys: &[&str], message: impl Into<String>) -> ConfigError {
        let place = keys.iter().find_map(|&key| self.places.get(key));
        ConfigError::new(place.map_or("the configuration", String::as_str), message)
    }
}

fn flatten(key: String, value: &Value, into: &mut BTreeMap<String, String>) {
    match value {
        Value::Table(table) => table.iter().for_each(|(name, value)| flatten(format!("{key}.{name}"), value, into)),
        Value::Array(items) if list_of(&key) == Some(&key) => {
            items.iter().zip(1..).for_each(|(item, number)| flatten(format!("{key}.{number}"), item, into));
        }
        _ if is_secret(&key) => {}
        Value::Float(number) => drop(into.insert(key, number.to_string())),
        _ => drop(into.insert(key, value.as_str().map_or_else(|| value.to_string(), Into::into))),
    }
}

fn section<'a>(table: &'a mut Table, name: &str) -> &'a mut Table {
    table.entry(name).or_insert(Table::new().into()).as_table_mut().expect("no key is also a table")
}

/// Messages reach the log, so none quotes a password.
fn is_secret(line: &str) -> bool {
    line.split('#').next().is_some_and(|setting| setting.to_lowercase().contains("password"))
}

fn accept(key: &str, kind: Kind, value: &Value, folder: &Path, place: &str) -> Result<Value, ConfigError> {
    kind.accept(value, folder).ok_or_else(|| {
        let hint = value.as_str().and_then(decimal_comma).map_or(String::new(), |hint| format!(": {hint}"));
        let given = if is_secret(key) { String::new() } else { format!(", not {:.200}{hint}", value.to_string()) };
        ConfigError::new(place, format!("{key} must be {kind}{given}"))
    })
}

/// The `[[list]]` that a key or a heading belongs to.
pub(super) fn list_of(key: &str) -> Option<&'static str> {
    LISTS.into_iter().map(|(list, _)| list).find(|&list| key.split('.').next() == Some(list))
}

fn not_a_list(list: &str, place: String) -> ConfigError {
    ConfigError::new(place, format!("start each {list} with [[{list}]], in double brackets"))
}

fn decimal_comma(text: &str) -> Option<String> {
    let text = text.trim();
    let with_point = text.replace(',', ".");
    (with_point != text && with_point.parse::<f64>().is_ok())
        .then(|| format!("{text} has a decimal comma: write {with_point}, and put no comma between thousands"))
}

/// A word processor or a web page leaves characters that look right and are not.
fn pasted_character(line: &str) -> Option<String> {
    let is_pasted = line.split('#').next()?.contains(['\u{a0}', '“', '”', '‘', '’']);
    is_pasted.then(|| "this line has a curly quote or a no-break space: type it again in a plain text editor".into())
}
