//! Class names, as a detector's metadata and a `data.yaml` give them.

use serde_norway::Value;

/// Reads a list, or a map from each of 0, 1, 2… to its name. `None` for anything else, or for no names.
pub fn read(names: &Value) -> Option<Vec<String>> {
    let text = |name: &Value| match name {
        Value::String(name) => Some(name.clone()),
        Value::Number(name) => Some(name.to_string()),
        _ => None,
    };
    let count = names.as_sequence().map(Vec::len).or(names.as_mapping().map(|map| map.len())).filter(|&n| n > 0)?;
    (0..count).map(|index| text(names.get(index).or(names.get(index.to_string()))?)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_read_as_python_json_and_yaml_write_them() {
        let read = |text| super::read(&serde_norway::from_str(text).unwrap()).map(|names| names.join("|"));
        for text in [
            r#"{0: 'red', 1: "grower's, own"}"#,
            r#"['red', "grower's, own"]"#,
            r#"{"1":"grower's, own","0":"red"}"#,
            "0: red\n1: grower's, own",
        ] {
            assert_eq!(read(text).as_deref(), Some("red|grower's, own"), "{text}");
        }
        assert_eq!(read("[7, 8]").as_deref(), Some("7|8"));
        assert_eq!([read("{1: red}"), read("[]"), read("red")], [None, None, None]);
    }
}
