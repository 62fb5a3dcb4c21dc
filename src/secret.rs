//! Keeps passwords out of messages, which reach the log and customers' reports.

/// Leaves only the scheme of each URL: a camera's holds its password, before the host or in the query.
pub fn hide_urls(text: &str) -> String {
    let hide = |word: &str| match word.split_once("://") {
        Some((scheme, rest)) if !rest.trim().is_empty() => format!("{scheme}://…{}", &rest[rest.trim_end().len()..]),
        _ => word.into(),
    };
    text.split_inclusive(char::is_whitespace).map(hide).collect()
}
