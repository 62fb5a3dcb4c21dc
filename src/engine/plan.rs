//! TensorRT engine files. Ultralytics puts a little-endian length and that much JSON before the plan.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// The prefix, empty where there is none, and the plan.
pub(super) fn split(file: &[u8]) -> (Map<String, Value>, &[u8]) {
    let prefixed = || {
        let (length, rest) = file.split_first_chunk()?;
        let (prefix, plan) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some((serde_json::from_slice(prefix).ok()?, plan))
    };
    prefixed().unwrap_or((Map::new(), file))
}

pub(super) fn join(prefix: &Value, plan: &[u8]) -> Vec<u8> {
    let prefix = prefix.to_string();
    [&(prefix.len() as u32).to_le_bytes(), prefix.as_bytes(), plan].concat()
}

/// The prefix as an ONNX file would hold it, where each value is text.
pub(super) fn metadata(prefix: &Map<String, Value>) -> BTreeMap<String, String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    prefix.iter().map(|(key, value)| (key.clone(), text(value))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_are_a_plan_with_or_without_a_prefix(length in 0..64u32, rest: Vec<u8>, note: String) {
            let bare = [&length.to_le_bytes(), &rest[..]].concat();
            prop_assert!(bare.ends_with(split(&bare).1));
            prop_assert!(rest.ends_with(split(&rest).1));

            let prefixed = join(&json!({"note": note}), &bare);
            let (prefix, plan) = split(&prefixed);
            prop_assert_eq!((&metadata(&prefix)["note"], plan), (&note, &bare[..]));

            let torn = &prefixed[..prefixed.len() - bare.len() - 1];
            prop_assert_eq!(split(torn), (Map::new(), torn));
        }
    }
}
