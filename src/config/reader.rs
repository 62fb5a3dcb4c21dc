//! Gathers checked values from the file and from `--set`, and remembers where each came from.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::de::{DeTable, DeValue, ValueDeserializer};
use toml::{Table, Value};

use super::keys::{self, Kind, LISTS};
use super::{Config, ConfigError};

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Reader {
    sections: Table,
    lists: HashMap<&'static str, Vec<Table>>,
    /// By key, with `lane.2.output` for the second lane's and `lane.2` for its heading.
    places: HashMap<String, String>,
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
        let value = line.split_once('=').and_then(|(_, rest)| rest.split('#').next());
        let cause = value
            .and_then(decimal_comma)
            .or_else(|| pasted_character(line))
            .unwrap_or_else(|| error.message().trim().to_owned());
        ConfigError::new(self.place(offset), format!("{cause}\n    {:.200}", line.replace(char::is_control, " ")))
    }
}

impl Reader {
    /// Returns the file's folder.
    pub(super) fn read_file(&mut self, file: &Path) -> Result<PathBuf, ConfigError> {
        let refuse = |message: String| ConfigError::new(file.display().to_string(), message);
        let mut bytes = Vec::new();
        let mut folder = File::open(file)
            .and_then(|opened| opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .and_then(|_| std::path::absolute(file))
            .map_err(|error| refuse(format!("cannot read the configuration: {error}")))?;
        folder.pop();
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(refuse("this is over 1 MiB, too large to be a configuration file".into()));
        }
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let document = Document { file, folder: &folder, text: &text };
        let root = DeTable::parse(&text).map_err(|error| document.syntax_error(&error))?;
        self.read_table(&document, "", root.into_inner())?;
        Ok(folder)
    }

    fn read_table(&mut self, document: &Document, prefix: &str, table: DeTable) -> Result<(), ConfigError> {
        let mut entries: Vec<_> = table.into_iter().collect();
        entries.sort_by_key(|(name, _)| name.span().start);
        for (name, value) in entries {
            let (key, place) = (format!("{prefix}{}", name.get_ref()), document.place(name.span().start));
            match value.get_ref() {
                DeValue::Array(items) if list_of(&key) == Some(&key) && !items.is_empty() => {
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
                    let value = accept(&key, kind, &value, document.folder, &place)?;
                    self.insert(&key, self.count(&key), value, &place);
                }
            }
        }
        Ok(())
    }

    /// `lane.key` sets every lane, and `lane.2.key` the second, which is added if it is the next.
    pub(super) fn read_override(&mut self, setting: &str) -> Result<(), ConfigError> {
        let place = format!("--set {setting}");
        let refuse = |message: String| ConfigError::new(&place, message);
        let (key, text) = setting.split_once('=').ok_or_else(|| refuse("write it as section.key=value".into()))?;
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
            table = table.entry(parent).or_insert(Table::new().into()).as_table_mut().expect("no key is also a table");
        }
        table.insert(name.to_owned(), value);
        self.places.insert(full_key, place.to_owned());
    }

    pub(super) fn config(&self) -> Result<Config, ConfigError> {
        let mut root = self.sections.clone();
        root.extend(self.lists.iter().map(|(&list, items)| (list.to_owned(), items.clone().into())));
        root.try_into().map_err(|error: toml::de::Error| self.blame(&[], error.message()))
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

fn accept(key: &str, kind: Kind, value: &Value, folder: &Path, place: &str) -> Result<Value, ConfigError> {
    kind.accept(value, folder).ok_or_else(|| {
        let hint = value.as_str().and_then(decimal_comma).map_or(String::new(), |hint| format!(": {hint}"));
        ConfigError::new(place, format!("{key} must be {kind}, not {:.200}{hint}", value.to_string()))
    })
}

/// The `[[list]]` that a key or a heading belongs to.
fn list_of(key: &str) -> Option<&'static str> {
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
