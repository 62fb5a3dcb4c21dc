//! `index.csv`: where the fruit is in each photograph of a class-folder set.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::frame::Rect;

pub const FILE_NAME: &str = "index.csv";

pub struct Entry {
    /// The `file` column, joined to the index's folder.
    pub path: PathBuf,
    /// The `x0`, `y0`, `x1` and `y1` columns, in pixels.
    pub rect: Rect,
}

/// The index in `folder` or the nearest folder above it.
pub fn find(folder: &Path) -> Option<PathBuf> {
    folder.canonicalize().ok()?.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.is_file())
}

pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let read = || -> Result<Vec<Entry>> {
        let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).flexible(true).from_path(path)?;
        let names: Vec<String> = reader.headers()?.iter().map(str::to_lowercase).collect();
        ensure!(
            ["file", "x0", "y0", "x1", "y1"].iter().all(|name| names.contains(&name.to_string())),
            "its first line must name the columns file, x0, y0, x1 and y1, with commas between"
        );
        let mut entries = Vec::new();
        for row in reader.records() {
            let row = row?;
            let line = || format!("line {}", row.position().map_or(0, csv::Position::line));
            if row.iter().all(str::is_empty) {
                continue;
            }
            ensure!(row.iter().skip(names.len()).all(str::is_empty), "{} has more values than columns", line());
            let columns = names.iter().cloned().zip(row.iter().map(String::from)).collect();
            entries.push(entry(path.parent().unwrap_or(path), columns).with_context(line)?);
        }
        Ok(entries)
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}

fn entry(folder: &Path, columns: BTreeMap<String, String>) -> Result<Entry> {
    let column = |name: &str| columns.get(name).map_or("", String::as_str);
    let pixels = |text: &str| {
        let number = text.parse::<f32>().ok().filter(|number| number.is_finite());
        number.with_context(|| format!("\"{text}\" is not a number of pixels"))
    };
    let rect = Rect::new(pixels(column("x0"))?, pixels(column("y0"))?, pixels(column("x1"))?, pixels(column("y1"))?);
    ensure!(rect.area() > 0.0, "its box is empty: x1 and y1 are the far corner, not the size");
    Ok(Entry { path: folder.join(column("file").replace('\\', "/")), rect })
}
