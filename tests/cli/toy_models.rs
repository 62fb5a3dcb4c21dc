//! Networks whose answers can be worked out by hand, so that tests of the commands do not depend on training.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use image::{Rgb, RgbImage};
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::culler;

/// The side of the toy detector's input.
pub const INPUT_PX: usize = 64;
pub const NAMES: &str = "{0: 'red', 1: 'green'}";

/// A protobuf field that holds a number, or bytes.
fn number(field: usize, value: usize) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn bytes(field: usize, value: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(value.as_ref().len()), value.as_ref()].concat()
}

fn varint(value: usize) -> Vec<u8> {
    if value < 128 { vec![value as u8] } else { [vec![value as u8 | 128], varint(value >> 7)].concat() }
}

fn node(operator: &str, inputs: &[&str], output: &str) -> Vec<u8> {
    let inputs = inputs.iter().flat_map(|input| bytes(1, input)).collect();
    bytes(1, [inputs, bytes(2, output), bytes(4, operator)].concat())
}

fn constant(name: &str, shape: &[usize], values: &[f32]) -> Vec<u8> {
    let shape = shape.iter().flat_map(|&length| number(1, length)).collect();
    let values: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    bytes(5, [shape, number(2, 1), bytes(8, name), bytes(9, values)].concat())
}

/// An ONNX file from `images`, a batch of one, to `output`.
fn onnx(side: usize, body: &[Vec<u8>], names: &str) -> Vec<u8> {
    let shape: Vec<u8> = [1, 3, side, side].into_iter().flat_map(|length| bytes(1, number(1, length))).collect();
    let floats = |shape: Vec<u8>| bytes(2, bytes(1, [number(1, 1), shape].concat()));
    let input = bytes(11, [bytes(1, "images"), floats(bytes(2, shape))].concat());
    let output = bytes(12, [bytes(1, "output"), floats(Vec::new())].concat());
    let graph = bytes(7, [body.concat(), bytes(2, "toy"), input, output].concat());
    [number(1, 8), graph, bytes(8, number(2, 17)), bytes(14, [bytes(1, "names"), bytes(2, names)].concat())].concat()
}

/// A folder with a configuration that names toy models. The classifier embeds a crop as its mean colour,
/// and the references call blue cracked and red intact.
pub struct Toys(TempDir);

impl Toys {
    /// Its detector sees a red fruit in the middle of any picture, and a small green one left of it.
    pub fn new() -> Self {
        Self::with_detector(&[1, 6, 2], &[32.0, 6.0, 32.0, 32.0, 32.0, 8.0, 16.0, 8.0, 0.9, 0.1, 0.2, 0.95], NAMES)
    }

    /// Its detector gives this answer to any picture.
    pub fn with_detector(shape: &[usize], values: &[f32], names: &str) -> Self {
        let toys = Self(tempfile::tempdir().unwrap());
        let detector = [
            constant("answer", shape, values),
            constant("zero", &[1], &[0.0]),
            node("ReduceMean", &["images"], "mean"),
            node("Flatten", &["mean"], "flat"),
            node("Mul", &["flat", "zero"], "nothing"),
            node("Add", &["answer", "nothing"], "output"),
        ];
        toys.write("detector.onnx", onnx(INPUT_PX, &detector, names));
        let sha256 = toys.classifier("classifier.onnx", 16);
        let centres = json!({"cracked": [0, 0, 1], "intact": [1, 0, 0]});
        toys.write("references.json", json!({"format": 1, "model_sha256": sha256, "centres": centres}).to_string());
        toys.write(
            "config.toml",
            "[detector]\nmodel = 'detector.onnx'\nconfidence = 0.5\n\
             [classifier]\nmodel = 'classifier.onnx'\nreferences = 'references.json'\nthreshold = 0.0\n",
        );
        toys
    }

    /// Writes a classifier for crops of this side, and returns its SHA-256.
    pub fn classifier(&self, name: &str, side: usize) -> String {
        let body = [node("GlobalAveragePool", &["images"], "mean"), node("Flatten", &["mean"], "output")];
        let file = onnx(side, &body, "");
        self.write(name, &file);
        Sha256::digest(file).iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn place(&self, name: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.place(name), contents).unwrap();
    }

    /// A 128x64 picture of one colour, in which the red fruit is at 32, 16 to 96, 48.
    pub fn photo(&self, name: &str, colour: [u8; 3]) {
        RgbImage::from_pixel(128, 64, Rgb(colour)).save(self.place(name)).unwrap();
    }

    /// The binary in this folder, with these words as its arguments.
    pub fn culler(&self, words: &str) -> Command {
        let mut command = culler(["--config", "config.toml"].into_iter().chain(words.split_whitespace()));
        command.current_dir(self.0.path());
        command
    }

    /// Every file below a folder, in order.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let folder = self.path(folder);
        let below = |path: &Path| path.strip_prefix(&folder).unwrap().display().to_string();
        let entries = walkdir::WalkDir::new(&folder).sort_by_file_name().into_iter().map(Result::unwrap);
        entries.filter(|entry| entry.file_type().is_file()).map(|entry| below(entry.path())).collect()
    }
}
